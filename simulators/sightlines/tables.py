"""Reading a light cone's files in batches: Parquet, HDF5 or CSV, by CosmoDC2's column names."""

import glob
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from . import cosmodc2
from .settings import BANDS, ExternalCone

Batch = dict[str, np.ndarray]
Chooser = Callable[[Sequence[str]], dict[str, str]]

COLUMNS = (
    "ra_true",
    "dec_true",
    "redshift_true",
    "halo_mass",
    "is_central",
    "stellar_mass",
    "convergence",
    "shear_1",
    "shear_2",
)
OPTIONAL_COLUMN = "concentration"
_BATCH_ROWS = 500_000


def magnitude_column(band: str) -> str:
    return f"mag_{band}_lsst"


def find_files(cone: ExternalCone) -> list[Path]:
    """Each file once. Folders are searched to any depth."""
    found = set()
    for pattern in cone.files:
        path = Path(pattern).expanduser()
        matches = [path] if path.exists() else [Path(match) for match in glob.glob(str(path))]
        named = {file.resolve() for match in matches for file in _files_in(match)}
        if not named:
            raise ValueError(f"light_cone.files: {pattern} names no Parquet, HDF5 or CSV file.")
        found |= named
    if len({_reader(file) for file in found}) > 1:
        raise ValueError(
            "light_cone.files: mixes file formats, which may hold the same galaxies twice. "
            "Give a pattern for one format, such as cone/*.parquet."
        )
    cosmodc2.check_slices(sorted(found))
    return sorted(found)


def read_batches(path: Path, cone: ExternalCone, bands: Sequence[str]) -> Iterator[Batch]:
    """Float64 columns under CosmoDC2's names, with NaN for an empty cell."""
    known = (*COLUMNS, OPTIONAL_COLUMN, cosmodc2.MAGNIFICATION, *map(magnitude_column, BANDS))
    if unknown := sorted(set(cone.columns) - set(known)):
        raise ValueError(f"light_cone.columns: cannot map {unknown}. Use keys from {list(known)}.")
    required = (*COLUMNS, *map(magnitude_column, bands), *cone.columns)
    chosen: dict[str, str] = {}

    def choose(names: Sequence[str]) -> dict[str, str]:
        chosen.update(_match_columns(names, required, cone.columns))
        if any(key.startswith("mag_") for key in cosmodc2.native_keys(chosen)):
            chosen.update(_match_columns(names, [cosmodc2.MAGNIFICATION], cone.columns))
        return chosen

    try:
        for batch in _reader(path)(path, choose):
            batch = {key: np.asarray(column, np.float64) for key, column in batch.items()}
            yield cosmodc2.converted(batch, cosmodc2.native_keys(chosen))
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None


def _match_columns(
    names: Sequence[str], required: Sequence[str], mapping: Mapping[str, str]
) -> dict[str, str]:
    by_folded = {cosmodc2.folded(name): name for name in names}
    chosen = {}
    for key in dict.fromkeys((*required, OPTIONAL_COLUMN)):
        spellings = [mapping[key]] if key in mapping else [key, cosmodc2.NATIVE_NAMES.get(key, key)]
        matches = [name for name in spellings if name in names]
        matches += [
            by_folded[name] for name in map(cosmodc2.folded, spellings) if name in by_folded
        ]
        if matches:
            chosen[key] = matches[0]
        elif key in required:
            raise ValueError(
                f"has no column {spellings[0]}; its columns begin {str(list(names))[:200]}. Name "
                f"the right one in light_cone.columns.{key}. A CSV file needs its names on the "
                "first line, and commas between them."
            )
    return chosen


def _read_parquet(path: Path, choose: Chooser) -> Iterator[Batch]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        chosen = choose(file.schema_arrow.names)
        yield from _from_arrow(file.iter_batches(_BATCH_ROWS, columns=chosen.values()), chosen)


def _read_csv(path: Path, choose: Chooser) -> Iterator[Batch]:
    from pyarrow import csv

    header_only = csv.ParseOptions(invalid_row_handler=lambda row: "skip")
    with csv.open_csv(path, parse_options=header_only) as file:
        chosen = choose(file.schema.names)
    types = {name: "bool" if key == "is_central" else "float64" for key, name in chosen.items()}
    conversion = csv.ConvertOptions(column_types=types, include_columns=list(types))
    blocks = csv.ReadOptions(block_size=2**24)
    with csv.open_csv(path, blocks, convert_options=conversion) as file:
        yield from _from_arrow(file, chosen)


def _from_arrow(batches: Iterable, chosen: Mapping[str, str]) -> Iterator[Batch]:
    for batch in batches:
        yield {
            key: batch[name].cast("float64", safe=False).to_numpy(zero_copy_only=False)
            for key, name in chosen.items()
        }


def _read_hdf5(path: Path, choose: Chooser) -> Iterator[Batch]:
    """One table: a dataset for each column in one group, or a compound dataset."""
    import h5py

    with h5py.File(path, "r") as file:
        columns: dict[str, list] = {}
        # CosmoDC2's subgroups repeat its columns' names, with other meanings.
        released = isinstance(file.get(cosmodc2.GROUP), h5py.Group)

        def collect(name: str, node: h5py.HLObject) -> None:
            if isinstance(node, h5py.Dataset) and node.ndim == 1:
                for field in node.dtype.names or [name if released else name.split("/")[-1]]:
                    column = node.fields(field) if node.dtype.names else node
                    columns.setdefault(field, []).append(column)

        (file[cosmodc2.GROUP] if released else file).visititems(collect)
        chosen = choose(list(columns))
        if repeated := [name for name in chosen.values() if len(columns[name]) > 1]:
            raise ValueError(f"has several columns named {repeated[0]}. Keep one table in a file.")
        lengths = {len(columns[name][0]) for name in chosen.values()}
        if len(lengths) > 1:
            raise ValueError("its columns differ in length. Write it again.")
        for start in range(0, lengths.pop(), _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            yield {key: columns[name][0][rows] for key, name in chosen.items()}


_READERS = {
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
    ".h5": _read_hdf5,
    ".hdf5": _read_hdf5,
    ".csv": _read_csv,
    ".csv.gz": _read_csv,
}


def _reader(path: Path) -> Callable[[Path, Chooser], Iterator[Batch]]:
    return next(read for suffix, read in _READERS.items() if path.name.lower().endswith(suffix))


def _files_in(path: Path) -> list[Path]:
    files = path.rglob("*") if path.is_dir() else [path]
    return [file for file in files if file.is_file() and file.name.lower().endswith((*_READERS,))]
