"""κ posteriors moved from the training prior to a real distribution (Park et al. Section 4.2)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from sbilens.calibration.blocks import blocks
from sbilens.data.posteriors import Posteriors
from sbilens.populations.cells import in_cells
from sbilens.populations.convergence import check_redshifts, redshifts
from sbilens.populations.distributions import (
    Distribution,
    blurred,
    centres,
    cumulative,
    moments,
    quantiles,
    rebin,
)
from sbilens.populations.priors import natural_masses
from sbilens.populations.results import Population
from sbilens.populations.screening import estimated_rows, parameter_column

POPULATION_ERROR = "mean of the population"
"""The statistical error on μ, which all lenses that take the population as their prior share."""

_TAIL_FLOOR = 0.1  # of the prior's density where its trusted range ends


@dataclass(frozen=True)
class Reweighted:
    """N posteriors under a new prior. Rows without an estimate are NaN.

    Attributes:
        edges: (K + 1,) evenly spaced.
        masses: (N, K), each row summing to 1, and widened by the shared errors.
        row_priors: (N, K) the masses of each row's new prior.
        shifts: By name, each (N,): how far each shared error moves these posteriors' means.
    """

    edges: np.ndarray
    masses: np.ndarray
    row_priors: np.ndarray
    shifts: Mapping[str, np.ndarray]

    @property
    def density(self) -> np.ndarray:
        return self.masses / np.diff(self.edges)

    @property
    def prior(self) -> np.ndarray:
        """The masses (K,) of the new prior, averaged over the rows."""
        known = self.row_priors[np.isfinite(self.row_priors[:, 0])]
        return known.sum(axis=0) / max(len(known), 1)


def reweight(posteriors: Posteriors, population: Population | None = None) -> Reweighted:
    """Divide out each row's interim prior, and multiply by the population or the natural sky."""
    column = parameter_column(posteriors, population.metrics["parameter"] if population else None)
    rows = estimated_rows(posteriors, column)
    target_edges, targets = _targets(posteriors, population, rows)
    of_mean = {}
    if population is not None:
        of_mean = {
            **population.shifts,
            POPULATION_ERROR: population.metrics["mu"]["statistical_std"],
        }
    names = dict.fromkeys([*posteriors.shared_errors, *of_mean])
    shifts = {name: np.full(len(posteriors), np.nan) for name in names}
    if not rows.any():
        empty = np.full((len(posteriors), len(target_edges) - 1), np.nan)
        return Reweighted(target_edges, empty, empty, shifts)

    cells = in_cells(posteriors, column, rows, zoom=False)
    x, places = centres(cells.edges), np.flatnonzero(rows)
    masses, priors = np.full((2, len(posteriors), len(x)), np.nan)
    for block in blocks(len(places), 4 * len(x)):
        own = places[block]
        target = rebin(target_edges, targets[block] if len(targets) > 1 else targets, cells.edges)
        priors[own] = target = np.maximum(target, 1e-100, dtype=float)
        weights = prior_ratio(target, cells.prior.of(block), cells.edges)
        weighted = cells.masses[block] * weights
        masses[own] = weighted / weighted.sum(axis=1, keepdims=True)
        if not names:
            continue
        mean, std = moments(cells.edges, masses[own])
        nudged, change = cells.nudged(block)
        gain = np.vecdot(change * weights, x - mean[:, None]) / np.vecdot(nudged, weights)
        _, width = moments(cells.edges, target / target.sum(axis=1, keepdims=True))
        variance = np.zeros(len(own))
        for name in names:
            error, moved = posteriors.config.errors.get(name), np.zeros(len(own))
            if error is not None:
                moved = gain * posteriors.shared_errors[name][own, column]
            allowed_for = moved**2 if error is not None and error.in_rows else 0
            if error is None or error.kind == "shift":  # it moves the population, and so the prior
                moved = moved + of_mean.get(name, 0) * (std / width) ** 2
            elif name in of_mean:  # one of scale moves the posterior together with that prior
                moved = np.full(len(own), of_mean[name])
            shifts[name][own] = moved
            if name != POPULATION_ERROR:  # the prior is already averaged over that
                variance += np.maximum(moved**2 - allowed_for, 0)
        masses[own] = np.maximum(blurred(masses[own], np.sqrt(variance) / cells.step), 0)
    return Reweighted(cells.edges, masses, priors, shifts)


def reweighted_summary(
    posteriors: Posteriors, population: Population | None = None
) -> dict[str, np.ndarray]:
    """The `median`, `p16`, `p84` and `std`, each (N,), of the reweighted posteriors."""
    reweighted = reweight(posteriors, population)
    median, p16, p84 = quantiles(reweighted.edges, reweighted.masses, [0.5, 0.16, 0.84])
    _, std = moments(reweighted.edges, reweighted.masses)
    return {"median": median, "p16": p16, "p84": p84, "std": std}


def prior_ratio(target: np.ndarray, prior: Distribution, edges: np.ndarray) -> np.ndarray:
    """The target over the prior, kept smooth and bounded where the prior's tails run out."""
    beyond, density = prior.tails(edges)
    interior = density.min(axis=-1, keepdims=True)
    floor = _TAIL_FLOOR * np.where(beyond > 0, density, interior) * np.diff(edges)
    return target / np.maximum(prior.rebinned(edges), np.minimum(floor, target))


def _targets(
    posteriors: Posteriors, population: Population | None, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The new prior's edges, and its masses for each row of the mask or once for all."""
    if population is None:
        return natural_masses(posteriors, rows)
    for name in ("label", "centred_on"):
        theirs, ours = population.metrics[name], posteriors.config[name]
        if theirs and ours and theirs != ours:
            raise ValueError(
                f"the population's `{name}` is {theirs!r}, and the posteriors' is {ours!r}. "
                "Infer both in the same way."
            )
    own = redshifts(posteriors)
    for row in np.flatnonzero(rows):
        lens = {name: z[row] for name, z in own.items()}
        check_redshifts(posteriors.names[row], lens, population.metrics.get("redshifts", {}))
    if population.scores is None:
        return population.unshifted.edges, population.unshifted.masses[None]
    edges, natural = natural_masses(posteriors, rows)
    return edges, with_scores(natural, population.scores)


def with_scores(natural: np.ndarray, scores: Distribution) -> np.ndarray:
    """Masses (N, K), changed so that their normal scores have another distribution."""
    places = ndtri(cumulative(natural).clip(0, 1))
    return np.diff(np.interp(places, scores.edges, cumulative(scores.masses)))
