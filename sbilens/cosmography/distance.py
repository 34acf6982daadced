"""What one lens's delays say of its time-delay distance, for any slope.

Delays are the distance times the differences of Fermat potential. The model's main error is a
common scale, which goes with the slope, so the delays are split in two. Their best-measured sum
gives the distance, with the scale's error taken from the draws. Their ratios are far too sharp for
any draw to hit, so they are compared with a smooth function of the slope.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space
from scipy.signal import fftconvolve
from scipy.special import chdtri, ndtr

from sbilens.cosmography.matching import LeftOut, Matched
from sbilens.populations.distributions import Distribution, blurred, centres, quantiles
from sbilens.simulators.lensing.distances import DAYS_PER_MPC_ARCSEC2

SLOPES = np.linspace(1.25, 2.85, 161)
"""Where every function of the slope is tabulated."""

OUTLIERS, OUTLIER_WIDTH = 0.001, 0.3
"""The chance that a distance is off by far more than its error, and by about how much in ln."""

_STEP, _REACH, _ERROR_REACH = 0.004, 750, 400  # of ln distance, and cells on either side
_LOGS = _STEP * np.arange(-_REACH, _REACH + 1)
_ERROR_EDGES = _STEP * (np.arange(-_ERROR_REACH, _ERROR_REACH + 2) - 0.5)
_LEAST_ERROR = 1e-3  # of any potential, as a share of the largest
_FREEDOM = 6  # of the Student's t of the ratios
_CHANCE = 16.0  # the χ² below which the ratios' trend with the slope is the noise of the draws
_WRONG_SIGN, _MOST_LOST = 3.5, 0.05
_MISFIT_OF_DRAWS, _MISFIT_OF_GAUSSIAN = 1e-3, 1e-4
_BANDWIDTH = 0.25


@dataclass(frozen=True)
class DistanceLikelihood:
    """Of u = ln(D_Δt / Mpc). It is `ratios` times a function of u + `scales`.

    Attributes:
        scales: (SLOPES,) ln of the delay that the model predicts for 1 Mpc, over the measured one.
        ratios: (SLOPES,) the likelihood of the ratios between the delays, of at most 1.
        tables: (2, K) along u + scale: the likelihood, and the chance of a shorter delay.
        delay_error, model_error: Fractional, the latter at a fixed slope.
        quantiles: The 16th, 50th and 84th percentile of u under the model's own draws.
        chi2: Of the ratios, with one degree of freedom fewer than there are delays.
    """

    scales: np.ndarray
    ratios: np.ndarray
    tables: np.ndarray
    delay_error: float
    model_error: float
    quantiles: np.ndarray
    chi2: float

    def at(self, u: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """(G, U) without `ratios`, at the SLOPES of a mask."""
        return np.interp(self.scales[slopes, None] + u, _LOGS, self.tables[0])

    def shorter(self, u: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """(G, U) the chance of measuring shorter delays than these."""
        return np.interp(self.scales[slopes, None] + u, _LOGS, self.tables[1])

    def behind(self, kappa: Distribution) -> "DistanceLikelihood":
        """Of the true distance, of which the model measures 1 − κ."""
        sheets = kappa.rebinned(1 - np.exp(_ERROR_EDGES[::-1]))[::-1]
        return replace(self, tables=_averaged(self.tables, sheets))


def distance_likelihood(lens: Matched) -> DistanceLikelihood:
    usable = (lens.slopes > SLOPES[0]) & (lens.slopes < SLOPES[-1])
    usable &= np.isfinite(lens.potentials).all(axis=1)
    if usable.sum() < max(50, len(usable) / 2):
        raise LeftOut("its model has too few usable draws. Give `infer lens` --draws 1000")
    slopes, potentials = lens.slopes[usable], lens.potentials[usable]
    if slopes.std() < 1e-4:
        raise LeftOut("its slope was fixed, which hides the largest error. Leave the slope free")

    weights = _best_sum(lens, slopes, potentials)
    delay, error = weights @ lens.days, np.sqrt(weights @ lens.covariance @ weights)
    if np.mean(ordered := potentials @ weights > 0) < 1 - _MOST_LOST:
        raise LeftOut("its model cannot tell which of these images is first. Give a longer delay")
    if delay < -_WRONG_SIGN * error:
        raise LeftOut(
            "no model fits its delays, whose images arrive in the wrong order. A later image has "
            "a larger delay: check their sign, and which image is which"
        )
    slopes, potentials = slopes[ordered], potentials[ordered]
    sums = potentials @ weights
    ratios, chi2 = _ratio_likelihood(lens, slopes, potentials / sums[:, None], delay)

    measured = max(delay, error)
    logs = np.log(DAYS_PER_MPC_ARCSEC2 * sums / measured)
    scales, errors = _line(slopes, logs)
    exact = _delay_tables(delay / measured, error / measured)
    tables = _averaged(exact, _smoothed(errors))
    # An outlier must not drag H0 with it, but should still be seen for one: its tension is left.
    outliers = np.exp(-((centres(_ERROR_EDGES) / OUTLIER_WIDTH) ** 2) / 2)
    tables[0] += OUTLIERS * _averaged(tables[:1], outliers)[0]
    own = _histogram(logs - logs.mean(), np.interp(slopes, SLOPES, ratios))
    posterior = _averaged(exact, own)[0]
    edges = np.append(_LOGS, _LOGS[-1] + _STEP) - _STEP / 2 - logs.mean()
    return DistanceLikelihood(
        scales,
        ratios,
        tables,
        error / measured,
        float(errors.std()),
        quantiles(edges, posterior / posterior.sum(), [0.16, 0.5, 0.84]),
        chi2,
    )


def _line(slopes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draws (S, ...) as a line in ln(slope − 1): that at SLOPES, and their residuals."""
    own, tabulated = (np.vander(np.log(each - 1), 2) for each in (slopes, SLOPES))
    coefficients = np.linalg.lstsq(own, values)[0]
    return tabulated @ coefficients, values - own @ coefficients


def _scatter(residuals: np.ndarray, largest: float) -> np.ndarray:
    floor = (_LEAST_ERROR * largest) ** 2 * np.eye(residuals.shape[1])
    return residuals.T @ residuals / len(residuals) + floor


def _best_sum(lens: Matched, slopes: np.ndarray, potentials: np.ndarray) -> np.ndarray:
    """The weights (M,) of generalised least squares, under which sum and ratios are independent."""
    plain = potentials / (slopes - 1)[:, None]
    mean = plain.mean(axis=0)
    squared_scale = (lens.days @ lens.days + np.trace(lens.covariance)) / (mean @ mean)
    model = _scatter(_line(slopes, plain)[1], np.abs(mean).max())
    weights = np.linalg.solve(lens.covariance + squared_scale * model, mean)
    return weights * np.abs(mean).max() / (weights @ mean)


def _ratio_likelihood(
    lens: Matched, slopes: np.ndarray, shapes: np.ndarray, delay: float
) -> tuple[np.ndarray, float]:
    """At SLOPES, and the χ². `shapes` (S, M) are the delays of each draw, for a sum of 1."""
    if len(lens.days) == 1:
        return np.ones(len(SLOPES)), 0.0
    across = null_space(np.median(shapes, axis=0)[None])
    noise, observed = across.T @ lens.covariance @ across, lens.days @ across
    predicted = delay * shapes @ across
    mean, freedom = predicted.mean(axis=0), len(noise)

    # The draws have long tails, so they themselves say how large a misfit may be.
    scatter = _scatter(predicted - mean, delay)
    errors = np.random.default_rng(0).multivariate_normal(0 * mean, noise, len(predicted))
    chi2, usual = (_chi2(own - mean, noise + scatter) for own in (observed, predicted + errors))
    if chi2 > max(np.quantile(usual, 1 - _MISFIT_OF_DRAWS), chdtri(freedom, _MISFIT_OF_GAUSSIAN)):
        raise LeftOut(
            f"no model fits the ratios of its delays (χ² = {chi2:.0f}, where {freedom} is usual). "
            "Check which image is which, and look for a neighbour that the model lacks"
        )

    trend, residuals = _line(slopes, predicted)
    if _chi2(predicted - residuals - mean, scatter).sum() < _CHANCE:
        return np.ones(len(SLOPES)), float(chi2)
    misfits = _chi2(observed - trend, noise + _scatter(residuals, delay))
    likelihood = (1 + misfits / (_FREEDOM - 2)) ** (-(_FREEDOM + freedom) / 2)
    return likelihood / likelihood.max(), float(chi2)


def _chi2(misses: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return np.vecdot(misses, misses @ np.linalg.inv(covariance))


def _delay_tables(delay: float, error: float) -> np.ndarray:
    """For a true delay of exp(_LOGS). A cell is averaged, since the error may be far smaller."""
    low, high = np.exp(_LOGS - _STEP / 2), np.exp(_LOGS + _STEP / 2)
    density = (ndtr((high - delay) / error) - ndtr((low - delay) / error)) / (high - low)
    return np.array([density / density.max(), ndtr((delay - np.exp(_LOGS)) / error)])


def _histogram(errors: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    return np.histogram(errors, _ERROR_EDGES, weights=weights)[0]


def _smoothed(errors: np.ndarray) -> np.ndarray:
    """The masses of draws about 0, smoothed without being widened."""
    width = _BANDWIDTH * np.ptp(np.percentile(errors, [16, 84])) / 2
    masses = _histogram(errors * np.sqrt(1 - width**2 / (errors.var() + 1e-12)))
    return blurred(masses[None], np.array([width / _STEP]))[0].clip(0)


def _averaged(tables: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Tables along _LOGS, averaged over an added error that has these masses."""
    padded = np.pad(tables, ((0, 0), (_ERROR_REACH, _ERROR_REACH)), mode="edge")
    return fftconvolve(padded, masses[None, ::-1] / masses.sum(), "valid", axes=1).clip(0)
