"""Training the whole chain: the network, then fits of fresh simulations, then their fusion."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.special import ndtri

from sbilens.data.feeds import Feed, batches, numbered
from sbilens.images.dataset import ImageData
from sbilens.images.lenses.findings import fit_reading, gather_findings
from sbilens.images.lenses.fusion import FindingsFeed, Fusion
from sbilens.images.lenses.labels import DIMENSIONS, GROUPS, to_labels, to_parameters
from sbilens.images.lenses.network.reading import Reader
from sbilens.images.lenses.simulation.cutouts import SimulatedLens, simulate_lenses
from sbilens.images.lenses.simulation.sets import labelled_lenses
from sbilens.images.lenses.training.examples import ViewFeed, training_examples
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import Checkpoint, History
from sbilens.training.hardware import training_hardware
from sbilens.training.settings import Training
from sbilens.training.trainer import Trainer

Arrays = dict[str, np.ndarray]

VALIDATION_VIEWS = 3000
FOLDS = 3


@dataclass(frozen=True)
class Shard:
    """Some lenses for one `purpose`: rows of a data set or, without one, fresh simulations."""

    purpose: str
    index: int
    rows: range
    seed: int
    source: Path | None = None

    def lenses(self) -> tuple[Iterator[SimulatedLens], np.random.Generator]:
        rng = np.random.default_rng(derive_seed(self.seed, self.purpose, self.index))
        if self.source is None:
            return simulate_lenses(len(self.rows), rng, native=self.purpose != "views"), rng
        return labelled_lenses(ImageData.read(self.source), np.array(self.rows), rng), rng


def shards(purpose: str, rows: range, size: int, seed: int, source: Path | None) -> list[Shard]:
    starts = enumerate(range(0, len(rows), size))
    return [Shard(purpose, i, rows[start : start + size], seed, source) for i, start in starts]


def shard_views(shard: Shard) -> Arrays:
    return training_examples(*shard.lenses())


def shard_findings(reader: Reader, shard: Shard) -> Arrays:
    return simulated_findings(reader, shard.lenses()[0])


def simulated_findings(reader: Reader, lenses: Iterable[SimulatedLens]) -> Arrays:
    """Stacked findings, with the truth beside them. Cutouts that `infer` refuses are left out."""
    rows = []
    for lens in lenses:
        try:
            reading = reader.read(lens.frames)
        except ValueError:
            continue
        truth = {
            "theta": lens.theta,
            "centre": reading.centre,
            "labels": to_labels(lens.theta, reading.centre),
            "truths": np.array([lens.is_lens, lens.is_quasar], np.float32),
            "seeing": np.array(lens.fwhm),
        }
        rows.append(gather_findings(reading, fit_reading(reading)) | truth)
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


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
    views: Arrays, *, epochs: int, seed: int, checkpoint: Checkpoint | None = None
) -> tuple[Reader, History]:
    torch.manual_seed(seed)
    reader, count = Reader(), len(views["labels"])
    open_bounds = torch.tensor([[-np.inf, np.inf]] * DIMENSIONS)
    reader.estimator.support.fit(torch.tensor(views["labels"]).float(), open_bounds)
    settings = Training(epochs=epochs, batch_size=192, learning_rate=2.5e-3, weight_decay=0.1)
    feed = ViewFeed(names=numbered(count), arrays=views)
    train = partial(_train, reader, feed, settings, seed, checkpoint)
    return reader, train(held_out=min(VALIDATION_VIEWS, count // 10))


def train_fusion(findings: Arrays, *, seed: int) -> Fusion:
    torch.manual_seed(seed)
    fusion, count = Fusion(), len(findings["labels"])
    feed = FindingsFeed(names=numbered(count), arrays=findings)
    fusion.network.fit_scales(feed.inputs(np.arange(count)))
    settings = Training(
        epochs=20, batch_size=128, learning_rate=1e-2, weight_decay=0.7, precision="single"
    )
    _train(fusion, feed, settings, seed, None, held_out=count // 20 + 1)
    return fusion


def cross_widening(findings: Arrays, *, seed: int) -> np.ndarray:
    """(11,): how much too narrow a fusion is on lenses that it was not trained on, or else 1."""
    rng = np.random.default_rng(seed)
    folds, scores = rng.permutation(len(findings["theta"])) % FOLDS, []
    for fold in range(FOLDS):
        fusion = train_fusion(taken(findings, folds != fold), seed=seed)
        unseen = taken(findings, folds == fold)
        draws = fused_draws(fusion, unseen, rng, 200)
        ranks = (draws < unseen["theta"][:, None]).sum(axis=1)
        scores.append(ndtri((ranks + 0.5) / (draws.shape[1] + 1)))
    variances = np.square(np.concatenate(scores)).mean(axis=0)
    by_group = np.bincount(GROUPS, variances) / np.bincount(GROUPS)
    return np.sqrt(by_group[GROUPS]).clip(1)


def taken(arrays: Arrays, rows: np.ndarray) -> Arrays:
    return {name: values[rows] for name, values in arrays.items()}


def _train(
    part: Reader | Fusion,
    feed: Feed,
    settings: Training,
    seed: int,
    checkpoint: Checkpoint | None,
    *,
    held_out: int,
) -> History:
    rows = np.arange(len(feed))
    with training_hardware(settings.precision) as hardware:
        trainer = Trainer(part.network, part.estimator, feed, None, settings, seed, hardware)
        history = trainer.fit(rows[held_out:], rows[:held_out], checkpoint)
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
