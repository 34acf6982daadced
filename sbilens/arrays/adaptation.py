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
    DomainRows,
    expected_rows,
    match_instrument,
    rows_to_compare,
)
from sbilens.data.feeds import ArrayFeed, Feed
from sbilens.data.training_set import POOR_FIT, TrainingSet
from sbilens.runtime.seeds import derive_seed
from sbilens.training.settings import Training

log = logging.getLogger(__name__)

UNLIKE, CLEARLY_UNLIKE = 2.0, 10.0  # ratios of two values' scatter about what is expected of them
NOISELESS = 0.02  # that scatter, over all of a value's
LEAST_KEPT = 0.5  # of the source's noise. With less, a model would learn the emulator's errors


@dataclass(frozen=True, kw_only=True)
class ReobservedFeed(ArrayFeed):
    """Rows that the `instrument` has degraded, and that get its noise afresh as examples.

    The instrument takes each value in its own `unit`.
    """

    instrument: Instrument
    unit: np.ndarray

    def examples(self, rows: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        noise = self.instrument.noise(len(rows), np.random.default_rng(seed))
        x = self.x[rows] + self.unit * noise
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
    tried = []
    for unit in _units(own, seed):
        scaled: Any = [rows and rows._replace(x=rows.x / unit) for rows in (own, target, labelled)]
        tried.append((match_instrument(*scaled, seed=seed, unseen=settings.instrument_error), unit))
        if tried[-1][0].found.p_value > POOR_FIT:
            break
    match, unit = max(tried, key=lambda pair: pair[0].found.p_value > POOR_FIT)
    adaptation = match.adaptation(
        [*source.parameters, *data.kind.context_names], float(np.median(unit))
    )
    log.info("The target has %s.", adaptation.changes)
    if not match.found.effects:
        return replace(data, adaptation=adaptation)
    x = source.x.astype(np.float32) / unit
    instrument = Instrument(match.found.change, Grid(x.shape[1:]), match.scatter, LEAST_KEPT)
    expected = None
    if instrument.least_wanted < 1:
        expected = expected_rows(_rows(source, np.arange(len(x)))._replace(x=x), seed)
    if instrument.least_wanted < LEAST_KEPT:
        log.warning(
            "On some scales the target has under half of the source's noise, so its posteriors "
            "may be wider than they need be. Simulate the source with less noise, or none."
        )
    fields = vars(source) | {"x": unit * instrument.degraded(x, expected)}
    feed = ReobservedFeed(**fields, instrument=instrument, unit=unit)
    return replace(data, source=feed, adaptation=adaptation)


def _units(source: DomainRows, seed: int) -> list[np.ndarray]:
    """In which the noise may be the same for all values, the likelier first.

    Values in unlike units, such as summary statistics, are each as noisy as they scatter. Any
    others still get a unit, as their squares could leave the range of single precision.
    """
    common = np.exp2(np.log2(source.x.std(dtype=float) or 1).round()).astype(np.float32)
    x = source.x / common
    scatter = (x - expected_rows(source._replace(x=x), seed)).std(axis=0)
    varying = scatter[x.std(axis=0) > 0]
    # Without noise, the scatter is only the emulator's error.
    if not varying.size or np.median(scatter / (x.std(axis=0) + 1e-30)) < NOISELESS:
        return [common]
    each, ratio = common * scatter.clip(varying.min()), varying.max() / varying.min()
    if ratio > CLEARLY_UNLIKE:
        return [each, common]
    return [common, each] if ratio > UNLIKE else [common]


def _sampled(feed: Feed | None, seed: int) -> DomainRows | None:
    if not isinstance(feed, ArrayFeed) or len(feed.usable_rows()) < LEAST_TARGET:
        return None
    return _rows(feed, rows_to_compare(feed.usable_rows(), feed.x[0].size, seed))


def _rows(feed: ArrayFeed, rows: np.ndarray) -> DomainRows:
    return DomainRows(
        feed.x[rows].astype(np.float32),
        np.empty((len(rows), 0)) if feed.context is None else feed.context[rows],
        None if feed.theta is None else feed.theta[rows],
    )
