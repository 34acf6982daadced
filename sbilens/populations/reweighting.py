"""κ posteriors moved from the training prior to a real distribution (Park et al. Section 4.2)."""

from dataclasses import dataclass

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations.distributions import estimate_distribution, moments, quantiles
from sbilens.populations.inference import Population
from sbilens.populations.likelihood import build_likelihood
from sbilens.populations.screening import estimated_rows, parameter_column


@dataclass(frozen=True)
class Reweighted:
    """N posteriors under a new prior.

    Attributes:
        edges: (K + 1,) evenly spaced.
        masses: (N, K), each row summing to 1, or NaN where there is no estimate.
        prior: (K,) the masses of the new prior.
    """

    edges: np.ndarray
    masses: np.ndarray
    prior: np.ndarray

    @property
    def density(self) -> np.ndarray:
        return self.masses / np.diff(self.edges)


def reweight(posteriors: Posteriors, population: Population | None = None) -> Reweighted:
    """Divide out the training prior, and multiply by the population, or else the natural sky."""
    if population is not None:
        column = parameter_column(posteriors, population.metrics["parameter"])
        labels = population.metrics["label"], posteriors.config.get("label")
        if all(labels) and labels[0] != labels[1]:
            raise ValueError(
                f"the population's `label` is {labels[0]!r}, and the posteriors' is {labels[1]!r}. "
                "Infer both with the same model."
            )
        target = population.distribution
    elif posteriors.natural_samples is not None:
        column = parameter_column(posteriors, None)
        target = estimate_distribution(posteriors.natural_samples[:, 0], "natural_samples")
    else:
        raise ValueError(
            "the posteriors have no `natural_samples`, so the training prior cannot be replaced. "
            "Add draws of the sky's natural κ, or give an inferred population."
        )
    rows = estimated_rows(posteriors, column)
    likelihood = build_likelihood(posteriors, column, rows, zoom=False)
    prior = np.maximum(target.rebinned(likelihood.edges), 0)
    weighted = likelihood.masses * likelihood.weights(prior)
    masses = np.full((len(posteriors), weighted.shape[1]), np.nan)
    masses[rows] = weighted / weighted.sum(axis=1, keepdims=True)
    return Reweighted(likelihood.window_edges, masses, prior[likelihood.window])


def reweighted_summary(
    posteriors: Posteriors, population: Population | None = None
) -> dict[str, np.ndarray]:
    """The `median`, `p16`, `p84` and `std`, each (N,), of the reweighted posteriors."""
    reweighted = reweight(posteriors, population)
    median, p16, p84 = quantiles(reweighted.edges, reweighted.masses, [0.5, 0.16, 0.84])
    _, std = moments(reweighted.edges, reweighted.masses)
    return {"median": median, "p16": p16, "p84": p84, "std": std}
