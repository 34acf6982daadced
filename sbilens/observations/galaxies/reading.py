"""The galaxies of a user's catalog, from any number of tiles, with only the sky that is needed."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow

from sbilens.observations import columns, sky
from sbilens.observations.galaxies import zones
from sbilens.observations.galaxies.columns import CatalogColumns
from sbilens.observations.galaxies.tiles import Rows
from sbilens.observations.options import ReadOptions
from sbilens.runtime import hdf5
from sbilens.runtime.ownership import ESTIMATES_MARK, is_ours
from sbilens.simulators.sightlines.settings import BANDS
from sbilens.simulators.tables import table as tables

logger = logging.getLogger(__name__)

TABLE_SUFFIXES = {
    *(".fits", ".fit", ".parquet", ".pq", ".h5", ".hdf5", ".ecsv", ".csv", ".cat"),
    *(".tsv", ".tbl", ".vot"),
}
MOST_UNPLACED = 0.05
ERROR_SAMPLE = 100_000  # rows


@dataclass(frozen=True)
class Galaxies:
    """Rows in the order of their `keys`, whatever the files' order.

    `ra` and `dec` (G,) are in degrees, and `magnitudes` (G, bands) is +inf where undetected.
    `limits` has the 5σ depth of each band whose errors are given.
    """

    bands: tuple[str, ...]
    keys: np.ndarray
    ra: np.ndarray
    dec: np.ndarray
    magnitudes: np.ndarray
    modelled: np.ndarray
    limits: dict[str, float]
    repeats: int

    def __getitem__(self, band: str) -> np.ndarray:
        return self.magnitudes[:, self.bands.index(band)]


def catalog_files(paths: Sequence[Path | str], options: ReadOptions) -> list[Path]:
    """The files named, and the tables in the folders named, at any depth, but for results."""
    others = {
        Path(p).resolve() for p in (options.pointings, options.controls, options.footprint) if p
    }
    files = []
    for path in map(Path, paths):
        inside = [
            file
            for file in sorted(path.rglob("[!._]*"))
            if Path(file.name.lower().removesuffix(".gz")).suffix in TABLE_SUFFIXES
            and file.is_file()
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
            and file.resolve() not in others
            and not (is_ours(file, ESTIMATES_MARK) or hdf5.kind_of(file) == "posteriors")
        ]
        if path.is_dir() and not inside:
            raise ValueError(f"{path}: holds no catalog. Name the catalog's file.")
        files += inside if path.is_dir() else [path]
    if not files:
        raise ValueError("inputs: give at least one catalog.")
    return files


def file_stem(path: Path) -> str:
    return Path(path.absolute().name.removesuffix(".gz")).stem


class Catalog:
    """Tiles that are read one part at a time, so that they need not fit in memory."""

    def __init__(self, files: Sequence[Path], options: ReadOptions) -> None:
        self.files, self._options = files, options
        self._mapping = options.mapping
        self._chosen: dict[tuple, CatalogColumns] = {}
        self._last: tables.TableFile | None = None

    def _parts(self) -> Iterator[tuple[int, tables.TableFile, CatalogColumns, int]]:
        for tile, path in enumerate(self.files):
            if self._last is None or self._last.path != path:
                self._last = tables.open_table(
                    path, lambda names: columns.names_positions(names, self._mapping)
                )
            table = self._last
            form = (*table.names, *table.units.values(), "vega" in str(table.remarks).lower())
            if form not in self._chosen:
                self._chosen[form] = CatalogColumns.choose(table, self._options)
            for part in table:
                yield tile, table, self._chosen[form], part

    def positions(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """RA and Dec in degrees of every row that has them."""
        for _, table, chosen, part in self._parts():
            ra, dec = sky.positions(table, part(chosen.position), chosen.position)
            placed = ~np.isnan(ra)
            yield (ra, dec) if placed.all() else (ra[placed], dec[placed])

    def read(self, within: zones.Discs | None = None, faintest: float = np.inf) -> Galaxies:
        """The galaxies that are brighter than `faintest` in r or i."""
        rows, errors, left_out = Rows(), _ErrorSample(), Counter[str]()
        for tile, table, chosen, part in self._parts():
            if own := _read_part(table, chosen, part, within, faintest, errors, left_out):
                rows.add(**own, tile=np.full(len(own["keys"]), tile, np.int32))
            del own
            pyarrow.default_memory_pool().release_unused()
        self._last = None
        self._report(rows.count, left_out, cut=within is not None)
        joined = rows.joined()
        if repeats := rows.count - len(joined["keys"]):
            logger.info("%s rows repeat another at its position, and count once.", f"{repeats:,}")
        return Galaxies(BANDS, **joined, limits=errors.limits(), repeats=repeats)

    def _report(self, kept: int, left_out: Counter[str], *, cut: bool) -> None:
        reasons = "".join(f"; left out {n:,} {reason}" for reason, n in left_out.items() if n)
        where = " near the fields" if cut else ""
        if not kept:
            raise ValueError(
                f"{self.files[0]}: reading leaves no row{where} with a magnitude in r or i{reasons}"
                ". Check the positions, and --drop, which names the rows to leave out."
            )
        logger.info("Read %s galaxies%s%s.", f"{kept:,}", where, reasons)


def _placed(ra: np.ndarray, path: Path, names: Sequence[str]) -> np.ndarray:
    rows = np.flatnonzero(~np.isnan(ra))
    unplaced = len(ra) - len(rows)
    if unplaced > max(1, MOST_UNPLACED * len(ra)):
        raise ValueError(
            f"{path}: {unplaced} of {len(ra)} rows have no position in degrees in `{names[0]}` and "
            f"`{names[1]}`. Mend them, or name others with --column ra=NAME --column dec=NAME."
        )
    if unplaced:
        logger.warning("%s: %d rows have no readable position, and are left out.", path, unplaced)
    return rows


def _read_part(
    table: tables.TableFile,
    chosen: CatalogColumns,
    part: int,
    within: zones.Discs | None,
    faintest: float,
    errors: "_ErrorSample",
    left_out: Counter[str],
) -> dict[str, np.ndarray]:
    """Its galaxies in the order of their keys. Only positions are read if none is `within`."""
    ra, dec = sky.positions(table, part(chosen.position), chosen.position)
    rows = _placed(ra, table.path, chosen.position)
    keys = zones.keys(ra, dec) if len(rows) == len(ra) else zones.keys(ra[rows], dec[rows])
    order = np.argsort(keys)
    if within is not None:
        order = order[within.near(keys[order])]
    if not len(order):
        return {}
    rows, keys = rows[order], keys[order]
    read, path = part(chosen.names), table.path
    magnitudes = np.empty((len(rows), len(BANDS)), np.float32)
    for band, column in zip(BANDS, magnitudes.T, strict=True):
        column[:] = reduce(
            lambda first, then: np.where(np.isinf(first), then, first),
            [own.magnitudes(read, path)[rows] for own in chosen.bands.get(band, ())] or [np.inf],
        )
    kept = np.minimum(*(magnitudes[:, BANDS.index(band)] for band in "ri")) < faintest
    modelled = np.zeros(len(rows), bool)
    if chosen.modelled:  # these stay, however faint, and though they look like stars
        modelled = chosen.modelled.rows(read, path)[rows]
        kept |= modelled
    for selector in chosen.left_out:
        out = kept & selector.rows(read, path)[rows]
        out &= ~modelled if selector.reason.startswith("stars") else True
        left_out[selector.reason] += int(out.sum())
        kept &= ~out
    if not kept.all():
        rows, keys, modelled = rows[kept], keys[kept], modelled[kept]
        magnitudes = magnitudes.compress(kept, axis=0)
    errors.add(chosen, read, path, rows, keys, magnitudes)
    ra, dec = ra[rows], dec[rows]
    return {"keys": keys, "ra": ra, "dec": dec, "magnitudes": magnitudes, "modelled": modelled}


class _ErrorSample:
    """Magnitudes and errors of rows picked by their position, and so not by their order."""

    def __init__(self) -> None:
        self.step = 1
        self.marks, self.values = np.empty(0, np.int64), np.empty((0, 2, len(BANDS)), np.float32)

    def add(
        self,
        chosen: CatalogColumns,
        read: dict,
        path: Path,
        rows: np.ndarray,
        keys: np.ndarray,
        magnitudes: np.ndarray,
    ) -> None:
        marks = np.append(self.marks, keys * 0x5851F42D4C957F2D >> 40)
        while len(picked := np.flatnonzero(marks & (self.step - 1) == 0)) > ERROR_SAMPLE:
            self.step *= 2
            if self.step > 2**24:  # they all share a position
                return
        old = np.searchsorted(picked, len(self.marks))
        new = picked[old:] - len(self.marks)
        errors = np.full((len(new), len(BANDS)), np.nan, np.float32)
        for band, measures in chosen.bands.items():
            for measure in (measure for measure in measures[::-1] if measure.error):
                own = {name: read[name][rows[new]] for name in (measure.main.column, measure.error)}
                values = measure.errors(own, path)
                np.copyto(errors[:, BANDS.index(band)], values, "unsafe", where=values > 0)
        values = np.stack([magnitudes[new], errors], axis=1)
        self.marks, self.values = marks[picked], np.vstack([self.values[picked[:old]], values])

    def limits(self) -> dict[str, float]:
        found = {}
        for band, (magnitude, error) in zip(BANDS, self.values.T, strict=True):
            usable = np.isfinite(magnitude) & (error < 0.5)
            if usable.any():
                # Faint errors are set by the sky: they grow as 1 / flux, and are 0.2 at the limit.
                faint = usable & (magnitude >= np.quantile(magnitude[usable], 2 / 3))
                limit = np.median(magnitude[faint] - 2.5 * np.log10(error[faint] / 0.2))
                found[band] = round(float(limit), 2)
        return found
