"""A source of arrays, observed as its target was."""

import logging
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch

from sbilens.adaptation.instrument import Grid, Instrument
from sbilens.adaptation.matching import (
    LEAST_SOURCE,
    LEAST_TARGET,
    Sampled,
    expected_rows,
    match_instrument,
    rows_to_compare,
)
from sbilens.data.feeds import ArrayFeed, Feed
from sbilens.data.training_set import TrainingSet
from sbilens.runtime.seeds import derive_seed
from sbilens.training.settings import Training

log = logging.getLogger(__name__)

LEAST_KEPT = 0.5  # of the source's noise. With less, a model would learn the emulator's errors


@dataclass(frozen=True, kw_only=True)
class ReobservedFeed(ArrayFeed):
    """Rows that the `instrument` has degraded, and that get its noise afresh as examples."""

    instrument: Instrument

    def examples(self, rows: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        x = self.x[rows] + self.instrument.noise(len(rows), np.random.default_rng(seed))
        return self.with_context(torch.from_numpy(x), rows), self.labels(rows)


def adapted_arrays(data: TrainingSet, settings: Training, seed: int) -> TrainingSet:
    source, seed = cast(ArrayFeed, data.source), derive_seed(seed, "match")
    own, target, labelled = (_sampled(feed, seed) for feed in (source, data.target, data.labelled))
    if own is None or len(own.x) < LEAST_SOURCE or not (target or labelled):
        log.warning(
            "The source is not adapted: that takes %d simulations, and %d rows of the target.",
            LEAST_SOURCE,
            LEAST_TARGET,
        )
        return data
    match = match_instrument(own, target, labelled, seed=seed, unseen=settings.instrument_error)
    adaptation = match.adaptation([*source.parameters, *data.kind.context_names])
    log.info("The target has %s.", adaptation.changes)
    if not match.found.effects:
        return replace(data, adaptation=adaptation)
    x = source.x.astype(np.float32)
    instrument = Instrument(match.found.change, Grid(x.shape[1:]), match.scatter, LEAST_KEPT)
    expected = None
    if instrument.least_wanted < 1:
        expected = expected_rows(_rows(source, np.arange(len(x))), seed)
    if instrument.least_wanted < LEAST_KEPT:
        log.warning(
            "On some scales the target has under half of the source's noise, so its posteriors "
            "may be wider than they need be. Simulate the source with less noise, or none."
        )
    fields = vars(source) | {"x": instrument.degraded(x, expected), "instrument": instrument}
    return replace(data, source=ReobservedFeed(**fields), adaptation=adaptation)


def _sampled(feed: Feed | None, seed: int) -> Sampled | None:
    if not isinstance(feed, ArrayFeed) or len(feed.usable_rows()) < LEAST_TARGET:
        return None
    return _rows(feed, rows_to_compare(feed.usable_rows(), feed.x[0].size, seed))


def _rows(feed: ArrayFeed, rows: np.ndarray) -> Sampled:
    return Sampled(
        feed.x[rows].astype(np.float32),
        np.empty((len(rows), 0)) if feed.context is None else feed.context[rows],
        None if feed.theta is None else feed.theta[rows],
    )
