"""Images from a user's own simulator, written as a data set."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sbilens.data.posterior_files import SLASH
from sbilens.runtime import hdf5, large
from sbilens.simulators.images.scene import check_shape


def write_images(
    path: Path | str,
    images: np.ndarray,
    theta: Mapping[str, np.ndarray],
    *,
    pixel_scale: float,
    bands: Sequence[str],
    bounds: Mapping[str, tuple[float, float]] | None = None,
) -> Path:
    """Write square (N, bands, y, x) nanomaggies, with (N,) labels and their bounds by name."""
    images, bounds = np.asarray(images), bounds or {}
    shape = images.shape
    if len(shape) != 4 or shape[2] != shape[3]:
        raise ValueError(
            f"images: have shape {shape}, and must be square, (N, bands, side, side). For any "
            "other shape, save `x` and `theta` with numpy.savez and use `sbilens train arrays`."
        )
    check_shape(shape, origin="images")
    if not shape[1] == len(bands) == len(set(bands)):
        raise ValueError(f"bands: give {shape[1]} different names, one for each plane of an image.")
    if not 0 < pixel_scale < np.inf:
        raise ValueError(f"pixel_scale: must be a positive number of arcsec, not {pixel_scale}.")
    if not theta or any(np.shape(values) != shape[:1] for values in theta.values()):
        raise ValueError(f"theta: give each parameter's name with {shape[0]} values.")
    if unknown := set(bounds) - set(theta):
        raise ValueError(f"bounds: {min(unknown)} is not in theta.")
    with hdf5.create(Path(path), "images", parameters=list(theta), config={}, seed=0) as file:
        file.attrs.update(bands=list(bands), pixel_scale=pixel_scale, engine="own", fixed="{}")
        file.create_dataset("images", shape, np.float32)
        for rows in large.row_blocks(shape):
            file["images"][rows] = images[rows].astype(np.float32, copy=False)
        file["theta"] = np.column_stack(list(theta.values())).astype(float)
        file["configuration"] = np.zeros(shape[0], int)
        file.create_group("conditions")
        for name, values in theta.items():
            key = f"drawn/{name.replace('/', SLASH)}"
            drawn = file.create_dataset(key, data=np.asarray(values, float)[:, None])
            drawn.attrs["support"] = np.array(bounds.get(name, (-np.inf, np.inf)), float)[:, None]
    return Path(path)
