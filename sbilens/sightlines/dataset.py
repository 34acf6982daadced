"""Files of simulated sightlines: true magnitudes on disk, observed afresh on reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Json, NonNegativeInt

from sbilens.runtime import hdf5, stored
from sbilens.sightlines.storage import PLAIN_COLUMNS, StoredCatalogs, column_names
from sbilens.simulators.sightlines.photometry import (
    Catalogs,
    check_galaxy_counts,
    observe,
    true_depth,
)
from sbilens.simulators.sightlines.settings import Role, SightlineSettings, StoredSettings, Survey

_GALAXIES_PER_WRITE = 250_000


class _Attributes(BaseModel):
    config: Json[StoredSettings]
    seed: NonNegativeInt
    role: Role


@dataclass(frozen=True)
class SightlineData:
    """A set of sightlines, whose galaxies stay on disk.

    `theta` is (N, 1). `patch` (N,) names the piece of sky that each lies in, for splitting by area.
    `natural_kappa` samples the label before subsampling. `galaxies.take(rows)` gives noise-free
    catalogs.
    """

    path: Path
    settings: SightlineSettings
    seed: int
    role: str
    theta: np.ndarray
    patch: np.ndarray
    natural_kappa: np.ndarray
    galaxies: StoredCatalogs

    @classmethod
    def read(cls, path: Path | str) -> "SightlineData":
        path = Path(path)
        with hdf5.reading(path, "sightlines") as file:
            given = stored.attributes(file, _Attributes)
            theta = stored.read(stored.dataset(file, "theta", None, 1))
            patch = stored.read(stored.dataset(file, "patch", len(theta), integers=True))
            natural = stored.read(stored.dataset(file, "natural_kappa", None))
            if not (len(theta) and len(natural) and np.isfinite(natural).all()):
                raise stored.damaged(path, "`theta` or `natural_kappa` lacks values")
            galaxies = StoredCatalogs(file, given.config.survey.bands, len(theta))
        return cls(path, given.config, given.seed, given.role, theta, patch, natural, galaxies)

    @cached_property
    def truth(self) -> Catalogs:
        """Every noise-free catalog, read into memory."""
        return self.galaxies.take(np.arange(len(self)))

    def __len__(self) -> int:
        return len(self.theta)

    def observe(self, rows: ArrayLike, *, seed: int, survey: Survey | None = None) -> Catalogs:
        """These rows as a survey sees them; a row's noise depends only on the seed and the row.

        `survey` may be shallower or narrower than the file's own, or have fewer bands.
        """
        own = self.settings.survey
        if survey is not None:
            self.check_survey(survey)
        truth = self.galaxies.take(rows)
        return observe(truth, rows, stored_bands=own.bands, survey=survey or own, seed=seed)

    def check_survey(self, survey: Survey) -> None:
        """Refuse a survey that would see galaxies or bands that the file does not hold."""
        own = self.settings.survey
        if not set(survey.bands) <= set(own.bands):
            field = "bands"
        elif survey.aperture > own.aperture:
            field = "aperture"
        elif survey.depth > own.depth:
            field = "depth"
        elif true_depth(survey) > true_depth(own) + 0.01:
            field = "limiting_magnitudes"
        else:
            return
        raise ValueError(
            f"{self.path}: was simulated with survey.{field} = {getattr(own, field)}, so it "
            f"lacks what {getattr(survey, field)} needs. Simulate again with that setting."
        )


class CatalogWriter:
    """Appends catalogs to an open file of sightlines, a few megabytes at a time."""

    def __init__(self, file: h5py.File, bands: Sequence[str]) -> None:
        self._file, self._bands = file, bands
        self._waiting: list[Catalogs] = []
        self._waiting_galaxies = 0
        file.create_dataset("offsets", data=np.zeros(1, np.int64), maxshape=(None,), chunks=(4096,))
        for name in column_names(bands):
            file.create_dataset(f"galaxies/{name}", (0,), "f4", maxshape=(None,), chunks=(32768,))

    def append(self, catalogs: Catalogs) -> None:
        check_galaxy_counts(catalogs.offsets, origin="survey")
        self._waiting.append(catalogs)
        self._waiting_galaxies += len(catalogs.x)
        if self._waiting_galaxies > _GALAXIES_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        catalogs = Catalogs.concatenate(self._waiting)
        self._waiting, self._waiting_galaxies = [], 0
        self._extend("offsets", self._file["offsets"][-1] + catalogs.offsets[1:])
        for name in PLAIN_COLUMNS:
            self._extend(f"galaxies/{name}", getattr(catalogs, name))
        for band, column in zip(self._bands, catalogs.magnitudes.T, strict=True):
            self._extend(f"galaxies/mag_{band}", column)

    def _extend(self, name: str, values: np.ndarray) -> None:
        dataset = self._file[name]
        start = len(dataset)
        dataset.resize((start + len(values),))
        dataset[start:] = values
