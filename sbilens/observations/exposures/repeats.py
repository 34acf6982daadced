"""Objects that are given more than once, which a population would count again."""

import zlib
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from sbilens.observations import sky
from sbilens.observations.exposures.headers import is_placeholder
from sbilens.observations.exposures.placing import Exposure

SAME_PLACE = 1.0  # arcsec
NOWHERE = np.full(4, np.nan)


def place_of(exposure: Exposure) -> np.ndarray:
    """Four numbers that agree to SAME_PLACE for one object: its direction in arcsec, and a mark.

    Different objects may share a placeholder for a position, so there the pixels set the mark.
    """
    if exposure.position is None:
        return NOWHERE
    mark = 0
    if not exposure.layer.options.center and is_placeholder(exposure.position):
        mark = zlib.crc32(exposure.layer.image.data[0, int(exposure.center[1])].tobytes())
    direction = sky.unit_vectors(*np.array(exposure.position))
    return np.append(direction * sky.ARCSEC_PER_RADIAN, mark)


def repeat_flags(names: Sequence[str], places: np.ndarray) -> list[str]:
    """A flag for each object that lies where an earlier one does, from (N, 4) `places`."""
    rows, flags = np.flatnonzero(np.isfinite(places).all(axis=1)), [""] * len(names)
    tree = KDTree(places[rows])
    for row in rows[tree.query(places[rows], 2)[0][:, 1] <= SAME_PLACE]:
        if not flags[row]:
            for other in rows[tree.query_ball_point(places[row], SAME_PLACE)]:
                if other > row:
                    flags[other] = f"repeat: it is at the position of {names[row]}"
    return flags
