"""The two parallel passes over a light cone: trace many sightlines, then cut a few catalogs."""

from collections.abc import Generator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from sbilens.runtime.journal import Arrays, Journal
from sbilens.runtime.shards import Workers
from sbilens.simulators.sightlines.lightcone import LightCone, Visit, cut_catalogs, lensing
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.selection import pool_size
from sbilens.simulators.sightlines.settings import KappaDistribution, Role

Pool = dict[str, np.ndarray]
"""Columns with a row per traced sightline, in order of patch."""

PLACE_COLUMNS = ("x", "y", "north")

# Even a small training set draws on this many patches. In a large one, apertures overlap little.
_MIN_PATCHES = 128
_MAX_TRAINING_SITES = 128
# Sightlines of one patch share its large-scale structure, so a test set takes few from each.
_TEST_SIGHTLINES_PER_PATCH = 3
_PATCHES_PER_SHARD = 32

Item = TypeVar("Item")


def trace_pool(
    cone: LightCone,
    demands: Mapping[KappaDistribution | None, int],
    *,
    set_size: int,
    role: Role,
    workers: Workers,
    journal: Journal,
) -> Pool:
    """Trace until each distribution can get its number of sightlines, or the cone runs out."""
    done: list[Visit] = []
    parts: list[Pool] = []
    kappa = np.empty(0)
    while True:
        try:
            size = max(
                n if goal is None else pool_size(kappa, goal, n) for goal, n in demands.items()
            )
        except ValueError:
            journal.clear()  # resuming would end in the same refusal
            raise
        if size <= len(kappa):
            break
        if role == "train":
            per_patch = min(size // _MIN_PATCHES, _MAX_TRAINING_SITES)
        else:
            per_patch = _TEST_SIGHTLINES_PER_PATCH * size // set_size
        visits = cone.plan(done, count=size - len(kappa), per_patch=max(per_patch, 1))
        done += visits
        parts += journal.map_shards(
            f"traced-{len(parts)}",
            partial(_trace, cone),
            _shards(visits),
            workers=workers,
            description="Tracing",
        )
        before = len(kappa)
        kappa = np.concatenate([part[cone.settings.label_name] for part in parts])
        if len(kappa) == before:
            break
    pool = _join(parts)
    order = np.argsort(pool["patch"], kind="stable")
    return {name: column[order] for name, column in pool.items()}


def cut_pool(
    cone: LightCone, pool: Pool, rows: np.ndarray, *, workers: Workers, journal: Journal
) -> Generator[tuple[np.ndarray, Catalogs], None, None]:
    """The noise-free catalogs of these sorted rows of the pool, some rows at a time."""
    patches, starts = np.unique(pool["patch"][rows], return_index=True)
    by_patch = np.split(rows, starts[1:])
    places = [
        (int(patch), *(pool[name][group] for name in PLACE_COLUMNS))
        for patch, group in zip(patches, by_patch, strict=True)
    ]
    shards = journal.map_shards(
        "cut", partial(_cut, cone), _shards(places), workers=workers, description="Cutting catalogs"
    )
    for columns, groups in zip(shards, _shards(by_patch), strict=True):
        yield np.concatenate(groups), Catalogs(**columns)


def _trace(cone: LightCone, visits: Sequence[Visit]) -> Pool:
    parts = []
    for visit in visits:
        patch = cone.open(visit.patch)
        sites = patch.sites(visit.skip, visit.size)
        place = {name: getattr(sites, name) for name in PLACE_COLUMNS}
        place["patch"] = np.full(len(sites.x), visit.patch)
        parts.append(place | patch.coordinates(sites.x, sites.y) | lensing(cone, patch, sites))
    return _join(parts)


def _cut(cone: LightCone, places: Sequence[tuple]) -> Arrays:
    catalogs = Catalogs.concatenate(
        [
            cut_catalogs(cone.open(patch).galaxies(x, y), x, y, north, cone.settings)
            for patch, x, y, north in places
        ]
    )
    return vars(catalogs)


def _shards(items: Sequence[Item]) -> list[Sequence[Item]]:
    starts = range(0, len(items), _PATCHES_PER_SHARD)
    return [items[start : start + _PATCHES_PER_SHARD] for start in starts]


def _join(parts: Sequence[Pool]) -> Pool:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
