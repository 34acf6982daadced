"""The count-matching baselines of Park et al. 2022 (Section 3.3), as models."""

from typing import cast

import numpy as np
import torch

from sbilens.data.feeds import batches
from sbilens.models.model import ROWS_PER_PASS, Card, Model, Rows
from sbilens.models.outliers import flag_ranges, measure_ranges
from sbilens.sightlines.feed import SightlineFeed
from sbilens.sightlines.matching import CountMatcher, Statistic, number_counts


class MatchingModel(Model):
    """The posterior is the κ of training sightlines with similar galaxy counts."""

    def __init__(self, card: Card, arrays: dict[str, torch.Tensor]) -> None:
        super().__init__(card, arrays)
        counts, statistic = arrays["counts"], cast(Statistic, card.training.recipe)
        self._matcher = CountMatcher(counts.numpy(), arrays["kappa"].numpy(), statistic=statistic)
        self._ranges = measure_ranges(_statistics(counts))

    @classmethod
    def fit(
        cls, card: Card, arrays: dict[str, torch.Tensor], source: SightlineFeed
    ) -> "MatchingModel":
        parts = batches(np.arange(len(source)), ROWS_PER_PASS)
        counts = [number_counts(source.catalogs(rows)) for rows in parts]
        reference = {
            "counts": torch.from_numpy(np.concatenate(counts)),
            "kappa": torch.tensor(source.theta),
        }
        return cls(card, arrays | reference)

    def _infer(self, feed: SightlineFeed, rows: np.ndarray, draws: int, seed: int) -> Rows:
        counts = number_counts(feed.catalogs(rows))
        samples = self._matcher.sample(counts, draws=draws, seed=seed)
        flags = flag_ranges(self._ranges, _statistics(torch.from_numpy(counts)))
        return Rows(samples[..., None], flags)


def _statistics(counts: torch.Tensor) -> dict[str, torch.Tensor]:
    return {"galaxy count": counts[:, 0].log1p()}
