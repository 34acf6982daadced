"""A lens galaxy's total light and size, from a Sérsic profile on a wider stamp.

The fit's own Gaussians stop at its stamp, and trade their outskirts for sky.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import gammainc

from .comparison import layer_of
from .galaxy import CENTER_SCATTER, mean_shape
from .likelihood import FitLikelihood
from .priors import HELD_WIDTH, lens_light
from .scene import FitScene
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
FREEDOMS = 0.5
SKY_ERROR = 0.04  # of a pixel's noise, where the sky was subtracted
SKY_LEFT_IN = 7.0  # in χ²: what it costs to suppose that it was not
UNLIKE_SERSIC = 100.0  # the temperature at which that halves, since the sky then hides an envelope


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
    light = lens_light(shape, CENTER_SCATTER, 1, 8)
    widths = np.where(np.array(light.names) == "log_size", HELD_WIDTH, light.width)
    scene = FitScene((replace(light, ladder=LADDER * stamp.pixel, width=widths),))
    weight = first_weight(bare)
    for steps in (0, 0, 2, 1):
        free = Solution(scene, [FitLikelihood(bare, bare.data, weight)]).refined(steps)
        scene, (found,), (likelihood,) = free.scene, free.bands, free.likelihoods
        weight = Picture.of(found).weight_without_excess()
    columns = likelihood.whiten(found.images).astype(float) / (2 * np.pi * LADDER[:, None] ** 2)
    shares, target = _sersic_shares(), likelihood.target.astype(float)
    norms = np.einsum("nrk,nrk->nr", shares @ (columns @ columns.T), shares) + 1e-30
    fluxes = np.maximum(shares @ (columns @ target) / norms, norms**-0.5)
    chi2 = target @ target - fluxes * (2 * shares @ (columns @ target) - fluxes * norms)
    temperature = 1 + max(chi2.min() - free.chi2 - len(LADDER), 0) / FREEDOMS
    cost = chi2 / temperature
    cost += (np.log(INDICES[:, None] / USUAL_INDEX[0]) / USUAL_INDEX[1]) ** 2
    means = np.average(
        np.vstack([found.images / (2 * np.pi * LADDER[:, None] ** 2), bare.data]),
        1,
        likelihood.weight**2,
    )
    sky = means[-1] + stamp.level / stamp.unit - fluxes * (shares @ means[:-1])
    surprise = 3 * np.log1p((sky / (SKY_ERROR * stamp.factor)) ** 2)
    cost += np.where(
        sky > 0, np.minimum(surprise, SKY_LEFT_IN / (1 + temperature / UNLIKE_SERSIC)), surprise
    )
    weights = np.exp((cost.min() - cost) / 2).ravel()
    logs = np.log(
        [fluxes * stamp.unit, np.broadcast_to(RADII * stamp.pixel, fluxes.shape)]
    ).reshape(2, -1)
    mean = np.average(logs, 1, weights)
    variance = np.average((logs - mean[:, None]) ** 2, 1, weights)
    variance += np.average(1 / (fluxes**2 * norms).ravel(), weights=weights)
    return GalaxyLight(mean, np.sqrt(variance), scene.lights[0].ellipse.ellipticity)


@cache
def _sersic_shares() -> np.ndarray:
    """(indices, radii, ladder): the Gaussians' fluxes whose curve of growth is each profile's."""
    places, n = np.geomspace(0.6, 1.2 * SIDE, 48), INDICES[:, None, None]
    enclosed = gammainc(2 * n, (1.9992 * n - 0.3271) * (places / RADII[:, None]) ** (1 / n))
    return enclosed @ np.linalg.pinv(-np.expm1(-0.5 * (places / LADDER[:, None]) ** 2), 1e-5)
