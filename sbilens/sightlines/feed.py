"""Sightlines as the trainer and the models see them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sbilens.data.feeds import Feed
from sbilens.embeddings.graphs import Graphs
from sbilens.simulators.sightlines.photometry import Catalogs


@dataclass(frozen=True, kw_only=True)
class SightlineFeed(Feed):
    """`observe(rows, seed)` gives their catalogs; those of `seed` are the set's own."""

    observe: Callable[[np.ndarray, int], Catalogs]
    seed: int = 0

    def catalogs(self, rows: np.ndarray) -> Catalogs:
        return self.observe(rows, self.seed)

    def inputs(self, rows: np.ndarray) -> Graphs:
        return _graphs(self.catalogs(rows), labelled=False)

    def examples(self, rows: np.ndarray, seed: int) -> tuple[Graphs, np.ndarray]:
        if self.theta is None:
            raise ValueError("these sightlines have no labels to train on.")
        return _graphs(self.observe(rows, seed), labelled=True), self.theta[rows]


def _graphs(catalogs: Catalogs, *, labelled: bool) -> Graphs:
    labels = np.full((len(catalogs.x), 2), np.nan, np.float32)
    if labelled:
        labels[:, 0], labels[:, 1] = catalogs.redshift, catalogs.log_stellar_mass
    position = np.stack([catalogs.x, catalogs.y], axis=1)
    return Graphs.from_arrays(catalogs.offsets, position, catalogs.magnitudes, labels)
