"""The count-matching baselines of Park et al. 2022 (Section 3.3), as models."""

from typing import Self, cast

import numpy as np
import torch

from sbilens.data.feeds import batches
from sbilens.data.training_set import TrainingSet
from sbilens.models.card import Card
from sbilens.models.model import ROWS_PER_PASS, Model
from sbilens.models.outliers import flag_ranges, measure_ranges
from sbilens.models.passes import Rows
from sbilens.sightlines.feed import SightlineFeed
from sbilens.sightlines.matching import CountMatcher, Statistic, number_counts


class CountModel(Model):
    """The posterior is the κ of training sightlines with similar galaxy counts."""

    def __init__(self, card: Card, arrays: dict[str, torch.Tensor]) -> None:
        super().__init__(card, arrays)
        counts, statistic = arrays["counts"], cast(Statistic, card.architecture.method)
        self._matcher = CountMatcher(counts.numpy(), arrays["kappa"].numpy(), statistic=statistic)
        self._ranges = measure_ranges(_statistics(counts))

    @classmethod
    def fit(cls, card: Card, arrays: dict[str, torch.Tensor], data: TrainingSet) -> Self:
        source = cast(SightlineFeed, data.source)
        parts = batches(np.arange(len(source)), ROWS_PER_PASS)
        counts = np.concatenate([number_counts(source.catalogs(rows)) for rows in parts])
        reference = {"counts": torch.from_numpy(counts), "kappa": torch.tensor(source.theta)}
        return cls(card, arrays | reference)

    def infer_rows(self, feed: SightlineFeed, *, draws: int, seed: int) -> Rows:
        counts = number_counts(feed.catalogs(np.arange(len(feed))))
        samples = self._matcher.sample(counts, draws=draws, seed=seed)
        flags = flag_ranges(self._ranges, _statistics(torch.from_numpy(counts)), len(feed))
        return Rows(flags, {"samples": samples[..., None]})


def _statistics(counts: torch.Tensor) -> dict[str, torch.Tensor]:
    return {"galaxy count": counts[:, 0].log1p()}
