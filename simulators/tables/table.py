"""A user's table in any of the usual formats, read a part and a few columns at a time."""

import csv
import posixpath
import re
import warnings
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, takewhile
from lzma import LZMAError
from pathlib import Path
from urllib.parse import unquote

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import ascii, fits
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.data import get_readable_fileobj
from astropy.utils.exceptions import AstropyWarning

from . import delimited
from .delimited import HeaderTest

POSITIONS = "ra and dec, or in a catalog those of --column ra=NAME --column dec=NAME"
PART_ROWS, PART_BYTES = 2**20, 2**28
MOST_ROWS, MOST_COLUMNS = 2_000_000_000, 5_000
MOST_LOADED_BYTES = 2**30  # of the formats that astropy reads whole

_quiet = partial(warnings.catch_warnings, action="ignore", category=AstropyWarning)

Part = Callable[[Sequence[str]], Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class TableFile:
    """A table on disk. `remarks` has each column's description, and under "" the table's own."""

    path: Path
    names: Sequence[str]
    parts: Callable[[], Iterable[Part]]
    units: Mapping[str, str]
    remarks: Mapping[str, str]

    def __iter__(self) -> Iterator[Callable[[Sequence[str]], dict[str, Column]]]:
        """For each part of the rows, a function that reads the named columns."""
        with _explained(self.path):
            for part in self.parts():
                yield partial(self._read, part)

    def head(self, name: str) -> Column:
        """The column's first part."""
        return next(iter(self))([name])[name]

    def column(self, name: str) -> Column:
        pieces = [read([name])[name].data for read in self]
        return MaskedColumn(np.ma.concatenate(pieces), name=name)

    def unit(self, name: str) -> str:
        """As the file states it, or as in `ra [deg]`."""
        bracket = re.search(r"[(\[](.*)[)\]]", name)
        return self.units.get(name) or (bracket[1] if bracket else "")

    def _read(self, part: Part, names: Sequence[str]) -> dict[str, Column]:
        if twice := [name for name in names if self.names.count(name) > 1]:
            raise ValueError(f"{self.path}: two columns are named `{twice[0]}`. Rename one.")
        # astropy stores a column's mask beside it.
        masks = {name: f"{name}.mask" for name in names if f"{name}.mask" in self.names}
        with _explained(self.path), _quiet():
            arrays = dict(part(list(dict.fromkeys([*names, *masks.values()]))))
        arrays |= {name: np.ma.array(arrays[name], mask=arrays[masks[name]]) for name in masks}
        kinds = {name: MaskedColumn if np.ma.is_masked(arrays[name]) else Column for name in names}
        return {name: kind(arrays[name], name=name, copy=False) for name, kind in kinds.items()}


def open_table(
    path: Path, is_header: HeaderTest, *, as_text: bool = False, wanted: str = POSITIONS
) -> TableFile:
    """Open FITS, Parquet, HDF5, VOTable, ECSV, IPAC, MRT, SExtractor or delimited text.

    `is_header` recognises the wanted column names, which tells the header from a title and the
    catalog from a file's other tables. `as_text` keeps the cells of delimited text as written.
    `wanted` words those names for a message.
    """
    if not path.is_file():
        raise ValueError(f"{path}: no such file.")
    with _explained(path), _quiet():
        found = _tables(path, is_header, as_text, wanted)
        matching = [table for table in found if is_header(table.names)]
        if not found or len(matching) > 1:
            raise ValueError(f"it holds {len(matching)} catalogs. Save one catalog in each file.")
        table = (matching or found)[0]
        _check_size(len(table.names), MOST_COLUMNS, "columns")
    if not any(table):
        raise ValueError(f"{path}: has no rows.")
    return table


def read_table(
    path: Path, is_header: HeaderTest, *, as_text: bool = False, wanted: str = POSITIONS
) -> Table:
    """The whole of a small table. See `open_table`."""
    table = open_table(path, is_header, as_text=as_text, wanted=wanted)
    return Table([table.column(name) for name in table.names])


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    broken = (OSError, EOFError, ValueError, TypeError, LookupError, csv.Error)
    try:
        yield
    except (*broken, zlib.error, LZMAError, pa.ArrowException, fits.VerifyError) as error:
        reason = " ".join(str(error).split())[:300]
        raise ValueError(f"{path}: cannot be read as a table: {reason}") from None


def _check_size(count: int, most: int, what: str) -> None:
    if count > most:
        raise ValueError(f"{count:,} {what} are over the limit of {most:,}. Make the file smaller.")


def _tables(path: Path, is_header: HeaderTest, as_text: bool, wanted: str) -> list[TableFile]:
    if h5py.is_hdf5(path):
        return _hdf5(path)
    with path.open("rb") as raw, get_readable_fileobj(raw, encoding="binary") as file:
        start, compressed = file.read(4096), file is not raw
    if start.startswith(b"PAR1"):
        return [_parquet(path)]
    if start.startswith(b"SIMPLE"):
        return _fits(path, compressed=compressed)
    if b"\0" in start:
        raise ValueError("it is not UTF-8 text, FITS, Parquet or HDF5. Save it as CSV in UTF-8.")
    if not (first := next(delimited.blocks(path), "")):
        raise ValueError("it is empty.")
    if form := delimited.described_format(first):
        _check_size(path.stat().st_size, MOST_LOADED_BYTES, f"bytes of {form}")
        if form == "votable":
            return [_loaded(path, Table.read(path, format=form, use_names_over_ids=True))]
        lines = "".join(delimited.blocks(path)).splitlines()
        return [_loaded(path, ascii.read(list(filter(str.strip, lines)), format=form, guess=False))]
    header, rows = delimited.split_header(first, is_header, wanted)

    def parts() -> Iterator[Part]:
        blocks = chain([rows], islice(delimited.blocks(path), 1, None))
        return (partial(header.parse, block, as_text) for block in blocks if block.strip())

    return [TableFile(path, header.names, parts, header.units, {"": header.title})]


def _sliced(part: Callable, rows: int, step: int) -> Callable[[], list[Part]]:
    """The parts of a table whose `part` takes a slice of rows, and names."""
    _check_size(rows, MOST_ROWS, "rows")
    return lambda: [partial(part, slice(start, start + step)) for start in range(0, rows, step)]


def _described(path: Path, table: Table, parts: Callable[[], Iterable[Part]]) -> TableFile:
    units = {name: str(getattr(table[name], "unit", None) or "") for name in table.colnames}
    remarks = {name: table[name].info.description or "" for name in table.colnames}
    return TableFile(path, table.colnames, parts, units, remarks | _remark(table.meta))


def _remark(keywords: Mapping) -> dict[str, str]:
    return {"": "\n".join(f"{key} = {keywords[key]}" for key in keywords if key != "HISTORY")}


def _loaded(path: Path, table: Table) -> TableFile:
    for name in table.colnames:
        if hasattr(table[name], "icrs"):  # a SkyCoord
            where = table[name].icrs
            del table[name]
            table[f"{name}.ra"], table[f"{name}.dec"] = where.ra.deg, where.dec.deg

    def part(rows: slice, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {name: table[name].value[rows] for name in names}

    return _described(path, table, _sliced(part, len(table), MOST_ROWS))


def _parquet(path: Path) -> TableFile:
    """The keys of its Hive partition, such as `is_star=1/`, are columns too."""

    def part(groups: slice, names: Sequence[str]) -> dict[str, np.ndarray]:
        with pq.ParquetFile(path, metadata=metadata) as file:
            stored = [name for name in names if name not in keys]
            read = file.read_row_groups(range(count)[groups], columns=stored)
        return {
            name: np.full(len(read), keys[name]) if name in keys else read[name].to_numpy()
            for name in names
        }

    metadata, schema = pq.read_metadata(path), pq.read_schema(path)
    _check_size(rows := metadata.num_rows, MOST_ROWS, "rows")
    count = metadata.num_row_groups if rows else 0
    parts = _sliced(part, count, max(PART_ROWS * count // max(rows, 1), 1))
    folders = takewhile(lambda name: "=" in name, path.absolute().parent.parts[::-1])
    pairs = (unquote(name).replace("__HIVE_DEFAULT_PARTITION__", "") for name in folders)
    keys = {
        key: int(value) if value.isdecimal() else value
        for key, value in (pair.split("=", 1) for pair in pairs)
        if key not in schema.names
    }
    units = {field.name: (field.metadata or {}).get(b"unit", b"").decode() for field in schema}
    if b"table_meta_yaml" not in (schema.metadata or {}):
        return TableFile(path, [*schema.names, *keys], parts, units, {})
    stated = _described(path, Table.read(path, format="parquet", schema_only=True), parts)
    return TableFile(path, [*schema.names, *keys], parts, stated.units, stated.remarks)


def _fits(path: Path, *, compressed: bool) -> list[TableFile]:
    def part(index: int, rows: slice, names: Sequence[str]) -> dict[str, np.ndarray]:
        with fits.open(path) as hdus:  # anew for each part, which releases the pages it mapped
            data, arrays = hdus[index].data[rows], {}
            for name in names:
                values, null = np.asarray(data[name]), data.columns[name].null
                values = values.astype(values.dtype.newbyteorder("="))
                blank = null is not None and values.dtype.kind in "iu"
                arrays[name] = np.ma.masked_equal(values, null) if blank else values
            return arrays

    found = []
    with fits.open(path) as hdus:
        for index, hdu in enumerate(hdus):
            if not isinstance(hdu, fits.BinTableHDU | fits.TableHDU):
                continue
            header, names = hdu.header, hdu.columns.names
            step = np.clip(PART_BYTES // max(header["NAXIS1"], 1), 1, PART_ROWS)
            parts = _sliced(
                partial(part, index), header["NAXIS2"], MOST_ROWS if compressed else step
            )
            units = {column.name: column.unit or "" for column in hdu.columns}
            remarks = {name: str(header.get(f"TCOMM{k}", "")) for k, name in enumerate(names, 1)}
            own = {key: header[key] for key in header if not re.match(r"T[A-Z]+\d+$|COMMENT", key)}
            found.append(TableFile(path, names, parts, units, remarks | _remark(own)))
    return found


def _hdf5(path: Path) -> list[TableFile]:
    """Each compound dataset, and each set of equally long columns.

    Columns that share a name are told apart by their groups, as `ra` and `truth/ra`.
    """

    def fields(where: str, rows: slice, names: Sequence[str]) -> dict[str, np.ndarray]:
        with h5py.File(path, "r") as file:
            records = file[where].fields(list(names))[rows]
            return {name: records[name] for name in names}

    def columns(where: dict[str, str], rows: slice, names: Sequence[str]) -> dict[str, np.ndarray]:
        with h5py.File(path, "r") as file:
            return {name: file[where[name]][rows] for name in names}

    found, by_length = [], defaultdict(list)
    with h5py.File(path, "r") as file:
        nodes: list = []
        file.visititems(lambda _, node: nodes.append(node))
        for node in (own for own in nodes if isinstance(own, h5py.Dataset) and own.ndim == 1):
            if f"{node.name}.__table_column_meta__" in file:  # astropy's units and masks
                found.append(_loaded(path, Table.read(file, path=node.name, format="hdf5")))
            elif node.dtype.names:
                parts = _sliced(partial(fields, node.name), len(node), PART_ROWS)
                found.append(TableFile(path, node.dtype.names, parts, {}, _remark(node.attrs)))
            else:
                by_length[len(node)].append(node.name)
        for rows, paths in by_length.items():
            home = posixpath.commonpath(map(posixpath.dirname, paths))
            uses = Counter(map(posixpath.basename, paths))
            where = {
                name if uses[name] == 1 else posixpath.relpath(own, home): own
                for own, name in zip(paths, map(posixpath.basename, paths), strict=True)
            }
            units = {name: str(file[own].attrs.get("unit", "")) for name, own in where.items()}
            parts = _sliced(partial(columns, where), rows, PART_ROWS)
            found.append(TableFile(path, list(where), parts, units, _remark(file[home].attrs)))
    return sorted(found, key=lambda table: -len(table.names))
