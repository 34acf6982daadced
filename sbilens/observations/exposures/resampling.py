"""Flux-conserving resampling: each new pixel takes the exact area it shares with each old one."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

# A new pixel with less of its area on good pixels is masked; one with more is scaled up to whole.
LEAST_COVERAGE = 0.8
# Resampling blurs and correlates the noise, so a displacement below this (pixels) is not made.
NEGLIGIBLE_SHIFT = 0.1
PAIRS_AT_ONCE = 2**12  # of a new and an old pixel; more would outgrow the cache
CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


@dataclass(frozen=True)
class Resampler:
    """From the `window` (rows, columns) of an image to a square grid of `size` pixels a side.

    `weights` is (new pixels, window pixels), or None where the window is the grid already.
    `area` is that of a new pixel in old ones.
    """

    size: int
    window: tuple[slice, slice]
    weights: sparse.csr_array | None
    area: float

    def flux(self, windows: np.ndarray) -> np.ndarray:
        """(N, rows, columns) to (N, size, size)."""
        return windows if self.weights is None else self._apply(self.weights, windows)

    def variance(self, windows: np.ndarray) -> np.ndarray:
        """The variance of `flux`, for independent old pixels."""
        return windows if self.weights is None else self._apply(self.weights.power(2), windows)

    def _apply(self, weights: sparse.csr_array, windows: np.ndarray) -> np.ndarray:
        return (weights @ windows.reshape(len(windows), -1).T).T.reshape(-1, self.size, self.size)


def resampler(
    shape: tuple[int, ...], center: np.ndarray, steps: np.ndarray, size: int
) -> Resampler:
    """Centre a grid on the (x, y) `center` of an image; `steps` maps its axes to the image's."""
    if np.abs(steps - np.round(steps)).max() * size / 2 < NEGLIGIBLE_SHIFT:
        steps = np.round(steps)
    halves = np.round(2 * center) / 2
    center = np.where(np.abs(center - halves) < NEGLIGIBLE_SHIFT / 5, halves, center)
    return _resampler(shape, tuple(center), tuple(np.round(steps, 6).ravel()), size)


@lru_cache(maxsize=16)
def _resampler(
    shape: tuple[int, ...], center: tuple[float, ...], flat_steps: tuple[float, ...], size: int
) -> Resampler:
    steps = np.reshape(flat_steps, (2, 2))
    grid = np.indices((size, size)).reshape(2, -1)[::-1].T - (size - 1) / 2
    # In these coordinates old pixel (x, y) spans x to x + 1 and y to y + 1.
    corners = (grid[:, None] + CORNERS) @ steps.T + np.add(center, 0.5)
    first = np.floor(corners.min(axis=1)).astype(int)
    low = np.clip(first.min(axis=0), 0, shape[::-1])
    high = np.clip(np.ceil(corners.max(axis=(0, 1))).astype(int), 0, shape[::-1])
    width, height = high - low
    if not width or not height:
        raise ValueError("the position is off the image. Check --center.")
    window = (slice(low[1], high[1]), slice(low[0], high[0]))
    middle = center - low
    if (steps == np.eye(2)).all() and width == height == size and (middle == (size - 1) / 2).all():
        return Resampler(size, window, None, 1.0)

    span = (np.ceil(corners.max(axis=1)).astype(int) - first).max(axis=0)
    offsets, parts = np.indices(span).reshape(2, -1).T, []
    step = max(1, PAIRS_AT_ONCE // len(offsets))
    for start in range(0, size**2, step):
        old = first[start : start + step, None] + offsets
        shared = _area_in_unit_square(corners[start : start + step, None] - old[:, :, None])
        new, candidate = np.nonzero((shared > 1e-9) & ((old >= low) & (old < high)).all(axis=-1))
        x, y = (old[new, candidate] - low).T
        parts.append((shared[new, candidate], start + new, y * width + x))
    areas, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    weights = sparse.csr_array((areas, (rows, columns)), shape=(size**2, width * height))
    return Resampler(size, window, weights, abs(float(np.linalg.det(steps))))


def _area_in_unit_square(polygons: np.ndarray) -> np.ndarray:
    """For (..., corners, 2), by Green's theorem: the integral of clip(y) d clip(x) around each."""
    x0, y0 = polygons[..., 0], polygons[..., 1]
    x1, y1 = np.roll(x0, -1, axis=-1), np.roll(y0, -1, axis=-1)
    start, end = np.clip(x0, 0, 1), np.clip(x1, 0, 1)
    slope = np.divide(y1 - y0, x1 - x0, out=np.zeros_like(x0), where=start != end)
    y_start, y_end = y0 + slope * (start - x0), y0 + slope * (end - x0)

    def integral(y: np.ndarray) -> np.ndarray:
        return np.clip(y, 0, 1) ** 2 / 2 + np.maximum(y - 1, 0)

    mean_height = np.divide(
        integral(y_end) - integral(y_start),
        y_end - y_start,
        out=np.clip(y_start, 0, 1),
        where=np.abs(y_end - y_start) > 1e-8,
    )
    return np.abs(((end - start) * mean_height).sum(axis=-1))


def resample(
    to_grid: Resampler, pixels: np.ndarray, sigma: np.ndarray | None, bad: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Pixels (0 where masked), their sigma (NaN there) and their mask, from (N, ...) windows."""
    if to_grid.weights is None:
        if not bad.any():
            return pixels, sigma, bad
        return (
            np.where(bad, 0, pixels),
            None if sigma is None else np.where(bad, np.nan, sigma),
            bad,
        )
    coverage = to_grid.flux((~bad).astype(np.float32)) / to_grid.area
    masked = coverage < LEAST_COVERAGE
    coverage[masked] = np.nan
    if sigma is not None:
        sigma = np.sqrt(to_grid.variance(np.where(bad, 0, sigma) ** 2)) / coverage
    return np.where(masked, 0, to_grid.flux(np.where(bad, 0, pixels)) / coverage), sigma, masked
