"""Images from a user's own simulator, written as a data set."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sbilens import files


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
    shape, bounds = np.shape(images), bounds or {}
    if len(shape) != 4 or shape[1] != len(bands) or shape[2] != shape[3]:
        raise ValueError(f"images: have shape {shape}. Give (N, {len(bands)}, side, side).")
    if not theta or any(np.shape(values) != shape[:1] for values in theta.values()):
        raise ValueError(f"theta: give each parameter's name with {shape[0]} values.")
    if unknown := set(bounds) - set(theta):
        raise ValueError(f"bounds: {min(unknown)} is not in theta.")
    with files.create_hdf5(Path(path), "images", parameters=list(theta), config={}, seed=0) as file:
        file.attrs.update(bands=list(bands), pixel_scale=pixel_scale, engine="own", fixed="{}")
        file["images"] = np.asarray(images, np.float32)
        file["theta"] = np.column_stack(list(theta.values())).astype(float)
        file["configuration"] = np.zeros(shape[0], int)
        file.create_group("conditions")
        for name, values in theta.items():
            drawn = file.create_dataset(f"drawn/{name}", data=np.asarray(values, float)[:, None])
            drawn.attrs["support"] = np.array(bounds.get(name, (-np.inf, np.inf)), float)[:, None]
    return Path(path)
