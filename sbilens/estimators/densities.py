"""The conditional densities by name, and their draws from given noise."""

import warnings
from typing import Any

import torch
from sbi.neural_nets import MAFConfig, ZukoNSFConfig
from sbi.neural_nets.estimators import ConditionalDensityEstimator, ZukoFlow
from torch import Tensor, nn

from sbilens.estimators.autoregressive import Autoregressive
from sbilens.estimators.density import Density
from sbilens.estimators.mixture import GaussianMixture

FLOWS = {"maf": MAFConfig, "spline": ZukoNSFConfig}
# So that the work stays in a CPU's cache.
FLOW_DRAWS_PER_PASS = 4000
MIXTURE_DRAWS_PER_PASS = 32_000


def build_density(
    name: str, dimensions: int, features: int, *, components: int, width: int, sketched: bool
) -> ConditionalDensityEstimator:
    """`autoregressive` of that `width`, a `mixture` of `components`, or any other `estimator`.

    Only the first can be `sketched`. For one parameter a MAF is only a Gaussian.
    """
    if name == "autoregressive":
        return Autoregressive(dimensions, features, width=width, sketched=sketched)
    if name not in FLOWS:
        mixed = name == "mixture"
        return GaussianMixture(
            dimensions, features, components=components if mixed else 1, correlated=mixed
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="In one-dimensional output space")
        settings = FLOWS[name](z_score_input="none", z_score_condition="none")
        return settings.build(torch.zeros(2, dimensions), torch.zeros(2, features))


def draw(density: ConditionalDensityEstimator, noise: Tensor, summary: Tensor) -> Tensor:
    """(B, S, D) draws from (B, S, D + choices) standard normal noise, given (B, E) summaries.

    sbi's `sample` takes its noise from the global generator, so a row's draws would depend on the
    rows before it.
    """
    mixture = isinstance(density, Density)
    rows = max((MIXTURE_DRAWS_PER_PASS if mixture else FLOW_DRAWS_PER_PASS) // noise.shape[1], 1)
    pairs = zip(noise.split(rows), summary.split(rows), strict=True)
    return torch.cat([_from_noise(density, *pair) for pair in pairs])


def _from_noise(density: ConditionalDensityEstimator, noise: Tensor, summary: Tensor) -> Tensor:
    if isinstance(density, Density):
        return density.from_noise(noise, summary)
    values, each = noise[..., :-1].flatten(0, 1), summary.repeat_interleave(noise.shape[1], dim=0)
    if isinstance(density, ZukoFlow):
        for layer in reversed(density.net.transform.transforms):
            values = _invert_splines(layer, values, each)
    else:
        values, _ = density.net._transform.inverse(values, each)
    return values.unflatten(0, noise.shape[:2])


def _invert_splines(layer: Any, values: Tensor, summary: Tensor) -> Tensor:
    """Undo one layer on (N, D) values. zuko would work out all D splines for each parameter."""
    dimensions, sizes = values.shape[1], [size for (size,) in layer.shapes]
    if dimensions == 1:
        return layer.univariate(*layer.hyper(summary)[:, None].split(sizes, -1))._inverse(values)
    *hidden, last = layer.hyper
    weights = (last.weight * last.mask).unflatten(0, (dimensions, -1))
    given, network = torch.cat([torch.zeros_like(values), summary], dim=1), nn.Sequential(*hidden)
    for index in layer.order.argsort().tolist():
        knots = last.bias.view(dimensions, -1)[index].addmm(network(given), weights[index].T)
        # A transform's public inverse holds it in a cycle, and with it 10 kB for each draw.
        found = layer.univariate(*knots.split(sizes, dim=1))._inverse(values[:, index])
        given = given.select_scatter(found, 1, index)
    return given[:, :dimensions]
