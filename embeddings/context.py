"""Giving any network an observation's context: what is known of it and is not inferred."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .base import Embedding, Standardise, perceptron

HIDDEN_WIDTH = 128


class Conditioned(NamedTuple):
    """A batch of B observations, with their (B, C) context."""

    data: Any
    context: Tensor

    @classmethod
    def of(cls, data: Any, context: np.ndarray) -> "Conditioned":
        return cls(data, torch.from_numpy(np.asarray(context, np.float32)))

    def to(self, device: torch.device | str) -> "Conditioned":
        return Conditioned(self.data.to(device), self.context.to(device))


def data_and_context(inputs: Any) -> tuple[Any, Tensor | None]:
    return inputs if isinstance(inputs, Conditioned) else (inputs, None)


class WithContext(Embedding):
    """Gives the standardised context to a network that `takes_context`.

    Any other has its summary corrected by a perceptron on that summary and the context.
    """

    def __init__(self, network: Embedding, columns: int) -> None:
        super().__init__(network.features)
        self.network, self.rows_per_pass = network, network.rows_per_pass
        self.scale = Standardise(columns)
        if not network.takes_context:
            self.linear = nn.Linear(columns, self.features)
            self.first = nn.Linear(self.features + columns, HIDDEN_WIDTH)
            self.rest = perceptron(
                HIDDEN_WIDTH, HIDDEN_WIDTH, self.features, dropout=0, smooth=True
            )

    def fit_scales(self, inputs: Conditioned) -> None:
        self.scale.fit(inputs.context)
        self.network.fit_scales(inputs.data)

    def join(self, first: Conditioned, second: Conditioned) -> Conditioned:
        context = torch.cat([first.context, second.context])
        return Conditioned(self.network.join(first.data, second.data), context)

    def forward(self, inputs: Conditioned) -> tuple[Tensor, Tensor]:
        context = self.scale(inputs.context)
        if self.network.takes_context:
            return self.network(inputs.data, context)
        summary, loss = self.network(inputs.data)
        with torch.autocast(summary.device.type, enabled=False):
            summary = summary.float() + self.linear(context)
            return summary + self.rest(self.first(torch.cat([summary, context], dim=1))), loss
