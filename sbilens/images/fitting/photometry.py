"""A lens galaxy's total light and size, from a Sérsic profile on a wider stamp.

The fit's own Gaussians stop at its stamp, and trade their outskirts for sky.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import gammainc

from .comparison import layer_of
from .galaxy import mean_shape
from .likelihood import FitLikelihood
from .priors import lens_light
from .scene import Ellipse, FitScene
from .solver import BandSolution, Solution
from .stamps import cut_stamp
from .weights import Picture, first_weight

SIDE = 60  # pixels across the stamp, at most
WIDEST, RADII_ACROSS = 6.0, 5.0  # its radius: arcsec, and in radii of the light that was fitted
LADDER = 0.3 * 1.5 ** np.arange(16)  # σ, in pixels
RADII, INDICES = np.geomspace(0.5, 60, 120), np.geomspace(0.6, 8, 14)  # the radii are in pixels
USUAL_INDEX = (4.0, 0.17)  # the median, and the scatter of its logarithm
# What a Sérsic profile misses counts as so many independent errors. So a galaxy that is one has its
# own index, and one that is not has nearly de Vaucouleurs's, as in most published fits.
FREEDOMS = 1.5
OVERSUBTRACTION = 0.06  # of a pixel's noise: a sky may be left in, but is seldom further below zero


@dataclass(frozen=True)
class GalaxyLight:
    """The logarithms of the total flux and of the half-light radius, with their formal errors."""

    logs: np.ndarray
    errors: np.ndarray
    ellipticity: np.ndarray


def galaxy_light(solution: Solution, band: BandSolution) -> GalaxyLight:
    """In one of the solution's bands. The radius is in arcsec, on the intermediate axis."""
    fitted, scene = band.likelihood.stamp, solution.scene
    lens = scene.selects("lens")
    sigmas = np.concatenate([part.sigmas for part in scene.having("lens")])
    size = float(
        np.exp(np.average(np.log(sigmas), weights=band.amplitudes[lens] * sigmas**2 + 1e-9))
    )
    shape = mean_shape(solution, 1.2 * size)
    radius = np.clip(RADII_ACROSS * size, fitted.radius, WIDEST)
    stamp = cut_stamp(fitted.band, shape.center, radius, SIDE, 0.05) or fitted
    others = layer_of(band, stamp, "source", "neighbour", "point").image
    bare = replace(
        stamp,
        data=stamp.data - others,
        weight=stamp.weight / np.hypot(1, 0.15 * others * stamp.weight),
    )
    light = replace(lens_light(Ellipse(*shape), 1, 1, 8), ladder=LADDER * stamp.pixel)
    weight = first_weight(bare)
    for _ in range(3):
        (found,) = Solution(FitScene((light,)), [FitLikelihood(bare, bare.data, weight)]).bands
        picture = Picture.of(found)
        weight = picture.weight_without_excess()
    likelihood = FitLikelihood(bare, bare.data, weight)
    free = Solution(FitScene((light,)), [likelihood])
    columns = likelihood.whiten(found.images).astype(float) / (2 * np.pi * LADDER[:, None] ** 2)
    shares, target = _sersic_shares(), likelihood.target.astype(float)
    norms = np.einsum("nrk,nrk->nr", shares @ (columns @ columns.T), shares) + 1e-30
    fluxes = np.maximum(shares @ (columns @ target) / norms, norms**-0.5)
    chi2 = target @ target - fluxes * (2 * shares @ (columns @ target) - fluxes * norms)
    cost = chi2 / (1 + max(chi2.min() - free.chi2, 0) / FREEDOMS)
    cost += (np.log(INDICES[:, None] / USUAL_INDEX[0]) / USUAL_INDEX[1]) ** 2
    means = np.average(
        np.vstack([found.images / (2 * np.pi * LADDER[:, None] ** 2), bare.data]), 1, weight**2
    )
    sky = means[-1] + stamp.level / stamp.unit - fluxes * (shares @ means[:-1])
    cost += 3 * np.log1p((np.minimum(sky, 0) / (OVERSUBTRACTION * stamp.factor)) ** 2)
    weights = np.exp((cost.min() - cost) / 2).ravel()
    logs = np.log(
        [fluxes * stamp.unit, np.broadcast_to(RADII * stamp.pixel, fluxes.shape)]
    ).reshape(2, -1)
    mean = np.average(logs, 1, weights)
    variance = np.average((logs - mean[:, None]) ** 2, 1, weights)
    variance += np.average(1 / (fluxes**2 * norms).ravel(), weights=weights)
    return GalaxyLight(mean, np.sqrt(variance), shape.ellipticity)


@cache
def _sersic_shares() -> np.ndarray:
    """(indices, radii, ladder): the Gaussians' fluxes whose curve of growth is each profile's."""
    places, n = np.geomspace(0.6, 1.2 * SIDE, 48), INDICES[:, None, None]
    enclosed = gammainc(2 * n, (1.9992 * n - 0.3271) * (places / RADII[:, None]) ** (1 / n))
    return enclosed @ np.linalg.pinv(-np.expm1(-0.5 * (places / LADDER[:, None]) ** 2), 1e-5)
