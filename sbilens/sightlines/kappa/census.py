"""From catalogs to rings: the two fitted parts that come before the network."""

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.data.feeds import batches
from sbilens.sightlines.kappa.classes import CLASSES, FIRST_MASSIVE, SLICES, TYPES
from sbilens.sightlines.kappa.classifier import GalaxyClassifier
from sbilens.sightlines.kappa.patches import ObservedPatch
from sbilens.sightlines.kappa.rings import (
    MODELLED_EDGES,
    MODELLED_RINGS,
    RING_EDGES,
    ExpectedCounts,
    RingBaseline,
    RingCounts,
    count_in_rings,
)
from sbilens.sightlines.kappa.surveys import SurveyBands
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import BANDS

SAMPLE_SIZE = 24_000
_GALAXIES_PER_PASS = 30_000


class TypicalSky(nn.Module):
    """A sample of the simulated sky's galaxies, each of which stands for `weights` per arcmin²."""

    magnitudes: Tensor
    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("magnitudes", torch.zeros(SAMPLE_SIZE, len(BANDS), dtype=torch.half))
        self.register_buffer("weights", torch.zeros(SAMPLE_SIZE))

    def fit(self, magnitudes: np.ndarray, area: float, rng: np.random.Generator) -> None:
        """Keep some of the (G, 6) galaxies of `area` arcmin², favouring the rare, bright ones."""
        chance = 10 ** (-0.28 * np.maximum(magnitudes[:, BANDS.index("i")], 19))
        chance /= chance.sum()
        order = np.argsort(magnitudes[:, BANDS.index("i")])
        # Evenly spaced quantiles of brightness leave the counts without sampling noise.
        marks = (np.arange(SAMPLE_SIZE) + rng.random()) / SAMPLE_SIZE
        rows = order[np.searchsorted(np.cumsum(chance[order]), marks)]
        self.magnitudes.copy_(torch.from_numpy(magnitudes[rows]))
        self.weights.copy_(torch.from_numpy(1 / (SAMPLE_SIZE * chance[rows] * area)))

    def expectation(self, survey: SurveyBands, classifier: GalaxyClassifier) -> ExpectedCounts:
        rows, seen = survey.observe(self.magnitudes.float().numpy(), np.random.default_rng(0))
        shares, weights = classifier(seen, survey), self.weights.numpy()[rows]
        by_type = shares.reshape(-1, SLICES, TYPES)
        massive = by_type[..., FIRST_MASSIVE:].sum(axis=2)
        # How surely a galaxy, and a massive one, is put in its slice of redshift.
        sharpness = [
            weights @ (part**2).sum(axis=1) / (weights @ part.sum(axis=1))
            for part in (by_type.sum(axis=2), massive)
        ]
        quality = np.array([np.log(weights.sum() / 15), *(5 * (np.array(sharpness) - 0.4))])
        return ExpectedCounts(RingBaseline.typical(shares, weights), quality)


class Census(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.classifier, self.typical = GalaxyClassifier(), TypicalSky()

    def expectation(self, survey: SurveyBands) -> ExpectedCounts:
        return self.typical.expectation(survey, self.classifier)

    def rings(
        self,
        catalogs: Catalogs,
        survey: SurveyBands,
        areas: np.ndarray,
        modelled: Catalogs | None = None,
    ) -> RingCounts:
        """Catalogs that are already cut to the survey, with their observed `areas` in each ring."""
        count = len(catalogs)
        neighbours = np.zeros((count, MODELLED_RINGS, CLASSES), np.float32)
        if modelled is not None and len(modelled.x):
            neighbours = self._counted(modelled, survey, MODELLED_EDGES)
        counts = self._counted(catalogs, survey, RING_EDGES)
        return RingCounts(counts, np.broadcast_to(areas, counts.shape[:2]), neighbours)

    def rings_of_patch(self, patch: ObservedPatch) -> RingCounts:
        """Each galaxy is classified once, for all the fields that hold it."""
        count, shares = len(patch.sites), self.classifier(patch.magnitudes, patch.survey)
        counted, modelled = patch.pairs()
        return RingCounts(
            count_in_rings(count, *counted, shares),
            patch.sites["areas"],
            count_in_rings(count, *modelled, shares, MODELLED_EDGES),
        )

    def _counted(self, catalogs: Catalogs, survey: SurveyBands, edges: np.ndarray) -> np.ndarray:
        counts = np.empty((len(catalogs), len(edges) - 1, CLASSES), np.float32)
        size = 1 + _GALAXIES_PER_PASS * len(catalogs) // max(len(catalogs.x), 1)
        for rows in batches(np.arange(len(catalogs)), size):
            ends = catalogs.offsets[rows[0] : rows[-1] + 2]
            own = slice(ends[0], ends[-1])
            field = np.repeat(np.arange(len(rows)), np.diff(ends))
            radius = np.minimum(np.hypot(catalogs.x[own], catalogs.y[own]), RING_EDGES[-1])
            shares = self.classifier(catalogs.magnitudes[own], survey)
            counts[rows] = count_in_rings(
                len(rows), field, radius, np.arange(len(field)), shares, edges
            )
        return counts
