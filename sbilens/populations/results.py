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
        columns: Of the parameters that were asked for.
        used: The mask (rows of `posteriors`,) of the N objects.
        flagged: The mask (N,) of those among them that have a flag.
    """

    posteriors: Posteriors
    columns: tuple[int, ...]
    used: np.ndarray
    flagged: np.ndarray

    def __len__(self) -> int:
        return len(self.flagged)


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
