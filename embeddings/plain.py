"""Plain torch modules as sbilens networks, and sbilens networks as plain modules."""

from typing import Any

import torch
from torch import Tensor, nn

from .base import Embedding


class FromModule(Embedding):
    """A module that maps a batch of B observations to (B, ...) summaries."""

    def __init__(self, module: nn.Module, features: int) -> None:
        super().__init__(features)
        self.module = module

    def forward(self, inputs: Any) -> tuple[Tensor, Tensor]:
        summary = self.module(inputs)
        return summary.reshape(len(summary), -1), summary.new_zeros(())


@torch.no_grad()
def count_features(module: nn.Module, inputs: Any, rows: int) -> int:
    """The length of a module's summary, from a trial on a batch of `rows` observations."""
    try:
        summary = module.eval()(inputs)
    except (RuntimeError, TypeError, AttributeError) as error:
        shape = tuple(inputs.shape) if isinstance(inputs, Tensor) else type(inputs).__name__
        raise ValueError(f"network: fails on a batch of {shape}: {error}") from None
    if not isinstance(summary, Tensor) or summary.shape[:1] != (rows,):
        raise ValueError("network: must return one tensor, with a row for each observation.")
    return summary[0].numel()


class Summaries(nn.Module):
    """A network that returns its summaries alone, as sbi wants of an `embedding_net`."""

    def __init__(self, network: Embedding) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Any) -> Tensor:
        return self.network(inputs)[0]
