"""Losses that pull the (B, E) features of a source and a target domain together."""

from collections.abc import Callable

import torch
from torch import Tensor

MMD_SCALES = (0.25, 0.5, 1.0, 2.0, 4.0)
PERMUTATIONS = 999
RIDGE = 0.05  # keeps a batch's covariance invertible


def _gaussian_kernel(points: Tensor, scales: tuple[float, ...]) -> Tensor:
    """The mean of exp(−d² / 2σ²) over σ = scale × the median distance."""
    points = points - points.mean(dim=0)
    norms = points.square().sum(dim=1)
    # Squared distances, since a root has no gradient where two points coincide.
    squared = (norms[:, None] + norms - 2 * points @ points.T).clamp_min(0)
    median = squared.detach().median().clamp_min(1e-12)
    return torch.stack([(squared / (-2 * scale**2 * median)).exp() for scale in scales]).mean(dim=0)


def _signs(source: Tensor, target: Tensor) -> Tensor:
    """w such that wᵀKw is the biased MMD²."""
    halves = [(len(source), 1 / len(source)), (len(target), -1 / len(target))]
    return torch.cat([source.new_full((count,), value) for count, value in halves])


def gaussian_mmd(source: Tensor, target: Tensor, scales: tuple[float, ...] = (1.0,)) -> Tensor:
    """The biased MMD² with a Gaussian kernel, as in Tamargo-Arizmendi 2023."""
    signs = _signs(source, target)
    return signs @ _gaussian_kernel(torch.cat([source, target]), scales) @ signs


def _standardised(source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Both sets in units of their joint spread, so that shrinking the features gains nothing."""
    std, mean = torch.std_mean(torch.cat([source, target]), dim=0)
    return (source - mean) / (std + 1e-8), (target - mean) / (std + 1e-8)


def multiscale_mmd(source: Tensor, target: Tensor) -> Tensor:
    return gaussian_mmd(*_standardised(source, target), MMD_SCALES)


def _moments(points: Tensor) -> tuple[Tensor, Tensor]:
    mean = points.mean(dim=0)
    return mean, (points - mean).T @ (points - mean) / len(points)


def coral(source: Tensor, target: Tensor) -> Tensor:
    """The mean squared gap between covariances (Sun & Saenko 2016), and between means."""
    (mean_s, cov_s), (mean_t, cov_t) = map(_moments, _standardised(source, target))
    return (cov_s - cov_t).square().mean() + (mean_s - mean_t).square().mean()


def gaussian_kl(source: Tensor, target: Tensor) -> Tensor:
    """KL(target ‖ source) per dimension, between Gaussians fitted to the two sets."""
    ridge = RIDGE * torch.eye(source.shape[1], device=source.device)
    fit_s, fit_t = (
        torch.distributions.MultivariateNormal(mean, cov + ridge, validate_args=False)
        for mean, cov in map(_moments, _standardised(source, target))
    )
    return torch.distributions.kl_divergence(fit_t, fit_s) / source.shape[1]


ALIGNMENT_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mmd": multiscale_mmd,
    "gaussian_mmd": gaussian_mmd,
    "coral": coral,
    "kl": gaussian_kl,
}


def shift_p_value(source: Tensor, target: Tensor, *, generator: torch.Generator) -> float:
    """The chance of an MMD this large if both sets came from one distribution."""
    kernel = _gaussian_kernel(torch.cat(_standardised(source, target)), MMD_SCALES)
    signs = _signs(source, target)
    shuffles = torch.rand(PERMUTATIONS, len(signs), generator=generator).argsort(dim=1)
    trials = torch.cat([signs[None], signs[shuffles]])
    statistics = ((trials @ kernel) * trials).sum(dim=1)
    return float((statistics >= statistics[0]).float().mean())
