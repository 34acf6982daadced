"""Vectors or images of any shape, from a simulator of the user's own."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from sbilens.arrays.dataset import read_arrays, rows_of
from sbilens.arrays.part import ArrayPart
from sbilens.data.architecture import Architecture
from sbilens.data.feeds import ArrayFeed, as_array, numbered, shaped
from sbilens.data.kinds import Kind
from sbilens.data.training_set import TrainingSet
from sbilens.embeddings.arrays import array_network
from sbilens.embeddings.base import Embedding
from sbilens.observations.options import ReadOptions

log = logging.getLogger(__name__)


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
        cls, part: ArrayPart, source: Path, target: Path | None, options: ReadOptions, seed: int
    ) -> TrainingSet:
        options.refuse_others((), "arrays")
        feed, context_names, bounds = read_arrays(source)
        if feed.theta is None:
            raise ValueError(f"{source}: has no `theta`. Save the labels under that name.")
        kind, unlabelled = cls(x_shape=feed.x.shape[1:], context_names=context_names), None
        if target is not None:
            unlabelled = kind.read([target], options)[0].unlabelled()
            if part.training.alignment == "none":
                log.info(
                    "The target is only compared with the source. `alignment=mmd` aligns them."
                )
        if feed.unusable is not None and feed.unusable.any():
            # Leaving them out is a selection, which only the user can judge.
            raise ValueError(
                f"{source}: {feed.unusable.sum()} rows have a NaN or an infinity, the first being "
                f"row {feed.unusable.argmax()}. Remove or fill them."
            )
        return TrainingSet(kind, feed, bounds, target=unlabelled)

    def build_network(self, architecture: Architecture) -> Embedding:
        if architecture.network != "default":
            raise ValueError(f"network: arrays have no {architecture.network} network.")
        return array_network(self.x_shape, width=architecture.width, dropout=architecture.dropout)

    def feed(self, observations: np.ndarray | Tensor) -> ArrayFeed:
        x = shaped("`x`", rows_of("x", as_array(observations)), self.x_shape)
        return ArrayFeed(names=numbered(len(x)), x=x)

    def read_simulated(self, path: Path, parameters: Sequence[str] = ()) -> ArrayFeed:
        feed = read_arrays(path, parameters or None, self.context_names)[0]
        shaped(f"{path}: `x`", feed.x, self.x_shape)
        return feed

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x_shape

    def statistics(self, data: Tensor) -> dict[str, Tensor]:
        low, high = torch.aminmax(data.flatten(1), dim=1)
        return {"least value": low, "greatest value": high}
