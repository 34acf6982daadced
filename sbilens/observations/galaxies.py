"""The galaxies of a user's catalog: positions, magnitudes and errors in the chosen bands."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sbilens.observations import columns, sky, tables
from sbilens.observations.options import ReadOptions

logger = logging.getLogger(__name__)

MOST_UNPLACED = 0.05


@dataclass(frozen=True)
class Galaxies:
    """`ra` and `dec` (G,) in degrees; `magnitudes` and `errors` (G, bands), +inf where missing."""

    bands: tuple[str, ...]
    ra: np.ndarray
    dec: np.ndarray
    magnitudes: np.ndarray
    errors: np.ndarray

    @property
    def i(self) -> np.ndarray:
        return self.magnitudes[:, self.bands.index("i")]


def read_galaxies(path: Path, bands: Sequence[str], options: ReadOptions) -> Galaxies:
    """The rows that are not dropped and have a position and an i magnitude.

    Of `bands`, those for which the catalog has no column are left out.
    """
    mapping = columns.check_mapping(options.columns)
    table = tables.read_table(path, lambda names: columns.names_positions(names, mapping))
    chosen = {axis: columns.position_column(table, axis, mapping, path) for axis in ("ra", "dec")}
    found = columns.band_columns(table, bands, mapping, path)
    if "i" not in found:
        raise ValueError(
            f"{path}: no column holds i-band magnitudes, on which the depth is cut, so every "
            "model has i among its bands=[...]. Name the column with --column i=NAME."
        )
    ra, dec = sky.positions(table[chosen["ra"]], table[chosen["dec"]], path)
    magnitudes = np.column_stack([columns.magnitudes(table, name, path) for name in found.values()])
    errors = np.full_like(magnitudes, np.inf)
    for index, (band, name) in enumerate(found.items()):
        if error_name := columns.error_column(table, band, name, mapping, path):
            errors[:, index] = columns.magnitudes(table, error_name, path)

    dropped = columns.dropped_rows(table, options.drop, path)
    if dropped.all():
        raise ValueError(f"{path}: --drop leaves no row. It names the rows to leave out.")
    detected = ~dropped & np.isfinite(magnitudes[:, list(found).index("i")])
    if not detected.any():
        raise ValueError(
            f"{path}: column `{found['i']}` is all missing, and every model has i among its "
            "bands=[...]. Name another column with --column i=NAME."
        )
    unplaced = int(np.sum(detected & np.isnan(ra)))
    if unplaced > max(1, MOST_UNPLACED * detected.sum()):
        raise ValueError(
            f"{path}: {unplaced} of {detected.sum()} rows have no position in degrees in "
            f"`{chosen['ra']}` and `{chosen['dec']}`. Mend them, or name other columns with "
            "--column ra=NAME --column dec=NAME."
        )
    if unplaced:
        logger.warning("%s: %d rows have no readable position, and are left out.", path, unplaced)
    kept = detected & ~np.isnan(ra)
    logger.info(
        "%s: columns %s; %d rows kept, %d dropped and %d without i.",
        path,
        ", ".join(f"{key}={name}" for key, name in (chosen | found).items()),
        *(kept.sum(), dropped.sum(), np.sum(~dropped & ~detected)),
    )
    return Galaxies(tuple(found), ra[kept], dec[kept], magnitudes[kept], errors[kept])


def merged(parts: Sequence[Galaxies]) -> Galaxies:
    """Catalogs with the same bands as one, in an order that does not depend on that of the rows.

    Rows that repeat another's position and magnitudes, as where tiles overlap, count once.
    """
    ra, dec, magnitudes, errors = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("ra", "dec", "magnitudes", "errors")
    )
    order = np.lexsort((*magnitudes.T, dec, ra))
    rows = np.column_stack([ra, dec, magnitudes])[order]
    repeated = np.append(False, (rows[1:] == rows[:-1]).all(axis=1))
    if repeated.any():
        logger.warning("%d catalog rows repeat another row, and count once.", repeated.sum())
    order = order[~repeated]
    return Galaxies(parts[0].bands, ra[order], dec[order], magnitudes[order], errors[order])
