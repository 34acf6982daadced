"""Which of an object's bands are modelled."""

import re
from collections.abc import Sequence

import numpy as np

from sbilens.observations.exposures.band import Band

BLUE = 480.0  # nm: where sources stand out best from their lenses
RED_RATIO = 1.65  # as from g to i
BLURRIEST = 1.7  # of the sharpest band's FWHM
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


def chosen_bands(bands: Sequence[Band]) -> list[Band]:
    """At most three of the sharpest: a blue band, a red one, and one between them.

    Bands whose names do not say are taken to run from blue to red.
    """
    if widths := [band.fwhm for band in bands if band.fwhm]:
        bands = [b for b in bands if b.fwhm and b.fwhm <= BLURRIEST * min(widths)]
    named = [wavelength(band.name) for band in bands]
    waves = np.array(named) if all(named) else np.geomspace(BLUE, BLUE * RED_RATIO, len(bands))
    picks: list[int] = []
    for ratio in (1, RED_RATIO, RED_RATIO**0.5)[: len(bands)]:
        gaps = np.abs(np.log(waves / (ratio * (waves[picks[0]] if picks else BLUE))))
        gaps[picks] = np.inf
        picks.append(int(gaps.argmin()))
    blue, *between = sorted(picks, key=lambda pick: waves[pick])
    return [bands[pick] for pick in (blue, *reversed(between))]


def wavelength(band: str) -> float | None:
    """Roughly, in nm, from a name such as `g`, `des_r`, `vis` or `f814w`."""
    if match := re.search(r"f(\d{3})[wmnlx]", band.lower()):
        # Infrared filters are numbered in tens of nm. F444W, F356W and their like are JWST's.
        number = int(match[1])
        return 10.0 * number if number < 218 or number in (277, 335, 356, 360, 410, 444) else number
    return _WAVELENGTHS.get(re.split(r"[-_. ]", band.lower())[-1])
