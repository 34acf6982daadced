"""The stages of training: the network, then fits of other simulations, then their fusion."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy.special import ndtri

from sbilens.data.feeds import Feed, batches, numbered
from sbilens.images.lenses.findings import fit_reading, gather_findings
from sbilens.images.lenses.frames import FAINT_SHARE
from sbilens.images.lenses.fusion import FindingsFeed, Fusion
from sbilens.images.lenses.labels import DIMENSIONS, GROUPS, to_labels, to_parameters
from sbilens.images.lenses.network.reading import Reader
from sbilens.images.lenses.simulation.cutouts import SimulatedLens, simulate_lenses
from sbilens.images.lenses.simulation.priors import BUILT_IN, Dice, Priors
from sbilens.images.lenses.simulation.sets import open_set
from sbilens.images.lenses.spreads import packed
from sbilens.images.lenses.training.examples import ViewFeed, training_examples, true_measures
from sbilens.runtime.journal import Arrays
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import Checkpoint, History
from sbilens.training.hardware import training_hardware
from sbilens.training.settings import Training
from sbilens.training.trainer import Trainer

VALIDATION_VIEWS = 3000
FOLDS, CROSSED_DRAWS = 3, 200
JITTER = 2e-3  # on a user's labels, since a density cannot learn one that is fixed
BRIGHT_QUASARS = {"share": 1, "no_host_share": 0, "snr_factor": {"log_uniform": [2, 12]}}
FUSION = Training(
    epochs=20, batch_size=128, learning_rate=1e-2, weight_decay=0.7, precision="single"
)


@dataclass(frozen=True)
class Supply:
    """Lenses to train on: the rows of `source` or, without one, simulations of `priors`."""

    priors: Priors
    source: Path | None
    seed: int
    drawn_from: Priors | None = None

    @property
    def is_built_in(self) -> bool:
        return self.source is None and self.priors == BUILT_IN["population"]

    def of_bright_quasars(self) -> "Supply | None":
        """If it has any: H0 rests on them, and the population has too few to teach their errors."""
        if self.source or not self.priors["quasar"]["share"]:
            return None
        quasar = {**self.priors["quasar"], **BRIGHT_QUASARS}
        return replace(self, drawn_from={**self.priors, "quasar": quasar})

    def views(self, rows: np.ndarray) -> Arrays:
        rng = np.random.default_rng(derive_seed(self.seed, "views", rows[0]))
        return training_examples(self._lenses(rows, rng, native=False), rng)

    def findings(self, reader: Reader, rows: np.ndarray) -> Arrays:
        """Stacked, with the truth beside them. Cutouts that `infer` refuses are left out."""
        rng, found = np.random.default_rng(derive_seed(self.seed, "fits", rows[0])), []
        for lens in self._lenses(rows, rng, native=True):
            try:
                reading = reader.read(lens.frames)
            except ValueError:
                continue
            fit = fit_reading(reading)
            truth = packed(fit.measures, true_measures(lens, fit)) | {
                "theta": lens.theta,
                "centre": reading.centre,
                "imaging": reading.imaging,
                "labels": to_labels(lens.theta, reading.centre),
                "truths": np.array([lens.is_lens, lens.is_quasar], np.float32),
            }
            found.append(gather_findings(reading, fit) | truth)
        return {name: np.stack([row[name] for row in found]) for name in found[0]}

    def _lenses(
        self, rows: np.ndarray, rng: np.random.Generator, native: bool
    ) -> Iterator[SimulatedLens]:
        if self.source is None:
            lenses = simulate_lenses(len(rows), rng, self.drawn_from or self.priors, native=native)
        else:
            lenses = open_set(self.source).lenses(rows, Dice(self.priors, None, rng))
        jitter = 0 if self.is_built_in else JITTER
        return (replace(own, theta=rng.normal(own.theta, jitter)) for own in lenses)


def joined(parts: Iterable[Arrays], most: int) -> Arrays:
    """Shards of at most `most` rows in all as one set of arrays, without a second copy."""
    whole: Arrays = {}
    filled = 0
    for part in parts:
        for name, values in part.items():
            whole.setdefault(name, np.empty((most, *values.shape[1:]), values.dtype))
            whole[name][filled : filled + len(values)] = values
        filled += len(part["labels"])
    return {name: values[:filled] for name, values in whole.items()}


def train_reader(
    views: Arrays,
    settings: Training,
    seed: int,
    checkpoint: Checkpoint,
    device: str | None,
    start: Reader | None = None,
) -> tuple[Reader, History]:
    torch.manual_seed(seed)
    reader, count = start or Reader(settings.width), len(views["labels"])
    reader.faint_share = FAINT_SHARE
    if start is None:
        open_bounds = torch.tensor([[-np.inf, np.inf]] * DIMENSIONS)
        reader.estimator.support.fit(torch.tensor(views["labels"]).float(), open_bounds)
    feed = ViewFeed(names=numbered(count), arrays=views)
    shuffled = np.random.default_rng(seed).permutation(count)  # as simulations come by size
    held_out, rows = np.split(shuffled, [min(VALIDATION_VIEWS, count // 10)])
    return reader, _train(reader, feed, settings, seed, rows, held_out, checkpoint, device)


def train_fusion(findings: Arrays, *, seed: int) -> Fusion:
    """No row is held out: a few would pick an early epoch, whose noisy steps leave it biased."""
    torch.manual_seed(seed)
    fusion, rows = Fusion(), np.arange(len(findings["labels"]))
    feed = FindingsFeed(names=numbered(len(rows)), arrays=findings)
    fusion.network.fit_scales(feed.inputs(rows))
    _train(fusion, feed, FUSION, seed, rows, rows)
    return fusion


def learn_spreads(fusion: Fusion, findings: Arrays) -> None:
    rows = np.arange(len(findings["labels"]))
    batch = FindingsFeed(names=numbered(len(rows)), arrays=findings).inputs(rows)
    fusion.spreads.learn(findings, fusion.network.standard(batch))


def cross_validated(findings: Arrays, *, seed: int) -> tuple[torch.Tensor, np.ndarray]:
    """The widening that fusions need on lenses that they never saw, and such draws (N, S, 11).

    The draws have that widening, as a finished model's do.
    """
    rng, count = np.random.default_rng(seed), len(findings["theta"])
    folds = rng.permutation(count) % FOLDS == np.arange(FOLDS)[:, None]
    fusions = [train_fusion(taken(findings, ~unseen), seed=seed) for unseen in folds]

    def crossed(given: Arrays) -> np.ndarray:
        draws = np.empty((count, CROSSED_DRAWS, DIMENSIONS))
        for fusion, unseen in zip(fusions, folds, strict=True):
            draws[unseen] = fused_draws(fusion, taken(given, unseen), rng, CROSSED_DRAWS)
        return draws

    ways = findings | {"fitted": np.zeros(count)}, findings
    factors = np.array([widening_of(crossed(own), findings["theta"]) for own in ways])
    widening = torch.tensor(factors).float()
    for fusion in fusions:
        fusion.network.widening = widening
    return widening, crossed(findings)


def widening_of(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(11,): how much too narrow the draws are, or else 1."""
    scores = ndtri(((draws < truth[:, None]).sum(axis=1) + 0.5) / (draws.shape[1] + 1))
    variances = np.square(scores).mean(axis=0)
    by_group = np.bincount(GROUPS, variances) / np.bincount(GROUPS)
    return np.sqrt(by_group[GROUPS]).clip(1)


def taken(arrays: Arrays, rows: np.ndarray) -> Arrays:
    return {name: values[rows] for name, values in arrays.items()}


def _train(
    part: Reader | Fusion,
    feed: Feed,
    settings: Training,
    seed: int,
    rows: np.ndarray,
    validation_rows: np.ndarray,
    checkpoint: Checkpoint | None = None,
    device: str | None = "cpu",
) -> History:
    with training_hardware(settings.precision, device) as hardware:
        trainer = Trainer(part.network, part.estimator, feed, None, settings, seed, hardware)
        history = trainer.fit(rows, validation_rows, checkpoint)
    part.eval()
    return history


def fused_draws(
    fusion: Fusion, findings: Arrays, rng: np.random.Generator, draws: int = 500
) -> np.ndarray:
    """(N, draws, 11) parameters for stacked findings."""
    rows = np.arange(len(findings["centre"]))
    feed, parts = FindingsFeed(names=numbered(len(rows)), arrays=findings), []
    for batch in batches(rows, 64):
        noise = rng.standard_normal((len(batch), draws, DIMENSIONS + 2), np.float32)
        parts.append(fusion.draws(feed.inputs(batch), noise))
    return to_parameters(np.concatenate(parts), findings["centre"][:, None])
