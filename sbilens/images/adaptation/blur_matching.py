"""Measuring the mixture of blurs that turns a source's PSFs into a target's."""

from itertools import product

import torch
from torch import Tensor

from sbilens.images import spectra
from sbilens.images.adaptation.degradation import Degradation, blur_filters, smoothed_away, transfer
from sbilens.images.adaptation.mixtures import QUANTILES, fit_weights

VARIANCES = (-0.6, -0.3, 0.0, 0.25, 0.5, 0.8, 1.2, 1.7, 2.3, 3.0, 3.9, 5.0, 6.5, 8.5, 11.0)
BLURS = tuple(product(VARIANCES, (0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9)))
BRIGHT_FRACTION = 0.25  # the images in which a PSF can be told from the noise
STUDENT_FREEDOM = 10
TRUSTED_IMAGES = 25  # with fewer bright ones, every blur keeps some weight


def blur_from_psfs(source: Tensor, target: Tensor) -> Tensor:
    """Weights of BLURS, from (N, K) transfers of PSFs that are paired by rank in sharpness."""
    source, target = (
        psfs[psfs.sum(dim=1).argsort()[(QUANTILES * len(psfs)).long()]] for psfs in (source, target)
    )
    wavenumbers = torch.from_numpy(spectra.PSF_WAVENUMBERS).float()
    made = source[:, None] * torch.stack([transfer(blur, wavenumbers) for blur in BLURS])
    nearest = (made - target[:, None]).square().sum(dim=-1).argmin(dim=1)
    return nearest.bincount(minlength=len(BLURS)) / len(nearest)


def blur_from_pixels(
    source: Tensor, target: Tensor, noise: Degradation, seed: int, light: Tensor | None = None
) -> Tensor:
    """The mixture of blurs under which the source's bright images have the target's spectra.

    Each blur gives a Student-t model of an image's radial spectrum, and expectation maximisation
    finds their weights. Image by image, a lens's size is told from the seeing by the spectrum's
    shape, so a target with other lenses than the source's is not mistaken for a blurred one.
    `light` is that of real galaxies, which is added to the source and has its blur already.
    """
    light = torch.zeros_like(source) if light is None else light
    bright = _brightest(source + light)
    source, light, target = source[bright], light[bright], target[_brightest(target)]
    seen = spectra.radial_spectrum(spectra.transform(target)).double()
    # Every blur is tried under the same noise, as `Degradation.apply` would add it.
    generator, modes = torch.Generator().manual_seed(seed), spectra.transform(source)
    added = spectra.transform(noise.apply(source, generator) + light) - modes
    spare = noise.own_variance**0.5 * torch.randn_like(modes, generator=generator)
    spare += noise.shot_modes(source, generator)
    log_likelihoods = []
    for own in blur_filters(BLURS, source.shape[-1], source.device):
        blurred = added.addcmul(modes, own).addcmul_(spare, smoothed_away(own))
        made = spectra.radial_spectrum(blurred).double()
        root = torch.linalg.cholesky(made.T.cov() + 1e-4 * torch.eye(made.shape[1]))
        offsets = torch.linalg.solve_triangular(root, (seen - made.mean(dim=0)).T, upper=False)
        distances = offsets.square().sum(dim=0) / STUDENT_FREEDOM
        tail = distances.log1p() * (STUDENT_FREEDOM + made.shape[1]) / 2
        log_likelihoods.append(-tail - root.diagonal().log().sum())
    trust = min(len(target) / TRUSTED_IMAGES, 1)
    weights = fit_weights(torch.stack(log_likelihoods, dim=1).softmax(dim=1))
    return trust * weights + (1 - trust) / len(BLURS)


def _brightest(images: Tensor) -> Tensor:
    return images.sum(dim=(1, 2)).argsort()[int(len(images) * (1 - BRIGHT_FRACTION)) :]
