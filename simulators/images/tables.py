"""USERDIST tables: joint distributions of several parameters, one weighted row at a time."""

import re
from collections.abc import Sequence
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
class UserDistribution:
    """Columns of values, (entries,), that override the parameters they are named for."""

    index_name: str  # the parameter that holds each image's entry
    index: Rule
    columns: dict[str, np.ndarray]
    origin: str


def read_userdist(block: Block, inputs: Inputs, notes: list[str]) -> UserDistribution:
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
    return UserDistribution(
        f"{name}-row", index, dict(zip(names, entries.T, strict=True)), str(path)
    )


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
    """A table's columns of numbers. Comments are skipped, and columns of remarks get a note."""
    # Few configs have a table, and its readers take half a second to import.
    from ..tables.cells import numbers, texts
    from ..tables.table import read_table

    table = read_table(path, _is_header, as_text=True, wanted="the parameters")
    table = table[[not _COMMENT.match(cell) for cell in texts(table.columns[0])]]
    columns = {}
    for name in table.colnames:
        cells = "".join(texts(table[name]))
        if "PLANE_" not in name and not re.search(r"\d", cells):
            notes += [f"{path}: column {name} holds no numbers, so it is not used"] * bool(cells)
            continue
        values = numbers(table[name], path)
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            raise ValueError(f"{path}: {name} has no number in row {row + 1}; write one")
        columns["WEIGHT" if name.upper() == "WEIGHT" else name] = values
    return columns


def _is_header(names: Sequence[str]) -> bool:
    is_name = re.compile(r"([A-Za-z_][\w-]*)?").fullmatch
    return "WEIGHT" in map(str.upper, names) or (any(names) and all(map(is_name, names)))
