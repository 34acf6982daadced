"""Observations of either kind, as the trainer and the models see them."""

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
        theta: (N, D) labels, if known.
        parameters: The names of the labels.
        groups: (N,) ids of sets that must not be split between training and validation.
        conditions: Observing conditions by name, each (N,). They never reach a network.
        observed: Whether these are real data, not simulations.
        device: Where `examples` does what it can of its work.
    """

    names: tuple[str, ...]
    flags: tuple[str, ...] = ()
    unusable: np.ndarray | None = None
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

    @abstractmethod
    def examples(self, rows: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        """Inputs and labels of these rows for training, under fresh noise drawn from the seed."""


def numbered(count: int) -> tuple[str, ...]:
    """Names for simulated observations."""
    return tuple(map(str, range(count)))


def batches(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
