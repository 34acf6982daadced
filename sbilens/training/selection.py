"""Which of the weights that training passes through are kept."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from sbilens.training.checkpoint import weights_of

AVERAGED_STEPS = 20
TOLERANCE_PER_PERCEPTRON = 5e-4


class BestEpoch:
    """Keeps all of `net` as it was at its least validation loss.

    Attributes:
        candidate: What is to be validated.
        least: The loss of the weights that are kept.
        tolerance: A gain in that loss, in nats, that is not worth waiting for.
    """

    tolerance = 0.0

    def __init__(self, net: nn.Module) -> None:
        self.net = self.candidate = net
        self.best: dict[str, Tensor] = {}
        self.least = torch.tensor(torch.inf)

    def follow(self) -> None:
        """Called after each step."""

    def consider(self, losses: Tensor) -> None:
        """Keep the candidate if it is better. `losses` are the terms of its loss, on the CPU."""
        if losses.sum() < self.least:
            self.best, self.least = weights_of(self.candidate), losses.sum()

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "least": self.least}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best, self.least = state["best"], state["least"]


class BestOfEach(BestEpoch):
    """For stacked perceptrons that share nothing: keeps each one's own best running average.

    One parameter may be overfitted long before another is learnt. The average lets a perceptron
    stop while the learning rate is still high.
    """

    def __init__(self, net: nn.Module, perceptrons: int) -> None:
        super().__init__(net)
        self.tolerance = TOLERANCE_PER_PERCEPTRON * perceptrons
        self.candidate, self.best = copy.deepcopy(net).eval(), weights_of(net)
        pairs = zip(self.candidate.parameters(), net.parameters(), strict=True)
        self.pairs = [(average, weight) for average, weight in pairs if weight.requires_grad]

    @torch.no_grad()
    def follow(self) -> None:
        for average, weight in self.pairs:
            average.lerp_(weight, 1 / AVERAGED_STEPS)

    def consider(self, losses: Tensor) -> None:
        better, self.least = losses < self.least, losses.minimum(self.least)
        for name, average in self.candidate.named_parameters():
            if average.requires_grad:
                self.best[name][better] = average.detach().cpu()[better]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"average": self.candidate.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.candidate.load_state_dict(state["average"])
