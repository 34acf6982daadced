"""Sightlines as the trainer and the models see them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sbilens.data.feeds import Feed, numbered
from sbilens.sightlines.dataset import SightlineData
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import Survey


@dataclass(frozen=True, kw_only=True)
class SightlineFeed(Feed):
    """`observe(rows, seed)` gives their catalogs; those of `seed` are the set's own."""

    observe: Callable[[np.ndarray, int], Catalogs]
    seed: int = 0

    def catalogs(self, rows: np.ndarray) -> Catalogs:
        return self.observe(rows, self.seed)

    def inputs(self, rows: np.ndarray) -> Any:
        return self.with_context(_graphs(self.catalogs(rows)), rows)

    def examples(self, rows: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        catalogs = self.observe(rows, seed)
        truths = np.column_stack([catalogs.redshift, catalogs.log_stellar_mass])  # type: ignore[list-item]
        return self.with_context(_graphs(catalogs, y=truths), rows), self.labels(rows)

    def _taken(self, rows: np.ndarray) -> dict[str, Any]:
        return {"observe": already_observed(self.catalogs(rows))}


def simulated_feed(data: SightlineData, survey: Survey) -> SightlineFeed:
    return SightlineFeed(
        names=numbered(len(data)),
        theta=data.theta,
        parameters=("kappa",),
        groups=data.patch,
        seed=data.seed,
        observe=lambda rows, seed: data.observe(rows, seed=seed, survey=survey),
    )


def feed_with_own_errors(data: SightlineData, cuts: Survey) -> SightlineFeed:
    """The file's own photometric errors, under another survey's bands, depth and aperture."""
    limits = data.settings.survey.limiting_magnitudes
    survey = cuts.model_copy(update={"limiting_magnitudes": limits})
    data.check_survey(survey)
    return simulated_feed(data, survey)


def already_observed(catalogs: Catalogs) -> Callable[[np.ndarray, int], Catalogs]:
    """A feed's `observe` for catalogs that have their noise."""
    return partial(_rows_of, catalogs)


def _rows_of(catalogs: Catalogs, rows: np.ndarray, seed: int) -> Catalogs:
    return catalogs.take(rows)


def _graphs(catalogs: Catalogs, **more: np.ndarray) -> Any:
    from sbilens.embeddings.graphs import galaxy_batch  # torch-geometric is slow to import

    position = np.column_stack([catalogs.x, catalogs.y])
    return galaxy_batch(catalogs.offsets, pos=position, x=catalogs.magnitudes, **more)
