"""The count-matching baselines of Park et al. 2022 (Section 3.3), as models."""

from typing import cast

import numpy as np
import torch

from sbilens.feeds import batches
from sbilens.models.model import Card, Model, Rows
from sbilens.models.outliers import flag_ranges, measure_ranges
from sbilens.sightlines.feed import SightlineFeed
from sbilens.sightlines.matching import Statistic, match_counts, number_counts


class MatchingModel(Model):
    """The posterior is the κ of training sightlines with similar galaxy counts."""

    @classmethod
    def fit(
        cls, card: Card, arrays: dict[str, torch.Tensor], source: SightlineFeed
    ) -> "MatchingModel":
        counts = [
            number_counts(source.catalogs(rows)) for rows in batches(np.arange(len(source)), 4096)
        ]
        reference = {
            "counts": torch.from_numpy(np.concatenate(counts)),
            "kappa": torch.tensor(source.theta),
        }
        return cls(card, arrays | reference)

    def _infer(self, feed: SightlineFeed, rows: np.ndarray, draws: int, seed: int) -> Rows:
        counts, reference = number_counts(feed.catalogs(rows)), self.arrays["counts"]
        samples = match_counts(
            counts,
            reference.numpy(),
            self.arrays["kappa"].numpy(),
            statistic=cast(Statistic, self.card.training.recipe),
            draws=draws,
            seed=seed,
        )
        ranges = measure_ranges({"galaxy count": reference[:, 0].log1p()})
        return Rows(
            samples[..., None],
            flag_ranges(ranges, {"galaxy count": torch.from_numpy(counts[:, 0]).log1p()}),
        )
