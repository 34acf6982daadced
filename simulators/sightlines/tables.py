"""A light cone's files in batches, by CosmoDC2's column names.

CosmoDC2's files as released are read as its own reader (GCRCatalogs) reads them.
"""

import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from .settings import BANDS, ExternalCone

Batch = dict[str, np.ndarray]

COLUMNS = (
    *("ra_true", "dec_true", "redshift_true", "halo_mass", "is_central", "stellar_mass"),
    *("convergence", "shear_1", "shear_2"),
)
OPTIONAL_COLUMN, _MAGNIFICATION = "concentration", "magnification"
_NATIVE_NAMES = {
    "redshift_true": "redshiftHubble",
    "halo_mass": "hostHaloMass",
    "is_central": "isCentral",
    "stellar_mass": "totalMassStellar",
    "shear_1": "shear1",
    "shear_2": "shear2",
    **{f"mag_{band}_lsst": f"magnitude:LSST_{band}:observed:dustAtlas" for band in BANDS},
}
_HUBBLE = 0.71
_SLICES = ("z_0_1", "z_1_2", "z_2_3")
_FORMATS = ((".parquet", ".pq"), (".h5", ".hdf5"), (".csv", ".csv.gz"))


def magnitude_column(band: str) -> str:
    return f"mag_{band}_lsst"


def find_files(cone: ExternalCone) -> list[Path]:
    """Each file once. Folders are searched to any depth."""
    found = set()
    for pattern in cone.files:
        path = Path(pattern).expanduser()
        matches = [path] if path.exists() else map(Path, glob.glob(str(path)))
        inside = (file for match in matches for file in (match, *match.rglob("*")))
        if not (named := {file.resolve() for file in inside if file.is_file() and _format(file)}):
            raise ValueError(f"light_cone.files: {pattern} names no Parquet, HDF5 or CSV file.")
        found |= named
    if len(set(map(_format, found))) > 1:
        raise ValueError(
            "light_cone.files: mixes file formats, which may hold the same galaxies twice. "
            "Give a pattern for one format, such as cone/*.parquet."
        )
    slices = {file.name[:5] for file in found if re.match(r"z_\d_\d\.step_all\.", file.name)}
    if slices and (missing := [name for name in _SLICES if name not in slices]):
        raise ValueError(
            f"light_cone.files: has none of CosmoDC2's {missing[0]} files. Add them: galaxies "
            "behind the source are counted too."
        )
    return sorted(found)


def _format(path: Path) -> tuple[str, ...]:
    return next((own for own in _FORMATS if path.name.lower().endswith(own)), ())


def read_batches(path: Path, cone: ExternalCone, bands: Sequence[str]) -> Iterator[Batch]:
    """Float64 columns under CosmoDC2's names, with NaN for an empty cell."""
    from ..tables import cells, table  # slow to import, and the built-in sky needs none

    known = (*COLUMNS, OPTIONAL_COLUMN, _MAGNIFICATION, *map(magnitude_column, BANDS))
    if unknown := sorted(set(cone.columns) - set(known)):
        raise ValueError(f"light_cone.columns: cannot map {unknown}. Use keys from {list(known)}.")
    wanted = "ra_true, or the column of light_cone.columns.ra_true"
    file = table.open_table(path, lambda own: bool(_column(own, "ra_true", cone)), wanted=wanted)
    keys = [*COLUMNS, *map(magnitude_column, bands), *cone.columns]
    keys += [OPTIONAL_COLUMN] if _column(file.names, OPTIONAL_COLUMN, cone) else []
    chosen = {key: _column(file.names, key, cone) for key in keys}
    native = [k for k, name in _NATIVE_NAMES.items() if _folded(chosen.get(k, "")) == name.lower()]
    if any(key.startswith("mag_") for key in native):
        chosen[_MAGNIFICATION] = _column(file.names, _MAGNIFICATION, cone)
    if missing := [key for key, name in chosen.items() if not name]:
        raise ValueError(
            f"{path}: has no column {cone.columns.get(missing[0], missing[0])}; its columns begin "
            f"{str(list(file.names))[:200]}. Name the right one in light_cone.columns.{missing[0]}."
        )
    for part in file:
        read = part(list(chosen.values()))
        yield _converted({k: cells.numbers(read[name], path) for k, name in chosen.items()}, native)


def _column(names: Sequence[str], key: str, cone: ExternalCone) -> str:
    """The file's name for a column, or ""."""
    spellings = [cone.columns[key]] if key in cone.columns else [key, _NATIVE_NAMES.get(key, key)]
    matches = [name for name in spellings if name in names]
    matches += [name for own in spellings for name in names if _folded(name) == _folded(own)]
    matches += [own.rpartition("/")[2] for own in spellings if own.rpartition("/")[2] in names]
    return next(iter(matches), "")


def _folded(name: str) -> str:
    """A column's name without letter case, or the groups that CosmoDC2 keeps it in."""
    return re.sub("^/?(galaxyproperties/)?(lsst_filters/)?", "", name.strip().lower())


def _converted(batch: Batch, native: Sequence[str]) -> Batch:
    """Native masses are in M☉/h, native magnitudes are unlensed, and `shear2` has x east."""
    magnification = batch.pop(_MAGNIFICATION, np.ones(1))
    # The files hold 0 where the magnification is unknown.
    brightening = 2.5 * np.log10(np.where(magnification > 0, magnification, 1))
    for key in native:
        if key == "halo_mass":
            batch[key] = batch[key] / _HUBBLE
        elif key == "shear_2":
            batch[key] = -batch[key]
        elif key.startswith("mag_"):
            batch[key] = batch[key] - brightening
    return batch
