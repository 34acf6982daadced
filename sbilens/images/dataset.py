"""Simulated images with their labels, from our HDF5 files or deeplenstronomy's folders."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import h5py
import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, Json, NonNegativeInt

from sbilens.data.posterior_files import SLASH
from sbilens.runtime import hdf5, stored
from sbilens.simulators.images.scene import Camera, Scene, check_shape
from sbilens.simulators.images.targets import choose_targets


class _ImageAttributes(BaseModel):
    bands: tuple[str, ...]
    pixel_scale: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    fixed: Json[dict[str, float | list[float]]]
    config: Json[dict[str, Any]]
    seed: NonNegativeInt
    engine: str


class _Optics(BaseModel):
    camera: Json[Camera]
    scenes: Json[list[Scene]]


@dataclass(frozen=True)
class ImageData:
    """A set of N images. Parameters go by deeplenstronomy's full names.

    A label is NaN in rows whose configuration lacks that parameter, such as non-lenses. A pixel
    of flux f has the variance `conditions["background_noise"]`² + `conditions["shot_noise"]` f.
    """

    path: Path
    images: np.ndarray  # (N, bands, y, x) in nanomaggies, mapped from disk
    theta: np.ndarray | None  # (N, D)
    parameters: tuple[str, ...]
    bounds: np.ndarray  # (D, 2): the prior's support, ±inf where unbounded or unknown
    bands: tuple[str, ...]
    pixel_scale: float  # arcsec
    configuration: np.ndarray  # (N,): which of the config's configurations, from 0
    conditions: dict[str, np.ndarray]  # (N, bands)
    drawn: dict[str, np.ndarray]  # (N,), or (N, bands) if it differs by band
    fixed: dict[str, float | list[float]]  # a list has one value per band
    config: dict[str, Any] | None = None
    seed: int | None = None
    engine: str = "deeplenstronomy"

    def __len__(self) -> int:
        return len(self.images)

    @classmethod
    def read(cls, path: Path | str, *, parameters: Sequence[str] | None = None) -> "ImageData":
        """Read a file or folder. `parameters` may choose other targets among the drawn ones."""
        path = Path(path)
        labels: dict[str, np.ndarray] = {}
        if path.is_dir():
            from sbilens.images.folder import read_folder

            fields = read_folder(path)
            supports = dict.fromkeys(fields["drawn"], np.array([[-np.inf], [np.inf]]))
        else:
            with hdf5.reading(path, "images") as file:
                fields, supports = _read_file(file)
                labels = _read_labels(file, len(fields["images"]))
            parameters = tuple(labels) if parameters is None else parameters
        drawn = fields.pop("drawn")
        targets = choose_targets(parameters, drawn, fields["fixed"], fields["bands"], origin=path)
        theta = targets.columns(drawn, len(fields["images"])).astype(float)
        for column, label in enumerate(targets.labels):
            if label in labels:
                theta[:, column] = labels[label]
        return cls(
            path=path,
            theta=theta if targets.labels else None,
            parameters=targets.labels,
            bounds=targets.columns(supports, 2).T,
            drawn={name: v[:, 0] if v.shape[1] == 1 else v for name, v in drawn.items()},
            **fields,
        )

    def rerender(
        self, rows: ArrayLike | slice, *, noise: bool = False, seed: int = 0
    ) -> np.ndarray:
        """Draw rows again from their stored parameters, without any real BACKGROUNDS.

        They are noise-free, or with `noise` have a new realisation that depends on `seed`.
        """
        from sbilens.simulators.images.observe import observe

        camera, scenes, kernels = self.optics()
        chosen = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
        rng = np.random.default_rng(seed) if noise else None
        images = np.empty((len(chosen), *self.images.shape[1:]), dtype=np.float32)
        for index in np.unique(self.configuration[chosen]):
            mine = self.configuration[chosen] == index
            values = self.values(chosen[mine])
            images[mine] = observe(scenes[index], camera, values, rng=rng, kernels=kernels)
        return images

    def optics(self) -> tuple[Camera, list[Scene], np.ndarray | None]:
        """The camera, each configuration's scene, and any pixel PSFs."""
        if self.config is None:
            raise ValueError(f"{self.path}: only a file from sbilens simulate can be drawn again")
        with hdf5.reading(self.path, "images") as file:
            optics = stored.attributes(file, _Optics)
            kernels = file["kernels"][:] if "kernels" in file else None
        return optics.camera, optics.scenes, kernels

    def values(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Every parameter of these rows, fixed or drawn, as (rows, 1) or (rows, bands)."""
        values = {name: np.zeros((len(rows), 1)) + value for name, value in self.fixed.items()}
        return values | {name: v[rows].reshape(len(rows), -1) for name, v in self.drawn.items()}


def _read_file(file: h5py.File) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The fields of `ImageData` that a file holds, and the supports of what was drawn."""
    given = stored.attributes(file, _ImageAttributes)
    images = stored.dataset(file, "images", None, len(given.bands), None, None)
    check_shape(images.shape, origin=file.filename)
    count, bands = images.shape[:2]
    if any(np.size(value) not in (1, bands) for value in given.fixed.values()):
        raise stored.damaged(file.filename, "attribute `fixed` does not fit `bands`")
    drawn = _read_group(file, "drawn", count, bands) if "drawn" in file else {}
    supports = {name: np.asarray(file["drawn"][name].attrs.get("support")) for name in drawn}
    for name, support in supports.items():
        if support.dtype.kind != "f" or support.shape != (2, drawn[name].shape[1]):
            raise stored.damaged(file.filename, f"`drawn/{name}` lacks its `support`")
    fields = dict(given) | {
        "config": given.config or None,
        "configuration": stored.read(stored.dataset(file, "configuration", count, integers=True)),
        "conditions": _read_group(file, "conditions", count, bands),
        "images": stored.mapped(images),
    }
    fields["drawn"] = {name.replace(SLASH, "/"): values for name, values in drawn.items()}
    return fields, {name.replace(SLASH, "/"): support for name, support in supports.items()}


def _read_group(file: h5py.File, group: str, count: int, bands: int) -> dict[str, np.ndarray]:
    """Arrays by name, each with one column or one for each band."""
    if not isinstance(file.get(group), h5py.Group):
        raise stored.damaged(file.filename, f"`{group}` is missing")
    arrays = {}
    for name, member in file[group].items():
        width = 1 if getattr(member, "shape", None) == (count, 1) else bands
        arrays[name] = stored.read(stored.dataset(file, f"{group}/{name}", count, width))
    return arrays


def _read_labels(file: h5py.File, count: int) -> dict[str, np.ndarray]:
    """The columns of `theta`. They outrank `drawn`, since it is there that people mend labels."""
    if "theta" not in file:
        return {}
    names = hdf5.parameter_names(file)
    theta = stored.read(stored.dataset(file, "theta", count, len(names)))
    return dict(zip(names, theta.T, strict=True))
