"""Optimisers and their learning-rate schedules."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sbilens.estimators.sketch import Sketch
from sbilens.training.settings import Training

WARM_UP = 0.03  # of all steps
PLATEAU_EPOCHS = 5
GRADIENT_CLIP = 5.0


class Muon(torch.optim.Optimizer):
    """Momentum with each update made orthogonal (Jordan et al. 2024).

    torch's own takes no convolutions, and computes in bfloat16 even on CPUs that must emulate it.
    Updates are scaled to the size of Adam's, so that one learning rate serves both.
    The first axis of `stacked` weights counts separate matrices.
    """

    def __init__(
        self, parameters: list[Tensor], *, weight_decay: float, dtype: torch.dtype, stacked: bool
    ) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})
        self.dtype, self.stacked = dtype, stacked

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 0.05)
            update = self._orthogonal(weight.grad.lerp(momentum, 0.95).flatten(1 + self.stacked))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            size = 0.2 * group["lr"] * max(update.shape[-2:]) ** 0.5
            weight.sub_(update.reshape(weight.shape), alpha=size)

    def _orthogonal(self, matrix: Tensor) -> Tensor:
        """Newton–Schulz steps, which push every singular value towards 1."""
        if matrix.shape[-2] > matrix.shape[-1]:
            return self._orthogonal(matrix.mT).mT
        matrix = (matrix / (matrix.norm(dim=(-2, -1), keepdim=True) + 1e-12)).to(self.dtype)
        add_product: Any = torch.baddbmm if self.stacked else torch.addmm
        for _ in range(5):
            gram = matrix @ matrix.mT
            polynomial = add_product(gram, gram, gram, beta=-4.775, alpha=2.0315)
            matrix = add_product(matrix, polynomial, matrix, beta=3.4445)
        return matrix


def build_optimisers(
    network: nn.Module, estimator: nn.Module, settings: Training, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    """Adam for everything, or else Muon for the matrices of a network or a sketch.

    An autoregressive density's matrices are stacked and small. They gain nothing from Muon, and
    take only its decay.
    """
    decay, weights = settings.weight_decay, [*network.parameters(), *estimator.parameters()]
    if settings.optimiser == "adam":
        return [torch.optim.Adam(weights, weight_decay=decay, fused=True)]
    matrices: list[Tensor] = [weight for weight in network.parameters() if weight.ndim > 1]
    if sketch := isinstance(estimator, Sketch):
        matrices = estimator.matrices()
    stacked = {w for name, w in estimator.named_parameters() if w.ndim == 3 and "weight" in name}
    orthogonal = set(matrices)
    rest = [weight for weight in weights if weight not in orthogonal]
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in rest if weight not in stacked], "weight_decay": 0.0},
        {"params": [weight for weight in rest if weight in stacked], "weight_decay": decay},
    ]
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    if not matrices:
        return [adam]
    return [Muon(matrices, weight_decay=decay, dtype=dtype, stacked=sketch), adam]


def take_step(optimisers: Sequence[torch.optim.Optimizer], rate: float) -> None:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = rate
        optimiser.step()
        optimiser.zero_grad()


def learning_rate(settings: Training, progress: float, validation_losses: Sequence[float]) -> float:
    """The rate when a fraction `progress` of the steps is done, given each past epoch's loss."""
    if settings.schedule == "decay":
        return settings.learning_rate * min(progress / WARM_UP, 1.0, 1.5 * (1 - progress))
    rate, best, stale = settings.learning_rate, float("inf"), 0
    if settings.schedule == "plateau":
        for loss in validation_losses:
            best, stale = (loss, 0) if loss < best else (best, stale + 1)
            if stale == PLATEAU_EPOCHS:
                rate, stale = rate / 2, 0
    return rate
