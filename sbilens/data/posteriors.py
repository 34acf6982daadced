"""Posteriors of many observations, and their files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from sbilens.data.description import Description, described
from sbilens.data.posterior_fields import ARRAYS, GROUPS, fields_from, numbers, texts
from sbilens.data.posterior_files import SLASH, read_arrays
from sbilens.runtime import hdf5, large

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

ROW_ARRAYS = ("samples", "truth", "density", *(name for name in ARRAYS if name.startswith("row_")))
BETWEEN_REASONS = "; "


def flag_of(*reasons: str) -> str:
    """One row's flag, from reasons or flags of which any may be empty."""
    return BETWEEN_REASONS.join(filter(None, reasons))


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
        config: What the model says of itself, as a `Description` or a dict of its fields.
        seed: The seed of the draws.
        context: What was known of each row and not inferred, such as `z_lens`, each (N,).
        row_prior_samples: (N, M, D), each row's own interim prior p(θ | context). A
            three-dimensional `prior_samples` is moved here.
        row_prior_density: (N, G), the same on `grid`.
        row_natural_density: (N, G), the natural distribution of κ at each row's redshifts.
        shared_errors: By name, each (N, D): how far one standard normal variable, common to all
            rows, moves the mean of each row's `samples`. `samples` and `density` leave them out.
        quantities: By name, each (N, S): draws of further quantities, such as Fermat potentials,
            draw for draw with `samples`. They are NaN in rows that lack one.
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
    config: Description = field(default_factory=Description)
    seed: int = 0
    context: Mapping[str, np.ndarray] = field(default_factory=dict)
    row_prior_samples: np.ndarray | None = None
    row_prior_density: np.ndarray | None = None
    row_natural_density: np.ndarray | None = None
    shared_errors: Mapping[str, np.ndarray] = field(default_factory=dict)
    quantities: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ARRAYS:
            if (array := getattr(self, name)) is not None:
                object.__setattr__(self, name, numbers(name, array))
        for group in GROUPS:
            members = getattr(self, group).items()
            arrays = {name: numbers(f"{group}/{name}", values) for name, values in members}
            object.__setattr__(self, group, arrays)
        object.__setattr__(self, "config", described(self.config, self.shared_errors))
        if getattr(self.prior_samples, "ndim", 0) == 3 and self.row_prior_samples is None:
            object.__setattr__(self, "row_prior_samples", self.prior_samples)
            object.__setattr__(self, "prior_samples", None)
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
            given = texts(getattr(self, name)) or tuple(default)
            if len(given) != len(default):
                raise ValueError(
                    f"`{name}` has {len(given)} entries, but `samples`, of shape "
                    f"{self.samples.shape} (observations, draws, parameters), needs {len(default)}."
                )
            object.__setattr__(self, name, given)
        if len(set(self.parameters)) < dimensions:
            raise ValueError("`parameters` names one parameter twice. Give each its own name.")
        if both := set(self.parameters) & set(self.quantities):
            raise ValueError(f"`quantities/{min(both)}` has a parameter's name. Give it its own.")
        self._check_shapes()

    def _check_shapes(self) -> None:
        count, draws, dimensions = self.samples.shape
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
            **{f"conditions/{name}": (count,) for name in self.conditions},
            **{f"context/{name}": (count,) for name in self.context},
            **{f"shared_errors/{name}": (count, dimensions) for name in self.shared_errors},
            **{f"quantities/{name}": (count, draws) for name in self.quantities},
        }
        for name, array in self._arrays().items():
            shape = expected.get(name, array.shape)
            if array.ndim != len(shape) or any(
                want not in ("M", got) for want, got in zip(shape, array.shape, strict=True)
            ):
                raise ValueError(
                    f"`{name}` has shape {array.shape}, but `samples`, of shape "
                    f"{self.samples.shape} (observations, draws, parameters), "
                    f"needs ({', '.join(map(str, shape))})."
                )

    def _arrays(self) -> dict[str, np.ndarray]:
        """Those that it has, as `NAME` or `GROUP/NAME`."""
        arrays = {name: array for name in ARRAYS if (array := getattr(self, name)) is not None}
        for group in GROUPS:
            arrays |= {f"{group}/{name}": array for name, array in getattr(self, group).items()}
        return arrays

    def __len__(self) -> int:
        return len(self.samples)

    def __repr__(self) -> str:
        count, draws, _ = self.samples.shape
        return (
            f"<Posteriors of {', '.join(self.parameters)}: {count:,} observations, "
            f"{draws:,} draws each, {sum(map(bool, self.flags)):,} flagged>"
        )

    def to_dataframe(self) -> "DataFrame":
        """The table of estimates that `infer` writes as CSV, with a row for each observation."""
        from sbilens.reports.notebook import data_frame

        return data_frame(self)

    def to_arviz(self) -> Any:
        """The draws, prior and truths for ArviZ. It has no place for flags or shared errors."""
        from sbilens.reports.notebook import inference_data

        return inference_data(self)

    def corner(self, row: int | str = 0, **style: Any) -> "Figure":
        """A corner plot of one observation's draws. `style` goes to `corner.corner`."""
        from sbilens.reports.notebook import corner_plot

        return corner_plot(self, row, **style)

    @cached_property
    def estimated(self) -> np.ndarray:
        """(N,) True for each row that has numbers."""
        blocks = large.in_turn(self.samples)
        return np.concatenate([np.isfinite(self.samples[rows, 0, 0]) for rows in blocks])

    @property
    def reasons(self) -> list[list[str]]:
        """Each row's flag as its separate reasons."""
        return [flag.split(BETWEEN_REASONS) if flag else [] for flag in self.flags]

    @property
    def missing_errors(self) -> list[str]:
        """The names of the shared errors that one row's intervals must be widened by."""
        return [name for name, error in self.config.errors.items() if not error.in_rows]

    def take(self, rows: np.ndarray) -> "Posteriors":
        """The posteriors of some observations, by index or mask."""
        rows = np.arange(len(self))[rows]
        arrays: dict[str, Any] = {
            name: array[rows] for name in ROW_ARRAYS if (array := getattr(self, name)) is not None
        }
        for group in GROUPS:
            arrays[group] = {name: values[rows] for name, values in getattr(self, group).items()}
        for array in self._arrays().values():
            large.release(array)
        return replace(
            self,
            names=tuple(self.names[row] for row in rows),
            flags=tuple(self.flags[row] for row in rows),
            **arrays,
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Posteriors":
        """Another tool's arrays or tensors, by the names of the attributes.

        Draws with `weights` or `log_weights` (N, S) are resampled. `samples`, `truth` and
        `prior_samples` may each be a dict by parameter. Any unknown name is refused.
        """
        return cls(**fields_from(arrays))

    @classmethod
    def read(cls, path: Path | str) -> "Posteriors":
        """Read an sbilens file, any tool's .npz or HDF5 of the same arrays, or ArviZ's netCDF."""
        try:
            return cls.from_arrays(read_arrays(Path(path)))
        except ValueError as error:
            raise ValueError(f"{path}: {str(error).removeprefix(f'{Path(path)}: ')}") from None

    def write(self, path: Path | str) -> None:
        config = self.config.model_dump()
        with hdf5.create(
            Path(path), "posteriors", parameters=self.parameters, config=config, seed=self.seed
        ) as file:
            for key, array in self._arrays().items():
                group, slash, name = key.partition("/")
                place = group + slash + name.replace("/", SLASH)
                stored = file.create_dataset(place, array.shape, array.dtype)
                for rows in large.in_turn(array):
                    stored[rows] = array[rows]
            for name in ("names", "flags"):
                file.create_dataset(name, data=getattr(self, name), dtype=h5py.string_dtype())


PosteriorsLike = Path | str | Posteriors | Mapping[str, Any]


@contextmanager
def opened(given: PosteriorsLike) -> Iterator[Posteriors]:
    """The posteriors in a file or in named arrays. A ValueError within the block names the file."""
    if isinstance(given, Posteriors | Mapping):
        yield given if isinstance(given, Posteriors) else Posteriors.from_arrays(given)
        return
    if not isinstance(given, Path | str):
        raise ValueError(
            f"posteriors: got a bare {type(given).__name__}. Give a file, or name the arrays, as "
            "in {'samples': ..., 'truth': ..., 'prior_samples': ...}."
        )
    posteriors = Posteriors.read(given)
    try:
        yield posteriors
    except ValueError as error:
        raise ValueError(f"{given}: {error}") from None
