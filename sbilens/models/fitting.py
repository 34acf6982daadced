"""From a training set to a stored model."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Any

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
from sbilens.models.folder import check_model_folder, model_class, save_model
from sbilens.models.model import Model
from sbilens.models.neural import NeuralModel
from sbilens.runtime import files
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import Checkpoint
from sbilens.training.hardware import choose_device, training_hardware
from sbilens.training.settings import Part, Training
from sbilens.training.trainer import Trainer, split_rows

log = logging.getLogger(__name__)

PRIOR_DRAWS = 50_000
SCALE_ROWS = 512
NETWORK_RECIPES = ("default", "paper")


def train_model(
    kind: type[Kind], part: Part, request: TrainingRequest, network: nn.Module | None = None
) -> Model:
    """Train any kind's model, and write its folder."""
    source, target, output = request.source, request.target, request.output
    check_model_folder(output)
    choose_device(request.device)  # a mistake is found before the data are read
    if part.training.alignment != "none" and part.training.alignment_weight and target is None:
        raise ValueError(f"alignment: {part.training.alignment} needs a target. Give --target.")
    part = part.model_copy(update={"training": part.resolved(part.training)})
    if network is None and (model := kind.fit(part, request)) is not None:
        save_model(model, output)
        _announce(model.card, output)
        return model
    if source is None:
        raise ValueError("source: give --source, a set that `sbilens simulate` made or your own.")
    data = kind.training_set(part, source, target, request.options, request.seed)
    identity = [repr(request.options), [files.stamp(path) for path in (source, target) if path]]
    return fit_model(
        data,
        part.sized_for(len(data.source)),
        output,
        seed=request.seed,
        identity=identity,
        network=network,
        device=request.device,
    )


def provenance(seed: int, settings: Training) -> dict[str, Any]:
    """What every card says of its making."""
    return {"version": __version__, "seed": seed, "training": settings.model_dump()}


def fit_model(
    data: TrainingSet,
    part: Part,
    output: Path,
    *,
    seed: int,
    identity: Any = None,
    network: nn.Module | None = None,
    device: str | None = None,
) -> Model:
    """Train under `part.training`, whose recipe is filled in, and write the folder `output`.

    A killed training resumes if `identity`, which stands for the data, is the same.
    """
    settings = part.training
    aligning = settings.alignment != "none" and settings.alignment_weight > 0
    card = Card(
        inputs=data.kind,
        parameters=data.source.parameters,
        bounds=np.where(np.isfinite(data.bounds), data.bounds, np.array(None)).tolist(),
        architecture=_architecture(data, part, network),
        provenance=provenance(seed, settings),
    )
    if card.architecture.method != "network":
        priors = _priors(data, settings, seed)
        own = model_class(card.inputs, card.architecture).fit(card, priors, data)
        save_model(own, output)
        return own
    card.aligned = aligning and data.target is not None
    model = NeuralModel(card, _priors(data, settings, seed), network, seed=seed)
    checkpoint = Checkpoint(
        files.hidden_sibling(output, "checkpoint"),
        files.fingerprint([card.model_dump(mode="json"), identity]),
    )
    with (
        training_hardware(settings.precision, device) as hardware,
        files.claimed(output) if hardware.rank == 0 else nullcontext(),
        files.explaining_full_disk(output),
        torch.random.fork_rng([]),
    ):
        rows, held_out = split_rows(data.source, settings.validation_fraction, seed)
        sample = np.random.default_rng(seed).permutation(rows)[:SCALE_ROWS]
        model.network.fit_scales(data.source.examples(sample, seed)[0])
        if aligning and data.target is not None:
            others = np.random.default_rng(seed).permutation(data.target.usable_rows())
            model.network.cover_scales(data.target.inputs(others[:SCALE_ROWS]))
        model.estimator.support.fit(
            torch.from_numpy(data.theta[rows]).float(), torch.from_numpy(data.bounds)
        )
        trainer = Trainer(
            model.network, model.estimator, data.source, data.target, settings, seed, hardware
        )
        card.provenance["history"] = trainer.fit(rows, held_out, checkpoint)
        finish(model, data, settings, seed, rows, held_out)
        if hardware.rank == 0:
            save_model(model, output)
            checkpoint.path.unlink(missing_ok=True)
            _announce(card, output)
    return model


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


def _announce(card: Card, output: Path) -> None:
    losses = [epoch["validation_loss"] for epoch in card.history]
    log.info(
        "Wrote %s: %scalibration on held-out simulations: %s.",
        output,
        f"validation loss {min(losses):.3f}, " if losses else "",
        card.calibration_verdict,
    )
    for doubt in card.doubts():
        log.warning("%s: %s", output, doubt)
