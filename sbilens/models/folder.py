"""A model's folder: model.json, weights.safetensors and a page about it. Nothing in it is code."""

import json
from pathlib import Path

import safetensors.torch
from pydantic import ValidationError
from torch import nn

from sbilens.data.architecture import Architecture
from sbilens.data.kinds import Kind
from sbilens.models import format_1
from sbilens.models.card import Card
from sbilens.models.model import Model
from sbilens.models.neural import NeuralModel
from sbilens.models.page import model_sections
from sbilens.reports.page import PAGE_MARK, write_page
from sbilens.runtime import files
from sbilens.runtime.ownership import is_ours

CARD, WEIGHTS, PAGE = "model.json", "weights.safetensors", "model.html"
CARD_MARK = r'^{\s*"format_version": \d+,\s*"(inputs|instrument)"'
BUILT_IN_FOLDER = Path(__file__).parent / "builtin"
DAMAGE = (
    json.JSONDecodeError,
    ValidationError,
    AttributeError,
    KeyError,
    safetensors.SafetensorError,
)


def check_model_folder(folder: Path) -> None:
    """Refuse a path that holds anything but an earlier model."""
    if not folder.exists():
        return
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else None
    if names and is_ours(folder / PAGE, PAGE_MARK):
        names.remove(PAGE)
    if names != set() and (names != {CARD, WEIGHTS} or not is_ours(folder / CARD, CARD_MARK)):
        raise files.foreign_output(folder, "just a model")


def save_model(model: Model, folder: Path | str) -> None:
    """Write a model as a folder that `load_model` opens, with a page on how it was trained."""
    check_model_folder(folder := Path(folder))
    with files.atomic_path(folder) as draft:
        draft.mkdir()
        (draft / CARD).write_text(model.card.model_dump_json(indent=2) + "\n", encoding="utf-8")
        tensors = {name: value.contiguous().clone() for name, value in model.state().items()}
        (draft / WEIGHTS).write_bytes(safetensors.torch.save(tensors))
        write_page(draft / PAGE, f"Model: {folder.name}", model_sections(model.card))


def model_class(kind: Kind, architecture: Architecture) -> type[Model]:
    return NeuralModel if architecture.method == "network" else kind.own_model(architecture.method)


def load_model(folder: Path | str, *, network: nn.Module | None = None) -> Model:
    """Open a model on the CPU, from its folder or by a built-in name, `lens` or `kappa`.

    A model's folder of that name wins. One that was trained with a network of your own needs a new
    instance of that network.
    """
    folder = model_folder(folder)
    try:
        stored = json.loads((folder / CARD).read_bytes())
        files.check_version(folder / CARD, version := stored.get("format_version"))
        tensors = safetensors.torch.load_file(folder / WEIGHTS)
        if version == 1:
            stored, tensors = format_1.upgraded_card(stored), format_1.upgraded_tensors(tensors)
        if version == 2 and stored["architecture"]["method"] == "conditioned":
            stored["inputs"] = {"kind": "kappa", "prior": {"lenses": None}}
        card = Card.model_validate(stored)
        if card.architecture.network == "own" and network is None:
            raise LookupError("needs its own network. Pass it to load_model in Python.")
        model = model_class(card.inputs, card.architecture)
        try:
            return model.load(card, tensors, network)
        except RuntimeError as error:  # torch's, for weights of other names or shapes
            raise KeyError(str(error).splitlines()[0]) from None
    except DAMAGE as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{folder}: is damaged ({cause}). Copy or train it again.") from None
    except LookupError as error:
        raise ValueError(f"{folder}: {error}") from None


def model_folder(name: Path | str) -> Path:
    """The folder that `load_model` opens."""
    folder = Path(name)
    if (folder / CARD).is_file():
        return folder
    built_in = {card.parent.name: card.parent for card in BUILT_IN_FOLDER.glob(f"*/{CARD}")}
    inside = [str(card.parent) for card in sorted(folder.glob(f"*/{CARD}"))]
    if str(name) in built_in and not inside and not (folder / WEIGHTS).exists():
        return built_in[str(name)]
    choices = inside or ["a folder that `sbilens train` wrote", *sorted(built_in)]
    raise ValueError(f"{folder}: has no {CARD}. Choose {' or '.join(choices)}.")
