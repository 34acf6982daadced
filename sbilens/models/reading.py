"""From what `train` was asked for to what a model learns from."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.data.feeds import Feed, as_array
from sbilens.data.given import Given
from sbilens.data.kinds import Kind, TrainingRequest
from sbilens.data.training_set import LEAST_LABELLED, TrainingSet
from sbilens.models.folder import check_model_folder
from sbilens.observations.options import ReadOptions
from sbilens.runtime import files
from sbilens.runtime.seeds import derive_seed
from sbilens.training.hardware import choose_device
from sbilens.training.settings import Part


def check_request(kind: type[Kind], part: Part, request: TrainingRequest) -> None:
    """Find the mistakes that can be found before any data are read."""
    if request.output:
        check_model_folder(request.output)
    choose_device(request.device)
    if part.training.alignment != "none" and part.training.alignment_weight and not request.target:
        raise ValueError(f"alignment: {part.training.alignment} needs a target. Give --target.")
    if isinstance(labelled := request.labelled, Path) and not kind.holds(labelled):
        raise ValueError(f"{labelled}: is no data set of {kind.name()}, as --labelled must be.")
    given = [request.target, request.labelled]
    if any(isinstance(own, Mapping) for own in given) and not kind.holds(Path("any.npz")):
        raise ValueError(f"{kind.name()}: take a target and labelled rows as files, not in memory.")
    if card := request.start and request.start.card:
        if card.architecture.method not in ("network", "chain"):
            raise ValueError(
                f"start: a {card.architecture.method} model cannot be trained further."
            )
        if card.inputs.kind != kind.name():
            raise ValueError(f"start: is a model of {card.inputs.kind}, and not of {kind.name()}.")


def read_training_set(kind: type[Kind], part: Part, request: TrainingRequest) -> TrainingSet:
    """The source, adapted to the target. Labelled rows serve as a target if there is no other."""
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


def identity_of(request: TrainingRequest) -> list[Any]:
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
