"""Files of simulated sightlines: true magnitudes on disk, observed afresh on reading."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Json, NonNegativeInt

from sbilens.runtime import hdf5, large, stored
from sbilens.sightlines.storage import PLAIN_COLUMNS, StoredCatalogs, column_names
from sbilens.simulators.sightlines.photometry import (
    Catalogs,
    check_galaxy_counts,
    observe,
    offsets_from_counts,
    true_depth,
)
from sbilens.simulators.sightlines.settings import Role, SightlineSettings, StoredSettings, Survey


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
    """Gathers catalogs beside an open file, until `flush` writes each column in one piece."""

    def __init__(self, file: h5py.File, bands: Sequence[str]) -> None:
        self._file, self._counts = file, [np.empty(0, np.int64)]
        folder = Path(file.filename).parent
        self._spools = {
            name: tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            for name in column_names(bands)
        }

    def append(self, catalogs: Catalogs) -> None:
        check_galaxy_counts(catalogs.offsets, origin="survey")
        self._counts.append(np.diff(catalogs.offsets))
        columns = [*(getattr(catalogs, name) for name in PLAIN_COLUMNS), *catalogs.magnitudes.T]
        for spool, values in zip(self._spools.values(), columns, strict=True):
            spool.write(np.ascontiguousarray(values, np.float32).data)

    def flush(self) -> None:
        self._file["offsets"] = offsets = offsets_from_counts(np.concatenate(self._counts))
        for name, spool in self._spools.items():
            column = self._file.create_dataset(f"galaxies/{name}", (offsets[-1],), "f4")
            with spool:
                spool.seek(0)
                for rows in large.row_blocks(column.shape):
                    column[rows] = np.fromfile(spool, np.float32, rows.stop - rows.start)
