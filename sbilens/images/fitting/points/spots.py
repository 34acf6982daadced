"""The sharp peaks of an image, each with how much of it is a point.

Smooth light is filtered out of both the image and the PSF, so nothing else needs a model yet.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import fftconvolve

from ..solver import non_negative
from ..stamps import Stamp

MOST_SPOTS, MOST_TRIES = 8, 13
CLOSEST = 1.5  # resolutions between two spots
GLARE = (
    2.5  # a spot under this share of another's flux, over their distance cubed, is its PSF's error
)
LEAST_SNR = 4.5
SMOOTH_WIDTHS = 2.5  # resolutions: wider light is filtered out
HALO_WIDTHS = 1.3  # resolutions by which a spot's extended part is wider than a point
SHARP_FLOOR, SMOOTH_FLOOR = 0.07, 0.015  # of the filtered light, and of all of it
FAINTEST = 0.003  # of the brightest spot's flux


@dataclass(frozen=True)
class Spots:
    """(K,) each: places x + iy, fluxes, signal-to-noise, and the share that is unresolved."""

    places: np.ndarray
    fluxes: np.ndarray
    snr: np.ndarray
    cores: np.ndarray


class _Filter:
    """Takes the smooth light out of (..., N) images, and weighs what is left."""

    def __init__(self, stamp: Stamp) -> None:
        self.stamp, self.good = stamp, (stamp.weight > 0).astype(np.float32)
        self.cover = stamp.smooth(self.good, SMOOTH_WIDTHS) + np.float32(1e-6)
        floor = SHARP_FLOOR * np.sqrt(stamp.smooth(np.square(self.sharp(stamp.data))))
        floor = np.hypot(floor, SMOOTH_FLOOR * stamp.smooth(stamp.data))
        self.weight = stamp.weight / np.hypot(1, floor * stamp.weight)

    def sharp(self, images: np.ndarray) -> np.ndarray:
        smooth = self.stamp.smooth(images * self.good, SMOOTH_WIDTHS) / self.cover
        return (images - smooth) * self.good

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return self.sharp(images) * self.weight


def find_spots(stamp: Stamp) -> Spots:
    """Peaks are added one by one, and all are moved each time, so that close pairs part."""
    sieve, shape = _Filter(stamp), stamp.shape
    residual = target = sieve(stamp.data)
    middle = np.ravel_multi_index((shape[0] // 2, shape[1] // 2), shape)
    point = stamp.point(np.array([stamp.x[middle], stamp.y[middle]]))
    template = (point - stamp.smooth(point, SMOOTH_WIDTHS)).reshape(shape)
    reach = min(int(5 * stamp.resolution / stamp.pixel), min(shape) // 2 - 1)
    row, column = np.unravel_index(middle, shape)
    template = template[row - reach : row + reach + 1, column - reach : column + reach + 1]
    template = template[::-1, ::-1]
    information = fftconvolve(np.square(sieve.weight).reshape(shape), template**2, "same").ravel()
    information = np.maximum(information, 1e-6 * information.max())
    places, amplitudes, snr = np.empty((0, 2)), np.zeros((2, 0)), np.zeros(0)
    untried = sieve.good > 0
    for _ in range(MOST_TRIES):
        found = fftconvolve((residual * sieve.weight).reshape(shape), template, "same").ravel()
        flux, significance = found / information, found / np.sqrt(information) * untried
        seen = (significance > LEAST_SNR) & (flux > FAINTEST * amplitudes.sum(0).max(initial=0))
        if len(places) == MOST_SPOTS or not seen.any():
            break
        best = int(np.argmax(seen * significance * np.sqrt(np.abs(flux))))
        place = np.array([stamp.x[best], stamp.y[best]])
        untried &= stamp.distance(place) > CLOSEST * stamp.resolution
        trial = _settled(sieve, target, np.vstack([places, place]))
        if _are_distinct(trial[0] / stamp.resolution, trial[1].sum(axis=0)):
            places, amplitudes, snr, residual = trial
        else:
            nearest = places[np.hypot(*(places - place).T).argmin()]
            untried &= stamp.distance(nearest) > np.hypot(*(nearest - place)) + stamp.resolution
    kept, total = snr > LEAST_SNR / 2, amplitudes.sum(axis=0) + 1e-12
    fluxes = amplitudes[0] + amplitudes[1] / 3
    return Spots((places @ [1, 1j])[kept], fluxes[kept], snr[kept], (amplitudes[0] / total)[kept])


def _are_distinct(places: np.ndarray, fluxes: np.ndarray) -> bool:
    """Whether none of these spots, at (K, 2) resolutions, could be an error in another's PSF."""
    first, second = np.triu_indices(len(places), 1)
    apart = np.hypot(*(places[first] - places[second]).T)
    fainter, brighter = np.sort([fluxes[first], fluxes[second]], axis=0)
    return bool(
        np.all((apart > CLOSEST) & ((fainter * apart**3 >= GLARE * brighter) | (apart > 8)))
    )


def _settled(sieve: _Filter, target: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    """After Gauss–Newton steps: the places, (2, K) cores and halos, their S/N and the residual."""
    stamp, count = sieve.stamp, len(places)
    for last in (False, False, False, True):
        points = np.array([stamp.point(place) for place in places])
        columns = sieve(np.vstack([points, stamp.smooth(points, HALO_WIDTHS)])).astype(float)
        gram = columns @ columns.T
        gram += np.diag(1e-6 * gram.diagonal() + 1e-12)
        amplitudes = non_negative(gram, columns @ target)
        residual, amplitudes = target - amplitudes @ columns, amplitudes.reshape(2, count)
        if last:
            break
        moves = np.array([stamp.point_changes(place) for place in places])
        cores, halos = amplitudes[..., None, None].astype(np.float32)
        moves = sieve(cores * moves + halos * stamp.smooth(moves, HALO_WIDTHS))
        design = np.vstack([moves.reshape(2 * count, -1), columns[amplitudes.ravel() > 0]])
        curvature = design @ design.T
        curvature += np.diag(0.01 * curvature.diagonal() + 1e-9)
        steps = np.linalg.solve(curvature, design @ residual)[: 2 * count].reshape(count, 2)
        places = places + steps.clip(-stamp.resolution, stamp.resolution)
    each = (amplitudes[..., None] * columns.reshape(2, count, -1)).sum(axis=0)
    return places, amplitudes, np.linalg.norm(each, axis=1), residual.astype(np.float32)
