"""Observations with their labels and context, from an `.npz` file or a dict like one."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.data.feeds import ArrayFeed, as_array, numbered
from sbilens.data.given import Given
from sbilens.runtime.memory import check_memory

KEYS = ("x", "theta", "context", "parameters", "context_names", "bounds", "names")


def read_arrays(
    given: Given,
    parameters: Sequence[str] | None = None,
    context: Sequence[str] | None = None,
    *,
    role: str = "arrays",
) -> tuple[ArrayFeed, tuple[str, ...], np.ndarray]:
    """The rows, the names of their context, and the (D, 2) bounds in the file's own order.

    Columns come in the order of a model's `parameters` and `context`, if those are given. `role`
    names arrays in memory, for messages.
    """
    try:
        arrays = _load(given) if isinstance(given, Path) else _named(given)
        return _checked(arrays, parameters, context)
    except (ValueError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{given if isinstance(given, Path) else role}: {error}") from None


def rows_of(name: str, values: np.ndarray) -> np.ndarray:
    """(N, ...) real numbers. One number a row gains an axis."""
    if values.dtype.kind not in "fiub":
        raise ValueError(f"`{name}` holds {values.dtype} values. Give real numbers.")
    if not values.ndim or not values.size:
        raise ValueError(f"`{name}` has shape {values.shape}. Give a row for each observation.")
    return values[:, None] if values.ndim == 1 else values


def _load(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    check_memory(size, "its arrays", "Keep fewer rows.")
    with np.load(path, allow_pickle=False) as stored:
        return _named(stored)


def _named(given: Mapping[str, Any]) -> dict[str, np.ndarray]:
    arrays = {key.lower(): values for key, values in given.items()}
    if len(arrays) < len(given):
        raise ValueError("has two arrays whose names differ only in case. Keep one.")
    if isinstance(columns := arrays.get("context"), Mapping):
        rows = len(arrays.get("x", ()))
        table = [np.broadcast_to(as_array(values), rows) for values in columns.values()]
        arrays |= {"context": np.column_stack(table), "context_names": list(columns)}
    if unknown := sorted(arrays.keys() - set(KEYS)):
        raise ValueError(
            f"has an unknown array, `{unknown[0]}`. Remove it, or name it one of {', '.join(KEYS)}."
        )
    if "x" not in arrays:
        raise ValueError("has no `x`. Save the observations under that name, as (N, ...).")
    return {key: as_array(values) for key, values in arrays.items()}


def _checked(
    arrays: dict[str, np.ndarray], parameters: Sequence[str] | None, known: Sequence[str] | None
) -> tuple[ArrayFeed, tuple[str, ...], np.ndarray]:
    x = rows_of("x", arrays["x"])
    context, known = _columns(arrays, "context", "context_names", known)
    labelled = "theta" in arrays
    theta, parameters = _columns(arrays, "theta", "parameters", parameters if labelled else None)
    bounds = np.tile([-np.inf, np.inf], (len(parameters), 1))
    if "bounds" in arrays and labelled:
        bounds = np.atleast_2d(arrays["bounds"]).astype(float)
        if bounds.shape != (len(parameters), 2) or not (bounds[:, 0] < bounds[:, 1]).all():
            raise ValueError(f"`bounds` must be ({len(parameters)}, 2): each lower, then upper.")
    broken = ~(np.isfinite(x.reshape(len(x), -1)).all(axis=1) & np.isfinite(context).all(axis=1))
    feed = ArrayFeed(
        x=x,
        names=_names(arrays, "names", len(x)) or numbered(len(x)),
        flags=tuple("its values are not finite" * own for own in broken.tolist()),
        unusable=broken,
        context=context if known else None,
        theta=theta if labelled else None,
        parameters=parameters,
        observed=not labelled,
    )
    return feed, known, bounds


def _columns(
    arrays: dict[str, np.ndarray], key: str, names_key: str, wanted: Sequence[str] | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """An (N, columns) table and its names. Unnamed columns are taken to be in the wanted order."""
    table, names = np.empty((len(arrays["x"]), 0)), tuple[str, ...]()
    if key in arrays:
        count, table = len(table), rows_of(key, arrays[key]).astype(float)
        if table.ndim != 2 or len(table) != count:
            raise ValueError(
                f"`{key}` has shape {arrays[key].shape}. Give ({count}, columns), as for `x`."
            )
        names = _names(arrays, names_key, table.shape[1])
    if wanted is None:
        return table, names or tuple(f"{key}_{index + 1}" for index in range(table.shape[1]))
    if table.shape[1] != len(wanted) or (names and set(names) != set(wanted)):
        raise ValueError(
            f"`{key}` has {', '.join(names) or f'{table.shape[1]} columns'}, and the model takes "
            f"{', '.join(wanted) or 'none'}."
        )
    return table[:, [names.index(name) for name in wanted]] if names else table, tuple(wanted)


def _names(arrays: dict[str, np.ndarray], key: str, count: int) -> tuple[str, ...]:
    names = tuple(np.ravel(arrays.get(key, [])).astype(str).tolist())
    if key in arrays and not len(names) == len(set(names)) == count:
        raise ValueError(f"`{key}` must hold {count} different names.")
    return names
