"""Which of an object's bands are modelled."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sbilens.observations.exposures.band import Band

BLUE = 480.0  # nm: where sources stand out best from their lenses
RED_RATIO = 1.65  # as from g to i
BLURRIEST = 3.5  # of the sharpest band's FWHM
_WAVELENGTHS = {
    "u": 360,
    "b": 440,
    "g": 480,
    "v": 550,
    "r": 620,
    "vis": 710,
    "i": 770,
    "z": 890,
    "y": 1000,
    "j": 1250,
    "h": 1650,
    "k": 2150,
    "ks": 2150,
}
# Infrared filters are numbered in tens of nm. These numbers overlap HST's, which are in nm.
_JWST_RED = (
    *("f250m", "f277w", "f300m", "f322w2", "f323n", "f335m", "f356w", "f360m", "f380m", "f405n"),
    *("f410m", "f430m", "f444w", "f460m", "f466n", "f470n", "f480m", "f560w", "f770w"),
)


def chosen_bands(bands: Sequence[Band]) -> list[Band]:
    """All that are not far blurrier than the sharpest: a blue band, a red one, then the others."""
    if widths := [band.fwhm for band in bands if band.fwhm]:
        bands = [b for b in bands if b.fwhm and b.fwhm <= BLURRIEST * min(widths)]
    waves = _wavelengths(bands)
    picks: list[int] = []
    for ratio in (1, RED_RATIO, *[RED_RATIO**0.5] * len(bands))[: len(bands)]:
        gaps = np.abs(np.log(waves / (ratio * (waves[picks[0]] if picks else BLUE))))
        gaps[picks] = np.inf
        picks.append(int(gaps.argmin()))
    blue, *between = sorted(picks[:3], key=lambda pick: waves[pick])
    order = (blue, *reversed(between), *picks[3:])
    return [replace(bands[k], wavelength=float(waves[k])) for k in order]


def reddest(bands: Sequence[Band]) -> int:
    return int(_wavelengths(bands).argmax())


def _wavelengths(bands: Sequence[Band]) -> np.ndarray:
    """Bands whose names do not say are taken to run from blue to red."""
    named = [band.wavelength or wavelength(band.name) for band in bands]
    return np.array(named) if all(named) else np.geomspace(BLUE, BLUE * RED_RATIO, len(bands))


def wavelength(band: str) -> float | None:
    """Roughly, in nm, from a name such as `g`, `des_r`, `vis` or `f814w`."""
    if match := re.search(r"f(\d{3,4})(w2?|m|n|lp|x)", band.lower()):
        number = int(match[1])
        in_tens = (number < 218 and match[2] != "lp") or number > 999 or match[0] in _JWST_RED
        return 10.0 * number if in_tens else number
    return _WAVELENGTHS.get(re.split(r"[-_. ]", band.lower())[-1])
