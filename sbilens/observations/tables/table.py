"""A user's table in any of the usual formats, read a part and a few columns at a time."""

import csv
import io
import json
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from lzma import LZMAError
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import ascii, fits
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.data import get_readable_fileobj
from astropy.utils.exceptions import AstropyWarning

from sbilens.observations import limits
from sbilens.observations.tables import delimited
from sbilens.observations.tables.delimited import HeaderTest

POSITIONS = "ra and dec, or in a catalog those of --column ra=NAME --column dec=NAME"
PART_ROWS = 2**20
PART_BYTES = 2**26

Part = Callable[[Sequence[str]], Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class TableFile:
    """A table on disk. `remarks` has each column's description, and under "" the table's own."""

    path: Path
    names: Sequence[str]
    parts: Sequence[Part]
    units: Mapping[str, str]
    remarks: Mapping[str, str]

    def unit(self, name: str) -> str:
        """As the file states it, or as in `ra [deg]`."""
        bracket = re.search(r"[(\[](.*)[)\]]", name)
        return self.units.get(name) or (bracket[1] if bracket else "")

    def read(self, part: int, names: Sequence[str]) -> dict[str, Column]:
        names = list(dict.fromkeys(names))
        if twice := [name for name in names if self.names.count(name) > 1]:
            raise ValueError(f"{self.path}: two columns are named `{twice[0]}`. Rename one.")
        # astropy stores a column's mask beside it.
        masks = {name: f"{name}.mask" for name in names if f"{name}.mask" in self.names}
        with _explained(self.path):
            arrays = self.parts[part](list(dict.fromkeys([*names, *masks.values()])))
        columns = {}
        for name in names:
            values = arrays[name]
            if name in masks:
                values = np.ma.array(values, mask=arrays[masks[name]])
            kind = MaskedColumn if np.ma.is_masked(values) else Column
            columns[name] = kind(values, name=name, copy=False)
        return columns

    def column(self, name: str) -> Column:
        pieces = [self.read(part, [name])[name] for part in range(len(self.parts))]
        return MaskedColumn(np.ma.concatenate([piece.data for piece in pieces]), name=name)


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
    with _explained(path):
        found = _tables(path, is_header, as_text, wanted)
        matching = [table for table in found if is_header(table.names)]
        if not found or len(matching) > 1:
            raise ValueError(f"it holds {len(matching)} catalogs. Save one catalog in each file.")
        table = (matching or found)[0]
        limits.check(len(table.names), limits.MOST_COLUMNS, "columns", "Keep those in use.")
    if not table.parts:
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
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            yield
    except limits.TooLarge as error:
        raise ValueError(f"{path}: {error}") from None
    except (*broken, zlib.error, LZMAError, pa.ArrowException, fits.VerifyError) as error:
        reason = " ".join(str(error).split())[:300]
        raise ValueError(f"{path}: cannot be read as a table: {reason}") from None


def _tables(path: Path, is_header: HeaderTest, as_text: bool, wanted: str) -> list[TableFile]:
    if h5py.is_hdf5(path):
        return _hdf5(path)
    with path.open("rb") as raw, get_readable_fileobj(raw, encoding="binary") as file:
        start = file.read(4096)
        file.seek(0)
        if start.startswith(b"PAR1"):
            return [_parquet(path)]
        if start.startswith(b"SIMPLE"):
            return _fits(path, compressed=file is not raw)
        fix = "Cut it into tiles, or save it as FITS or Parquet."
        limits.check(path.stat().st_size, limits.MOST_TEXT_BYTES, "bytes of text", fix)
        if b"<VOTABLE" in start:
            return [_loaded(path, Table.read(file, format="votable", use_names_over_ids=True))]
        text = io.TextIOWrapper(file, json.detect_encoding(start), errors="replace")
        blocks = delimited.blocks(text, PART_BYTES)
    if not blocks:
        raise ValueError("it is empty.")
    if "\0" in blocks[0][:4096]:
        raise ValueError("it is not text, FITS, Parquet or HDF5. Save it as CSV, or one of those.")
    if form := delimited.described_format(blocks[0]):
        lines = [line for block in blocks for line in block.splitlines() if line.strip()]
        return [_loaded(path, ascii.read(lines, format=form, guess=False))]
    header, blocks[0] = delimited.split_header(blocks[0], is_header, wanted)
    parts = [partial(header.parse, block, as_text) for block in blocks if block.strip()]
    return [TableFile(path, header.names, parts, header.units, {"": header.title})]


def _slices(rows: int, step: int) -> list[slice]:
    limits.check(rows, limits.MOST_ROWS, "rows", "Cut the table into tiles.")
    return [slice(start, start + step) for start in range(0, rows, step)]


def _described(path: Path, table: Table, parts: Sequence[Part]) -> TableFile:
    units = {name: str(getattr(table[name], "unit", None) or "") for name in table.colnames}
    remarks = {name: table[name].info.description or "" for name in table.colnames}
    return TableFile(path, table.colnames, parts, units, remarks | {"": _remark(table.meta)})


def _remark(keywords: Mapping) -> str:
    return "\n".join(f"{key} = {value}" for key, value in keywords.items() if key != "HISTORY")


def _loaded(path: Path, table: Table) -> TableFile:
    for name in table.colnames:
        if hasattr(table[name], "icrs"):  # a SkyCoord
            where = table[name].icrs
            del table[name]
            table[f"{name}.ra"], table[f"{name}.dec"] = where.ra.deg, where.dec.deg

    def part(names: Sequence[str]) -> dict[str, np.ndarray]:
        return {name: table[name].value for name in names}

    return _described(path, table, [part] if len(table) else [])


def _parquet(path: Path) -> TableFile:
    def part(groups: list[int], names: Sequence[str]) -> dict[str, np.ndarray]:
        with pq.ParquetFile(path, metadata=metadata) as file:
            read = file.read_row_groups(groups, columns=list(names))
        return {name: read[name].to_numpy() for name in names}

    metadata, schema = pq.read_metadata(path), pq.read_schema(path)
    _slices(metadata.num_rows, PART_ROWS)
    sizes = np.array([metadata.row_group(k).num_rows for k in range(metadata.num_row_groups)])
    owner = (np.cumsum(sizes) - sizes) // PART_ROWS
    filled = np.unique(owner[sizes > 0])
    parts = [partial(part, np.flatnonzero(owner == k).tolist()) for k in filled]
    units = {field.name: (field.metadata or {}).get(b"unit", b"").decode() for field in schema}
    if b"table_meta_yaml" not in (schema.metadata or {}):
        return TableFile(path, schema.names, parts, units, {})
    stated = _described(path, Table.read(path, format="parquet", schema_only=True), parts)
    return TableFile(path, schema.names, parts, stated.units, stated.remarks)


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
            step = np.clip(4 * PART_BYTES // max(header["NAXIS1"], 1), 1, PART_ROWS)
            slices = _slices(header["NAXIS2"], limits.MOST_ROWS if compressed else step)
            units = {column.name: column.unit or "" for column in hdu.columns}
            remarks = {name: str(header.get(f"TCOMM{k}", "")) for k, name in enumerate(names, 1)}
            own = {key: header[key] for key in header if not re.match(r"T[A-Z]+\d+$|COMMENT", key)}
            parts = [partial(part, index, rows) for rows in slices]
            found.append(TableFile(path, names, parts, units, remarks | {"": _remark(own)}))
    return found


def _hdf5(path: Path) -> list[TableFile]:
    """Each compound dataset, and each group of equally long columns."""

    def part(where: str, rows: slice, names: Sequence[str]) -> dict[str, np.ndarray]:
        with h5py.File(path, "r") as file:
            if isinstance(node := file[where], h5py.Group):
                return {name: node[name][rows] for name in names}
            records = node.fields(list(names))[rows]
            return {name: records[name] for name in names}

    found = []
    with h5py.File(path, "r") as file:
        nodes = [file]
        file.visititems(lambda _, node: nodes.append(node))
        for node in nodes:
            if isinstance(node, h5py.Group):
                columns = {
                    name: item
                    for name, item in node.items()
                    if isinstance(item, h5py.Dataset) and item.ndim == 1 and not item.dtype.names
                }
                lengths = {len(item) for item in columns.values()}
                if len(columns) < 2 or len(lengths) > 1:
                    continue
                rows = lengths.pop()
                units = {name: str(item.attrs.get("unit", "")) for name, item in columns.items()}
            elif node.dtype.names:
                rows, units = node.size, dict.fromkeys(node.dtype.names, "")
            else:
                continue
            parts = [partial(part, node.name, piece) for piece in _slices(rows, PART_ROWS)]
            if f"{node.name}.__table_column_meta__" in file:  # astropy's units and masks
                found.append(_loaded(path, Table.read(file, path=node.name, format="hdf5")))
            else:
                found.append(TableFile(path, list(units), parts, units, {"": _remark(node.attrs)}))
    return found
