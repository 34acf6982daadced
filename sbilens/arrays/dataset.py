"""An `.npz` file of observations, with their labels and context."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

KEYS = ("x", "theta", "context", "parameters", "context_names", "bounds", "names")
MAX_BYTES = 2**34


@dataclass(frozen=True)
class ArrayData:
    """`x` is (N, ...), `theta` (N, D), `context` (N, C) and `bounds` (D, 2).

    Names that the file does not give are empty.
    """

    x: np.ndarray
    theta: np.ndarray | None
    context: np.ndarray | None
    bounds: np.ndarray
    parameters: tuple[str, ...]
    context_names: tuple[str, ...]
    names: tuple[str, ...]

    @classmethod
    def read(cls, path: Path) -> "ArrayData":
        try:
            return cls._checked(_load(path))
        except (ValueError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"{path}: {error}") from None

    @classmethod
    def _checked(cls, arrays: dict[str, np.ndarray]) -> "ArrayData":
        if unknown := sorted(arrays.keys() - set(KEYS)):
            raise ValueError(
                f"has an unknown array, `{unknown[0]}`. Remove it, or name it one of "
                f"{', '.join(KEYS)}."
            )
        if "x" not in arrays:
            raise ValueError("has no `x`. Save the observations under that name, as (N, ...).")
        x = rows_of("x", arrays["x"])
        theta, context = (
            table_of(key, arrays[key], len(x)) if key in arrays else None
            for key in ("theta", "context")
        )
        dimensions = 0 if theta is None else theta.shape[1]
        bounds = np.tile([-np.inf, np.inf], (dimensions, 1))
        if "bounds" in arrays and theta is not None:
            bounds = np.atleast_2d(arrays["bounds"]).astype(float)
            if bounds.shape != (dimensions, 2) or not (bounds[:, 0] < bounds[:, 1]).all():
                raise ValueError(f"`bounds` must be ({dimensions}, 2): each lower, then upper.")

        def named(key: str, rows: np.ndarray | None, axis: int) -> tuple[str, ...]:
            if key not in arrays or rows is None:
                return ()
            names = tuple(np.ravel(arrays[key]).astype(str).tolist())
            if not len(names) == len(set(names)) == rows.shape[axis]:
                raise ValueError(f"`{key}` must hold {rows.shape[axis]} different names.")
            return names

        return cls(
            x,
            theta,
            context,
            bounds,
            named("parameters", theta, 1),
            named("context_names", context, 1),
            named("names", x, 0),
        )


def rows_of(name: str, values: np.ndarray) -> np.ndarray:
    """(N, ...) real numbers. One number a row gains an axis."""
    if values.dtype.kind not in "fiub":
        raise ValueError(f"`{name}` holds {values.dtype} values. Give real numbers.")
    if not values.ndim or not values.size:
        raise ValueError(f"`{name}` has shape {values.shape}. Give a row for each observation.")
    return values[:, None] if values.ndim == 1 else values


def table_of(name: str, values: np.ndarray, count: int) -> np.ndarray:
    table = rows_of(name, values)
    if table.ndim != 2 or len(table) != count:
        raise ValueError(f"`{name}` has shape {values.shape}. Give ({count}, columns), as for `x`.")
    return table.astype(float)


def _load(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"holds over {MAX_BYTES >> 30} GiB. Keep fewer rows.")
    with np.load(path, allow_pickle=False) as stored:
        arrays = {key.lower(): stored[key] for key in stored.files}
        if len(arrays) < len(stored.files):
            raise ValueError("has two arrays whose names differ only in case. Keep one.")
        return arrays
