"""The errors of what a fit measures beside its parameters, as simulations show them.

Each measure is a Student's t about the fit's value. Its covariance is the formal one, an error
common to its values and one of each value's own, in amounts that go with the fit's evidence.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.images.fitting.measures import Measure

NAMES = (
    *("theta_E_effective", "lens_flux", "lens_radius", "lens_shape"),
    *("source_flux", "source_radius", "magnification", "fermat"),
)
MOST_VALUES = 4
LEAST_ROWS = 20  # to learn a measure's errors from; with fewer, it is not reported
START = (1.5, 0.03, 0.02)  # the three amounts
START_WIDTH, WEIGHT_WIDTH = 1.5, 0.1  # the priors' σ on their logarithms, and on each feature
LONGEST_TAIL = 6.0  # a wilder draw would decide a standard deviation alone
FREEDOM = (3.0, 0.5)  # the t's median degrees of freedom above two, and their logarithm's σ


def parts_of(name: str, measure: Measure) -> np.ndarray:
    """(3, K, K): the formal covariance, and the forms of the common and the own errors."""
    count = len(measure.values)
    common, own = np.ones(count), np.eye(count)
    if name == "fermat":  # each is a difference from the first image's
        common, own = measure.values, (own + 1) * np.square(measure.values).max() / 2
    elif name == "lens_shape":
        common = measure.values
    return np.array([measure.covariance, np.outer(common, common), own])


def packed(
    measures: Mapping[str, Measure], truths: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """One lens's errors, in the form that `Spreads.learn` takes stacked. NaN marks no value."""
    errors = np.full((len(NAMES), MOST_VALUES), np.nan)
    parts = np.zeros((len(NAMES), 3, MOST_VALUES, MOST_VALUES))
    for row, name in enumerate(NAMES):
        if name in measures and name in truths:
            count = len(truths[name])
            errors[row, :count] = truths[name] - measures[name].values
            parts[row, :, :count, :count] = parts_of(name, measures[name])
    return {"measure_errors": errors, "measure_parts": parts}


class Spreads(nn.Module):
    """`weights`, (measures, 3, 1 + features), give the logarithms of the amounts."""

    weights: Tensor
    freedom: Tensor  # 0 for a measure that was not learnt

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(len(NAMES), 3, 1 + features))
        self.register_buffer("freedom", torch.zeros(len(NAMES)))

    def draws(
        self,
        measures: Mapping[str, Measure],
        features: Tensor,
        count: int,
        rng: np.random.Generator,
    ) -> dict[str, np.ndarray]:
        """(count, K) of each measure that was learnt, given one lens's (1, F) features."""
        found = {}
        for name, weights, freedom in zip(NAMES, self.weights, self.freedom.tolist(), strict=True):
            if name in measures and freedom:
                parts = torch.from_numpy(parts_of(name, measures[name]))
                covariance = _covariances(weights, features, parts[None])[0].numpy()
                variances, axes = np.linalg.eigh(np.nan_to_num(covariance))
                root = axes * np.sqrt(np.abs(variances))  # rounding may leave one below zero
                tails = np.sqrt(freedom / rng.chisquare(freedom, (count, 1))).clip(max=LONGEST_TAIL)
                noise = rng.standard_normal((count, len(root))) @ root.T
                found[name] = measures[name].values + tails * noise
        return found

    def learn(self, findings: Mapping[str, np.ndarray], features: Tensor) -> None:
        """By the greatest posterior, from stacked `packed` arrays."""
        for row in range(len(NAMES)):
            errors, parts = (
                torch.from_numpy(findings[f"measure_{k}"][:, row]) for k in ("errors", "parts")
            )
            used = errors[:, 0].isfinite() & parts.isfinite().flatten(1).all(dim=1)
            if used.sum() >= LEAST_ROWS:
                self.weights[row], self.freedom[row] = _learnt(
                    errors[used], parts[used], features[used]
                )


def _covariances(weights: Tensor, features: Tensor, parts: Tensor) -> Tensor:
    logs = weights[:, 0] + features @ weights[:, 1:].T
    amounts = torch.tensor(START) * (6 * (logs / 6).tanh()).exp()
    return (amounts.square()[..., None, None] * parts).sum(dim=1)


def _learnt(errors: Tensor, parts: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
    absent, counts = errors.isnan(), errors.isfinite().sum(dim=1)
    weights = torch.zeros(3, 1 + features.shape[1], requires_grad=True)
    tails = torch.zeros((), requires_grad=True)
    search = torch.optim.LBFGS([weights, tails], max_iter=80, line_search_fn="strong_wolfe")

    def cost() -> Tensor:
        search.zero_grad()
        freedom = 2 + FREEDOM[0] * (FREEDOM[1] * tails).exp()
        root = torch.linalg.cholesky(_covariances(weights, features, parts) + absent.diag_embed())
        scores = torch.linalg.solve_triangular(root, errors.nan_to_num()[..., None], upper=False)
        terms = (freedom + counts) / 2 * (scores.square().sum(dim=(1, 2)) / freedom).log1p()
        terms += root.diagonal(0, 1, 2).log().sum(dim=1) + counts / 2 * freedom.log()
        terms += (freedom / 2).lgamma() - ((freedom + counts) / 2).lgamma()
        pulls = torch.cat(
            [weights[:, 0] / START_WIDTH, weights[:, 1:].flatten() / WEIGHT_WIDTH, tails[None]]
        )
        (total := (terms.sum() + pulls.square().sum() / 2) / len(errors)).backward()
        return total

    search.step(cost)
    return weights.detach(), 2 + FREEDOM[0] * (FREEDOM[1] * tails.detach()).exp()
