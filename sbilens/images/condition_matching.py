"""Measuring, from unlabelled images, how much noisier and blurrier a target survey is."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sbilens.images import spectra
from sbilens.images.degradation import BLURS, Degradation, noise_spectrum

QUANTILES = (torch.arange(200) + 0.5) / 200
BRIGHT_FRACTION = 0.25  # the images in which a PSF can be told from the noise
EM_STEPS = 60
# A target is cleaner than the source when its median noise variance is below this fraction of the
# source's 5th percentile, or when more than this share of it needs the strongest sharpening.
CLEANER_VARIANCE = 0.9
CLEANER_SHARE = 0.4


@dataclass(frozen=True)
class Sample:
    """(N, y, x) images in one band, with (N,) background variances and PSF variances if known."""

    images: Tensor
    variances: Tensor | None = None
    psf_variances: Tensor | None = None


def match_band(source: Sample, target: Sample, seed: int) -> tuple[Degradation, Degradation | None]:
    """What to do to the source, and what to do to the target where it is the cleaner of the two."""
    forward, cleaner = _measure(source, target, seed)
    if not cleaner:
        return forward, None
    backward, _ = _measure(target, source, seed, sharpen=False)
    worsened = backward.apply(target.images, torch.Generator().manual_seed(seed))
    return _measure(source, Sample(worsened), seed)[0], backward


def _measure(
    source: Sample, target: Sample, seed: int, *, sharpen: bool = True
) -> tuple[Degradation, bool]:
    own, own_shot = _noise(source.images)
    theirs, their_shot = _noise(target.images)
    correlation = _correlation(source.images, target.images)
    # The pixels give the variance on fine scales only, which correlated noise has less of.
    side = source.images.shape[-1]
    fine_share = (noise_spectrum(side, correlation) * spectra.noise_filter(side).square()).mean()
    extra = (theirs.quantile(QUANTILES) - own.quantile(QUANTILES)) / fine_share
    if target.variances is not None:
        extra = target.variances.quantile(QUANTILES) - own.quantile(QUANTILES)
    extra = extra.clamp_min(0)
    noisier = theirs.median() > own.median() / CLEANER_VARIANCE
    noise = Degradation(
        own_variance=float(own.median()),
        extra_variances=extra.tolist(),
        shot_ratio=float((their_shot - own_shot).clamp_min(0) / (extra.mean() * fine_share))
        if noisier
        else 0,
        correlations=[float(correlation) if noisier else 0.0],
    )
    if source.psf_variances is not None and target.psf_variances is not None:
        weights = _blur_from_psfs(source.psf_variances, target.psf_variances)
    else:
        weights = _blur_from_pixels(source.images, target.images, noise, seed)
    sharpening = torch.tensor([variance < 0 for variance, _ in BLURS])
    cleaner = (
        theirs.median() < CLEANER_VARIANCE * own.quantile(0.05) or weights[:2].sum() > CLEANER_SHARE
    )
    if not sharpen:
        weights[BLURS.index((0.0, 0.0))] += weights[sharpening].sum()
        weights[sharpening] = 0
    return noise.model_copy(update={"blur_weights": weights.tolist()}), bool(cleaner)


def _noise(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's background variance, and the typical variance per nanomaggie of signal."""
    variance, signal = spectra.pixel_noise(images)
    background = spectra.background_variance(variance, signal)
    floor = signal.quantile(0.25, dim=1, keepdim=True)
    lit = signal - floor > 10 * background.sqrt()[:, None]
    if lit.sum() < 100:
        return background, torch.zeros(())
    # The slope at which half the lit pixels lie under a χ²₁ median, so that cusps cannot sway it.
    slopes = (variance / spectra.MEDIAN_OF_SQUARED_NORMAL - background[:, None]) / (signal - floor)
    shot = slopes[lit].median().clamp_min(0)
    return (background - shot * floor[:, 0].clamp_min(0)).maximum(background / 4), shot


def _correlation(source: Tensor, target: Tensor) -> Tensor:
    """The correlation that best explains the target's excess power on scales free of signal."""
    side = source.shape[-1]
    fine = spectra.squared_wavenumbers(side) > spectra.NOISE_WAVENUMBER**2
    own, theirs = (
        spectra.transform(_by_flux(images)[: len(images) // 2 + 1]).square().mean(dim=0)[fine]
        for images in (source, target)
    )
    trials = torch.linspace(0, 0.49, 50)
    shapes = noise_spectrum(side, trials)[:, fine]
    return trials[torch.cosine_similarity(shapes, (theirs - own)[None]).argmax()]


def _by_flux(images: Tensor) -> Tensor:
    return images[images.sum(dim=(1, 2)).argsort()]


def _blur_from_psfs(source: Tensor, target: Tensor) -> Tensor:
    needed = target.quantile(QUANTILES) - source.quantile(QUANTILES)
    variances = torch.tensor([variance if wings == 0 else torch.inf for variance, wings in BLURS])
    nearest = (needed[:, None] - variances).abs().argmin(dim=1)
    return nearest.bincount(minlength=len(BLURS)) / len(needed)


def _blur_from_pixels(source: Tensor, target: Tensor, noise: Degradation, seed: int) -> Tensor:
    """The mixture of blurs under which the source's bright images have the target's spectra.

    Each blur gives a Student-t model of an image's radial spectrum, and expectation maximisation
    finds their weights. Image by image, a lens's size is told from the seeing by the spectrum's
    shape, so a target with other lenses than the source's is not mistaken for a blurred one.
    """
    source, target = (
        _by_flux(part)[int(len(part) * (1 - BRIGHT_FRACTION)) :] for part in (source, target)
    )
    seen = spectra.radial_spectrum(target).double()
    freedom = 10
    log_likelihoods = []
    for weights in torch.eye(len(BLURS)):
        trial = noise.model_copy(update={"blur_weights": weights.tolist()})
        made = spectra.radial_spectrum(
            trial.apply(source, torch.Generator().manual_seed(seed))
        ).double()
        root = torch.linalg.cholesky(made.T.cov() + 1e-4 * torch.eye(made.shape[1]))
        offsets = torch.linalg.solve_triangular(root, (seen - made.mean(dim=0)).T, upper=False)
        tail = (offsets.square().sum(dim=0) / freedom).log1p() * (freedom + made.shape[1]) / 2
        log_likelihoods.append(-tail - root.diagonal().log().sum())
    likelihoods = torch.stack(log_likelihoods, dim=1).softmax(dim=1)
    weights = torch.full((len(BLURS),), 1 / len(BLURS), dtype=torch.float64)
    for _ in range(EM_STEPS):
        weights = (likelihoods * weights / (likelihoods @ weights)[:, None]).mean(dim=0)
    return weights.float()
