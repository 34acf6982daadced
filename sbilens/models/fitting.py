"""From a training set to a stored model."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from sbilens import __version__
from sbilens.data.architecture import Architecture
from sbilens.data.feeds import Feed, as_array
from sbilens.data.given import Given
from sbilens.data.kinds import Kind, TrainingRequest
from sbilens.data.training_set import LEAST_LABELLED, TrainingSet
from sbilens.embeddings.base import Embedding
from sbilens.embeddings.context import data_and_context
from sbilens.embeddings.plain import count_features
from sbilens.models.card import Card
from sbilens.models.finishing import finish
from sbilens.models.folder import check_model_folder, model_class, save_model
from sbilens.models.labelled import learn_from_labels
from sbilens.models.model import Model
from sbilens.models.neural import NeuralModel
from sbilens.models.target import judge_on_target
from sbilens.observations.options import ReadOptions
from sbilens.runtime import files
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import Checkpoint
from sbilens.training.hardware import choose_device, training_hardware
from sbilens.training.settings import Part, Training
from sbilens.training.trainer import Trainer, split_rows

log = logging.getLogger(__name__)

PRIOR_DRAWS = 50_000
NETWORK_RECIPES = ("default", "paper")


def train_model(
    kind: type[Kind], part: Part, request: TrainingRequest, network: nn.Module | None = None
) -> Model:
    """Train any kind's model, and write its folder if the request names one."""
    if request.output:
        check_model_folder(request.output)
    choose_device(request.device)  # a mistake is found before the data are read
    if part.training.alignment != "none" and part.training.alignment_weight and not request.target:
        raise ValueError(f"alignment: {part.training.alignment} needs a target. Give --target.")
    if isinstance(labelled := request.labelled, Path) and not kind.holds(labelled):
        raise ValueError(f"{labelled}: is no data set of {kind.name()}, as --labelled must be.")
    part = part.model_copy(update={"training": part.resolved(part.training)})
    if network is None and (model := _own_model(kind, part, request)):
        return model
    data = _training_set(kind, part, request)
    options = request.start.card.architecture.options if request.start else {"summarise": False}
    shape = None if network is not None or options.get("summarise", True) else data.kind.shape
    return fit_model(data, part.sized_for(len(data.source), shape), request, network)


def _own_model(kind: type[Kind], part: Part, request: TrainingRequest) -> Model | None:
    """That of a kind which trains in stages of its own."""
    if kind.fit.__func__ is not Kind.fit.__func__ and (request.galaxies or request.start):  # type: ignore[attr-defined]
        raise ValueError(f"{kind.name()}: takes neither galaxies nor a model to start from.")
    if (model := kind.fit(part, request)) is None:
        return None
    if request.labelled is not None:
        if request.output:  # so that a fault in the labelled rows loses no training
            save_model(model, request.output)
        labelled = _labelled(model.card.inputs, request.labelled, model.parameters)
        learn_from_labels(model, labelled, request.seed, request.workers or 1)
    return _kept(model, request.output)


def _training_set(kind: type[Kind], part: Part, request: TrainingRequest) -> TrainingSet:
    if request.source is None:
        raise ValueError("source: give --source, a set that `sbilens simulate` made or your own.")
    source: Any = request.source
    target: Any = request.target or request.labelled
    options = request.options
    if request.galaxies and (target is None or kind.holds(target)):
        options = ReadOptions()  # they are the galaxies' alone
    data = kind.training_set(part, source, target, options, request.seed)
    if request.labelled is not None:
        labelled = _labelled(data.kind, request.labelled, data.source.parameters)
        data = replace(data, labelled=labelled)
    return data.kind.adapted(data, part.training, request)


def _labelled(kind: Kind, given: Any, parameters: tuple[str, ...]) -> Feed:
    feed = kind.read_simulated(given, parameters)
    if feed.theta is None:
        raise ValueError(f"labelled: needs the true {', '.join(parameters)} of each row.")
    unusable = ~np.isfinite(feed.theta).all(axis=1)
    feed = replace(feed, unusable=unusable if feed.unusable is None else unusable | feed.unusable)
    if (count := len(feed.usable_rows())) < LEAST_LABELLED:
        raise ValueError(f"labelled: has {count} usable rows, and {LEAST_LABELLED} are needed.")
    return feed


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
        identity = [card.model_dump(mode="json"), _identity(request)]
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
            trainer.start(rows, data.bounds)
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


def _continued(start: Model, card: Card, priors: dict[str, torch.Tensor]) -> NeuralModel:
    old = start.card
    if not isinstance(start, NeuralModel) or old.architecture.method != "network":
        raise ValueError(f"start: the {old.architecture.method} model cannot be trained further.")
    for what, before, now in [
        (
            "observations",
            (old.inputs.kind, old.inputs.shape),
            (card.inputs.kind, card.inputs.shape),
        ),
        ("parameters", old.parameters, card.parameters),
        ("context", old.inputs.context_names, card.inputs.context_names),
        ("bounds", old.bounds, card.bounds),
    ]:
        if before != now:
            raise ValueError(f"start: has the {what} {before}, and the source has {now}.")
    card.aligned |= old.aligned
    return start.continued(card, priors)


def _identity(request: TrainingRequest) -> list[Any]:
    """What stands for the inputs of a training."""

    def stamp(given: Given) -> Any:
        if isinstance(given, Path):
            return files.stamp(given)
        parts = (
            stamp(v) if isinstance(v, Mapping) else as_array(v).tobytes() for v in given.values()
        )
        return f"{derive_seed(*parts):x}"

    inputs = [request.source, request.target, request.labelled, *request.galaxies]
    weights = [request.start.state()] if request.start else []
    return [repr(request.options), *(stamp(own) for own in (*inputs, *weights) if own)]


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
