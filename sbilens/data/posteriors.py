"""Posteriors of many observations, and their files."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sbilens.runtime import files, hdf5

MAX_VALUES = 2**31
"""The most sample values (N × S × D) that a file may hold."""

ARRAYS = (
    "samples",
    "truth",
    "prior_samples",
    "marginal_samples",
    "natural_samples",
    "grid",
    "density",
    "marginal_density",
    "row_prior_samples",
    "row_prior_density",
    "row_natural_density",
)
ROW_ARRAYS = ("samples", "truth", "density", *(name for name in ARRAYS if name.startswith("row_")))
GROUPS = ("conditions", "context", "shared_errors")
# What h5py and numpy raise for a file that opens, but is spoilt within.
DAMAGE = (AttributeError, json.JSONDecodeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Posteriors:
    """S posterior draws of D parameters for each of N observations.

    All of them are under the training prior. A row that could not be computed is NaN, and flagged.

    Attributes:
        samples: (N, S, D).
        parameters: D names.
        names: N names of the observations.
        flags: N reasons to distrust a row, empty where there is none.
        truth: (N, D), if known.
        prior_samples: (M, D), from the prior or the training labels.
        marginal_samples: (M, D), the model's posterior averaged over that prior.
        natural_samples: (M, 1), κ of the simulated sky before it was subsampled for training.
        grid: (G,) evenly spaced values of the parameter, where D is 1.
        density: (N, G), each posterior on that grid.
        marginal_density: (G,), the density behind `marginal_samples`.
        conditions: Observing conditions and other per-observation numbers by name, each (N,).
        config: What the model says of itself: `label`, `calibration_verdict`, `aligned`,
            `bounds`, `observed` (real data, not simulations) and its settings.
        seed: The seed of the draws.
        context: What was known of each row and not inferred, such as `z_lens`, each (N,).
        row_prior_samples: (N, M, D), each row's own interim prior p(θ | context). A
            three-dimensional `prior_samples` is moved here.
        row_prior_density: (N, G), the same on `grid`.
        row_natural_density: (N, G), the natural distribution of κ at each row's redshifts.
        shared_errors: By name, each (N, D): how far one standard normal variable, common to all
            rows, moves the mean of each row's `samples`. `samples` and `density` leave them out.
    """

    samples: np.ndarray
    parameters: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    truth: np.ndarray | None = None
    prior_samples: np.ndarray | None = None
    marginal_samples: np.ndarray | None = None
    natural_samples: np.ndarray | None = None
    grid: np.ndarray | None = None
    density: np.ndarray | None = None
    marginal_density: np.ndarray | None = None
    conditions: Mapping[str, np.ndarray] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    context: Mapping[str, np.ndarray] = field(default_factory=dict)
    row_prior_samples: np.ndarray | None = None
    row_prior_density: np.ndarray | None = None
    row_natural_density: np.ndarray | None = None
    shared_errors: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if np.ndim(self.prior_samples) == 3 and self.row_prior_samples is None:
            object.__setattr__(self, "row_prior_samples", self.prior_samples)
            object.__setattr__(self, "prior_samples", None)
        for group in ("context", "shared_errors"):
            members = getattr(self, group).items()
            numbers = {name: _numbers(f"{group}/{name}", values) for name, values in members}
            object.__setattr__(self, group, numbers)
        for name in ARRAYS:
            if (array := getattr(self, name)) is not None:
                object.__setattr__(self, name, _numbers(name, array))
        if self.samples.ndim != 3 or 0 in self.samples.shape:
            raise ValueError(
                f"`samples` has shape {self.samples.shape}. "
                "Give (observations, draws, parameters), none of them 0."
            )
        count, _, dimensions = self.samples.shape
        defaults = {
            "parameters": [f"theta_{index + 1}" for index in range(dimensions)],
            "names": [str(row) for row in range(count)],
            "flags": [""] * count,
        }
        for name, default in defaults.items():
            given = tuple(getattr(self, name)) or tuple(default)
            if len(given) != len(default):
                raise ValueError(
                    f"`{name}` has {len(given)} entries, but `samples`, of shape "
                    f"{self.samples.shape} (observations, draws, parameters), needs {len(default)}."
                )
            object.__setattr__(self, name, given)
        if len(set(self.parameters)) < dimensions:
            raise ValueError("`parameters` names one parameter twice. Give each its own name.")
        self._check_shapes()

    def _check_shapes(self) -> None:
        count, _, dimensions = self.samples.shape
        points = 0 if self.grid is None else self.grid.size
        expected: dict[str, tuple[int | str, ...]] = {
            "truth": (count, dimensions),
            "prior_samples": ("M", dimensions),
            "marginal_samples": ("M", dimensions),
            "natural_samples": ("M", dimensions),
            "grid": ("M",),
            "density": (count, points),
            "marginal_density": (points,),
            "row_prior_samples": (count, "M", dimensions),
            "row_prior_density": (count, points),
            "row_natural_density": (count, points),
            **{f"context/{name}": (count,) for name in self.context},
            **{f"shared_errors/{name}": (count, dimensions) for name in self.shared_errors},
        }
        for name, shape in expected.items():
            group, _, member = name.partition("/")
            array = getattr(self, group)[member] if member else getattr(self, name)
            if array is not None and (
                array.ndim != len(shape)
                or any(want not in ("M", got) for want, got in zip(shape, array.shape, strict=True))
            ):
                raise ValueError(
                    f"`{name}` has shape {array.shape}, but `samples`, of shape "
                    f"{self.samples.shape} (observations, draws, parameters), "
                    f"needs ({', '.join(map(str, shape))})."
                )

    def __len__(self) -> int:
        return len(self.samples)

    def take(self, rows: np.ndarray) -> "Posteriors":
        """The posteriors of some observations, by index or mask."""
        rows = np.arange(len(self))[rows]
        arrays: dict[str, Any] = {
            name: array[rows] for name in ROW_ARRAYS if (array := getattr(self, name)) is not None
        }
        for group in GROUPS:
            arrays[group] = {name: values[rows] for name, values in getattr(self, group).items()}
        return replace(
            self,
            names=tuple(self.names[row] for row in rows),
            flags=tuple(self.flags[row] for row in rows),
            **arrays,
        )

    @classmethod
    def read(cls, path: Path | str) -> "Posteriors":
        """Read an sbilens HDF5 file, or any tool's `.npz` of the same arrays."""
        path = Path(path)
        if path.exists() and not (path.is_file() and path.suffix.lower() == ".npz"):
            _check_hdf5(path)
        try:
            fields = _read_npz(path) if path.suffix.lower() == ".npz" else _read_hdf5(path)
        except DAMAGE as error:
            raise ValueError(f"{path}: is damaged ({error}). Copy or write it again.") from None
        try:
            return cls(**fields)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    def write(self, path: Path | str) -> None:
        with hdf5.create(
            Path(path), "posteriors", parameters=self.parameters, config=self.config, seed=self.seed
        ) as file:
            for name in ARRAYS:
                if (array := getattr(self, name)) is not None:
                    file[name] = array
            for name in ("names", "flags"):
                file.create_dataset(name, data=getattr(self, name), dtype=h5py.string_dtype())
            for group in GROUPS:
                for name, values in getattr(self, group).items():
                    file[f"{group}/{name}"] = values


def _numbers(name: str, values: Any) -> np.ndarray:
    """A float array; one parameter may come without its trailing axis."""
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise ValueError(f"`{name}` holds {array.dtype} values. Give real numbers.")
    if array.dtype not in (np.float32, np.float64):
        array = array.astype(np.float64)
    flat = 2 if name in ("samples", "row_prior_samples") else 1
    lacks_axis = array.ndim == flat and (
        name.endswith(("samples", "truth")) or name.startswith("shared_errors/")
    )
    return array[..., None] if lacks_axis else array


def _check_size(path: Path, values: int) -> None:
    if values > MAX_VALUES:
        raise ValueError(f"{path}: holds over {MAX_VALUES:,} sample values. Keep fewer draws.")


def _check_hdf5(path: Path) -> None:
    if not (path.is_file() and h5py.is_hdf5(path)):
        raise ValueError(
            f"{path}: is not a file of posteriors. Give the .h5 that `sbilens infer` wrote, or an "
            ".npz with `samples`."
        )


def _read_hdf5(path: Path) -> dict[str, Any]:
    with hdf5.reading(path, "posteriors") as file:
        _check_size(path, max(file[name].size for name in ARRAYS if name in file))
        return {
            **{name: file[name][()] for name in ARRAYS if name in file},
            **{name: tuple(file[name].asstr()[()]) for name in ("names", "flags") if name in file},
            "parameters": hdf5.parameter_names(file),
            **{
                group: {name: data[()] for name, data in file.get(group, {}).items()}
                for group in GROUPS
            },
            "config": json.loads(file.attrs.get("config", "{}")),
            "seed": int(file.attrs.get("seed", 0)),
        }


def _read_npz(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise ValueError(f"{path}: no such file.")
    try:
        with zipfile.ZipFile(path) as archive:
            largest = max((member.file_size for member in archive.infolist()), default=0)
    except zipfile.BadZipFile:
        raise ValueError(f"{path}: is not a whole .npz file. Save it with numpy.savez.") from None
    _check_size(path, largest // 8)
    with np.load(path, allow_pickle=False) as stored:
        if "samples" not in stored:
            raise ValueError(
                f"{path}: has no `samples` array, only {', '.join(stored.files) or 'nothing'}. "
                "Save the draws as `samples`, of shape (observations, draws, parameters)."
            )
        files.check_version(path, stored.get("format_version", files.FORMAT_VERSION))
        try:
            fields: dict[str, Any] = {name: stored[name] for name in ARRAYS if name in stored}
            for name in {"parameters", "names", "flags"} & set(stored.files):
                fields[name] = tuple(np.atleast_1d(stored[name]).astype(str).tolist())
            if "flags" in stored and stored["flags"].dtype.kind in "biu":
                fields["flags"] = tuple("flagged" * bool(flag) for flag in stored["flags"].flat)
            for group in GROUPS:
                fields[group] = {
                    name.removeprefix(f"{group}/"): stored[name]
                    for name in stored.files
                    if name.startswith(f"{group}/")
                }
        except ValueError as error:
            raise ValueError(f"{path}: {error}. Save plain arrays of numbers or text.") from None
    return fields
