"""sbi's normalising flows, as densities."""

import warnings
from typing import Any

import torch
from torch import Tensor

from sbilens.estimators.densities import Density

FLOW_DRAWS_PER_PASS = 4000  # so that a flow's layers stay in a CPU's cache


class _SbiFlow(Density):
    def __init__(self, config: str, dimensions: int, features: int) -> None:
        super().__init__()
        from sbi import neural_nets

        settings = getattr(neural_nets, config)(z_score_input="none", z_score_condition="none")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="In one-dimensional output space")
            self.flow = settings.build(torch.zeros(2, dimensions), torch.zeros(2, features))

    def _invert(self, noise: Tensor, embedding: Tensor) -> Tensor:
        raise NotImplementedError

    def from_noise(self, noise: Tensor, embedding: Tensor) -> Tensor:
        rows = max(FLOW_DRAWS_PER_PASS // noise.shape[1], 1)
        pairs = zip(noise[..., :-1].contiguous().split(rows), embedding.split(rows), strict=True)
        return torch.cat([self._invert(*pair) for pair in pairs])


class MaskedAutoregressiveFlow(_SbiFlow):
    """sbi's default MAF. For one parameter it is only a Gaussian."""

    def __init__(self, dimensions: int, features: int) -> None:
        super().__init__("MAFConfig", dimensions, features)

    def log_prob(self, u: Tensor, embedding: Tensor) -> Tensor:
        return self.flow.log_prob(u.transpose(0, 1), embedding).T

    def _invert(self, noise: Tensor, embedding: Tensor) -> Tensor:
        values = noise.permute(2, 0, 1)
        for layer in reversed(self.flow.net._transform._transforms):
            if hasattr(layer, "autoregressive_net"):
                values = _invert_layer(layer, values, embedding)
            else:
                values = values[layer._inverse_permutation]
        return values.permute(1, 2, 0)


def _invert_layer(layer: Any, values: Tensor, embedding: Tensor) -> Tensor:
    """Undo one MAF layer on (D, B, S) values.

    sbi runs the whole network for each parameter. Here each hidden unit is computed once, as soon
    as the parameters that it sees are known. Its first input, and that one's outputs, are dummies.
    """
    made, shape = layer.autoregressive_net, values.shape[1:]
    degrees, order = made.initial_layer.degrees.sort()
    first, *others = (made.initial_layer, *(block.linear for block in made.blocks))
    context = made.context_layer(embedding).tanh().T[order, :, None] + first.bias[order, None, None]
    weights = [(linear.weight * linear.mask)[order][:, order] for linear in others]
    hidden = values.new_empty(1 + len(others), len(order), shape.numel())
    solved = values.new_zeros(1 + len(values), shape.numel())
    for known, value in enumerate(values.flatten(1), start=1):
        start, stop = int((degrees < known).sum()), int((degrees <= known).sum())
        units = order[start:stop]
        sums = (first.weight[units, :known] @ solved[:known]).unflatten(1, shape)
        hidden[0, start:stop] = sums.add_(context[start:stop]).tanh_().flatten(1)
        for depth, (linear, weight) in enumerate(zip(others, weights, strict=True)):
            hidden[depth + 1, start:stop] = (
                linear.bias[units, None]
                .addmm(weight[start:stop, :stop], hidden[depth, :stop])
                .tanh_()
            )
        outputs, last = slice(2 * known, 2 * known + 2), made.final_layer
        scale, shift = last.bias[outputs, None].addmm(
            last.weight[outputs, order[:stop]], hidden[-1, :stop]
        )
        solved[known] = (value - shift) / (torch.nn.functional.softplus(scale) + layer._epsilon)
    return solved[1:].unflatten(1, shape)


class SplineFlow(_SbiFlow):
    """sbi's neural spline flow, from zuko."""

    def __init__(self, dimensions: int, features: int) -> None:
        super().__init__("ZukoNSFConfig", dimensions, features)

    def log_prob(self, u: Tensor, embedding: Tensor) -> Tensor:
        return self.flow.net(embedding[:, None]).log_prob(u)

    def _invert(self, noise: Tensor, embedding: Tensor) -> Tensor:
        return self.flow.net(embedding[:, None]).transform.inv(noise)
