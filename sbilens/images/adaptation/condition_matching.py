"""Measuring, from unlabelled images, how much noisier and blurrier a target survey is."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sbilens.images import spectra
from sbilens.images.adaptation.blur_matching import (
    BLURS,
    VARIANCES,
    blur_from_pixels,
    blur_from_psfs,
)
from sbilens.images.adaptation.degradation import NO_BLUR, Blur, Degradation, noise_spectrum
from sbilens.images.adaptation.mixtures import QUANTILES

# A target is cleaner than the source when its median noise variance is below this fraction of the
# source's 5th percentile, or when more than this share of it needs the strongest sharpening.
CLEANER_VARIANCE = 0.9
CLEANER_SHARE = 0.4
# With this many times more shot noise in the target, the source's own is not worth restoring.
SWAMPING = 10


@dataclass(frozen=True)
class BandSample:
    """(N, y, x) images in one band, with (N,) background variances and (N, K) PSFs if known.

    `light` is that of the real galaxies on which they will be laid.
    """

    images: Tensor
    variances: Tensor | None = None
    psf_transfers: Tensor | None = None
    light: Tensor | None = None


def match_band(
    source: BandSample, target: BandSample, seed: int, *, blur: float | None = None
) -> tuple[Degradation, Degradation | None]:
    """What to do to the source, and what to do to the target where it is the cleaner of the two.

    `blur` is a variance in pixels², where it is known.
    """
    forward, cleaner = _measure(source, target, seed, blur=blur)
    if not cleaner:
        return forward, None
    backward, _ = _measure(target, source, seed, sharpen=False)
    worsened = backward.apply(target.images, torch.Generator().manual_seed(seed))
    return _measure(source, BandSample(worsened), seed)[0], backward


def _measure(
    source: BandSample,
    target: BandSample,
    seed: int,
    *,
    sharpen: bool = True,
    blur: float | None = None,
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
        # Sharp, deep images overstate theirs, since their arcs reach the finest scales.
        own_shot=float(min(own_shot, their_shot)) if their_shot < SWAMPING * own_shot else 0.0,
        extra_variances=extra.tolist(),
        shot_ratio=float((their_shot - own_shot).clamp_min(0) / (extra.mean() * fine_share))
        if noisier
        else 0,
        correlations=[float(correlation) if noisier else 0.0],
    )
    blurs = {(blur, 0.0): 1.0} if blur is not None else _blurs(source, target, noise, seed, sharpen)
    sharpest = sum(weight for (variance, _), weight in blurs.items() if variance <= VARIANCES[0])
    cleaner = theirs.median() < CLEANER_VARIANCE * own.quantile(0.05) or sharpest > CLEANER_SHARE
    found = noise.model_copy(update={"blurs": tuple(blurs), "blur_weights": [*blurs.values()]})
    if not noisier:
        return found, bool(cleaner)
    # Both estimates of noise run low, so they are set to give the same on what they make.
    made, made_shot = _noise(found.apply(source.images, torch.Generator().manual_seed(seed)))
    shot = found.shot_ratio * float(extra.mean())
    shot *= float(((their_shot - own_shot) / (made_shot - own_shot)).nan_to_num(1).clamp(0.5, 2))
    if target.variances is None and len(theirs) > 1:
        # Part of the scatter between images is only that of the estimate.
        chance = (made.var() - theirs.var()) / (fine_share * extra).var().clamp_min(1e-38)
        middle, kept = extra.median(), (1 - chance).clamp(0, 1).sqrt()
        lacking = (theirs.median() - made.median()) / fine_share
        extra = (middle + lacking + kept * (extra - middle)).clamp_min(0)
    changes = {"extra_variances": extra.tolist(), "shot_ratio": shot / float(extra.mean() + 1e-38)}
    return found.model_copy(update=changes), bool(cleaner)


def _blurs(
    source: BandSample, target: BandSample, noise: Degradation, seed: int, sharpen: bool
) -> dict[Blur, float]:
    if source.psf_transfers is not None and target.psf_transfers is not None:
        weights = blur_from_psfs(source.psf_transfers, target.psf_transfers)
    else:
        weights = blur_from_pixels(source.images, target.images, noise, seed, source.light)
    if not sharpen:
        sharpening = torch.tensor(BLURS)[:, 0] < 0
        weights[BLURS.index(NO_BLUR)] += weights[sharpening].sum()
        weights[sharpening] = 0
    return {blur: w for blur, w in zip(BLURS, weights.tolist(), strict=True) if w > 1e-4}


def _noise(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's background variance, and the typical variance per nanomaggie of signal."""
    variance, signal = spectra.pixel_noise(images)
    background = spectra.background_variance(variance, signal)
    floor = torch.from_numpy(np.quantile(signal.numpy(), 0.25, axis=1, keepdims=True))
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
        spectra.transform(spectra.by_flux(images)[: len(images) // 2 + 1])
        .square()
        .mean(dim=0)[fine]
        for images in (source, target)
    )
    trials = torch.linspace(0, 0.49, 50)
    shapes = noise_spectrum(side, trials)[:, fine]
    return trials[torch.cosine_similarity(shapes, (theirs - own)[None]).argmax()]
