"""Delimited text as people save it: the header is found here, and Arrow parses the rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.utils.data import get_readable_fileobj
from pyarrow import csv as arrow_csv

from .cells import BLANK_CELLS

BLOCK_BYTES = 2**24
HEADER_WITHIN = 1000  # lines
_FILLER = ' \t,;|"'
_RULE = re.compile(r"[-=+:\s,;|]+")
_ANGLE_UNIT = re.compile(r"\W*(deg(rees?)?|rad|h:m:s|d:m:s)\W*", re.IGNORECASE)

HeaderTest = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    units: dict[str, str]
    title: str

    def parse(self, block: str, as_text: bool, names: Sequence[str]) -> dict[str, np.ndarray]:
        """The named columns of some rows: as floats where they all are, unless `as_text`."""
        # In a table of names, `#1` is a name. Elsewhere it is a row that was commented out.
        if "#" in block:
            block = re.sub(r"(?m)^[ \t]*#(?![^\s#]).*" if as_text else r"(?m)^[ \t]*#.*", "", block)
        if self.delimiter == " ":
            block = "\n".join(" ".join(line.split()) for line in block.split("\n"))
        elif ' "' in block:
            block = re.sub(rf'(?<=[{self.delimiter}]) +"', '"', block)
        faults = []

        def judge(row: arrow_csv.InvalidRow) -> str:
            if row.text.strip(_FILLER) and not row.text.lstrip().startswith("#"):
                faults.append(row)
            return "skip" if len(faults) < 1000 else "error"

        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(f"{block}\n".encode()),
                arrow_csv.ReadOptions(column_names=self.names, use_threads=False),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=judge
                ),
                arrow_csv.ConvertOptions(
                    include_columns=list(names), column_types=dict.fromkeys(names, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            if not faults:
                raise
        if faults:
            raise ValueError(
                f"the header names {len(self.names)} columns, but the row {faults[0].text[:60]!r} "
                f"has {faults[0].actual_columns}. Mend or remove that row."
            )
        return {name: _array(table[name], as_text) for name in names}


def _array(cells: pa.ChunkedArray, as_text: bool) -> np.ndarray:
    if not as_text:
        with suppress(pa.ArrowInvalid):
            return pc.cast(cells, pa.float64()).to_numpy()
        with suppress(pa.ArrowInvalid):
            plain = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
            blank = pc.is_in(plain, pa.array(BLANK_CELLS))
            if not pc.all(blank).as_py():  # a column of dashes may be one of signs
                return pc.cast(pc.if_else(blank, "nan", plain), pa.float64()).to_numpy()
    return cells.to_numpy()


def blocks(path: Path) -> Iterator[str]:
    """The text in pieces of whole rows, without the rows that hold only separators."""
    with path.open("rb") as raw, get_readable_fileobj(raw, encoding="binary") as file:
        text = io.TextIOWrapper(file, "utf-8-sig", errors="replace")
        while piece := text.read(BLOCK_BYTES) + text.readline(BLOCK_BYTES):
            if piece.count('"') % 2:  # it may end inside a quoted cell
                piece += text.read()
            if piece.strip(_FILLER + "\n"):
                yield re.sub(r'\n(?:[ \t,;|]|"")+(?=\n|$)', "", piece)


def described_format(text: str) -> str:
    """astropy's name for a format that describes its own columns, or ""."""
    start = text[:100_000].lstrip("\n")
    if "<VOTABLE" in start[:4096]:
        return "votable"
    if start.startswith("# %ECSV"):
        return "ecsv"
    if re.match(r"#\s+1\s+\w", start):
        return "sextractor"
    if "Byte-by-byte Description" in start:
        return "mrt"
    return "ipac" if re.match(r"(\\.*\n+)*(\|.*\n){1,4} ", start) else ""


def split_header(text: str, is_header: HeaderTest, wanted: str) -> tuple[Header, str]:
    """The header, which may be commented or follow a title, and the rows below it."""
    lines = text.split("\n", 2 * HEADER_WITHIN)
    index, delimiter = _find_header(lines[: 2 * HEADER_WITHIN], is_header, wanted)
    named = _cells(lines[index].lstrip("# "), delimiter)
    names = [name or f"column {place}" for place, name in enumerate(named, 1)]
    title, units = "\n".join(lines[:index]), {}
    for line in lines[index + 1 : index + 4]:  # VizieR and others add units and a rule
        cells = _cells(line, delimiter)
        if any(map(_ANGLE_UNIT.fullmatch, cells)):
            units = dict(zip(names, cells, strict=False))
        elif line.strip() and not _RULE.fullmatch(line):
            break
        index += 1
    return Header(names, delimiter, units, title), "\n".join(lines[index + 1 :])


def _find_header(lines: list[str], is_header: HeaderTest, wanted: str) -> tuple[int, str]:
    """The last line above the rows that has the wanted names, and as many cells as a row."""
    fitting, misfit = None, ""
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        for delimiter in ",;\t| ":
            names = _cells(line.lstrip("# "), delimiter)
            if not is_header(names):
                continue
            rows = [row for row in lines[index + 1 :] if row.strip() and row.lstrip()[0] != "#"]
            widths = Counter(len(_cells(row, delimiter)) for row in rows[:30])
            if not rows or len(names) in widths:
                fitting = index, delimiter
                break
            width = widths.most_common(1)[0][0]
            misfit = misfit or f"the header names {len(names)} columns, but its rows have {width}."
        else:
            if fitting and line.strip() and not line.lstrip().startswith("#"):
                break
    if fitting:
        return fitting
    if misfit:
        raise ValueError(f"{misfit} Name every column.")
    raise ValueError(
        f"no line names {wanted} (it begins {lines[0][:80]!r}). Add a header line that does."
    )


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
