"""`sbilens train`: from a labelled source, and perhaps an unlabelled target, to a model."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import cast

import numpy as np
import torch

from sbilens.data.training_set import TrainingSet
from sbilens.embeddings.base import Embedding
from sbilens.experiments.experiment import Experiment, ImagePart, Part
from sbilens.experiments.loading import load_experiment
from sbilens.images.training_set import image_training_set
from sbilens.models.finishing import finish
from sbilens.models.folder import check_model_folder, save_model
from sbilens.models.inputs import simulated_kind
from sbilens.models.model import Card, Model
from sbilens.models.neural import NeuralModel
from sbilens.observations.options import ReadOptions
from sbilens.runtime import files
from sbilens.runtime.seeds import derive_seed
from sbilens.sightlines.count_model import MatchingModel
from sbilens.sightlines.feed import SightlineFeed
from sbilens.sightlines.training_set import sightline_training_set
from sbilens.training.checkpoint import Checkpoint
from sbilens.training.hardware import Hardware, training_hardware
from sbilens.training.settings import MATCHING_RECIPES, Training
from sbilens.training.trainer import Trainer, split_rows

log = logging.getLogger(__name__)

PRIOR_DRAWS = 50_000
SCALE_ROWS = 512


def train(
    experiment: Experiment | Path | str,
    *,
    source: Path | str,
    output: Path | str,
    target: Path | str | None = None,
    overrides: Sequence[str] = (),
    options: ReadOptions | None = None,
    network: Embedding | None = None,
) -> Model:
    """Train a model on `source` and write it to the folder `output`.

    Args:
        experiment: A built-in name or a YAML file. Its part for the source's kind is used.
        source: Simulated images or sightlines, or a folder that deeplenstronomy wrote.
        target: Anything that `infer` reads. Its labels and true conditions are never used.
        overrides: Settings as `key=value`.
        options: How to read a target of real observations.
        network: An embedding network of your own, in place of the recipe's.

    A killed training resumes from its last epoch when it is called again in the same way.
    """
    experiment, source = load_experiment(experiment, overrides), Path(source)
    kind = simulated_kind(source)
    if kind is None:
        raise ValueError(f"{source}: is not a labelled data set. Make one with `sbilens simulate`.")
    part = experiment.part(kind)
    return train_part(
        part,
        part.training,
        source,
        Path(target) if target else None,
        Path(output),
        experiment.seed,
        options,
        network,
    )


def train_part(
    part: Part,
    training: Training,
    source: Path,
    target: Path | None,
    output: Path,
    seed: int,
    options: ReadOptions | None = None,
    network: Embedding | None = None,
) -> Model:
    """`train`, for one part of an experiment under the given training settings."""
    check_model_folder(output)
    settings, options = training.resolved(part.kind), options or ReadOptions()
    aligning = settings.alignment != "none" and settings.alignment_weight > 0
    if aligning and target is None and training.alignment != "none":
        raise ValueError(f"alignment: {settings.alignment} needs a target. Give --target.")
    data = (
        image_training_set(part, settings, source, target, options, seed)
        if isinstance(part, ImagePart)
        else sightline_training_set(part, settings, source, target, options, seed)
    )
    card = Card(
        instrument=data.instrument,
        parameters=data.source.parameters,
        bounds=np.where(np.isfinite(data.bounds), data.bounds, np.array(None)).tolist(),
        training=settings,
        seed=seed,
        own_network=network is not None,
    )
    model: Model
    if settings.recipe in MATCHING_RECIPES:
        model = MatchingModel.fit(card, _priors(data, card), cast(SightlineFeed, data.source))
        save_model(model, output)
        return model
    card.aligned = aligning and data.target is not None
    model = NeuralModel(card, _priors(data, card), network)
    stamps = [files.stamp(path) for path in (source, target) if path]
    checkpoint = Checkpoint(
        files.hidden_sibling(output, "checkpoint"),
        str(derive_seed(files.code_digest(), card.model_dump_json(), options, stamps)),
    )
    with (
        training_hardware(settings.precision) as hardware,
        files.claimed(output) if hardware.rank == 0 else nullcontext(),
        files.explaining_full_disk(output),
        torch.random.fork_rng([]),
    ):
        _fit(model, data, hardware, checkpoint, output)
    return model


def _fit(
    model: NeuralModel, data: TrainingSet, hardware: Hardware, checkpoint: Checkpoint, output: Path
) -> None:
    card = model.card
    rows, held_out = split_rows(data.source, card.training.validation_fraction, card.seed)
    sample = np.random.default_rng(card.seed).permutation(rows)[:SCALE_ROWS]
    model.network.fit_scales(data.source.examples(sample, card.seed)[0])
    model.estimator.support.fit(
        torch.from_numpy(data.theta[rows]).float(), torch.from_numpy(data.bounds)
    )
    trainer = Trainer(
        model.network, model.estimator, data.source, data.target, card.training, card.seed, hardware
    )
    card.history = trainer.fit(rows, held_out, checkpoint)
    finish(model, data, rows, held_out)
    if hardware.rank == 0:
        save_model(model, output)
        checkpoint.path.unlink(missing_ok=True)
        log.info(
            "Wrote %s: validation loss %.3f, calibration on held-out simulations: %s.",
            output,
            min(epoch["validation_loss"] for epoch in card.history),
            card.calibration_verdict,
        )
        for doubt in card.doubts():
            log.warning(doubt)


def _priors(data: TrainingSet, card: Card) -> dict[str, torch.Tensor]:
    generator = np.random.default_rng(derive_seed(card.seed, "prior"))
    prior = generator.permutation(data.labels)[:PRIOR_DRAWS]
    if card.training.interim_prior == "nominal" and data.nominal_prior:
        prior = generator.normal(*data.nominal_prior, size=(PRIOR_DRAWS, 1))
    arrays = {"prior_samples": prior, "natural_samples": data.natural_samples}
    return {
        name: torch.from_numpy(values).float()
        for name, values in arrays.items()
        if values is not None
    }
