"""What lies at a field's centre: the lens, the images of its source, and galaxies like lenses.

All are told by their colours, against the red sequence, in the same way in training and in use.
"""

import numpy as np

from sbilens.sightlines.kappa.geometry import distance_to
from sbilens.sightlines.kappa.part import LENS_RADIUS
from sbilens.sightlines.kappa.surveys import SurveyBands
from sbilens.simulators.sightlines.colours import red_sequence
from sbilens.simulators.sightlines.settings import BANDS

# The redshifts, and the i magnitudes there of a red galaxy of 1e11 solar masses, less 5 log D_L.
_REFERENCE = (0.0, 0.3, 0.6, 0.9, 1.2, 1.6, 2.2), (20.49, 20.47, 20.33, 20.71, 21.63, 21.99, 22.05)
_COLOUR_ERRORS = np.array([0.35, 0.15, 0.12, 0.12, 0.12, 0.15])  # of the red sequence, by band
# Over that galaxy, in magnitudes: the least and the most that a lens has, and one like a lens.
_LENS_BRIGHTNESS, _LIKE_BRIGHTNESS = (-2.5, 3.0), (-0.3, 2.5)
_LENS_MISFIT, _LIKE_MISFIT = 9.0, 2.0  # χ² for each colour. A lens is tinged by its arcs
_LIKE_REDSHIFTS, _FARTHEST_LIKE = np.linspace(0.15, 1.1, 20), 0.87
_FAINTEST_LIKE = 22.8

# The radii in arcsec over which a row goes from the source's image to a neighbour: one that is
# red, one that is as blue as a quasar, and one of no known colour.
_RED, _BLUE, _COLOURLESS = (2.0, 3.2), (5.0, 8.0), (3.0, 4.5)
_QUASAR_REDNESS = (0.55, 0.8)  # shares of a nearby red galaxy's colour: g − i of 0.9 and 1.3
IMAGE_REACH = _BLUE[1]


def _against_red_sequence(
    magnitudes: np.ndarray, survey: SurveyBands, redshift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The brightness of (..., bands) magnitudes at these redshifts, and their colours' χ²."""
    columns, own = [BANDS.index(band) for band in survey.bands], survey.bands.index(survey.band)
    i = np.interp(redshift, *_REFERENCE) + 5 * np.log10(distance_to(redshift) * (1 + redshift))
    reference = i[..., None] + red_sequence(redshift)[..., columns]
    brightness = reference[..., own] - magnitudes[..., own]
    limits = np.array(list(survey.limits.values()))
    expected = np.minimum(reference - brightness[..., None], limits + 1)
    variance = _COLOUR_ERRORS[columns] ** 2 + 0.2**2 * 10 ** (0.8 * (expected - limits))
    return brightness, ((np.minimum(magnitudes, limits + 1) - expected) ** 2 / variance).sum(-1)


def lens_brightness(
    redshift: np.ndarray,
    field: np.ndarray,
    radius: np.ndarray,
    magnitudes: np.ndarray,
    survey: SurveyBands,
) -> np.ndarray:
    """(N,) for lenses at these redshifts, from rows near them. NaN where none can be the lens."""
    rows = np.flatnonzero((radius < LENS_RADIUS) & (redshift[field] > 0))
    rows = rows[np.isfinite(magnitudes[rows, survey.bands.index(survey.band)])]
    own, misfit = _against_red_sequence(magnitudes[rows], survey, redshift[field[rows]])
    fits = misfit <= _LENS_MISFIT * max(len(survey.bands) - 1, 1)
    fits &= (own > _LENS_BRIGHTNESS[0]) & (own < _LENS_BRIGHTNESS[1])
    brightness = np.full(len(redshift), np.nan)
    np.fmax.at(brightness, field[rows[fits]], own[fits])
    return brightness


def like_lenses(
    magnitudes: np.ndarray, survey: SurveyBands
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of the galaxies that look massive and red, their redshifts and their brightness."""
    rows = np.flatnonzero(magnitudes[:, survey.bands.index(survey.band)] < _FAINTEST_LIKE)
    brightness, misfit = _against_red_sequence(magnitudes[rows, None], survey, _LIKE_REDSHIFTS)
    # Where the colours leave the redshift open, it is that at which the galaxy is an L* one.
    best = np.arange(len(rows)), np.argmin(misfit + ((brightness + 0.3) / 0.8) ** 2, axis=1)
    brightness, (least, most) = brightness[best], _LIKE_BRIGHTNESS
    like = misfit[best] <= _LIKE_MISFIT * max(len(survey.bands) - 1, 1)
    like &= (brightness > least) & (brightness < most) & (_LIKE_REDSHIFTS[best[1]] < _FARTHEST_LIKE)
    return rows[like], _LIKE_REDSHIFTS[best[1][like]], brightness[like]


def neighbour_weights(
    radius: np.ndarray, magnitudes: np.ndarray, survey: SurveyBands
) -> np.ndarray:
    """(G,) how far each row near a lens counts as a galaxy, and not as an image of the source."""
    red, blue, colourless = (np.interp(radius, own, (0, 1)) for own in (_RED, _BLUE, _COLOURLESS))
    if len(survey.bands) == 1:
        return colourless
    # Quasars beyond z = 2.5 are red in u.
    ends = [int(survey.bands[0] == "u" and len(survey.bands) > 2), len(survey.bands) - 1]
    seen = np.minimum(magnitudes[:, ends], np.array(list(survey.limits.values()))[ends] + 1)
    galaxy = red_sequence(np.array(0.2))[[BANDS.index(survey.bands[end]) for end in ends]]
    redness = np.interp(np.diff(seen)[:, 0] / np.diff(galaxy), _QUASAR_REDNESS, (0, 1))
    return blue + redness * (red - blue)
