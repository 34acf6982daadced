"""A user's table in any of the usual formats, and its cells as numbers."""

import csv
import re
import warnings
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import pyarrow.parquet
from astropy.io import ascii, fits, registry
from astropy.table import Column, Table
from astropy.utils.exceptions import AstropyWarning

from sbilens.observations import limits

BINARY_FORMATS = ("fits", "parquet", "hdf5", "votable")
BLANK_CELLS = ("", "-", "--", "na", "n/a", "#n/a", "null", "none")
HEADER_WITHIN = 1000  # lines

HeaderTest = Callable[[Sequence[str]], bool]


def read_table(path: Path, is_header: HeaderTest, *, as_text: bool = False) -> Table:
    """Read FITS, Parquet, HDF5, VOTable, ECSV, SExtractor or delimited text.

    `is_header` recognises the wanted column names, which tells the header from a title and the
    catalog from a file's other tables. `as_text` keeps the cells of delimited text as written.
    """
    if not path.is_file():
        raise ValueError(f"{path}: no such file.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            table = _read(path, is_header, as_text)
    except limits.TooLarge as error:
        raise ValueError(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise ValueError(
            f"{path}: is neither UTF-8 text nor a FITS, Parquet or HDF5 table. Save it as one."
        ) from None
    except (OSError, ValueError, TypeError, KeyError, csv.Error) as error:
        reason = " ".join(str(error).split())[:300]
        raise ValueError(f"{path}: cannot be read as a table: {reason}") from None
    if not len(table):
        raise ValueError(f"{path}: has no rows.")
    return table


def _read(path: Path, is_header: HeaderTest, as_text: bool) -> Table:
    with path.open("rb") as file:
        formats = registry.identify_format("read", Table, str(path), file, [file], {})
    binary = next((name for name in formats if name in BINARY_FORMATS), None)
    if h5py.is_hdf5(path):
        return _wanted(_hdf5_tables(path), is_header)
    if binary == "fits" or path.name.lower().endswith(".fits.gz"):
        with fits.open(path, memmap=False) as hdus:
            found = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)]
            for hdu in found:
                _check_size(hdu.header["NAXIS2"], hdu.header["TFIELDS"])
            return _wanted([Table.read(hdu) for hdu in found], is_header)
    if binary == "parquet":
        metadata = pyarrow.parquet.read_metadata(path)
        _check_size(metadata.num_rows, metadata.num_columns)
    else:
        fix = "Cut it down, or save it as FITS or Parquet."
        limits.check(path.stat().st_size, limits.MOST_TEXT_BYTES, "bytes of text", fix)
    if binary:
        return Table.read(path, format=binary)
    return _text_table(path.read_text(encoding="utf-8-sig").splitlines(), is_header, as_text)


def _check_size(rows: int, columns: int) -> None:
    fix = "Keep only the rows near your fields, and the columns in use."
    limits.check(rows, limits.MOST_ROWS, "rows", fix)
    limits.check(columns, limits.MOST_COLUMNS, "columns", fix)
    limits.check(rows * columns, limits.MOST_CELLS, "cells", fix)


def _wanted(tables: list[Table], is_header: HeaderTest) -> Table:
    matching = [table for table in tables if is_header(table.colnames)]
    if not tables or len(matching) > 1:
        raise ValueError(f"it holds {len(matching)} catalogs. Save one catalog in each file.")
    return (matching or tables)[0]


def _hdf5_tables(path: Path) -> list[Table]:
    """Each compound dataset, and each group of equally long columns."""
    with h5py.File(path, "r") as file:
        nodes = [file]
        file.visititems(lambda _, node: nodes.append(node))
        tables = []
        for node in nodes:
            if isinstance(node, h5py.Group):
                columns = {
                    name: item
                    for name, item in node.items()
                    if isinstance(item, h5py.Dataset) and item.ndim == 1 and not item.dtype.names
                }
                if len(columns) > 1 and len({len(item) for item in columns.values()}) == 1:
                    _check_size(len(next(iter(columns.values()))), len(columns))
                    tables.append(Table({name: item[:] for name, item in columns.items()}))
            elif node.dtype.names:
                _check_size(node.size, len(node.dtype.names))
                tables.append(Table.read(file, path=node.name, format="hdf5"))
        return tables


def _text_table(lines: list[str], is_header: HeaderTest, as_text: bool) -> Table:
    lines = [line for line in lines if line.strip(' \t,;|"')]
    if not lines:
        raise ValueError("it is empty.")
    _check_size(len(lines), 1 + max(*map(lines[-1].count, ",;\t|"), len(lines[-1].split()) - 1))
    if lines[0].startswith("# %ECSV"):
        return ascii.read(lines, format="ecsv", guess=False)
    if re.match(r"#\s+1\s+\w", lines[0]):
        return ascii.read(lines, format="sextractor", guess=False)
    names, delimiter, rows = _split_at_header(lines, is_header)
    if not rows:
        return Table()
    if delimiter != ",":
        rows = [re.sub(r"(?<=\d),(?=\d)", ".", row) if "," in row else row for row in rows]
    for row in rows:
        # astropy pads a short row, which would turn a truncated file into non-detections.
        if len(_cells(row, delimiter)) != len(names):
            raise ValueError(
                f"the header names {len(names)} columns, but the row {row[:60]!r} has "
                f"{len(_cells(row, delimiter))}. Mend or remove that row."
            )
    if delimiter == " ":
        rows = [row.replace("\t", " ") for row in rows]
    return ascii.read(
        rows,
        format="no_header",
        names=[name or f"column {index + 1}" for index, name in enumerate(names)],
        delimiter=delimiter,
        guess=False,
        **({"converters": {"*": str}} if as_text else {}),
    )


def _split_at_header(lines: list[str], is_header: HeaderTest) -> tuple[list[str], str, list[str]]:
    """Column names, delimiter and data rows. The header may be commented or follow a title."""
    data = [line for line in lines[-HEADER_WITHIN:] if not line.lstrip().startswith("#")]
    typical = data[len(data) * 3 // 4] if data else ""
    best = None
    for (index, line), delimiter in product(enumerate(lines[:HEADER_WITHIN]), ",;\t| "):
        names = _cells(line.lstrip("# "), delimiter)
        if is_header(names):
            best = best or (index, names, delimiter)
            # A title may mention the same words, but it does not have as many cells as a row.
            if len(names) == len(_cells(typical, delimiter)):
                best = index, names, delimiter
                break
    if best is None:
        raise ValueError(
            f"no line names its position columns (it begins {lines[0][:80]!r}). "
            "Name them ra and dec, or give --column ra=NAME --column dec=NAME."
        )
    index, names, delimiter = best
    rows = [line for line in lines[index + 1 :] if not line.lstrip().startswith("#")]
    return names, delimiter, rows


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def texts(column: Column) -> np.ndarray:
    """Cells as stripped text, empty where masked."""
    cells = np.char.strip(np.asarray(column).astype(str))
    return np.where(np.ma.getmaskarray(column), "", cells)


def numbers(column: Column, path: Path) -> np.ndarray:
    """Cells as float64, NaN where blank."""
    if column.ndim != 1:
        raise ValueError(f"{path}: column `{column.name}` holds arrays. Give one number a row.")
    if column.dtype.kind in "biuf":
        return np.where(np.ma.getmaskarray(column), np.nan, np.asarray(column, dtype=float))
    cells = np.char.replace(texts(column), "−", "-")
    try:
        return np.where(np.isin(np.char.lower(cells), BLANK_CELLS), "nan", cells).astype(float)
    except ValueError as error:
        cell = str(error).split(": ", 1)[-1].removeprefix("np.str_(").removesuffix(")")
        raise ValueError(
            f"{path}: column `{column.name}` holds {cell}, which is not a number. "
            "Mend it, or leave the cell blank."
        ) from None
