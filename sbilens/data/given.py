"""Data as the commands are given them in Python: a file, or arrays that are held in memory."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

Given = Path | Mapping[str, Any]
"""A file or folder, or arrays by their names in an `.npz`: `x`, `theta`, `context` and so on."""


def is_path(data: Any) -> bool:
    return isinstance(data, str | PathLike)


def observations(data: Any) -> Given:
    """A bare array or tensor is `x`."""
    if is_path(data):
        return Path(data)
    return data if isinstance(data, Mapping) else {"x": data}


def simulations(name: str, data: Any) -> Given:
    """A pair is `(theta, x)`, in sbi's order."""
    if isinstance(data, tuple) and len(data) == 2:
        return {"theta": data[0], "x": data[1]}
    if is_path(data) or isinstance(data, Mapping):
        return observations(data)
    raise ValueError(f"{name}: needs its labels. Give a file, (theta, x) or a dict of those.")
