"""A first estimate of every parameter and its error, for the autoregressive density to build on.

That density takes θ_d given the earlier parameters. What they add to the data is how far each lies
from its own estimate, which is a small difference of large numbers. A perceptron that must find it
alone learns it in part, and then the errors of the chain are correlated in a way that it does not
know. Each conditional may be calibrated, and yet the marginals are 10 to 20% off.
"""

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.embeddings.base import Standardise, Warp
from sbilens.estimators.perceptrons import GAIN, LOG_FACTORS, Perceptrons, random_weights, regress

FOLDS = 4
WIDTH = 64
# On a training row the mean of all folds is too good, and the one that never saw it too poor.
# This much of the latter is about as good as the mean is on a new row.
UNSEEN_SHARE = 0.75
GOLDEN = (5**0.5 - 1) / 2


class Sketch(nn.Module):
    """Independent Gaussians over the warped parameters, as offsets from a linear regression.

    It averages FOLDS perceptrons, each of which leaves out one fold of the training rows. Those
    are known by their numbers, `rows`. Its weights are frozen, except while it is trained.
    """

    terms = FOLDS
    slopes: Tensor
    scatter: Tensor

    def __init__(self, dimensions: int, features: int) -> None:
        super().__init__()
        self.warp, self.scale = Warp(dimensions), Standardise(features)
        self.first_weight = nn.Parameter(GAIN * random_weights(FOLDS, features, WIDTH))
        self.guess_weight = nn.Parameter(random_weights(FOLDS, dimensions, WIDTH))
        self.first_bias = nn.Parameter(0.5 * torch.randn(FOLDS, 1, WIDTH))
        self.net = Perceptrons(FOLDS, WIDTH, torch.zeros(2 * dimensions))
        self.register_buffer("slopes", torch.zeros(FOLDS, features, dimensions))
        self.register_buffer("scatter", torch.ones(FOLDS, 1, dimensions))
        self.requires_grad_(False)

    def matrices(self) -> list[Tensor]:
        """The stacks of weights between wide layers."""
        return [self.first_weight, *self.net.weights]

    @torch.no_grad()
    def start(self, theta: Tensor, condition: Tensor, rows: np.ndarray) -> None:
        """Fit all but the perceptrons, to (N, D) labels and (N, E) conditions."""
        self.scale.fit(condition)
        self.warp.fit(theta)
        given, u = self.scale(condition), self.warp(theta)
        for fold, unseen in enumerate(_unseen(rows)):
            self.slopes[fold], self.scatter[fold, 0] = regress(given[~unseen], u[~unseen])

    def forward(self, condition: Tensor, rows: np.ndarray | None = None) -> Tensor:
        """(B, 2 D) means and then log widths, for new conditions or those of training `rows`."""
        each = torch.cat(self._gaussians(condition), dim=2)
        if rows is None:
            return each.mean(dim=0)
        unseen = (each * _unseen(rows).to(each)[..., None]).sum(dim=0)
        return each.mean(dim=0).lerp(unseen, UNSEEN_SHARE)

    def losses(self, theta: Tensor, summaries: Tensor, rows: np.ndarray | None = None) -> Tensor:
        """(FOLDS, B) whose sum training minimises: the mean of −ln q, up to a constant."""
        mean, log_width = self._gaussians(summaries)
        each = (((self.warp(theta) - mean) / log_width.exp()).square() / 2 + log_width).sum(dim=2)
        return each / FOLDS if rows is None else each * (~_unseen(rows)).to(each) / (FOLDS - 1)

    def _gaussians(self, condition: Tensor) -> tuple[Tensor, Tensor]:
        """Means and log widths, each (FOLDS, B, D)."""
        given = self.scale(condition).expand(FOLDS, -1, -1)
        guess = given @ self.slopes
        hidden = self.first_bias.baddbmm(given, self.first_weight).baddbmm(guess, self.guess_weight)
        offsets, log_factors = self.net(hidden).mT.chunk(2, dim=2)
        log_width = log_factors.clamp(*LOG_FACTORS) + self.scatter.log()
        return guess.addcmul(self.scatter, offsets), log_width


def _unseen(rows: np.ndarray) -> Tensor:
    """(FOLDS, N) which rows each leaves out: in no period, since a grid of labels has one."""
    folds = (rows * GOLDEN % 1 * FOLDS).astype(int)
    return torch.from_numpy(folds == np.arange(FOLDS)[:, None])
