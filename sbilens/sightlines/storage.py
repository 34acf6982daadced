"""The galaxies of a file of sightlines: a column for each quantity, which stays on disk."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import ArrayLike

from sbilens.runtime import stored
from sbilens.simulators.sightlines.photometry import (
    Catalogs,
    as_rows,
    check_galaxy_counts,
    offsets_from_counts,
)

PLAIN_COLUMNS = ("x", "y", "redshift", "log_stellar_mass")


class StoredCatalogs:
    """Catalogs that stay on disk until some are taken. Only their offsets are held in memory."""

    def __init__(self, file: h5py.File, bands: Sequence[str], count: int) -> None:
        self._path = Path(file.filename)
        offsets = stored.dataset(file, "offsets", count + 1, integers=True)
        self.offsets = stored.read(offsets).astype(np.int64)
        if self.offsets[0] != 0 or np.any(self.offsets[1:] < self.offsets[:-1]):
            raise stored.damaged(self._path, "`offsets` does not rise from 0")
        check_galaxy_counts(self.offsets, origin=str(self._path))
        total = int(self.offsets[-1])
        columns = [stored.dataset(file, f"galaxies/{name}", total) for name in column_names(bands)]
        self._columns = [np.asarray(stored.mapped(column)) for column in columns]

    def take(self, rows: ArrayLike) -> Catalogs:
        """The catalogs of these sightlines, in the order given."""
        rows = as_rows(rows)
        if rows.size and not 0 <= rows.min() <= rows.max() < len(self.offsets) - 1:
            raise IndexError(f"rows must lie between 0 and {len(self.offsets) - 2}")
        starts, stops = self.offsets[rows], self.offsets[rows + 1]
        offsets = offsets_from_counts(stops - starts)
        table = np.empty((len(self._columns), offsets[-1]), np.float32)
        galaxies = np.repeat(starts - offsets[:-1], stops - starts) + np.arange(offsets[-1])
        for column, values in zip(self._columns, table, strict=True):
            column.take(galaxies, out=values, mode="clip")  # the other modes copy twice
        x, y, redshift, log_stellar_mass = table[: len(PLAIN_COLUMNS)]
        magnitudes = table[len(PLAIN_COLUMNS) :].T
        # Observing would drop such a galaxy without a word, and so lower κ.
        if any(np.isnan(values).any() for values in (x, y, magnitudes)):
            raise stored.damaged(self._path, "`galaxies` has NaN positions or magnitudes")
        return Catalogs(offsets, x, y, magnitudes, redshift, log_stellar_mass)


def column_names(bands: Sequence[str]) -> list[str]:
    return [*PLAIN_COLUMNS, *(f"mag_{band}" for band in bands)]
