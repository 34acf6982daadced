"""Slices of rows that fit the processor's cache, so that no step copies a whole array."""

from collections.abc import Iterator

import numpy as np


def blocks(count: int, width: int, values: int = 2**19) -> Iterator[slice]:
    """Slices of `count` rows of `width` values each, with about `values` in a slice."""
    rows = max(1, values // width)
    return (slice(start, start + rows) for start in range(0, count, rows))


def row_blocks(samples: np.ndarray) -> Iterator[slice]:
    return blocks(len(samples), samples[0].size, 2**17)
