"""Small perceptrons that share no weight, stacked along the first axis and run as one."""

import math

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor, nn
from torch.nn.functional import silu

HIDDEN_LAYERS = 2
GAIN = 2.0  # of a first layer, so that it reaches the bend of its activation early
RIDGES = np.logspace(-3, 4, 8)
LEAST_SCATTER = 1e-4  # of the prior's
LOG_FACTORS = (-9, 3)  # by which a perceptron may change a regression's scatter


class Perceptrons(nn.Module):
    """P residual perceptrons after their first layers, whose O outputs begin near `start`."""

    def __init__(self, count: int, width: int, start: Tensor) -> None:
        super().__init__()
        layers = range(HIDDEN_LAYERS)
        self.weights = nn.ParameterList(random_weights(count, width, width) for _ in layers)
        self.biases = nn.ParameterList(torch.zeros(count, 1, width) for _ in layers)
        self.last_weight = nn.Parameter(0.01 * torch.randn(count, len(start), width))
        self.last_bias = nn.Parameter(start.repeat(count, 1)[..., None])

    def forward(self, hidden: Tensor, only: slice | None = None) -> Tensor:
        """(P, O, N) from (P, N, width), for all of the perceptrons or `only` some."""
        *layers, last = (
            (weight, bias) if only is None else (weight[only], bias[only])
            for weight, bias in zip(
                [*self.weights, self.last_weight], [*self.biases, self.last_bias], strict=True
            )
        )
        for weight, bias in layers:
            hidden = (hidden + bias).baddbmm_(silu(hidden), weight)
        weight, bias = last
        return bias.baddbmm(weight, silu(hidden).mT)


def random_weights(count: int, inputs: int, outputs: int) -> Tensor:
    return torch.randn(count, inputs, outputs) * 0.5 / math.sqrt(inputs)


def regress(inputs: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
    """A ridge regression of centred columns: its (I, O) slopes, and (O,) scatter of unseen rows."""
    columns = (own.double().cpu().numpy() for own in (inputs, outputs))
    line = RidgeCV(RIDGES, alpha_per_target=True).fit(*columns)
    slopes, scores = inputs.new_tensor(line.coef_), inputs.new_tensor(line.best_score_)
    return slopes.view(outputs.shape[1], -1).T, (-scores).sqrt().clamp_min(LEAST_SCATTER).view(-1)
