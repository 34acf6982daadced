"""Learning each row's own interim prior, p(θ | context)."""

import math

import numpy as np
import torch
from torch import Tensor

from sbilens.data.feeds import ArrayFeed, numbered
from sbilens.models.neural import RowPrior
from sbilens.training.hardware import Hardware
from sbilens.training.settings import Training
from sbilens.training.trainer import Trainer

BATCH_SIZE = 512
STEPS = 800
SIGNIFICANCE = 3.0  # standard errors


def fit_row_prior(context: Tensor, theta: Tensor, bounds: Tensor, seed: int) -> RowPrior | None:
    """The prior of (N, S, D) draws given their rows' (N, C) context; None if it is the pooled one.

    A fitted prior has an error of its own, so it is kept only if held-out rows are better
    explained by their own context than by another row's.
    """
    count, draws, dimensions = theta.shape
    feed = ArrayFeed(
        names=numbered(count * draws),
        x=context.repeat_interleave(draws, dim=0).numpy(),
        theta=theta.flatten(0, 1).numpy(),
    )
    spare = max(count // 10, 10)
    held_out, rows = np.split(np.arange(len(feed)), [spare * draws])
    epochs = math.ceil(STEPS * BATCH_SIZE / len(rows))
    settings = Training(epochs=min(epochs, 50), patience=50, batch_size=BATCH_SIZE)
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.manual_seed(seed)
        prior = RowPrior(context.shape[1], dimensions)
        prior.network.fit_scales(context)
        prior.estimator.support.fit(theta.flatten(0, 1), bounds)
        hardware = Hardware(torch.device("cpu"), torch.float32)
        trainer = Trainer(prior.network, prior.estimator, feed, None, settings, seed, hardware)
        trainer.fit(rows, held_out, description="Learning the prior")
    with torch.no_grad():
        summaries = prior.network.members(context[:spare])
        own, others = (
            prior.estimator.log_prob(theta[:spare], given).mean(dim=1)
            for given in (summaries, summaries.roll(1, dims=0))
        )
    # Ranks, since a narrow prior gives another row's θ a huge penalty now and then.
    gains = own - others
    ranks = gains.abs().argsort().argsort() + 1.0
    return prior if (gains.sign() * ranks).sum() > SIGNIFICANCE * ranks.norm() else None
