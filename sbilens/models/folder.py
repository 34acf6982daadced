"""A model's folder: model.json and weights.safetensors. Nothing in it is code."""

import json
from pathlib import Path

import safetensors.torch
from pydantic import ValidationError

from sbilens.embeddings.base import Embedding
from sbilens.models.model import Card, Model
from sbilens.models.neural import NeuralModel
from sbilens.runtime import files
from sbilens.sightlines.count_model import MatchingModel
from sbilens.training.checkpoint import under
from sbilens.training.settings import MATCHING_RECIPES

CARD, WEIGHTS = "model.json", "weights.safetensors"


def check_model_folder(folder: Path) -> None:
    """Refuse a path that holds anything but an earlier model."""
    if not folder.exists():
        return
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else None
    if names != set() and (
        names != {CARD, WEIGHTS} or b'"instrument"' not in (folder / CARD).read_bytes()
    ):
        raise files.foreign_output(folder, "just a model")


def save_model(model: Model, folder: Path) -> None:
    check_model_folder(folder)
    with files.atomic_path(folder) as draft:
        draft.mkdir()
        (draft / CARD).write_text(model.card.model_dump_json(indent=2) + "\n", encoding="utf-8")
        tensors = {name: value.contiguous().clone() for name, value in model.state().items()}
        (draft / WEIGHTS).write_bytes(safetensors.torch.save(tensors))


def load_model(folder: Path | str, *, network: Embedding | None = None) -> Model:
    """Open a model on the CPU. One trained with a network of your own needs that network again."""
    folder = Path(folder)
    if not (folder / CARD).is_file():
        inside = [str(card.parent) for card in sorted(folder.glob(f"*/{CARD}"))]
        fix = (
            f"Choose {' or '.join(inside)}."
            if inside
            else "Give a folder that `sbilens train` wrote."
        )
        raise ValueError(f"{folder}: has no {CARD}. {fix}")
    try:
        stored = json.loads((folder / CARD).read_bytes())
        files.check_version(folder / CARD, stored.get("format_version"))
        card = Card.model_validate(stored)
        if card.own_network and network is None:
            raise ValueError(f"{folder}: needs its own network. Pass it to load_model in Python.")
        tensors = safetensors.torch.load_file(folder / WEIGHTS)
        tensors = {
            name.replace("density.output.", "density.net.").replace("density.flow.", "density."): v
            for name, v in tensors.items()
        }
        if card.training.recipe in MATCHING_RECIPES:
            return MatchingModel(card, tensors)
        model = NeuralModel(
            card, {k: v for k, v in tensors.items() if not k.startswith("net/")}, network
        )
        if card.training.refine:
            model.estimator.add_adjustment(card.seed)
        model.net.load_state_dict(under("net/", tensors))
    except (
        json.JSONDecodeError,
        ValidationError,
        AttributeError,
        safetensors.SafetensorError,
        RuntimeError,
    ) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{folder}: is damaged ({cause}). Copy or train it again.") from None
    return model
