"""From catalogs to rings: the two fitted parts that come before the network."""

import numpy as np
from torch import nn

from sbilens.data.feeds import batches
from sbilens.sightlines.kappa import surveys
from sbilens.sightlines.kappa.classes import CLASSES, GalaxyClassifier, Photometry
from sbilens.sightlines.kappa.inputs import Expectation, TypicalSky
from sbilens.sightlines.kappa.rings import (
    MODELLED_EDGES,
    MODELLED_RINGS,
    RING_EDGES,
    Rings,
    count_in_rings,
)
from sbilens.simulators.sightlines.photometry import Catalogs

_GALAXIES_PER_PASS = 30_000


class Census(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.classifier, self.typical = GalaxyClassifier(), TypicalSky()

    def expectation(self, photometry: Photometry) -> Expectation:
        return self.typical.expectation(photometry, self.classifier)

    def rings(
        self,
        catalogs: Catalogs,
        photometry: Photometry,
        areas: np.ndarray,
        modelled: Catalogs | None = None,
    ) -> Rings:
        """Catalogs that are already cut to the survey, with their observed `areas` in each ring."""
        count = len(catalogs)
        neighbours = np.zeros((count, MODELLED_RINGS, CLASSES), np.float32)
        if modelled is not None and len(modelled.x):
            neighbours = self._counted(modelled, photometry, MODELLED_EDGES)
        counts = self._counted(catalogs, photometry, RING_EDGES)
        return Rings(counts, np.broadcast_to(areas, counts.shape[:2]), neighbours)

    def _counted(self, catalogs: Catalogs, photometry: Photometry, edges: np.ndarray) -> np.ndarray:
        counts = np.empty((len(catalogs), len(edges) - 1, CLASSES), np.float32)
        size = 1 + _GALAXIES_PER_PASS * len(catalogs) // max(len(catalogs.x), 1)
        for rows in batches(np.arange(len(catalogs)), size):
            ends = catalogs.offsets[rows[0] : rows[-1] + 2]
            own = slice(ends[0], ends[-1])
            field = np.repeat(np.arange(len(rows)), np.diff(ends))
            radius = np.minimum(np.hypot(catalogs.x[own], catalogs.y[own]), surveys.APERTURES[1])
            shares = self.classifier(catalogs.magnitudes[own], photometry)
            counts[rows] = count_in_rings(
                len(rows), field, radius, np.arange(len(field)), shares, edges
            )
        return counts
