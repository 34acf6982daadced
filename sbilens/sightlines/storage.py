"""Reading the galaxies of any rows of a file of sightlines, while the rest stay on disk."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numba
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
        # The copying trusts these bounds.
        if self.offsets[0] != 0 or np.any(self.offsets[1:] < self.offsets[:-1]):
            raise stored.damaged(self._path, "`offsets` does not rise from 0")
        check_galaxy_counts(self.offsets, origin=str(self._path))
        total = int(self.offsets[-1])
        columns = [stored.dataset(file, f"galaxies/{name}", total) for name in column_names(bands)]
        whole = np.memmap(self._path, np.uint8, "r")
        self._columns = [_locate(column, whole) for column in columns]

    def take(self, rows: ArrayLike) -> Catalogs:
        """The catalogs of these sightlines, in the order given."""
        rows = as_rows(rows)
        if rows.size and not 0 <= rows.min() <= rows.max() < len(self.offsets) - 1:
            raise IndexError(f"rows must lie between 0 and {len(self.offsets) - 2}")
        starts, stops = self.offsets[rows], self.offsets[rows + 1]
        offsets = offsets_from_counts(stops - starts)
        table = np.empty((len(self._columns), offsets[-1]), np.float32)
        spans = 4 * np.column_stack([starts, stops])
        for column, values in zip(self._columns, table, strict=True):
            _copy_spans(*column, spans, values.view(np.uint8))
        x, y, redshift, log_stellar_mass = table[: len(PLAIN_COLUMNS)]
        magnitudes = table[len(PLAIN_COLUMNS) :].T
        # Observing would drop such a galaxy without a word, and so lower κ.
        if any(np.isnan(values).any() for values in (x, y, magnitudes)):
            raise stored.damaged(self._path, "`galaxies` has NaN positions or magnitudes")
        return Catalogs(offsets, x, y, magnitudes, redshift, log_stellar_mass)


def column_names(bands: Sequence[str]) -> list[str]:
    return [*PLAIN_COLUMNS, *(f"mag_{band}" for band in bands)]


def _locate(column: h5py.Dataset, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Bytes that hold the column, where each of its chunks starts in them, and a chunk's size.

    Asking h5py for a row's slice of each column costs ten times more than observing it.
    """
    is_plain = not (column.id.get_create_plist().get_nfilters() or column.file.userblock_size)
    if not (column.size and column.chunks and is_plain and column.dtype == np.float32):
        values = np.asarray(stored.mapped(column)).view(np.uint8)
        return values, np.zeros(1, np.int64), max(len(values), 1)
    chunks: list[tuple[int, int]] = []
    column.id.chunk_iter(lambda chunk: chunks.append((chunk.chunk_offset[0], chunk.byte_offset)))
    starts, size = np.array(sorted(chunks))[:, 1], 4 * column.chunks[0]
    if not 0 <= starts.min() <= starts.max() <= len(whole) - size:
        raise stored.damaged(column.file.filename, f"`{column.name[1:]}` lies past its end")
    return np.asarray(whole), starts.astype(np.int64), size


@numba.njit(cache=True, nogil=True)
def _copy_spans(
    source: np.ndarray, chunks: np.ndarray, size: int, spans: np.ndarray, out: np.ndarray
) -> None:
    """Copy each (start, stop) span of a column's bytes, which may cross chunks, into `out`."""
    done = 0
    for start, stop in spans:
        while start < stop:
            length = min(stop - start, size - start % size)
            origin, goal = source[chunks[start // size] + start % size :], out[done:]
            for byte in range(length):
                goal[byte] = origin[byte]
            start, done = start + length, done + length
