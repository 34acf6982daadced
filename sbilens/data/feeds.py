"""Observations of any kind with their context, as the trainer and the models see them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Feed(ABC):
    """N observations.

    Attributes:
        names: One per observation.
        flags: Faults found on reading, "" where there is none. Such a row may still be usable.
        unusable: (N,) True where nothing can be inferred.
        context: (N, C) what is known of each and is not inferred. The network is given it.
        theta: (N, D) labels, if known.
        parameters: The names of the labels.
        groups: (N,) ids of sets that must not be split between training and validation.
        conditions: What only a simulation knows, by name, each (N,). It never reaches a network.
        observed: Whether these are real data, not simulations.
        device: Where `examples` does what it can of its work.
    """

    names: tuple[str, ...]
    flags: tuple[str, ...] = ()
    unusable: np.ndarray | None = None
    context: np.ndarray | None = None
    theta: np.ndarray | None = None
    parameters: tuple[str, ...] = ()
    groups: np.ndarray | None = None
    conditions: Mapping[str, np.ndarray] = field(default_factory=dict)
    observed: bool = False
    device: str = "cpu"

    def __len__(self) -> int:
        return len(self.names)

    def unlabelled(self) -> Self:
        """These observations with nothing that a real survey would not know of them."""
        return replace(self, theta=None, parameters=(), conditions={})

    def usable_rows(self) -> np.ndarray:
        return np.arange(len(self)) if self.unusable is None else np.flatnonzero(~self.unusable)

    @abstractmethod
    def inputs(self, rows: np.ndarray) -> Any:
        """What a network takes for these rows, the same each time."""

    def examples(self, rows: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        """Inputs and labels of these rows for training, under fresh noise drawn from the seed."""
        return self.inputs(rows), self.labels(rows)

    def labels(self, rows: np.ndarray) -> np.ndarray:
        if self.theta is None:
            raise ValueError("these observations have no labels to train on.")
        return self.theta[rows]

    def take(self, rows: np.ndarray) -> Self:
        """These rows alone, in memory and without labels, to be sent to a worker."""
        return replace(
            self.unlabelled(),
            names=numbered(len(rows)),
            flags=(),
            unusable=None,
            groups=None,
            context=None if self.context is None else self.context[rows],
            **self._taken(rows),
        )

    def _taken(self, rows: np.ndarray) -> dict[str, Any]:
        """The subclass's own fields, for `take`."""
        raise NotImplementedError

    def with_context(self, data: Any, rows: np.ndarray) -> Any:
        """A network's inputs: the data of these rows, and their context if there is any."""
        if self.context is None:
            return data
        from sbilens.embeddings.context import Conditioned

        return Conditioned.of(data, self.context[rows])


@dataclass(frozen=True, kw_only=True)
class ArrayFeed(Feed):
    """Observations that are the rows of one (N, ...) array."""

    x: np.ndarray

    def inputs(self, rows: np.ndarray) -> Any:
        import torch

        return self.with_context(torch.from_numpy(np.asarray(self.x[rows], np.float32)), rows)

    def _taken(self, rows: np.ndarray) -> dict[str, Any]:
        return {"x": np.asarray(self.x[rows])}


def as_array(values: Any) -> np.ndarray:
    """Of an array, a list, or a tensor on any device."""
    return values.numpy(force=True) if hasattr(values, "detach") else np.asarray(values)


def shaped(name: str, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if rows.shape[1:] != shape:
        raise ValueError(f"{name} has shape {rows.shape}, and the model takes (N, *{shape}).")
    return rows


def numbered(count: int) -> tuple[str, ...]:
    """Names for simulated observations."""
    return tuple(map(str, range(count)))


def batches(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
