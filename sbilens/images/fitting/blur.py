"""Convolution of many small images with one PSF, as two matrix products."""

from functools import lru_cache

import numpy as np

CACHED_VALUES = 2**17  # of the product between the two, which is slow once it leaves the cache
MOST_TERMS = 10  # any more are mostly a star's noise


class Blur:
    """Convolves images that have a margin, and trims it.

    The PSF is split by SVD into a few products of a column and a row, each a pair of Toeplitz
    matrices, so that wide wings cost nothing. They may leave out a share `tolerance` of its norm.
    Past the margin an image repeats its edge.
    """

    def __init__(
        self, psf: np.ndarray, shape: tuple[int, int], margin: int, tolerance: float
    ) -> None:
        columns, values, rows = np.linalg.svd(psf, full_matrices=False)
        left_out = np.sqrt(np.cumsum(values[::-1] ** 2)[::-1])
        rank = min(int(np.sum(left_out > tolerance * left_out[0])), MOST_TERMS)
        columns, rows = columns[:, :rank] * values[:rank], rows[:rank]
        self.psf = columns @ rows / np.sum(columns @ rows)
        columns = columns / np.sum(columns @ rows)
        self.padded = (shape[0] + 2 * margin, shape[1] + 2 * margin)
        down = np.stack([_toeplitz(taps, shape[0], margin) for taps in columns.T], axis=2)
        across = np.concatenate([_toeplitz(taps, shape[1], margin) for taps in rows])
        self._down, self._across = down.reshape(shape[0], -1), np.ascontiguousarray(across.T)
        self._width = shape[1]

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """(K, padded pixels) → (K, pixels)."""
        blurred = np.empty((len(images), len(self._down), self._width), np.float32)
        step = 1 + CACHED_VALUES // (self.padded[0] * self._across.shape[1])
        for start in range(0, len(images), step):
            out = blurred[start : start + step]
            half = images[start : start + step].reshape(-1, self.padded[1]) @ self._across
            np.matmul(self._down, half.reshape(len(out), -1, self._width), out=out)
        return blurred.reshape(len(images), -1)


def _toeplitz(taps: np.ndarray, size: int, margin: int) -> np.ndarray:
    """(size, size + 2 margin): convolution along one axis."""
    padded, rows = size + 2 * margin, np.arange(size)[:, None]
    read = np.clip(rows + margin + len(taps) // 2 - np.arange(len(taps)), 0, padded - 1)
    weights = np.tile(np.where(np.abs(taps) > 1e-9, taps, 0), size)
    matrix = np.bincount((rows * padded + read).ravel(), weights, size * padded)
    return matrix.reshape(size, padded).astype(np.float32)


def binned_psf(psf: np.ndarray, factor: int) -> np.ndarray:
    """Kernels (..., P, P) for pixels `factor` times as wide.

    Summing blocks would blur it, and the model is already averaged over each wide pixel. Keys's
    cubic kernel shares the flux out and keeps the second moments.
    """

    def shares(side: int) -> np.ndarray:
        reach = -(-(side // 2) // factor) + (factor > 1)
        fine = (np.arange(side) - side // 2) / factor
        d = np.abs(np.arange(-reach, reach + 1)[:, None] - fine)
        outer = np.where(d < 2, -0.5 * (d - 1) * (d - 2) ** 2, 0)
        return np.where(d < 1, 1 + d**2 * (1.5 * d - 2.5), outer)

    return shares(psf.shape[-2]) @ psf @ shares(psf.shape[-1]).T


def core_width(psf: np.ndarray) -> float:
    """The σ of the PSF's core, in pixels. Exact for a Gaussian, and blind to faint wings."""
    return float(np.sqrt(np.sum(psf**2) / psf.max() ** 2 / np.pi))


def smooth(images: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian average of (..., H, W) over `sigma` pixels, with zeros outside."""
    height, width = images.shape[-2:]
    return _gaussian(height, sigma) @ images @ _gaussian(width, sigma)


@lru_cache(64)
def _gaussian(side: int, sigma: float) -> np.ndarray:
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 / (sigma * sigma) * np.arange(reach + 1) ** 2)
    apart = np.abs(np.arange(side)[:, None] - np.arange(side))
    return np.append(taps / (2 * taps.sum() - 1), 0).astype(np.float32)[apart.clip(max=reach + 1)]
