"""A PSF placed between pixels, as the image of a point. Nothing here imports torch."""

import numpy as np

FINE = 3  # pixels of an oversampled PSF along one of its image's
LOBES = 4  # of Lanczos's kernel


def point_image(
    kernel: np.ndarray, sampling: int, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """(..., H, W): kernels (..., P, P) read at so many pixels from their middle.

    `rows` and `columns` are (H, B) and (W, B), and each pixel sums B × B readings. A kernel has
    `sampling` values to a pixel, each already summed over a whole pixel.
    """
    height, width = kernel.shape[-2:]
    return readings(rows * sampling, height) @ kernel @ readings(columns * sampling, width).T


def readings(places: np.ndarray, side: int) -> np.ndarray:
    """(N, side) weights that interpolate a kernel's row, summed over each row of `places`."""
    places = places[..., None] + side // 2
    taps = np.floor(places).astype(int) + np.arange(1 - LOBES, LOBES + 1)
    weights = np.sinc(places - taps) * np.sinc((places - taps) / LOBES)
    weights *= ((taps >= 0) & (taps < side)) / weights.sum(axis=-1, keepdims=True)
    cells = np.arange(len(places))[:, None, None] * side + taps.clip(0, side - 1)
    summed = np.bincount(cells.ravel(), weights.ravel(), len(places) * side)
    return summed.reshape(-1, side).astype(np.float32)


def on_own_pixels(kernel: np.ndarray, sampling: int) -> np.ndarray:
    """An oversampled kernel's values at whole pixels from its middle."""
    height, width = kernel.shape[-2:]
    return kernel[..., height // 2 % sampling :: sampling, width // 2 % sampling :: sampling]
