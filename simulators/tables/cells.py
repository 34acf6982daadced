"""The cells of a table's column, as text or as numbers."""

from pathlib import Path

import numpy as np
from astropy.table import Column

BLANK_CELLS = ("", "-", "--", "na", "n/a", "#n/a", "null", "none", "\\n")
DASHES = str.maketrans("−–—‐‑‒", "------")  # what word processors make of a minus sign
_WORDS = {"true": "1", "t": "1", "yes": "1", "false": "0", "f": "0", "no": "0"}


def texts(column: Column) -> np.ndarray:
    """Cells as stripped text, empty where masked."""
    cells = np.asarray(column)
    if cells.dtype.kind == "O":
        cells = np.array(["" if cell is None else cell for cell in cells.tolist()])
    cells = np.char.decode(cells, errors="replace") if cells.dtype.kind == "S" else cells
    return np.where(np.ma.getmaskarray(column), "", np.char.strip(cells.astype(str)))


def strict_texts(column: Column, path: Path) -> list[str]:
    """For names. Bytes that are not UTF-8 all read alike, so they are refused."""
    names = texts(column).tolist()
    if garbled := [name for name in names if "\ufffd" in name]:
        raise ValueError(
            f"{path}: the name {garbled[0]!r} is not in UTF-8. Save the file as UTF-8."
        )
    return names


def numbers(column: Column, path: Path, dtype: type = np.float64) -> np.ndarray:
    """Cells as floats, NaN where blank. True is 1."""
    if column.ndim != 1:
        raise ValueError(f"{path}: column `{column.name}` holds arrays. Give one number a row.")
    if column.dtype.kind in "biuf":
        values: np.ndarray = np.asarray(column, dtype=dtype)
        return np.where(column.mask, dtype("nan"), values) if np.ma.is_masked(column) else values
    cells, rows = np.unique(texts(column), return_inverse=True)
    values = np.empty(len(cells), dtype)
    for index, cell in enumerate(cells.tolist()):
        plain = cell.lower().translate(DASHES).replace(",", ".")
        try:
            values[index] = "nan" if plain in BLANK_CELLS else _WORDS.get(plain, plain)
        except ValueError:
            raise ValueError(
                f"{path}: column `{column.name}` holds {cell[:60]!r}, which is not a number. "
                "Mend it, or leave the cell blank."
            ) from None
    return values[rows]
