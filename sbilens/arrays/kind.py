"""Vectors or images of any shape, from a simulator of the user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from sbilens.arrays.dataset import read_arrays, rows_of
from sbilens.arrays.part import ArrayPart
from sbilens.data.architecture import Architecture
from sbilens.data.feeds import ArrayFeed, as_array, numbered, shaped
from sbilens.data.given import Given
from sbilens.data.kinds import Kind, TrainingRequest
from sbilens.data.training_set import TrainingSet
from sbilens.embeddings.arrays import PlainValues, array_network
from sbilens.embeddings.base import Embedding
from sbilens.observations.options import ReadOptions


class ArrayKind(Kind):
    """`x_shape` is the shape of one observation."""

    kind: Literal["arrays"] = "arrays"
    x_shape: tuple[int, ...]

    part: ClassVar = ArrayPart

    @classmethod
    def holds(cls, path: Path) -> bool:
        return path.suffix.lower() == ".npz"

    @classmethod
    def training_set(
        cls, part: ArrayPart, source: Given, target: Given | None, options: ReadOptions, seed: int
    ) -> TrainingSet:
        options.refuse_others((), "arrays")
        feed, context_names, bounds = read_arrays(source, role="source")
        name = source if isinstance(source, Path) else "source"
        if feed.theta is None:
            raise ValueError(f"{name}: has no `theta`. Save the labels under that name.")
        if feed.unusable is not None and feed.unusable.any():
            # Leaving them out is a selection, which only the user can judge.
            raise ValueError(
                f"{name}: {feed.unusable.sum()} rows have a NaN or an infinity, the first being "
                f"row {feed.unusable.argmax()}. Remove or fill them."
            )
        kind, unlabelled = cls(x_shape=feed.x.shape[1:], context_names=context_names), None
        if isinstance(target, Path):
            unlabelled = kind.read([target], options)[0].unlabelled()
        elif target is not None:
            unlabelled = kind._read(target, (), "target").unlabelled()
        return TrainingSet(kind, feed, bounds, target=unlabelled)

    def adapted(self, data: TrainingSet, settings: Any, request: TrainingRequest) -> TrainingSet:
        data = super().adapted(data, settings, request)
        if data.target is None or not settings.match_conditions:
            return data
        from sbilens.arrays.adaptation import adapted_arrays

        if request.target is None:  # the labelled rows stood in for one, and must count once
            alone = adapted_arrays(replace(data, target=None), settings, request.seed)
            return replace(alone, target=data.target)
        return adapted_arrays(data, settings, request.seed)

    def build_network(self, architecture: Architecture) -> Embedding:
        if architecture.network != "default":
            raise ValueError(f"network: arrays have no {architecture.network} network.")
        if not architecture.options.get("summarise", True):
            return PlainValues(self.x_shape, len(self.context_names))
        return array_network(self.x_shape, width=architecture.width, dropout=architecture.dropout)

    def feed(self, observations: np.ndarray | Tensor) -> ArrayFeed:
        x = shaped("`x`", rows_of("x", as_array(observations)), self.x_shape)
        return ArrayFeed(names=numbered(len(x)), x=x)

    def read_simulated(self, path: Given, parameters: Sequence[str] = ()) -> ArrayFeed:
        return self._read(path, parameters, "labelled")

    def read_given(self, model: Any, arrays: Mapping[str, Any]) -> ArrayFeed:
        return self._read(arrays, model.parameters, "inputs")

    def _read(self, given: Given, parameters: Sequence[str], role: str) -> ArrayFeed:
        feed = read_arrays(given, parameters or None, self.context_names, role=role)[0]
        shaped(f"{given if isinstance(given, Path) else role}: `x`", feed.x, self.x_shape)
        return feed

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x_shape

    def statistics(self, data: Tensor) -> dict[str, Tensor]:
        low, high = torch.aminmax(data.flatten(1), dim=1)
        return {"least value": low, "greatest value": high}
