"""One posterior from the network and the fit.

The fit's formal errors are too small, and sometimes it is simply wrong. So the posterior is a
mixture: the network's own, and a few products of the network's core with the fit's widened
Gaussian. A small perceptron, trained on simulations, reads the fit's evidence and sets each part's
weight and widths. It sees only what no rotation changes, so few simulations suffice.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sbilens.data.feeds import Feed
from sbilens.embeddings.base import Embedding
from sbilens.estimators.estimator import Estimator
from sbilens.estimators.mixture import GaussianMixture
from sbilens.images.lenses.findings import EVIDENCE
from sbilens.images.lenses.labels import DIMENSIONS, GROUPS
from sbilens.images.lenses.spreads import Spreads

PRODUCTS = 3
HIDDEN = 48
MARGINAL_WEIGHT = 3.0
UNFITTED_SHARE = 0.15  # of the training examples, so that --no-fit is calibrated too
_GROUP_COUNT = max(GROUPS) + 1
_SCALARS = [GROUPS.count(group) == 1 for group in GROUPS]
_OWN_FEATURES, _FIT_FEATURES = 20, 17 + len(EVIDENCE)
_FEATURES = _OWN_FEATURES + _FIT_FEATURES


class Batch(dict[str, Tensor]):
    """Stacked `Findings`. For training it also has `labels`, and `truths`: lens, point source."""

    def to(self, device: torch.device) -> "Batch":
        return Batch({name: value.to(device) for name, value in self.items()})


def _by_group(values: Tensor) -> Tensor:
    """(B, 11) to the (B, 7) means of each vector's two components."""
    members = functional.one_hot(torch.tensor(GROUPS)).to(values)
    return values @ members / members.sum(dim=0)


def features(batch: Mapping[str, Tensor]) -> Tensor:
    """(B, F) numbers of order one, by which to judge the network and the fit."""
    core, fit = (batch[f"{part}_covariance"].diagonal(0, 1, 2) for part in ("core", "fit"))
    gaps = _by_group((batch["fit_mean"] - batch["core_mean"]).square() / core)
    shapes = _by_group(batch["fit_mean"].square())[:, [1, 3, 5]].sqrt()
    evidence = batch["evidence"]
    of_fit = [_by_group(fit / core).log(), (gaps + 0.1).log(), shapes, evidence.asinh()]
    own = [
        _by_group(core).log(),
        batch["core_mean"][:, :1],
        batch["facts"].asinh(),
        batch["context"],
    ]
    return torch.cat([*own, batch["fitted"][:, None], *of_fit], dim=1).float()


class Arbiter(Embedding):
    """Turns findings into the components of their posterior, in the form of `GivenMixture`."""

    mean: Tensor
    std: Tensor
    widening: Tensor  # (2, 11), without a fit and with one, which `stages.widening_of` measures

    def __init__(self) -> None:
        super().__init__(features=0)
        self.register_buffer("mean", torch.zeros(_FEATURES))
        self.register_buffer("std", torch.ones(_FEATURES))
        self.register_buffer("widening", torch.ones(2, DIMENSIONS))
        self.hidden = nn.Sequential(nn.Linear(_FEATURES, HIDDEN), nn.SiLU())
        self.widths = nn.Linear(HIDDEN, 4 * (1 + PRODUCTS) * _GROUP_COUNT)
        self.couplings = nn.Linear(HIDDEN, 3 * (1 + PRODUCTS))
        self.trust = nn.Linear(HIDDEN, PRODUCTS)
        self.judge = nn.Sequential(nn.Linear(_FEATURES, 16), nn.SiLU(), nn.Linear(16, 2))
        with torch.no_grad():
            for layer in (self.widths, self.couplings):
                layer.weight.mul_(0.1)
                layer.bias.zero_()
            self.judge.get_parameter("2.weight").mul_(0.1)

    def fit_scales(self, inputs: Any) -> None:
        std, self.mean = torch.std_mean(features(inputs), dim=0)
        self.std = std + 0.2

    def standard(self, batch: Batch) -> Tensor:
        values = ((features(batch) - self.mean) / self.std).clamp(-4, 4)
        own, of_fit = values.split([_OWN_FEATURES, _FIT_FEATURES], dim=1)
        return torch.cat([own, of_fit * batch["fitted"][:, None].float()], dim=1)

    def logits(self, batch: Batch) -> Tensor:
        """(B, 2) log odds, under the training population, of a lens and of a point source."""
        return batch["facts"][:, 1:3].float() + self.judge(self.standard(batch))

    def forward(self, inputs: Any) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(self.standard(inputs))
        widths = 4 * (self.widths(hidden) / 4).tanh().unflatten(1, (-1, _GROUP_COUNT))[..., GROUPS]
        trust = self.trust(hidden) + 1e3 * (inputs["fitted"][:, None].float() - 1)
        shares = functional.pad(trust, (1, 0)).log_softmax(dim=1)
        log_weights = torch.cat([shares[:, :1] + inputs["log_weights"], shares[:, 1:]], dim=1)
        products = _products(inputs, *widths[:, 4:].double().chunk(4, dim=1))
        # Last, each of the two families is stretched, and its scalars are shifted.
        stretches = (widths[:, :2] / 4).exp()
        spread = inputs["core_covariance"].diagonal(0, 1, 2).sqrt()[:, None]
        shifts = widths[:, 2:4] / 4 * spread * spread.new_tensor(_SCALARS)
        middle = inputs["core_mean"][:, None]
        own = middle + stretches[:, :1] * (inputs["means"] - middle)
        means = torch.cat([own + shifts[:, :1], products[0] + shifts[:, 1:]], dim=1)
        factors = torch.cat(
            [inputs["factors"] / stretches[:, :1, None], products[1] / stretches[:, 1:, None]],
            dim=1,
        )
        couplings = self.couplings(hidden).tanh().unflatten(1, (-1, 3)).double()
        family = (torch.arange(means.shape[1]) - own.shape[1] + 1).clamp(min=0)
        factors = _coupled(factors, couplings[:, family])
        factors = factors / self.widening[inputs["fitted"].long(), None, None]
        packed = torch.cat([log_weights[..., None], means, factors.flatten(2)], dim=2).flatten(1)
        if "truths" not in inputs:
            return packed.float(), packed.new_zeros(())
        errors = functional.binary_cross_entropy_with_logits(self.logits(inputs), inputs["truths"])
        marginals = _marginal_loss(inputs["labels"], log_weights, means, factors)
        return packed.float(), (errors + MARGINAL_WEIGHT * marginals).float()


def _coupled(factors: Tensor, couplings: Tensor) -> Tensor:
    """Factors with more or less correlation among θ_E, the slope and the magnification.

    Mass that the fit leaves out moves all three together, which its covariance cannot show.
    """
    rows, columns = torch.combinations(torch.tensor(_SCALARS).nonzero()[:, 0]).T
    diagonal, shear = factors.diagonal(0, 2, 3), torch.zeros_like(factors)
    shear[..., rows, columns] = couplings * diagonal[..., columns] / diagonal[..., rows]
    return factors + factors @ shear


def _marginal_loss(labels: Tensor, log_weights: Tensor, means: Tensor, factors: Tensor) -> Tensor:
    """−Σ ln q of each label alone. The joint loss would trade its intervals for correlations."""
    identity = torch.eye(DIMENSIONS).to(factors)
    variances = torch.linalg.solve_triangular(factors, identity, upper=True).square().sum(dim=-1)
    terms = -((labels[:, None] - means).square() / variances + variances.log()) / 2
    return -(log_weights[..., None] + terms).logsumexp(dim=1).sum(dim=1).mean()


def _products(
    batch: Batch, widening: Tensor, floor: Tensor, tempering: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """(B, P, 11) means, and upper factors U of the precisions UᵀU, of the core times the fit."""

    def scaled(covariance: Tensor, log_scale: Tensor) -> Tensor:
        return covariance[:, None] * (log_scale[..., None] + log_scale[..., None, :]).exp()

    levels = torch.linspace(-0.6, 0.6, PRODUCTS).to(floor)[:, None]  # so that they start apart
    spread = batch["core_covariance"].diagonal(0, 1, 2).sqrt()[:, None]
    floor = spread * (floor + levels - 0.7).exp()
    fit = scaled(batch["fit_covariance"], widening + levels + 0.3) + floor.square().diag_embed()
    of_fit = torch.linalg.inv(fit)
    precision = of_fit + torch.linalg.inv(scaled(batch["core_covariance"], tempering / 2 + 0.2))
    root = torch.linalg.cholesky((precision + precision.mT) / 2)
    gap = (batch["fit_mean"] - batch["core_mean"])[:, None]
    gap = gap + floor * bias / 2 * torch.tensor(_SCALARS, device=gap.device)
    step = torch.cholesky_solve(of_fit @ gap[..., None], root)[..., 0]
    return batch["core_mean"][:, None] + step, root.mT


class GivenMixture(GaussianMixture):
    """A mixture whose condition is its components: each a log weight, a mean and a factor U."""

    def __init__(self) -> None:
        super().__init__(DIMENSIONS, 1, components=1, correlated=True)
        self.net = nn.Identity()

    def log_prob(self, input: Tensor, condition: Tensor, **kwargs: Any) -> Tensor:
        """Without sbi's check of the condition's length, which goes with the components."""
        return self.log_density(input.transpose(0, 1), condition).T

    def components(self, condition: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        sizes = [1, DIMENSIONS, DIMENSIONS**2]
        weights, means, factors = condition.unflatten(1, (-1, sum(sizes))).split(sizes, dim=2)
        factors = factors.unflatten(2, (DIMENSIONS, DIMENSIONS))
        return weights[..., 0], means, factors, factors.diagonal(0, 2, 3).log().sum(dim=2)


class Fusion(nn.Module):
    """The arbiter, its density, and the errors of the fit's other measures."""

    def __init__(self) -> None:
        super().__init__()
        self.network, self.estimator = Arbiter(), Estimator("mixture", DIMENSIONS, 1, 1)
        self.estimator.density = GivenMixture()
        self.spreads = Spreads(_FEATURES)

    def migrated(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """Stored weights, with neutral ones for the evidence that a later fit has added."""
        whole = {name: value.clone() for name, value in self.state_dict().items()}
        for name, value in state.items():
            if name == "network.widening" and value.ndim == 1:  # format 2 widened only with a fit
                whole[name][1] = value
            else:
                whole[name][tuple(map(slice, value.shape))] = value
        return whole

    @torch.no_grad()
    def draws(self, batch: Batch, noise: np.ndarray) -> np.ndarray:
        """(B, S, 11) labels, from (B, S, 13) standard normal noise."""
        packed, _ = self.network(batch)
        return self.estimator.from_noise(torch.from_numpy(noise), packed[:, None]).numpy()


@dataclass(frozen=True, kw_only=True)
class FindingsFeed(Feed):
    """Stacked findings of simulated lenses, with their `labels` and `truths`."""

    arrays: Mapping[str, np.ndarray]

    def inputs(self, rows: np.ndarray) -> Batch:
        return Batch({name: torch.from_numpy(value[rows]) for name, value in self.arrays.items()})

    def examples(self, rows: np.ndarray, seed: int) -> tuple[Batch, np.ndarray]:
        batch = self.inputs(rows)
        batch["fitted"] *= torch.from_numpy(
            np.random.default_rng(seed).random(len(rows)) > UNFITTED_SHARE
        )
        return batch, self.arrays["labels"][rows]
