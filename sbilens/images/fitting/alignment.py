"""Small offsets between an object's bands."""

from dataclasses import replace

import numpy as np

from sbilens.observations.exposures.band import Band

from .solver import BandSolution, Solution

USUAL_OFFSET = 0.04  # arcsec: the prior's σ


def aligned(solution: Solution) -> list[Band]:
    """The solution's bands, each moved so that its light lies on that of the first."""
    bands = [each.stamp.band for each in solution.likelihoods]
    if len(bands) == 1:
        return bands
    shifts, errors = zip(*map(_shift, solution.bands), strict=True)
    return bands[:1] + [
        replace(band, offset=tuple(band.offset - (shift - shifts[0]) * _trust(error + errors[0])))
        for band, shift, error in zip(bands[1:], shifts[1:], errors[1:], strict=True)
    ]


def _trust(variance: float) -> float:
    return USUAL_OFFSET**2 / (USUAL_OFFSET**2 + variance)


def _shift(band: BandSolution) -> tuple[np.ndarray, float]:
    """How far the data lie from the model, arcsec, and the variance of each component."""
    stamp, weight = band.likelihood.stamp, band.likelihood.weight
    model = band.amplitudes.astype(np.float32) @ band.images
    by_row, by_column = np.gradient(model.reshape(stamp.shape))
    design = np.array([-by_column.ravel(), -by_row.ravel(), np.ones_like(model)], float) * weight
    covariance = np.linalg.inv(design @ design.T + 1e-6 * np.eye(3))
    steps = (covariance @ design @ ((stamp.data - model) * weight))[:2].clip(-2, 2)
    return stamp.matrix @ steps, float(covariance.diagonal()[:2].mean() * stamp.pixel**2)
