"""From catalogs to rings: the two fitted parts that come before the network."""

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.data.feeds import batches
from sbilens.sightlines.kappa.centres import IMAGE_REACH, neighbour_weights
from sbilens.sightlines.kappa.classes import CLASSES, FIRST_MASSIVE, SLICES, TYPES
from sbilens.sightlines.kappa.classifier import GalaxyClassifier
from sbilens.sightlines.kappa.patches import ObservedPatch, Pairs
from sbilens.sightlines.kappa.rings import (
    BLUR_REACH,
    MODELLED_EDGES,
    MODELLED_RINGS,
    RINGS,
    ExpectedCounts,
    RingBaseline,
    RingCounts,
    blurred,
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
    """One that `knows_lenses` takes any inner mask to hold a lens, with images around it."""

    def __init__(self, knows_lenses: bool) -> None:
        super().__init__()
        self.knows_lenses = knows_lenses
        self.classifier, self.typical = GalaxyClassifier(), TypicalSky()

    def expectation(self, survey: SurveyBands) -> ExpectedCounts:
        return self.typical.expectation(survey, self.classifier)

    def rings(
        self,
        catalogs: Catalogs,
        survey: SurveyBands,
        areas: np.ndarray,
        cuts: tuple[float, float],
        modelled: Catalogs | None = None,
    ) -> RingCounts:
        """Catalogs to the survey's depth, with `areas` between an inner mask and an aperture."""
        count = len(catalogs)
        neighbours = np.zeros((count, MODELLED_RINGS, CLASSES), np.float32)
        if modelled is not None and len(modelled.x):
            shares = self.classifier(modelled.magnitudes, survey)
            neighbours = count_in_rings(count, *pairs_of(modelled), shares, MODELLED_EDGES)
        counts = np.empty((count, RINGS, CLASSES), np.float32)
        size = 1 + _GALAXIES_PER_PASS * count // max(len(catalogs.x), 1)
        for rows in batches(np.arange(count), size):
            own = catalogs.take(rows)
            field, radius, galaxy = pairs_of(own)
            radius = np.where(radius > cuts[1] + 0.01, -1, np.minimum(radius, cuts[1]))
            shares, masks = self.classifier(own.magnitudes, survey), np.full(len(rows), cuts[0])
            counts[rows] = self._counted(
                (field, radius, galaxy), masks, own.magnitudes, shares, survey
            )
        return RingCounts(counts, np.broadcast_to(areas, counts.shape[:2]), neighbours)

    def rings_of_patch(self, patch: ObservedPatch) -> RingCounts:
        """Each galaxy is classified once, for all the fields that hold it."""
        sites, shares = patch.sites, self.classifier(patch.magnitudes, patch.survey)
        counted, modelled = patch.pairs()
        return RingCounts(
            self._counted(counted, sites["inner_mask"], patch.magnitudes, shares, patch.survey),
            sites["areas"],
            count_in_rings(len(sites), *modelled, shares, MODELLED_EDGES),
        )

    def _counted(
        self,
        pairs: Pairs,
        inner_mask: np.ndarray,
        magnitudes: np.ndarray,
        shares: np.ndarray,
        survey: SurveyBands,
    ) -> np.ndarray:
        (field, radius, galaxy), count = pairs, len(inner_mask)
        close = np.flatnonzero(radius < max(IMAGE_REACH, BLUR_REACH))
        mask, plain = inner_mask[field[close]], radius.copy()
        masked, near_lens = radius[close] < mask - 1e-3, (mask > 0) & self.knows_lenses
        plain[close[masked | near_lens]] = -1
        counts = count_in_rings(count, field, plain, galaxy, shares)
        field, radius, galaxy = (own[close[near_lens & ~masked]] for own in pairs)
        weights = neighbour_weights(radius, magnitudes[galaxy], survey)
        for radii, parts in zip(*blurred(radius), strict=True):
            counts += count_in_rings(count, field, radii, galaxy, shares, weights=weights * parts)
        return counts


def pairs_of(catalogs: Catalogs) -> Pairs:
    field = np.repeat(np.arange(len(catalogs)), np.diff(catalogs.offsets))
    return field, np.hypot(catalogs.x, catalogs.y), np.arange(len(field))
