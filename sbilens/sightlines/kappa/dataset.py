"""Files of simulated skies: the observed galaxies of each patch, and the fields on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
from pydantic import BaseModel, Json

from sbilens.data.kinds import SimulationRequest
from sbilens.runtime import hdf5, stored
from sbilens.runtime.seeds import derive_seed
from sbilens.runtime.shards import map_shards, resolve_workers
from sbilens.sightlines.kappa.part import KappaPart, KappaPrior
from sbilens.sightlines.kappa.patches import ObservedPatch
from sbilens.sightlines.kappa.skies import FIELDS_PER_PATCH, SimulatedSky, simulate_sky
from sbilens.sightlines.kappa.surveys import SurveyBands

MOST_FIELDS = 10_000_000
# The fields of one sky share its errors, so a set has this many skies before it has more of each.
_ENOUGH_SKIES, _FEWEST_PER_SKY = 200, 10


class _SetAttributes(BaseModel):
    config: Json[KappaPrior]
    size: int
    skies: int


@dataclass(frozen=True)
class KappaData:
    """A set whose first `size` fields without controls are its rows."""

    path: Path
    prior: KappaPrior
    size: int
    skies: int

    @classmethod
    def read(cls, path: Path) -> "KappaData":
        with hdf5.reading(path, "kappa") as file:
            return cls(path, *dict(stored.attributes(file, _SetAttributes)).values())

    def sky(self, index: int) -> SimulatedSky:
        with hdf5.reading(self.path, "kappa") as file:
            views = (file[f"{index}/{name}"] for name in SimulatedSky.__dataclass_fields__)
            return SimulatedSky(*([_patch(own[str(k)]) for k in range(len(own))] for own in views))


def _patch(group: h5py.Group) -> ObservedPatch:
    limits = dict(zip(group.attrs["bands"], group.attrs["limits"].tolist(), strict=True))
    survey = SurveyBands(limits, float(group.attrs["depth"]))
    return ObservedPatch(survey, *(group[name][:] for name in ("places", "magnitudes", "sites")))


def write_set(part: KappaPart, request: SimulationRequest) -> Path:
    size, config = part.size if request.n is None else request.n, part.prior.model_dump()
    if not 1 <= size <= MOST_FIELDS:
        raise ValueError(f"n: must be from 1 to {MOST_FIELDS:,}, not {size}.")
    if request.domain != "source":
        raise ValueError("domain: kappa has no target, since it is trained for any survey.")
    seed = request.seed or 0
    with hdf5.create(
        request.output, "kappa", parameters=["kappa"], config=config, seed=seed
    ) as file:
        for index, sky in enumerate(_skies(part, size, request)):
            for view, patches in vars(sky).items():
                for number, patch in enumerate(patches):
                    group, survey = file.create_group(f"{index}/{view}/{number}"), patch.survey
                    group.update(
                        places=patch.places, magnitudes=patch.magnitudes, sites=patch.sites
                    )
                    group.attrs.update(bands="".join(survey.bands), depth=survey.depth)
                    group.attrs["limits"] = list(survey.limits.values())
        file.attrs.update(size=size, skies=len(file))
    return request.output


def _skies(part: KappaPart, size: int, request: SimulationRequest) -> Iterator[SimulatedSky]:
    each = max(size // _ENOUGH_SKIES, _FEWEST_PER_SKY)
    fields = min(each, FIELDS_PER_PATCH)
    patches, seed = min(each // fields, part.patches), derive_seed(request.seed, request.test)
    simulate, done = partial(simulate_sky, part.prior, seed, patches, fields), 0
    while size > 0:  # a few fields of each sky are unusable
        more = range(done, done := done + 1 + size // (patches * fields))
        workers = resolve_workers(request.workers)
        for sky in map_shards(simulate, more, workers=workers, description="Simulating skies"):
            size -= sum(len(patch.sites) for patch in sky.uncontrolled)
            yield sky
