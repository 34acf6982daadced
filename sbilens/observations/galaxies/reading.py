"""The galaxies of a user's catalog, from any number of tiles, with only the sky that is needed."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from scipy.spatial import KDTree

from sbilens.observations import columns, limits, sky
from sbilens.observations.fields.controls import Lattice
from sbilens.observations.galaxies import tiles, zones
from sbilens.observations.galaxies.columns import CatalogColumns
from sbilens.observations.options import ReadOptions
from sbilens.runtime.shards import Workers, map_shards
from sbilens.simulators.sightlines.settings import BANDS
from sbilens.simulators.tables.table import TableFile

logger = logging.getLogger(__name__)

_STARTUP_SECONDS = 3


@dataclass(frozen=True)
class Galaxies:
    """Rows in the order of their `keys`, whatever the files' order.

    `ra` and `dec` (G,) are in degrees. `magnitudes` (G, BANDS) is +inf where undetected, and
    `errors` NaN where not given.
    """

    keys: np.ndarray
    ra: np.ndarray
    dec: np.ndarray
    magnitudes: np.ndarray
    errors: np.ndarray
    modelled: np.ndarray
    repeats: int

    def __getitem__(self, band: str) -> np.ndarray:
        return self.magnitudes[:, BANDS.index(band)]


class Catalog:
    """Tiles that workers read one part at a time, so that they need not fit in memory.

    `extents` has, by a tile's mark, the RA and Dec of the lattice's squares that hold its rows.
    """

    def __init__(self, files: Sequence[Path], options: ReadOptions, workers: Workers = 1) -> None:
        self.files, self.marks = files, [tiles.mark(path) for path in files]
        self.extents: dict[str, np.ndarray] = {}
        self._reader, self._workers = _TileReader(options), workers
        self._logged: set[str] = set()

    def scan(self, lattice: Lattice) -> Lattice:
        """Fill the lattice from the positions alone, and note where each tile lies."""
        counted = list(self._map(_count_squares, dict.fromkeys(range(len(self.files)), lattice)))
        for mark, (squares, _) in zip(self.marks, counted, strict=True):
            self.extents[mark] = np.array(lattice.centres(squares))
        lattice.fill(counted)
        return lattice

    def read(self, within: zones.Discs | None = None, faintest: float = np.inf) -> Galaxies:
        """The galaxies that are brighter than `faintest` in r or i. `within` needs the extents."""
        needed = self._discs_by_tile(within) if within else dict.fromkeys(range(len(self.files)))
        parts, count, left_out = [], 0, Counter[str]()
        found = self._map(partial(_read_tile, faintest=faintest), needed)
        for tile, (own, reasons) in zip(needed, found, strict=True):
            parts += [part | {"tile": np.full(len(part["ra"]), tile, np.int32)} for part in own]
            count, left_out = count + sum(len(part["ra"]) for part in own), left_out + reasons
            limits.check(count, limits.MOST_GALAXIES, "galaxies", "Give fewer pointings at a time.")
            own.clear()
        told = "".join(f"; left out {number:,} {reason}" for reason, number in left_out.items())
        where = " near the fields" if within else ""
        if not count:
            raise ValueError(
                f"{self.files[0]}: reading leaves no row{where} with a magnitude in r or i{told}"
                ". Check the positions, and --drop, which names the rows to leave out."
            )
        logger.info("Read %s galaxies%s%s.", f"{count:,}", where, told)
        rows = tiles.joined(parts)
        if repeats := count - len(rows["keys"]):
            logger.info("%s rows repeat another at its position, and count once.", f"{repeats:,}")
        return Galaxies(**rows, repeats=repeats)

    def _discs_by_tile(self, discs: zones.Discs) -> dict[int, Any]:
        """The tiles that any disc may reach, and those discs. Squares are about as wide as they."""
        placed = np.flatnonzero(np.isfinite(discs.ra))
        tree = KDTree(sky.unit_vectors(discs.ra[placed], discs.dec[placed]))
        reach, found = 3 * discs.radius / sky.ARCSEC_PER_RADIAN, {}
        for tile, mark in enumerate(self.marks):
            near = tree.query_ball_point(sky.unit_vectors(*self.extents[mark]), reach)
            if len(own := placed[list(set().union(*near))]):
                found[tile] = zones.Discs(discs.ra[own], discs.dec[own], discs.radius)
        return found

    def _map(self, work: Callable, given: dict[int, Any]) -> Iterator:
        """`work(table, chosen, given[tile])` for these tiles, in their order."""
        function = partial(self._reader.apply, work)
        tasks = [(self.files[tile].absolute(), self.marks[tile], given[tile]) for tile in given]
        settings: dict = {"workers": self._workers, "startup_seconds": _STARTUP_SECONDS}
        results = map_shards(function, tasks, description="Reading tiles", **settings)
        for tile, task, result in zip(given, tasks, results, strict=True):
            if not (result := result or function(task)):
                raise ValueError(f"{task[0]}: changed while it was read. Run again.")
            if str(chosen := result[0]) not in self._logged:
                self._logged.add(str(chosen))
                chosen.log(self.files[tile])
            yield result[1]


class _TileReader:
    """What a worker is sent. It chooses the columns once for all tiles of one form."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._chosen: dict[tuple, CatalogColumns] = {}

    def apply(self, work: Callable, task: tuple) -> tuple[CatalogColumns, Any] | None:
        """None on a machine that lacks the file. The command's own process then reads it."""
        path, mark, given = task
        if not path.is_file() or tiles.mark(path) != mark:
            return None
        table = columns.open_positions(path, self._options.mapping)
        form = (*table.names, *table.units.values(), "vega" in str(table.remarks).lower())
        if form not in self._chosen:
            self._chosen[form] = CatalogColumns.choose(table, self._options)
        return self._chosen[form], work(table, self._chosen[form], given)


def _count_squares(table: TableFile, chosen: CatalogColumns, lattice: Lattice) -> np.ndarray:
    parts = sky.placed_parts(table, chosen.position)
    return np.hstack([lattice.count(ra[rows], dec[rows]) for _, ra, dec, rows in parts])


def _read_tile(
    table: TableFile, chosen: CatalogColumns, within: zones.Discs | None, faintest: float
) -> tuple[list[dict[str, np.ndarray]], Counter[str]]:
    """Its galaxies, and the rows left out by reason. Of a part that is not near, only positions."""
    parts, left_out, path = [], Counter[str](), table.path
    for part, ra, dec, rows in sky.placed_parts(table, chosen.position):
        left_out["with no readable position"] += len(ra) - len(rows)
        keys = zones.keys(ra[rows], dec[rows])
        order = np.argsort(keys)
        if not len(order := order[within.near(keys[order])] if within else order):
            continue
        rows, keys = rows[order], keys[order]
        read = {name: column[rows] for name, column in part(chosen.names).items()}
        magnitudes, errors = _photometry(chosen, read, path)
        modelled = np.zeros(len(rows), bool)
        if chosen.modelled:  # these stay, however faint, and though they look like stars
            modelled = chosen.modelled.rows(read, path)
        kept = modelled | (np.minimum(*(magnitudes[:, BANDS.index(b)] for b in "ri")) < faintest)
        for selector in chosen.left_out:
            out = kept & selector.rows(read, path)
            out &= ~modelled if selector.reason.startswith("stars") else True
            left_out[selector.reason] += int(out.sum())
            kept &= ~out
        own = {"keys": keys, "ra": ra[rows], "dec": dec[rows], "modelled": modelled}
        own |= {"magnitudes": magnitudes, "errors": errors}
        parts.append(own if kept.all() else {k: v.compress(kept, axis=0) for k, v in own.items()})
        pyarrow.default_memory_pool().release_unused()
    return parts, left_out


@np.errstate(over="ignore")
def _photometry(chosen: CatalogColumns, read: dict, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Magnitudes and their errors. A row takes the first of a band's measures that it has."""
    shape = len(BANDS), len(read[chosen.names[0]])
    magnitudes, errors = np.full(shape, np.inf, np.float32), np.full(shape, np.nan, np.float16)
    for band, measures in chosen.bands.items():
        own = BANDS.index(band)
        for measure in measures:
            lacking = np.isinf(magnitudes[own])
            np.copyto(magnitudes[own], measure.magnitudes(read, path), where=lacking)
            if measure.error:
                np.copyto(errors[own], measure.errors(read, path), where=lacking)
    return magnitudes.T.copy(), errors.T.copy()
