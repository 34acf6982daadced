"""An image's context: its seeing and noise, from a simulation or from its own PSF and noise map."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from sbilens.images.dataset import ImageData

KNOWABLE = ("seeing", "background_noise", "shot_noise")
PSF_ZOOM = 8


def named_columns(values: dict[str, np.ndarray], bands: Sequence[str]) -> dict[str, np.ndarray]:
    """(N,) columns of (N, bands) tables, with the band in the name where there are several."""
    columns: dict[str, np.ndarray] = {}
    for name, table in values.items():
        each = np.reshape(table, (len(table), -1)).T
        names = [name] if len(each) == 1 else [f"{name}_{band}" for band in bands]
        columns |= dict(zip(names, each, strict=True))
    return columns


def varying_context(data: ImageData) -> tuple[str, ...]:
    """The conditions that differ between a set's images, and that a real cutout could show."""
    known = {name: data.conditions[name] for name in KNOWABLE if name in data.conditions}
    columns = named_columns(known, data.bands)
    if names := tuple(name for name, values in columns.items() if np.ptp(values) > 0):
        return names
    raise ValueError(f"context: the seeing and noise of {data.path} never vary. Leave it out.")


def measure_context(
    image: np.ndarray, noise: np.ndarray, psf: np.ndarray | None, pixel_scale: float
) -> tuple[float, float, float]:
    """KNOWABLE for one (y, x) band. Masked noise is NaN, and so is what cannot be known.

    A pixel of flux f has the variance background_noise² + shot_noise × f.
    """
    good = np.isfinite(noise)
    background = shot = seeing = np.nan
    if good.any():
        design = np.column_stack([np.ones(good.sum()), image[good]])
        background, shot = np.linalg.lstsq(design, noise[good] ** 2)[0].clip(0)
    if psf is not None:
        fine = ndimage.zoom(psf, PSF_ZOOM, grid_mode=True, mode="grid-constant")
        seeing = 2 * np.sqrt(np.sum(fine > fine.max() / 2) / np.pi) * pixel_scale / PSF_ZOOM
    return seeing, np.sqrt(background), shot
