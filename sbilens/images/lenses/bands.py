"""From an object as it was read, to the frames that are modelled."""

import re
from collections.abc import Sequence

import numpy as np

from sbilens.images.lenses.frames import Frame
from sbilens.observations.native import BandImage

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


def observed_frames(bands: Sequence[BandImage]) -> list[Frame]:
    """Frames with +x west and +y north. A band with no orientation is taken to have that one."""
    return chosen_bands(
        [
            Frame(
                band.image,
                band.bad,
                band.pixel_scale * np.eye(2) if band.axes is None else band.axes * [[-1], [1]],
                np.asarray(band.center, float),
                band.noise,
                band.psf,
                band.band or "",
            )
            for band in bands
        ]
    )


def chosen_bands(frames: Sequence[Frame]) -> list[Frame]:
    """At most three of the sharpest: a blue band, a red one, and one between them.

    Bands whose names do not say are taken to run from blue to red.
    """
    if widths := [frame.fwhm for frame in frames if frame.fwhm]:
        frames = [f for f in frames if f.fwhm and f.fwhm <= BLURRIEST * min(widths)]
    named = [wavelength(frame.band) for frame in frames]
    waves = np.array(named) if all(named) else np.geomspace(BLUE, BLUE * RED_RATIO, len(frames))
    picks: list[int] = []
    for ratio in (1, RED_RATIO, RED_RATIO**0.5)[: len(frames)]:
        gaps = np.abs(np.log(waves / (ratio * (waves[picks[0]] if picks else BLUE))))
        gaps[picks] = np.inf
        picks.append(int(gaps.argmin()))
    blue, *between = sorted(picks, key=lambda pick: waves[pick])
    return [frames[pick] for pick in (blue, *reversed(between))]


def wavelength(band: str) -> float | None:
    """Roughly, in nm, from a name such as `g`, `des_r`, `vis` or `f814w`."""
    if match := re.search(r"f(\d{3})[wmnlx]", band.lower()):
        # Infrared filters are numbered in tens of nm. F444W, F356W and their like are JWST's.
        number = int(match[1])
        return 10.0 * number if number < 218 or number in (277, 335, 356, 360, 410, 444) else number
    return _WAVELENGTHS.get(re.split(r"[-_. ]", band.lower())[-1])
