"""Arrays that may be larger than memory: they lie in a temporary file, and are used in blocks."""

import mmap
import tempfile
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sbilens.calibration.blocks import blocks

VALUES_PER_BLOCK = 2**21
MOST_BYTES_IN_MEMORY = 2**25


def blank(shape: tuple[int, ...], dtype: DTypeLike, folder: Path | None) -> np.ndarray:
    """An array of NaN. A large one lies in `folder`, in a file that lives as long as it does."""
    if folder is None or np.dtype(dtype).itemsize * prod(shape) <= MOST_BYTES_IN_MEMORY:
        return np.full(shape, np.nan, dtype)
    # Writing it all claims the disk now: a full one would later kill the process with no message.
    with tempfile.TemporaryFile(dir=folder) as file:
        for rows in row_blocks(shape):
            file.write(np.full((len(range(shape[0])[rows]), *shape[1:]), np.nan, dtype).data)
        file.flush()
        return np.memmap(file, dtype, "r+", 0, shape)


def row_blocks(shape: tuple[int, ...]) -> Iterator[slice]:
    """The rows of an array, a few megabytes at a time."""
    return blocks(shape[0], max(prod(shape[1:]), 1), VALUES_PER_BLOCK)


def in_turn(array: np.ndarray) -> Iterator[slice]:
    """`row_blocks`, each of which leaves memory when the next is asked for."""
    for rows in row_blocks(array.shape):
        yield rows
        release(array)


def release(array: np.ndarray) -> None:
    """Take a mapped array's pages out of this process's memory. The file keeps their values."""
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if isinstance(owner, np.memmap) and isinstance(owner.base, mmap.mmap) and owner.mode != "c":
        owner.base.madvise(mmap.MADV_DONTNEED)
