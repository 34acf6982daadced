"""Measuring, from unlabelled images, the galaxies that a target has and the source lacks.

A small model learns to infer how bright a galaxy was added to a source image, whatever its lens.
So a target with other lenses than the source's is not mistaken for one with foregrounds.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sbilens.data.feeds import Feed
from sbilens.embeddings.cnn import ResidualCNN
from sbilens.estimators.estimator import Estimator
from sbilens.images.adaptation.degradation import Degradation
from sbilens.images.adaptation.foregrounds import BRIGHTEST_LEVEL, PLACES, draw_galaxies
from sbilens.images.adaptation.mixtures import fit_weights
from sbilens.training.hardware import Hardware
from sbilens.training.settings import Training
from sbilens.training.trainer import Trainer

EXAMPLES = 40_000
MAX_VIEWS = 8  # of each image
TRAINING = Training(epochs=1, batch_size=128, learning_rate=8e-3, width=8)
LOWEST_LEVEL = -4  # so that over a quarter of the examples have no galaxy in each place
CLEAR_LEVEL = 2  # below it, the small model's own errors can pass for a galaxy
LEAST_GAIN = 0.05  # nats per image, from allowing clear galaxies
CHANCE_GAIN = 5.0  # nats in all, which fitting the weights can gain on a few images


@dataclass(frozen=True, kw_only=True)
class _WithGalaxies(Feed):
    """One band of the source, with galaxies whose levels are the labels."""

    source: Feed
    band: int
    degradation: Degradation

    def inputs(self, rows: np.ndarray) -> Tensor:
        return self.examples(rows, 0)[0]

    def examples(self, rows: np.ndarray, seed: int) -> tuple[Tensor, np.ndarray]:
        generator = torch.Generator().manual_seed(seed)
        levels = torch.empty(len(rows), 1, len(PLACES))
        levels.uniform_(LOWEST_LEVEL, BRIGHTEST_LEVEL, generator=generator)
        images = self.source.inputs(rows)[:, self.band]
        light = self.degradation.noise * draw_galaxies(levels, images.shape[-1], generator)[:, 0]
        images = self.degradation.apply(images + light, generator)
        return images[:, None], levels[:, 0].numpy()


def match_foregrounds(
    source: Feed, band: int, degradation: Degradation, target: Tensor, seed: int
) -> Tensor:
    """A band's weights for `Foregrounds`, from (N, y, x) target images; none unless needed."""
    feed = _WithGalaxies(names=source.names, source=source, band=band, degradation=degradation)
    likelihoods = _level_likelihoods(*_trained(feed, seed), target)
    weights = torch.zeros(len(PLACES), 1 + BRIGHTEST_LEVEL)
    for place, own in enumerate(likelihoods):
        fitted = fit_weights(own)
        faint = own[:, : 1 + CLEAR_LEVEL]
        gain = ((own @ fitted) / (faint @ fit_weights(faint))).log().mean()
        if gain > LEAST_GAIN + CHANCE_GAIN / len(own):
            weights[place] = fitted
        else:
            weights[place, 0] = 1
    return weights


def _level_likelihoods(network: ResidualCNN, estimator: Estimator, target: Tensor) -> Tensor:
    """(PLACES, N, levels): under a uniform prior, the posterior is the likelihood."""
    centres = torch.arange(LOWEST_LEVEL, BRIGHTEST_LEVEL) + 0.5
    grid = torch.cartesian_prod(centres, centres)[None]
    with torch.no_grad():
        parts = [
            estimator.log_prob(grid.expand(len(images), -1, -1), network.members(images[:, None]))
            for images in target.split(network.rows_per_pass)
        ]
    joint = torch.cat(parts).softmax(dim=1).view(-1, len(centres), len(centres))
    # The floor keeps one strange image from deciding for the whole target.
    marginals = torch.stack([joint.sum(dim=2), joint.sum(dim=1)]) + 1e-4
    without = marginals[..., centres < 0].mean(dim=-1, keepdim=True)
    return torch.cat([without, marginals[..., centres > 0]], dim=-1)


def _trained(feed: _WithGalaxies, seed: int) -> tuple[ResidualCNN, Estimator]:
    rows = np.random.default_rng(seed).permutation(feed.source.usable_rows())
    rows = np.tile(rows[:EXAMPLES], MAX_VIEWS)[:EXAMPLES]
    images, levels = feed.examples(rows[:256], seed)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = ResidualCNN(1, images.shape[-1], width=TRAINING.width)
        estimator = Estimator("mixture", len(PLACES), network.features)
        network.fit_scales(images)
        bounds = torch.tensor([[LOWEST_LEVEL, BRIGHTEST_LEVEL]] * len(PLACES))
        estimator.support.fit(torch.from_numpy(levels), bounds)
        hardware = Hardware(torch.device("cpu"), torch.float32)
        trainer = Trainer(network, estimator, feed, None, TRAINING, seed, hardware)
        trainer.fit(rows, rows[:256], description="Measuring foregrounds")
    return network, estimator
