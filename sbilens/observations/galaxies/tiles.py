"""Joining a catalog's tiles by position, in little more memory than their rows take."""

import numpy as np

from sbilens.observations import limits
from sbilens.observations.galaxies import zones
from sbilens.simulators.sightlines.settings import BANDS
from sbilens.simulators.sightlines.tangent import tangent_plane

# Two rows are one object if they are this close in arcsec, and in magnitude.
SAME_IN_ONE_FILE, SAME_IN_TWO_FILES = (0.15, 0.2), (0.5, 0.75)
_R_AND_I = [BANDS.index("r"), BANDS.index("i")]


class Rows:
    """Columns that grow in place: `keys`, `ra`, `dec`, `magnitudes`, `modelled` and `tile`."""

    def __init__(self) -> None:
        self.count = 0
        self._columns: dict[str, np.ndarray] = {}

    def add(self, **columns: np.ndarray) -> None:
        start, self.count = self.count, self.count + len(columns["keys"])
        limits.check(
            self.count, limits.MOST_GALAXIES, "galaxies", "Give fewer pointings at a time."
        )
        for name, values in columns.items():
            own = self._columns.setdefault(name, np.empty(0, values.dtype))
            own.resize((self.count, *values.shape[1:]), refcheck=False)
            own[start:] = values

    def joined(self) -> dict[str, np.ndarray]:
        """The rows in the order of their keys. An object that was measured twice counts once."""
        rows, self._columns = self._columns, {}
        magnitudes, tile, modelled = (rows.pop(name) for name in ("magnitudes", "tile", "modelled"))
        order = np.argsort(rows["keys"], kind="stable")
        keys = rows["keys"] = rows["keys"][order]
        same = np.flatnonzero(keys[1:] == keys[:-1])
        tied = order[places := np.union1d(same, same + 1)]
        settled = np.lexsort(
            (*magnitudes[tied].T, rows["dec"][tied], rows["ra"][tied], keys[places])
        )
        order[places] = tied[settled]
        for name in ("ra", "dec"):
            rows[name] = rows[name][order]

        pairs = zones.close_pairs(keys, rows["ra"], rows["dec"], SAME_IN_TWO_FILES[0])
        ra, dec, (first, second) = rows["ra"][pairs], rows["dec"][pairs], order[pairs]
        apart = np.hypot(*tangent_plane(ra[1], dec[1], (ra[0], dec[0])))
        with np.errstate(invalid="ignore"):
            r, i = np.abs(magnitudes[first] - magnitudes[second])[:, _R_AND_I].T
        one_file = (tile[first] == tile[second])[:, None]
        radius, difference = np.where(one_file, SAME_IN_ONE_FILE, SAME_IN_TWO_FILES).T
        repeat = (apart <= radius) & ~(np.where(np.isfinite(i), i, r) > difference)
        # Of two neighbours that are both in two tiles, each is matched with itself alone.
        closest = np.flatnonzero(repeat)[np.argsort(apart[repeat], kind="stable")]
        ends = np.c_[first, tile[second], second, tile[first]][closest].reshape(-1, 2)
        chosen = np.unique(ends, axis=0, return_index=True)[1] // 2
        repeat[closest] = (np.bincount(chosen, minlength=len(closest)) == 2) | one_file[closest, 0]
        modelled[first[repeat & modelled[second]]] = True
        del keys, tile

        kept = np.ones(len(order), bool)
        kept[pairs[1][repeat]] = False
        order = order[kept]
        for name in rows:
            rows[name] = rows[name][kept]
        for two_bands in magnitudes.view(np.int64).T:
            two_bands[: len(order)] = two_bands[order]
        return rows | {"magnitudes": magnitudes[: len(order)], "modelled": modelled[order]}
