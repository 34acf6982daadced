"""Vectors or images of any shape, from a simulator of the user's own."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from sbilens.arrays.dataset import ArrayData, rows_of
from sbilens.arrays.part import ArrayPart
from sbilens.data.architecture import Architecture
from sbilens.data.feeds import ArrayFeed, numbered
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
        data = ArrayData.read(source)
        if data.theta is None:
            raise ValueError(f"{source}: has no `theta`. Save the labels under that name.")
        columns = 0 if data.context is None else data.context.shape[1]
        kind = cls(
            x_shape=data.x.shape[1:],
            context_names=data.context_names or _numbered("context", columns),
        )
        feed = kind._of_file(source, data, ())
        unlabelled = None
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
        return TrainingSet(kind, feed, data.bounds, target=unlabelled)

    def build_network(self, architecture: Architecture) -> Embedding:
        if architecture.network != "default":
            raise ValueError(f"network: arrays have no {architecture.network} network.")
        return array_network(self.x_shape, width=architecture.width, dropout=architecture.dropout)

    def feed(self, observations: np.ndarray | Tensor) -> ArrayFeed:
        if isinstance(observations, Tensor):
            observations = observations.detach().cpu()
        x = rows_of("x", np.asarray(observations))
        if x.shape[1:] != self.x_shape:
            raise ValueError(f"`x` has shape {x.shape}, and the model takes (N, *{self.x_shape}).")
        return ArrayFeed(names=numbered(len(x)), x=x)

    def read_simulated(self, path: Path, parameters: Sequence[str] = ()) -> ArrayFeed:
        return self._of_file(path, ArrayData.read(path), parameters)

    def _of_file(self, path: Path, data: ArrayData, parameters: Sequence[str]) -> ArrayFeed:
        try:
            feed = self.feed(data.x)
            context = _ordered("context", data.context, data.context_names, self.context_names)
            theta, names = data.theta, tuple(parameters) or data.parameters
            if theta is not None:
                names = names or _numbered("theta", theta.shape[1])
                theta = _ordered("theta", theta, data.parameters, names)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        broken = ~np.isfinite(data.x.reshape(len(feed), -1)).all(axis=1)
        if context is not None:
            broken |= ~np.isfinite(context).all(axis=1)
        return replace(
            feed,
            names=data.names or feed.names,
            flags=tuple("its values are not finite" * own for own in broken.tolist()),
            unusable=broken,
            context=context,
            theta=theta,
            parameters=names if theta is not None else (),
            observed=theta is None,
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x_shape

    def statistics(self, data: Tensor) -> dict[str, Tensor]:
        low, high = torch.aminmax(data.flatten(1), dim=1)
        return {"least value": low, "greatest value": high}


def _numbered(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"{stem}_{index + 1}" for index in range(count))


def _ordered(
    key: str, table: np.ndarray | None, names: Sequence[str], wanted: Sequence[str]
) -> np.ndarray | None:
    """The columns in the model's order. Unnamed ones are taken to be in it."""
    count = 0 if table is None else table.shape[1]
    if count != len(wanted) or (names and set(names) != set(wanted)):
        raise ValueError(
            f"`{key}` has {', '.join(names) or f'{count} columns'}, and the model takes "
            f"{', '.join(wanted) or 'none'}."
        )
    return (
        table[:, [names.index(name) for name in wanted]] if table is not None and names else table
    )
