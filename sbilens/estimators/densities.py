"""sbi's conditional densities q(u | summary), over unbounded, standardised parameters."""

import gc
import warnings

import torch
from sbi.neural_nets import MAFConfig, ZukoNSFConfig
from sbi.neural_nets.estimators import ConditionalDensityEstimator, ZukoFlow
from torch import Tensor

from sbilens.estimators.density import Density
from sbilens.estimators.mixture import GaussianMixture

FLOWS = {"maf": MAFConfig, "spline": ZukoNSFConfig}
# So that the work stays in a CPU's cache.
FLOW_DRAWS_PER_PASS = 4000
MIXTURE_DRAWS_PER_PASS = 32_000


def build_density(
    name: str, dimensions: int, features: int, components: int
) -> ConditionalDensityEstimator:
    """A `mixture`, `gaussian`, `spline` or `maf`. For one parameter a MAF is only a Gaussian."""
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
    """(B, S, D) draws from (B, S, D + 1) standard normal noise, given (B, E) summaries.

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
    noise = noise[..., :-1].contiguous()
    if isinstance(density, ZukoFlow):
        draws = density.net(summary[:, None]).transform.inv(noise)
        # A torch transform and its inverse hold each other, and with them 10 kB for each draw.
        gc.collect(generation=1)
        return draws
    each = summary.repeat_interleave(noise.shape[1], dim=0)
    return density.net._transform.inverse(noise.flatten(0, 1), each)[0].view_as(noise)
