"""From a training set to a stored model."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from sbilens import __version__
from sbilens.data.architecture import Architecture
from sbilens.data.kinds import Kind, TrainingRequest
from sbilens.data.training_set import TrainingSet
from sbilens.embeddings.base import Embedding
from sbilens.embeddings.context import data_and_context
from sbilens.embeddings.plain import count_features
from sbilens.models.card import Card
from sbilens.models.finishing import finish
from sbilens.models.folder import model_class, save_model
from sbilens.models.labelled import learn_from_labels, learn_from_set
from sbilens.models.model import Model
from sbilens.models.neural import NeuralModel
from sbilens.models.reading import check_request, identity_of, read_training_set
from sbilens.models.target import judge_on_target
from sbilens.runtime import files
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import Checkpoint
from sbilens.training.hardware import training_hardware
from sbilens.training.settings import Part, Training
from sbilens.training.trainer import Trainer, split_rows

log = logging.getLogger(__name__)

PRIOR_DRAWS = 50_000
NETWORK_RECIPES = ("default", "paper")


def train_model(
    kind: type[Kind], part: Part, request: TrainingRequest, network: nn.Module | None = None
) -> Model:
    """Train any kind's model, and write its folder if the request names one."""
    check_request(kind, part, request)
    part = part.model_copy(update={"training": part.resolved(part.training)})
    if network is None and (model := _own_model(kind, part, request)):
        return model
    data = read_training_set(kind, part, request)
    # Without a shape, a part sizes itself for a network that it did not choose.
    inherited = request.start and request.start.card.architecture.options.get("summarise", True)
    shape = None if network is not None or inherited else data.kind.shape
    return fit_model(data, part.sized_for(len(data.source), shape), request, network)


def _own_model(kind: type[Kind], part: Part, request: TrainingRequest) -> Model | None:
    """That of a kind which trains in stages of its own."""
    if (model := kind.fit(part, request)) is None:
        return None
    if request.labelled is not None:
        if request.output:  # so that a fault in the labelled rows loses no training
            save_model(model, request.output)
        learn_from_set(model, cast(Path, request.labelled), request.seed, request.workers or 1)
    return _kept(model, request.output)


def provenance(seed: int, settings: Training) -> dict[str, Any]:
    """What every card says of its making."""
    return {"version": __version__, "seed": seed, "training": settings.model_dump()}


def fit_model(
    data: TrainingSet, part: Part, request: TrainingRequest, network: nn.Module | None = None
) -> Model:
    """Train under `part.training`, whose recipe is filled in.

    A killed training resumes if it has an output, and the same inputs.
    """
    settings, seed, output = part.training, request.seed, request.output
    card = Card(
        inputs=data.kind,
        parameters=data.source.parameters,
        bounds=np.where(np.isfinite(data.bounds), data.bounds, np.array(None)).tolist(),
        architecture=_architecture(data, part, network),
        adaptation=data.adaptation,
        provenance=provenance(seed, settings),
    )
    priors = _priors(data, settings, seed)
    if card.architecture.method != "network":
        own = model_class(card.inputs, card.architecture).fit(card, priors, data)
        _judge_on_target(own, data, request)
        return _kept(own, output)
    aligning = settings.alignment != "none" and settings.alignment_weight > 0
    card.aligned = aligning and data.target is not None
    model = _continued(request.start, card, priors) if request.start else None
    model = model or NeuralModel(card, priors, network, seed=seed)
    checkpoint = None
    if output:
        identity = [card.model_dump(mode="json"), identity_of(request)]
        checkpoint = Checkpoint(
            files.hidden_sibling(output, "checkpoint"), files.fingerprint(identity)
        )
    with (
        training_hardware(settings.precision, request.device) as hardware,
        files.claimed(output) if output and hardware.rank == 0 else nullcontext(),
        files.explaining_full_disk(output) if output else nullcontext(),
        torch.random.fork_rng([]),
    ):
        further = request.start is not None
        seen = model.was_trained_on(data.theta) if further else None
        rows, held_out = split_rows(data.source, settings.validation_fraction, seed, seen)
        trainer = Trainer(
            model.network, model.guide, data.source, data.target, settings, seed, hardware
        )
        if not further:
            trainer.start(rows, data.bounds, held_out)
        history = trainer.fit(rows, held_out, checkpoint, further=further)
        card.provenance["history"] = [*(request.start.card.history if further else ()), *history]
        finish(model, data, settings, seed, rows, held_out)
        _judge_on_target(model, data, request)
        if hardware.rank == 0:
            _kept(model, output)
            if checkpoint:
                checkpoint.path.unlink(missing_ok=True)
    return model


def _judge_on_target(model: Model, data: TrainingSet, request: TrainingRequest) -> None:
    if data.labelled is not None:
        learn_from_labels(model, data.labelled, request.seed)
    elif request.target is not None:
        judge_on_target(model, data.target, request.seed)


def _continued(start: NeuralModel, card: Card, priors: dict[str, torch.Tensor]) -> NeuralModel:
    old = start.card
    for what, before, now in [
        ("shape", old.inputs.shape, card.inputs.shape),
        ("parameters", old.parameters, card.parameters),
        ("context", old.inputs.context_names, card.inputs.context_names),
        ("bounds", old.bounds, card.bounds),
    ]:
        if before != now:
            raise ValueError(f"start: has the {what} {before}, and the source has {now}.")
    card.aligned |= old.aligned
    return start.continued(card, priors)


def _architecture(data: TrainingSet, part: Part, network: nn.Module | None) -> Architecture:
    settings, features = part.training, None
    if network is not None and not isinstance(network, Embedding):
        rows = data.source.usable_rows()[:3]
        features = count_features(network, data_and_context(data.source.inputs(rows))[0], len(rows))
    return Architecture(
        method="network" if settings.recipe in NETWORK_RECIPES else settings.recipe,
        network=settings.network if network is None else "own",
        features=features,
        options=part.network_options(),
        **settings.model_dump(include={"width", "dropout", "estimator"}),
    )


def _priors(data: TrainingSet, settings: Training, seed: int) -> dict[str, torch.Tensor]:
    generator = np.random.default_rng(derive_seed(seed, "prior"))
    prior = generator.permutation(data.labels)[:PRIOR_DRAWS]
    if settings.interim_prior == "nominal" and data.nominal_prior:
        prior = generator.normal(*data.nominal_prior, size=(PRIOR_DRAWS, 1))
    arrays = {"prior_samples": prior, "natural_samples": data.natural_samples}
    return {
        name: torch.from_numpy(values).float()
        for name, values in arrays.items()
        if values is not None
    }


def _kept(model: Model, output: Path | None) -> Model:
    """The model, once it is saved and announced."""
    card = model.card
    losses = [epoch.get("best_loss", epoch["validation_loss"]) for epoch in card.history]
    if output:
        save_model(model, output)
    log.info(
        "%s: %scalibration: %s.",
        f"Wrote {output}" if output else "Trained",
        f"validation loss {min(losses):.3f}, " if losses else "",
        card.calibration_verdict,
    )
    for doubt in card.doubts():
        log.warning("%s: %s", output or "The model", doubt)
    return model
