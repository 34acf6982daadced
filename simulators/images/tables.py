"""USERDIST tables: joint distributions of several parameters, one weighted row at a time."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .fields import Block
from .inputs import Inputs
from .rules import Choice, Index, Rule

MAX_BYTES = 64 * 2**20
MAX_GRID_POINTS = 1_000_000
MAX_INTERPOLATED_COLUMNS = 6
# A row that starts with a spreadsheet's error is a broken row, not a comment.
_COMMENT = re.compile(r"\s*#(?!DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")


@dataclass(frozen=True)
class Table:
    """Columns of values, (entries,), that override the parameters they are named for."""

    index_name: str  # the parameter that holds each image's entry
    index: Rule
    columns: dict[str, np.ndarray]
    origin: str


def read_userdist(block: Block, inputs: Inputs, notes: list[str]) -> Table:
    block.allow("FILENAME", "MODE", "STEP", "PARAMS")
    mode = block.choice("MODE", ("sample", "interpolate", "iterate"))
    if "STEP" in block and mode != "interpolate":
        notes.append(f"{block.where('STEP')}: has no effect unless MODE is interpolate")
    path = inputs.find(block.text("FILENAME"), block, "FILENAME", max_bytes=MAX_BYTES)
    columns = read_columns(path, notes)
    if "WEIGHT" not in columns:
        raise ValueError(f"{path}: has no WEIGHT column; add one, with 1 for equal weights")
    weights = columns.pop("WEIGHT")
    if not columns or (weights < 0).any() or not weights.any():
        raise ValueError(f"{path}: needs a parameter column, and WEIGHTs of 0 or more, not all 0")
    names, entries = _names(block, list(columns)), np.column_stack(list(columns.values()))
    if mode == "interpolate":
        entries, weights = _interpolate(block, entries, weights)
    if mode == "iterate":
        index: Rule = Index(len(entries), in_turn=True)
    else:
        entries, weights = entries[weights > 0], weights[weights > 0]
        index = Choice(np.arange(len(entries)), weights)
    name = block.path.rpartition(".")[2]
    return Table(f"{name}-row", index, dict(zip(names, entries.T, strict=True)), str(path))


def _names(block: Block, header: list[str]) -> list[str]:
    names = block.get("PARAMS", header)
    names = [str(name) for name in names if name != "WEIGHT"] if isinstance(names, list) else []
    if len(set(names)) != len(header) or len(names) != len(header):
        raise block.error("PARAMS", f"must list a different name for each of {len(header)} columns")
    return names


def _interpolate(
    block: Block, points: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A grid of STEP values per column, with linearly interpolated weights."""
    from scipy.interpolate import LinearNDInterpolator
    from scipy.spatial import QhullError

    step, dimensions = block.integer("STEP", 2, 1e6) if "STEP" in block else 10, points.shape[1]
    if dimensions > MAX_INTERPOLATED_COLUMNS or step**dimensions > MAX_GRID_POINTS:
        limits = f"{MAX_INTERPOLATED_COLUMNS} columns and {MAX_GRID_POINTS:,} grid points"
        raise block.error("MODE", f"interpolate takes up to {limits}; lower STEP or use sample")
    axes = [np.linspace(column.min(), column.max(), step) for column in points.T]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, dimensions)
    if dimensions == 1:
        order = np.argsort(points[:, 0])
        result = np.interp(grid[:, 0], points[order, 0], weights[order])
    else:
        try:
            result = LinearNDInterpolator(points, weights, fill_value=0.0)(grid)
        except QhullError:
            raise block.error("MODE", "the rows enclose no volume; use sample") from None
    if not (result > 0).any():
        raise block.error("STEP", "no grid point has any weight; raise STEP or use MODE sample")
    return grid, result


def read_columns(path: Path, notes: list[str]) -> dict[str, np.ndarray]:
    """Named columns of numbers, separated by blanks, tabs, commas or semicolons.

    The header is the last line of text above the first row of numbers. Empty rows and comments
    are skipped, and columns of remarks are left out with a note.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path}: is not UTF-8 text; save it as that") from None
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;"#')]
    first = next((i for i, (_, line) in enumerate(lines) if _is_data(line)), 0)
    if first == 0:
        raise ValueError(f"{path}: needs a line of column names, then rows of numbers")
    header_line, heading = lines[first - 1]
    separator = next((mark for mark in ";," if mark in heading), None)
    header = _cells(heading.lstrip("# "), separator)
    rows = {n: _cells(line, separator) for n, line in lines[first:] if not _COMMENT.match(line)}
    for number, cells in rows.items():
        if len(cells) != len(header):
            problem = f"has {len(cells)} values, but line {header_line} has {len(header)} names"
            raise ValueError(f"{path}, line {number}: {problem}; make them match")
    columns = {}
    for name, *cells in zip(header, *rows.values(), strict=True):
        name = "WEIGHT" if name.upper() == "WEIGHT" else name
        if "PLANE_" not in name and not re.search(r"\d", "".join(cells)):
            notes += [f"{path}: column {name} holds no numbers, so it is not used"] * bool(name)
        elif not name or name in columns:
            problem = "the line above the numbers must give each column a name of its own"
            raise ValueError(f"{path}, line {header_line}: {problem}")
        else:
            columns[name] = np.array(list(map(_number, cells)))
            for index in np.flatnonzero(~np.isfinite(columns[name]))[:1]:
                problem = f"{name} is '{cells[index]:.40}'; write a number such as 1.5"
                raise ValueError(f"{path}, line {list(rows)[index]}: {problem}")
    return columns


def _is_data(line: str) -> bool:
    """Whether at least half of the line's fields are numbers."""
    fields = re.split("[,;]" if re.search("[,;]", line) else r"\s", line)
    numeric = [np.isfinite(_number(field)) for field in fields if field.strip()]
    return 2 * sum(numeric) >= len(numeric) and not _COMMENT.match(line)


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.replace('"', " ").split()
    return [cell.strip(' \t"') for cell in next(csv.reader([line], delimiter=separator))]


def _number(cell: str) -> float:
    try:
        return float(cell.strip('"'))
    except ValueError:
        return np.nan
