"""What every embedding network provides, Monte Carlo dropout included."""

from itertools import pairwise, product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

DROPOUT_MEMBERS = 20
SOFTNESSES = (1.0, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-5, 1e-6)  # of a warp, in deviations
STRAIGHT = 1e3  # a softness that bends nothing
LEAST_WARP_GAIN = 0.35  # in the r² of a column's quantiles against a Gaussian's


class DropoutLinear(nn.Linear):
    """A layer with weights Ŵ = W · diag(z), z ~ Bernoulli (Park et al. 2022, Eq. 16).

    Training draws one z per pass. Evaluation uses the stored mask `member`, so a trained net is a
    fixed ensemble and an observation's result does not depend on what is evaluated with it.
    """

    masks: Tensor

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__(inputs, outputs)
        self.dropout = dropout
        self.member = 0
        if dropout:
            self.register_buffer(
                "masks", functional.dropout(torch.ones(DROPOUT_MEMBERS, inputs), dropout)
            )

    def dropped_weight(self) -> Tensor:
        if not self.dropout:
            return self.weight
        if self.training:
            return self.weight * functional.dropout(torch.ones_like(self.masks[0]), self.dropout)
        return self.weight * self.masks[self.member]

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.dropped_weight(), self.bias)


def perceptron(*widths: int, dropout: float, smooth: bool = False) -> nn.Sequential:
    """Linear layers of the given widths, each after a ReLU, or a SiLU if `smooth`."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        activation = nn.SiLU() if smooth else nn.ReLU(inplace=True)
        layers += [activation, DropoutLinear(inputs, outputs, dropout)]
    return nn.Sequential(*layers)


class Standardise(nn.Module):
    """Shifts and scales columns to the mean 0 and deviation 1 of a sample."""

    mean: Tensor
    std: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("std", torch.ones(columns))

    def fit(self, sample: Tensor) -> None:
        values = sample.double()  # whose squares neither vanish nor overflow in any unit
        mean = values.nanmean(dim=0).nan_to_num()
        std = (values - mean).square().nanmean(dim=0).sqrt()
        # A column that does not vary is left at its own size.
        std = std.where(std > 1e-6 * mean.abs(), mean.abs().where(mean != 0, 1))
        self.mean, self.std = mean.float(), std.float()

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.std


class Warp(nn.Module):
    """Standardises columns, after an asinh of those that span decades or have heavy tails.

    A column that is near enough to a Gaussian is not bent, so that a linear problem stays one.
    """

    centre: Tensor
    softness: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.scale = Standardise(columns)
        self.register_buffer("centre", torch.zeros(columns))
        self.register_buffer("softness", torch.full((columns,), STRAIGHT))
        self.scale.std /= STRAIGHT

    def fit(self, sample: Tensor) -> None:
        """Of a few centres and softnesses, take those that make each column most Gaussian."""
        levels = (torch.arange(200, device=sample.device) + 0.5) / 200
        quantiles = sample.sort(dim=0).values[(levels * len(sample)).long()]
        scores = functional.normalize(torch.special.ndtri(levels), dim=0)

        def gaussianity(centre: Tensor, softness: Tensor) -> Tensor:
            bent = ((quantiles - centre) / softness).asinh()
            return (scores @ functional.normalize(bent - bent.mean(dim=0), dim=0)).square()

        self.scale.fit(sample)
        self.centre, self.softness = self.scale.mean, STRAIGHT * self.scale.std
        best = gaussianity(self.centre, self.softness) + LEAST_WARP_GAIN
        for centre, factor in product(quantiles[[0, len(levels) // 2, -1]], SOFTNESSES):
            score = gaussianity(centre, softness := factor * self.scale.std)
            self.centre = centre.where(score > best, self.centre)
            self.softness = softness.where(score > best, self.softness)
            best = score.fmax(best)
        self.scale.fit(((sample - self.centre) / self.softness).asinh())

    def forward(self, values: Tensor) -> Tensor:
        return self.scale(((values - self.centre) / self.softness).asinh())

    def log_slope(self, values: Tensor) -> Tensor:
        return -(torch.hypot(values - self.centre, self.softness) * self.scale.std).log()

    def inverse(self, warped: Tensor) -> Tensor:
        return (warped * self.scale.std + self.scale.mean).sinh() * self.softness + self.centre


class Embedding(nn.Module):
    """Maps a batch of B observations to (B, features) summaries.

    Attributes:
        features: The length of a summary.
        rows_per_pass: How many observations to put through at once on a CPU, to stay in its cache.
        takes_context: Whether `forward` takes the (B, C) context too, where there is one.
    """

    rows_per_pass = 256
    takes_context = False

    def __init__(self, features: int) -> None:
        super().__init__()
        self.features = features

    def fit_scales(self, inputs: Any) -> None:
        """Set any input standardisation from a sample of the training set."""

    def cover_scales(self, inputs: Any) -> None:
        """Widen that standardisation for a sample of a domain that is to be aligned with it."""

    def join(self, first: Any, second: Any) -> Any:
        """Two batches as one."""
        return torch.cat([first, second.to(first.device)])

    def forward(self, inputs: Any) -> tuple[Tensor, Tensor]:
        """The summaries, and a scalar loss of the network's own, averaged over the batch."""
        raise NotImplementedError

    def with_aligned(self, inputs: Any) -> tuple[Tensor, Tensor, list[Tensor]]:
        """`forward`'s results, and the (rows, F) features that an alignment loss compares.

        Each observation has as many rows as the others, in the order of the batch.
        """
        summaries, loss = self(inputs)
        return summaries, loss, [summaries]

    def _dropout_layers(self) -> list[DropoutLinear]:
        return [part for part in self.modules() if isinstance(part, DropoutLinear) and part.dropout]

    def count_members(self) -> int:
        return DROPOUT_MEMBERS if self._dropout_layers() else 1

    def members(self, inputs: Any) -> Tensor:
        """(B, K, features): a summary under each stored dropout mask; K is 1 without dropout."""
        layers, summaries = self._dropout_layers(), []
        for member in reversed(range(self.count_members())):
            for layer in layers:
                layer.member = member
            summaries.append(self(inputs)[0])
        return torch.stack(summaries, dim=1)
