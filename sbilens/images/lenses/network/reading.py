"""What the network makes of one object, before any fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy.special import log_expit
from torch import nn

from sbilens.data.architecture import Architecture
from sbilens.estimators.estimator import Estimator
from sbilens.estimators.mixture import GaussianMixture
from sbilens.images.lenses.frames import FAINT_SHARE, binned, binning, with_measured_noise, with_psf
from sbilens.images.lenses.labels import DIMENSIONS, move_matrix
from sbilens.images.lenses.network import polar
from sbilens.images.lenses.network.centres import candidate_centres
from sbilens.images.lenses.network.layers import REFERENCE_FWHM, PolarNetwork, Views
from sbilens.observations.exposures.band import Band

COMPONENTS = 4
MOVES = ((0, False), (17, True), (34, False), (51, True))  # spokes turned, and whether mirrored
CENTRED_SHARE, CENTRED_WIDTH = 0.9, 0.15  # most cutouts are centred to within so many arcsec
DRAWS = 512
BLUE_FAVOUR = 0.3  # in sureness: the network learnt to find arcs in the bluest band


@dataclass(frozen=True)
class Reading:
    """The network's posterior, averaged over turns of the image, in labels about `centre`.

    Attributes:
        frames: The object's bands, with measured noise and with a PSF, estimated if need be.
        log_weights, means, covariances: A mixture of Gaussians, (C,), (C, 11) and (C, 11, 11).
        facts: As in `network.FACTS`.
        context: As in `polar.CONTEXT`.
    """

    frames: list[Band]
    centre: np.ndarray
    log_weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    facts: np.ndarray
    context: np.ndarray

    @property
    def imaging(self) -> np.ndarray:
        """In arcsec: the pixel that the network saw, and the PSF's width."""
        first = self.frames[0]
        return np.array([binning(first) * first.pixel_scale, first.fwhm])

    @property
    def sureness(self) -> float:
        """The logarithm of the chance of a lens, over the width of its θ_E."""
        return float(log_expit(self.facts[1]) - np.log(self.draws()[:, 0].std()))

    def draws(self) -> np.ndarray:
        """(DRAWS, 11) labels, from noise that never changes."""
        edges = np.exp(self.log_weights).cumsum()[:-1]
        picks = np.searchsorted(edges, (np.arange(DRAWS) * 0.6180339887) % 1)
        roots = np.linalg.cholesky(self.covariances)[picks]
        return self.means[picks] + (roots @ _fixed_noise())[..., 0]


@cache
def _fixed_noise() -> np.ndarray:
    points = torch.quasirandom.SobolEngine(DIMENSIONS).draw(DRAWS).double()
    return torch.special.ndtri(points + 0.5 / DRAWS).numpy()[..., None]


class Reader(nn.Module):
    """The network and its density."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.faint_share = FAINT_SHARE
        self.architecture = Architecture(method="chain", width=width, components=COMPONENTS)
        self.network = PolarNetwork(width)
        self.estimator = Estimator("mixture", DIMENSIONS, self.network.features, COMPONENTS)

    @torch.no_grad()
    def read(self, frames: Sequence[Band]) -> Reading:
        """`frames` are the bluest band, the reddest, and any others.

        Each is tried as the one that shows the arcs. The surest reading is kept, with that band
        first, so that a band in which the galaxy swamps the arcs overrules nothing.
        """
        frames = [with_measured_noise(frame, self.faint_share) for frame in frames]
        coarse, rows = [binned(frame) for frame in frames], range(len(frames))
        orders = [
            [first, *(k for k in sorted(rows, key=lambda k: k != 1) if k != first)]
            for first in rows
        ]
        readings = [
            self._read(
                [frames[k] for k in order], [coarse[k] for k in order[: 1 + (order[0] != 1)]]
            )
            for order in orders
        ]
        return max(
            readings, key=lambda reading: reading.sureness + BLUE_FAVOUR * (reading is readings[0])
        )

    def _read(self, frames: list[Band], coarse: list[Band]) -> Reading:
        centres = candidate_centres(coarse[-1])
        each = [polar.view_of(coarse, centre) for centre in centres]
        views = Views(*(torch.from_numpy(np.stack(part)) for part in zip(*each, strict=True)))
        best = 0
        if len(centres) > 1:
            centred = self.network.facts(self.network(views)[0])[:, 0].numpy()
            near = np.exp(-0.5 * np.square(centres).sum(axis=1) / CENTRED_WIDTH**2)
            best = int(np.argmax(log_expit(centred) + np.log(1 - CENTRED_SHARE * (1 - near)) / 2))
        view = Views(views.cells[best, None], views.context[best, None])
        cells = torch.cat([view.moved(turn, mirrored=flip).cells for turn, flip in MOVES])
        summaries, _ = self.network(Views(cells, view.context.expand(len(MOVES), -1)))
        facts = self.network.facts(summaries).mean(dim=0).double().numpy()
        fwhm = REFERENCE_FWHM * float(np.exp(facts[3]))
        frames = [with_psf(frame, fwhm) for frame in frames]
        return Reading(frames, centres[best], *self._mixture(summaries), facts, each[best][1])

    def _mixture(self, summaries: torch.Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The components for each of MOVES, turned back."""
        density, support = self.estimator.density, self.estimator.support
        assert isinstance(density, GaussianMixture)
        weights, means, factors, _ = (v.double().numpy() for v in density.components(summaries))
        back = np.stack([move_matrix(polar.ANGLES[n], mirrored=flip).T for n, flip in MOVES])
        std = support.std.double().numpy()
        means = (means * std + support.mean.numpy()) @ back.mT
        roots = (back[:, None] @ (std[:, None] * np.linalg.inv(factors))).reshape(
            -1, *back.shape[1:]
        )
        return weights.ravel() - np.log(len(MOVES)), means.reshape(len(roots), -1), roots @ roots.mT
