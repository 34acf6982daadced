"""A population of κ with the shape that the sky gives it, at each lens's own redshifts.

Most lenses are centrals with a κ near zero, and some are satellites in a long tail. Each likelihood
is wider than that core, so a Gaussian misses the tail and its mean. Here every κ becomes its normal
score in its own natural distribution, and the scores are fitted with a Gaussian. A mean of 0 and a
width of 1 are then exactly the simulated sky, for any mix of redshifts and of lenses.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import zoom
from scipy.special import ndtr, ndtri

from sbilens.data.posteriors import Posteriors
from sbilens.populations import budget
from sbilens.populations.cells import Cells, in_cells
from sbilens.populations.distributions import (
    TAIL_MASS,
    Distribution,
    blurred,
    centres,
    cumulative,
    quantiles,
    rebin,
)
from sbilens.populations.grid import GridFit, fit_cells
from sbilens.populations.hyperposterior import Hyperposterior
from sbilens.populations.hyperprior import Hyperprior
from sbilens.populations.priors import natural_masses
from sbilens.populations.results import Objects, Population
from sbilens.populations.reweighting import prior_ratio, with_scores

SCORES = Hyperprior(
    "gaussian", None, {"mu": (-3.0, 3.0), "sigma": (0.0, 2.0)}, {"mu": (0, 0.5), "sigma": (1, 0.3)}
)
"""Real samples are like the simulated lenses. One of satellites alone has a mean score near 1."""

_EDGES = np.linspace(-5, 5, 101)
_LEAST_PRECISION = 0.1  # over the prior's, since a posterior may be wider than that
_SUBDIVISIONS = 6  # of each cell of the scores' posterior, as it is turned into one of μ and σ


def natural_population(objects: Objects, hyperprior: Hyperprior) -> Population:
    """μ and σ are the mean and scatter of κ, over lenses at the redshifts of these."""
    cells = in_cells(objects.posteriors, objects.columns[0], objects.used, zoom=False)
    natural = rebin(*natural_masses(objects.posteriors, objects.used), cells.edges).clip(1e-30)
    natural = natural / natural.sum(axis=1, keepdims=True, dtype=float)
    scored, powers, rate = _in_scores(objects, cells, natural)
    fit = fit_cells(scored, SCORES)
    grid, slopes, cuts_off = _in_kappa(fit, powers, hyperprior)
    errors = budget.errors_of(objects, "shift")
    shifts = {name: own.mean() / rate * slopes[0] for name, own in errors.items()}
    shifts |= budget.stretches(objects, cells, grid.medians)
    whole, summaries = budget.with_shared_errors(grid, shifts, upper_limit=fit.upper_limit)

    scores = fit.average(fit.grid)
    masses = with_scores(natural, scores).mean(axis=0)
    spread = blurred(masses[None], np.array([summaries["mu"]["shared_std"] / cells.step]))[0]
    trusted = quantiles(cells.edges, natural.mean(axis=0), [TAIL_MASS, 1 - TAIL_MASS])
    metrics = fit.metrics | {
        "family": "natural",
        "scores": {name: fit.grid.summary(name) for name in fit.grid.edges},
        "hyperprior": {**hyperprior.limits, "scores": SCORES.described(), "cuts_off": cuts_off},
        "divided_by": cells.prior.name,
        "support": fit.metrics["support"] | {"range": trusted.tolist()},
    }
    return Population(
        summaries | metrics,
        whole,
        Distribution.from_cells(cells.edges, spread.clip(0)),
        cells.prior.overall,
        Distribution.from_cells(cells.edges, masses),
        {name: float(shift[0]) for name, shift in shifts.items()},
        objects,
        scores,
    )


def _in_scores(
    objects: Objects, cells: Cells, natural: np.ndarray
) -> tuple[Objects, np.ndarray, float]:
    """The posteriors of the scores, and the mean κ and κ² (2, K) of the rows at each score.

    The last is how far the posteriors' mean κ moves, when all the true scores move by one.
    """
    z, levels = centres(_EDGES), ndtr(_EDGES)
    masses = cells.masses * prior_ratio(natural, cells.prior.of(slice(None)), cells.edges)
    below = np.broadcast_to(cumulative(natural), (len(masses), len(cells.edges)))
    scored, kappa = np.empty((2, len(masses), len(z)))
    middles = ndtr(z.clip(ndtri(TAIL_MASS), -ndtri(TAIL_MASS)))  # the tails are not to be trusted
    for row, own in enumerate(cumulative(masses)):
        scored[row] = np.diff(np.interp(levels, below[row], own)).clip(0) + 1e-30
        kappa[row] = np.interp(middles, below[row], cells.edges)
    scored /= scored.sum(axis=1, keepdims=True)

    # Moving a likelihood by one in score tilts its posterior by the precision that it adds.
    offsets = z - (scored @ z)[:, None]
    precision = (1 / np.vecdot(scored, offsets**2).clip(1e-3) - 1).clip(_LEAST_PRECISION)
    rate = float(np.mean(precision * np.vecdot(scored, offsets * kappa)))
    posteriors = Posteriors(
        np.zeros((len(scored), 1)),
        grid=z,
        density=scored,
        marginal_density=np.diff(levels),
        config=objects.posteriors.config,
    )
    everyone = np.ones(len(scored), bool)
    powers = np.array([kappa.mean(axis=0), (kappa**2).mean(axis=0)])
    return replace(objects, posteriors=posteriors, columns=(0,), used=everyone), powers, rate


def _in_kappa(
    fit: GridFit, powers: np.ndarray, hyperprior: Hyperprior
) -> tuple[Hyperposterior, np.ndarray, list[str]]:
    """The posterior of μ and σ, their slopes (2, 2) with those of the scores, and limits met."""
    points, probability = fit.grid.points, fit.grid.probability
    masses = rebin(fit.likelihood.edges, fit.likelihood.populations(points), _EDGES)
    mean, square = powers @ masses.T
    moments = np.column_stack([mean, np.sqrt((square - mean**2).clip(0))])
    roots = np.sqrt(probability.reshape(-1, 1))
    slopes = np.linalg.lstsq(roots * np.insert(points, 0, 1, axis=1), roots * moments)[0][1:]

    mu, sigma, weights = (
        zoom(own.reshape(probability.shape), _SUBDIVISIONS, order=1, mode="nearest", grid_mode=True)
        for own in (*moments.T, probability)
    )
    allowed = hyperprior.allows(mu, sigma)
    cuts_off = [name for name, own in allowed.items() if weights[own].sum() < 0.97 * weights.sum()]
    kept = weights * np.all(list(allowed.values()), axis=0)
    if kept.sum() < 0.01 * weights.sum():
        raise ValueError(
            "`mu_range` and `sigma_range` leave out all that the data allow. Widen them."
        )
    return Hyperposterior.from_points(mu.ravel(), sigma.ravel(), kept.ravel()), slopes, cuts_off
