"""What every estimator is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations.distributions import Distribution
from sbilens.populations.hyperposterior import Hyperposterior


@dataclass(frozen=True)
class Objects:
    """The rows that a population is fitted to.

    Attributes:
        columns: Of the parameters that are fitted, with those that were asked for first.
        used: The mask (rows of `posteriors`,) of the N objects.
        flagged: The mask (N,) of those among them that have a flag.
    """

    posteriors: Posteriors
    columns: tuple[int, ...]
    used: np.ndarray
    flagged: np.ndarray

    def __len__(self) -> int:
        return len(self.flagged)

    @property
    def names(self) -> list[str]:
        return [self.posteriors.parameters[column] for column in self.columns]

    def column(self, name: str) -> np.ndarray:
        """The values (N,) of a context or a condition, which a trend can follow."""
        known = {**self.posteriors.conditions, **self.posteriors.context}
        if name not in known:
            others = f"one of: {', '.join(known)}" if known else f"an array `context/{name}`"
            raise ValueError(
                f"has no context or column `{name}` for `trend`. Give {others}. For a trend with "
                "another parameter, ask for both, and read their correlation."
            )
        values = known[name][self.used].astype(float)
        if missing := np.count_nonzero(~np.isfinite(values)):
            raise ValueError(f"`{name}` is blank for {missing} observations. A trend needs it all.")
        if not np.ptp(values):
            raise ValueError(f"`{name}` is the same for all observations, so it has no trend.")
        return values


@dataclass(frozen=True)
class Population:
    """An inferred population. The distributions are those of the first parameter asked for.

    Attributes:
        metrics: The summaries and warnings, as written to metrics.json.
        hyperposterior: The gridded posterior of μ, σ and, for the GEV, ξ.
        distribution: The population averaged over that posterior.
        prior: The interim prior that was divided out, averaged over the rows.
        unshifted: `distribution` without the shared errors.
        shifts: How far each shared error, at +1σ, moves μ.
        objects: What it was fitted to.
        scores: In the `natural` family, the distribution of the objects' normal scores.
        draws: Of a joint fit, by name: `mu` and `sigma` (K, D), `correlation` (K, D, D) and any
            `trend` (K, D), in the order of `metrics["parameters"]`. They hold the shared errors.
    """

    metrics: dict[str, Any]
    hyperposterior: Hyperposterior
    distribution: Distribution
    prior: Distribution
    unshifted: Distribution
    shifts: Mapping[str, float]
    objects: Objects
    scores: Distribution | None = None
    draws: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def is_kappa(self) -> bool:
        return "h0" in self.metrics
