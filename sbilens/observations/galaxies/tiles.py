"""A catalog's tiles: finding their files, and joining their rows by position."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sbilens.observations.galaxies import zones
from sbilens.observations.options import ReadOptions
from sbilens.runtime import hdf5
from sbilens.runtime.ownership import ESTIMATES_MARK, is_ours
from sbilens.simulators.sightlines.settings import BANDS

TABLE_SUFFIXES = {
    *(".fits", ".fit", ".parquet", ".pq", ".h5", ".hdf5", ".ecsv", ".csv", ".cat"),
    *(".tsv", ".tbl", ".vot"),
}
# Two rows are one object if they are this close in arcsec, and in magnitude.
SAME_ANYWHERE, SAME_IN_AN_OVERLAP = (0.15, 0.2), (0.5, 0.75)
# An overlap in one file shows as this many paired rows among so many neighbours. Chance gives 2.
OVERLAP_PAIRED, OVERLAP_ROWS = 6, 16
_R_AND_I = [BANDS.index("r"), BANDS.index("i")]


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
            and not (is_ours(file, ESTIMATES_MARK) or hdf5.kind_of(file))
        ]
        # Beside its partitions, a HATS catalog has tables that describe it.
        inside = [file for file in inside if "/Norder=" in str(file)] or inside
        if not inside and not path.is_file():
            raise ValueError(f"{path}: {'holds no catalog' if path.is_dir() else 'no such file'}.")
        files += inside or [path]
    if not files:
        raise ValueError("inputs: give at least one catalog.")
    return files


def mark(path: Path) -> str:
    """Tells a file from others wherever it lies, by its size and its last rows."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - 2**16, 0))
        return f"{size}-{hashlib.sha256(file.read()).hexdigest()[:16]}"


def joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The parts' rows in the order of their keys. An object that was measured twice counts once.

    The parts are emptied a column at a time, to save memory.
    """
    keys = np.concatenate([part["keys"] for part in parts])
    order = np.argsort(keys, kind="stable")
    rows = {
        name: np.concatenate([part.pop(name) for part in parts]).take(order, axis=0)
        for name in list(parts[0])
    }
    keys, same = rows["keys"], np.flatnonzero(np.diff(rows["keys"]) == 0)
    tied = np.union1d(same, same + 1)  # put in an order that the files' has no say in
    settled = tied[np.lexsort((*rows["magnitudes"][tied].T, rows["ra"][tied], keys[tied]))]
    for values in rows.values():
        values[tied] = values[settled]
    kept = _first_measurements(rows, rows.pop("tile"))
    return {name: rows.pop(name).compress(kept, axis=0) for name in list(rows)}


def _first_measurements(rows: dict[str, np.ndarray], tile: np.ndarray) -> np.ndarray:
    """Which rows repeat no earlier one. A row is `modelled` if any of its repeats is."""
    pairs, apart = zones.close_pairs(rows["keys"], rows["ra"], rows["dec"], SAME_IN_AN_OVERLAP[0])
    with np.errstate(invalid="ignore"):
        r, i = np.abs(np.subtract(*rows["magnitudes"][pairs]))[:, _R_AND_I].T
    difference = np.where(np.isfinite(i), i, r)
    certain = (apart <= SAME_ANYWHERE[0]) & ~(difference > SAME_ANYWHERE[1])
    alike = np.flatnonzero(~(difference > SAME_IN_AN_OVERLAP[1]))
    alike, kept = alike[np.argsort(apart[alike], kind="stable")], np.ones(len(tile), bool)
    # Each round joins the rows that are each other's nearest, so close neighbours stay apart.
    for round_ in range(3):
        left = alike[kept[pairs[:, alike]].all(axis=0)]
        nearest = np.unique(pairs[:, left].T, return_index=True)[1] // 2
        mutual = left[np.bincount(nearest, minlength=len(left)) == 2]
        first, second = pairs[:, mutual]
        paired, reach = np.sort(pairs[:, mutual], axis=None), OVERLAP_ROWS // 2
        around = np.searchsorted(paired, first + reach + 1) - np.searchsorted(paired, first - reach)
        ends = rows["ra"].take([first - reach, first + reach], mode="clip")
        around[3600 * np.ptp(ends, axis=0) < SAME_IN_AN_OVERLAP[0]] = 0  # so dense that all pair up
        in_two_files = (tile[first] != tile[second]) & (round_ == 0)
        repeat = certain[mutual] | in_two_files | (around >= OVERLAP_PAIRED)
        rows["modelled"][first[repeat]] |= rows["modelled"][second[repeat]]
        kept[second[repeat]] = False
    kept[pairs[1, certain & kept[pairs[0]]]] = False
    return kept
