"""The network's view of a lens: log-polar cells about its centre, in units of the noise.

A rotation of the sky rolls the view and a change of scale shifts it, so one small network serves
every pixel size and Einstein radius.
"""

from collections.abc import Sequence
from functools import cache

import numba
import numpy as np
from scipy.interpolate import BSpline

from sbilens.observations.exposures.band import Band

RINGS, SPOKES = 40, 64
RADII = np.geomspace(0.14, 5.0, RINGS)  # arcsec
ANGLES = 2 * np.pi * np.arange(SPOKES) / SPOKES  # from +x towards +y
CHANNELS = ("image", "residual", "asymmetry", "weight", "psf", "red residual", "colour")
CONTEXT = ("ln pixel", "ln FWHM", "PSF known", "noise known", "two bands", "ln red FWHM ratio")
STEPS_PER_UNIT = 24  # views are stored in bytes
CELL = 2 * np.pi / SPOKES  # a cell's side over its radius
SOFTENING = 3.0  # standard deviations, below which the smooth model is linear in the light
MODEL_ERROR = 0.02  # how well the smooth model can follow a galaxy
# The smooth model's terms: order in angle, degree and inner knots in ln r, and 1 / prior variance.
_HARMONICS = [
    (0, 3, [0.2, 0.45, 0.75], 1e-3),
    (2, 2, [0.3, 0.65], 3),
    (4, 2, [], 50),
    (6, 1, [], 300),
]


@numba.njit(cache=True, fastmath=True)
def _cell_means(
    image: np.ndarray, noise: np.ndarray, bad: np.ndarray, inverse: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """(3, rings, spokes): the mean pixel, the mean noise and the share of good pixels."""
    cells = np.zeros((3, RINGS, SPOKES), np.float32)
    height, width = image.shape
    per_arcsec = abs(inverse[0, 0] * inverse[1, 1] - inverse[0, 1] * inverse[1, 0]) ** 0.5
    for ring in range(RINGS):
        count = int(RADII[ring] * CELL * per_arcsec * 0.8) + 1
        for spoke in range(SPOKES):
            cos, sin = _COSINES[spoke] * RADII[ring], _SINES[spoke] * RADII[ring]
            light = sigma = weight = 0.0
            for sample in range(count * count):
                out = 1 + CELL * ((sample // count + 0.5) / count - 0.5)
                along = CELL * ((sample % count + 0.5) / count - 0.5)
                x, y = cos * out - sin * along, sin * out + cos * along
                column = centre[0] + inverse[0, 0] * x + inverse[0, 1] * y
                row = centre[1] + inverse[1, 0] * x + inverse[1, 1] * y
                if not (0 <= column < width - 1 and 0 <= row < height - 1):
                    continue
                for i in range(int(row), int(row) + 2):
                    for j in range(int(column), int(column) + 2):
                        if not bad[i, j]:
                            share = (1 - abs(row - i)) * (1 - abs(column - j))
                            light += share * image[i, j]
                            sigma += share * noise[i, j]
                            weight += share
            if weight > 0.3 * count * count:
                cells[0, ring, spoke] = light / weight
                cells[1, ring, spoke] = sigma / weight
                cells[2, ring, spoke] = weight / (count * count)
    return cells


_COSINES, _SINES = np.cos(ANGLES), np.sin(ANGLES)


def cells_of(frame: Band, image: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(rings, spokes) means of an image on the frame's pixels, and their inverse errors."""
    inverse = np.linalg.inv(frame.matrix)
    light, sigma, share = _cell_means(
        np.ascontiguousarray(image, np.float32),
        np.ascontiguousarray(frame.noise, np.float32),
        ~frame.good,
        inverse,
        frame.origin + inverse @ centre,
    )
    pixels = np.maximum(RADII * CELL / frame.pixel_scale, 1).astype(np.float32)[:, None]
    return light, pixels * np.sqrt(share) / np.where(share > 0, sigma, 1)


@cache
def _basis() -> tuple[np.ndarray, np.ndarray]:
    """(cells, terms) smooth functions of ln r times low harmonics, and each one's penalty."""
    position, terms, penalties = np.linspace(0, 1, RINGS), [], []
    for order, degree, knots, penalty in _HARMONICS:
        edges = np.r_[[0.0] * (degree + 1), knots, [1.0] * (degree + 1)]
        for spline in BSpline.design_matrix(position, edges, degree).toarray().T:
            for wave in (np.cos, np.sin)[: 1 + (order > 0)]:
                terms.append(np.outer(spline, wave(order * ANGLES)).ravel())
                penalties.append(penalty)
    # An error in the centre makes a dipole that falls as 1/r.
    terms += [np.outer(RADII[0] / RADII, wave(ANGLES)).ravel() for wave in (np.cos, np.sin)]
    return np.array(terms, np.float32).T.copy(), np.diag([*penalties, 30, 30])


def smooth_light(light: np.ndarray, inverse_error: np.ndarray) -> np.ndarray:
    """The galaxy without its arcs: a stiff fit to asinh(light) that shuns what stands above it."""
    basis, penalty = _basis()
    values = np.arcsinh(light / SOFTENING)
    sharpness = inverse_error * np.hypot(light, SOFTENING)
    weight = sharpness**2 / (1 + (MODEL_ERROR * sharpness) ** 2)
    # Every other cell, as on a chessboard, is enough for so smooth a model.
    design, values, weight = basis[_HALF], values.ravel()[_HALF], weight.ravel()[_HALF]
    trusted = weight
    for _ in range(4):
        weighted = design.T * trusted
        amplitudes = np.linalg.solve(weighted @ design + penalty, weighted @ values).astype("f4")
        excess = values - design @ amplitudes
        trusted = weight / (1 + weight * excess**2 * np.where(excess > 0, 0.5, 0.05).astype("f4"))
    return SOFTENING * np.sinh((basis @ amplitudes).clip(-15, 15)).reshape(RINGS, SPOKES)


_HALF = np.flatnonzero((np.arange(RINGS)[:, None] + np.arange(SPOKES)) % 2)


def _band_cells(frame: Band, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Light above the outermost ring's, its smooth part and inverse errors, in pixel noises."""
    assert frame.noise is not None
    light, inverse_error = cells_of(frame, frame.image, centre)
    unit = np.median(frame.noise[::3, ::3])
    covered = inverse_error > 0
    rings = np.flatnonzero(covered.sum(axis=1) >= 8)[-3:]
    sky = np.median(light[rings][covered[rings]]) if len(rings) else 0
    light, inverse_error = covered * (light - sky) / unit, inverse_error * unit
    return light, smooth_light(light, inverse_error), inverse_error


def view_of(frames: Sequence[Band], centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(channels, rings, spokes) bytes and the context, from binned frames with measured noise.

    The first frame is the bluest. If there is a second, it is the reddest.
    """
    frame = frames[0]
    view = np.zeros((len(CHANNELS), RINGS, SPOKES), np.float32)
    light, smooth, weight = _band_cells(frame, centre)
    residual, trust = light - smooth, _with_model_error(weight, smooth)
    opposite, opposite_trust = (np.roll(cells, SPOKES // 2, axis=1) for cells in (residual, trust))
    view[0] = np.arcsinh(light) / 2
    view[1] = _squashed(residual * trust)
    view[2] = _squashed((residual - opposite) * np.minimum(trust, opposite_trust))
    view[3] = np.where(weight > 0, np.log(np.maximum(weight, 0.05)), -3) / 2
    fwhm, ratio = frame.fwhm, 1.0
    if frame.psf is not None:
        kernel = Band(frame.psf, np.ones_like(frame.psf), transform=frame.matrix)
        profile, _ = cells_of(kernel, frame.psf / frame.psf.max(), np.zeros(2))
        view[4] = 2 * np.sqrt((profile - 0.01).clip(0))
    if len(frames) > 1:
        red, red_smooth, red_weight = _band_cells(frames[1], centre)
        view[5] = _squashed((red - red_smooth) * _with_model_error(red_weight, red_smooth))
        # The galaxy's own features cancel between the bands, and arcs of another colour stay.
        inner = weight * red_weight * (RADII < 2)[:, None] * red_smooth
        scale = float(np.clip((inner * smooth).sum() / ((inner * red_smooth).sum() + 1e-9), 0, 5))
        joint = weight * red_weight / (np.hypot(red_weight, scale * weight) + 1e-9)
        view[6] = _squashed((light - scale * red) * _with_model_error(joint, smooth))
        if fwhm and (red_fwhm := frames[1].fwhm):
            ratio = red_fwhm / fwhm
    context = [
        np.log(frame.pixel_scale / 0.14),
        np.log(fwhm / 0.35) if fwhm else 0,
        fwhm is not None,
        frame.noise_known,
        len(frames) > 1,
        3 * np.log(ratio),
    ]
    return as_bytes(view), np.array(context, np.float32)


def _with_model_error(inverse_error: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    return inverse_error / np.sqrt(1 + (MODEL_ERROR / 2 * smooth * inverse_error) ** 2)


def _squashed(significance: np.ndarray) -> np.ndarray:
    return np.arcsinh(significance / 1.5)


def as_bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(values * STEPS_PER_UNIT).clip(-127, 127).astype(np.int8)
