"""Simulated images with their labels, from our HDF5 files or deeplenstronomy's folders."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from sbilens.files import open_hdf5, parameter_names
from sbilens.simulators.images.scene import Camera, Scene
from sbilens.simulators.images.targets import choose_targets


@dataclass(frozen=True)
class ImageData:
    """A set of N images. Parameters go by deeplenstronomy's full names.

    A label is NaN in rows whose configuration lacks that parameter, such as non-lenses. A pixel
    of flux f has the variance `conditions["background_noise"]`² + `conditions["shot_noise"]` f.
    """

    path: Path
    images: np.ndarray  # (N, bands, y, x) in nanomaggies; memory-mapped for our files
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
        if path.is_dir():
            from sbilens.images.folder import read_folder

            fields = read_folder(path)
            supports = dict.fromkeys(fields["drawn"], np.array([[-np.inf], [np.inf]]))
        else:
            with open_hdf5(path, "images") as file:
                fields, supports = _read_file(path, file)
                parameters = parameter_names(file) if parameters is None else parameters
                if "theta" not in file and parameters == parameter_names(file):
                    parameters = ()  # unlabelled
        drawn = fields.pop("drawn")
        targets = choose_targets(parameters, drawn, fields["fixed"], fields["bands"], origin=path)
        return cls(
            path=path,
            theta=targets.columns(drawn, len(fields["images"])) if targets.labels else None,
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

        if self.config is None:
            raise ValueError(f"{self.path}: only a file from sbilens simulate can be drawn again")
        with open_hdf5(self.path, "images") as file:
            camera = TypeAdapter(Camera).validate_json(file.attrs["camera"])
            scenes = TypeAdapter(list[Scene]).validate_json(file.attrs["scenes"])
            kernels = file["kernels"][:] if "kernels" in file else None
        chosen = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
        rng = np.random.default_rng(seed) if noise else None
        images = np.empty((len(chosen), *self.images.shape[1:]), dtype=np.float32)
        for index in np.unique(self.configuration[chosen]):
            mine = self.configuration[chosen] == index
            values = self.values(chosen[mine])
            images[mine] = observe(scenes[index], camera, values, rng=rng, kernels=kernels)
        return images

    def values(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Every parameter of these rows, fixed or drawn, as (rows, 1) or (rows, bands)."""
        values = {name: np.zeros((len(rows), 1)) + value for name, value in self.fixed.items()}
        return values | {name: v[rows].reshape(len(rows), -1) for name, v in self.drawn.items()}


def _read_file(path: Path, file: h5py.File) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        drawn = file.get("drawn", {})
        fields = {
            "images": _mapped(path, file["images"]),
            "bands": tuple(file.attrs["bands"]),
            "pixel_scale": float(file.attrs["pixel_scale"]),
            "configuration": file["configuration"][:],
            "conditions": {name: dataset[:] for name, dataset in file["conditions"].items()},
            "drawn": {name: dataset[:] for name, dataset in drawn.items()},
            "fixed": json.loads(file.attrs["fixed"]),
            "config": json.loads(file.attrs["config"]) or None,
            "seed": int(file.attrs["seed"]),
            "engine": file.attrs["engine"],
        }
        return fields, {name: dataset.attrs["support"] for name, dataset in drawn.items()}
    except KeyError as error:
        raise ValueError(f"{path}: is incomplete ({error.args[0]}); simulate it again") from None


def _mapped(path: Path, dataset: h5py.Dataset) -> np.ndarray:
    offset = dataset.id.get_offset()
    if offset is None:  # repacked with compression since it was written
        return dataset[:]
    return np.memmap(path, dataset.dtype, "r", offset, dataset.shape)
