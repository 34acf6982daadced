"""Files of simulated sightlines: true magnitudes on disk, observed afresh on reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from sbilens import files
from sbilens.simulators.sightlines.photometry import Catalogs, observe, true_depth
from sbilens.simulators.sightlines.settings import SightlineSettings, Survey

_PLAIN_COLUMNS = ("x", "y", "redshift", "log_stellar_mass")
_GALAXIES_PER_WRITE = 250_000


@dataclass(frozen=True)
class SightlineData:
    """A set of sightlines in memory.

    `theta` is (N, 1). `patch` (N,) names the piece of sky that each lies in, for splitting by area.
    `natural_kappa` samples the label before subsampling. `truth` holds the noise-free catalogs.
    """

    path: Path
    settings: SightlineSettings
    seed: int
    role: str
    theta: np.ndarray
    patch: np.ndarray
    natural_kappa: np.ndarray
    truth: Catalogs

    @classmethod
    def read(cls, path: Path) -> "SightlineData":
        with files.open_hdf5(path, "sightlines") as file:
            try:
                settings = SightlineSettings.model_validate_json(file.attrs["config"])
                data = cls(
                    path=Path(path),
                    settings=settings,
                    seed=int(file.attrs["seed"]),
                    role=str(file.attrs["role"]),
                    theta=file["theta"][:],
                    patch=file["patch"][:],
                    natural_kappa=file["natural_kappa"][:],
                    truth=_read_catalogs(path, file, settings.survey.bands),
                )
            except (KeyError, ValidationError) as error:
                raise ValueError(f"{path}: is damaged ({error}). Simulate it again.") from None
        return data

    def __len__(self) -> int:
        return len(self.theta)

    def observe(self, rows: ArrayLike, *, seed: int, survey: Survey | None = None) -> Catalogs:
        """These rows as a survey sees them; a row's noise depends only on the seed and the row.

        `survey` may be shallower or narrower than the file's own, or have fewer bands.
        """
        stored = self.settings.survey
        if survey is not None:
            self.check_survey(survey)
        return observe(
            self.truth, rows, stored_bands=stored.bands, survey=survey or stored, seed=seed
        )

    def check_survey(self, survey: Survey) -> None:
        """Refuse a survey that would see galaxies or bands that the file does not hold."""
        stored = self.settings.survey
        if not set(survey.bands) <= set(stored.bands):
            field = "bands"
        elif survey.aperture > stored.aperture:
            field = "aperture"
        elif survey.depth > stored.depth:
            field = "depth"
        elif true_depth(survey) > true_depth(stored) + 0.01:
            field = "limiting_magnitudes"
        else:
            return
        raise ValueError(
            f"{self.path}: was simulated with survey.{field} = {getattr(stored, field)}, so it "
            f"lacks what {getattr(survey, field)} needs. Simulate again with that setting."
        )


def _read_catalogs(path: Path, file: h5py.File, bands: Sequence[str]) -> Catalogs:
    offsets, galaxies = file["offsets"][:].astype(np.int64), file["galaxies"]
    # The noise kernel trusts these bounds.
    if (
        len(offsets) != len(file["theta"]) + 1
        or offsets[0] != 0
        or np.any(np.diff(offsets) < 0)
        or any(column.shape != (offsets[-1],) for column in galaxies.values())
    ):
        raise ValueError(f"{path}: offsets does not fit theta and galaxies. Simulate it again.")
    magnitudes = np.empty((offsets[-1], len(bands)), np.float32)
    for k, band in enumerate(bands):
        magnitudes[:, k] = galaxies[f"mag_{band}"][:]
    plain = {name: np.asarray(galaxies[name], np.float32) for name in _PLAIN_COLUMNS}
    return Catalogs(offsets, magnitudes=magnitudes, **plain)


class CatalogWriter:
    """Appends catalogs to an open file of sightlines, a few megabytes at a time."""

    def __init__(self, file: h5py.File, bands: Sequence[str]) -> None:
        self._file, self._bands = file, bands
        self._waiting: list[Catalogs] = []
        self._waiting_galaxies = 0
        file.create_dataset("offsets", data=np.zeros(1, np.int64), maxshape=(None,), chunks=(4096,))
        for name in (*_PLAIN_COLUMNS, *(f"mag_{band}" for band in bands)):
            file.create_dataset(f"galaxies/{name}", (0,), "f4", maxshape=(None,), chunks=(32768,))

    def append(self, catalogs: Catalogs) -> None:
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
        for name in _PLAIN_COLUMNS:
            self._extend(f"galaxies/{name}", getattr(catalogs, name))
        for band, column in zip(self._bands, catalogs.magnitudes.T, strict=True):
            self._extend(f"galaxies/mag_{band}", column)

    def _extend(self, name: str, values: np.ndarray) -> None:
        dataset = self._file[name]
        start = len(dataset)
        dataset.resize((start + len(values),))
        dataset[start:] = values
