"""Source images made ready for training, and matched to a target survey."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import torch

from sbilens.data.training_set import Adaptation, TrainingSet
from sbilens.images.adaptation.condition_matching import BandSample, match_band
from sbilens.images.adaptation.degradation import Degradation
from sbilens.images.adaptation.foreground_matching import match_foregrounds
from sbilens.images.adaptation.foregrounds import PLACES, Foregrounds
from sbilens.images.context import varying_context
from sbilens.images.dataset import ImageData
from sbilens.images.feed import ImageFeed
from sbilens.images.inputs import ImageInputs
from sbilens.images.part import ImagePart
from sbilens.images.spectra import gaussian_transfer
from sbilens.images.symmetries import allowed_symmetries
from sbilens.images.trained_scene import TrainedScene
from sbilens.observations.options import ReadOptions
from sbilens.runtime.seeds import derive_seed
from sbilens.simulators.images.psf import FWHM_PER_SIGMA

log = logging.getLogger(__name__)

MEASURED_PIXELS = 4000 * 40**2  # in each domain, per band


def image_training_set(
    cls: type[ImageInputs],
    part: ImagePart,
    source: Path,
    target: Path | None,
    options: ReadOptions,
    seed: int,
) -> TrainingSet:
    data, settings = ImageData.read(source, parameters=part.parameters), part.training
    if data.theta is None:
        raise ValueError(f"{source}: has no labels. Name drawn parameters in `parameters=[...]`.")
    if settings.context and target is not None:
        raise ValueError(
            "context: is for a source that spans the survey's own conditions, so it takes "
            "no --target. Leave out one of them."
        )
    context = varying_context(data) if settings.context else ()
    kind = cls.of(data).model_copy(
        update={"scene": TrainedScene.of(data), "context_names": context}
    )
    lacking = np.isnan(data.theta).any(axis=1)
    if lacking.any():
        log.info("%d images have no such label, as non-lenses do, and are left out.", lacking.sum())
    feed = replace(kind.simulated(data), unusable=lacking, blemishes=settings.blemishes)
    if settings.symmetries and data.config is not None:
        feed = replace(feed, symmetries=allowed_symmetries(_lens_parameters(data), data.parameters))
    if target is None:
        return TrainingSet(kind, feed, data.bounds)
    unlabelled = cast(ImageFeed, kind.read([target], options)[0].unlabelled())
    if settings.match_conditions:
        feed = replace(feed, psf_transfers=_gaussian_psfs(data))
        kind, feed, unlabelled = _matched(kind, feed, unlabelled, seed)
        return TrainingSet(kind, feed, data.bounds, target=unlabelled, adaptation=Adaptation())
    return TrainingSet(kind, feed, data.bounds, target=unlabelled)


def _lens_parameters(data: ImageData) -> dict[str, np.ndarray]:
    """Every parameter of some rows, with a column for each band where the bands differ."""
    rows = np.linspace(0, len(data) - 1, min(len(data), 5000)).astype(int)
    tables = data.values(rows)
    return {f"{name}-{k}": column for name, own in tables.items() for k, column in enumerate(own.T)}


def _gaussian_psfs(data: ImageData) -> np.ndarray | None:
    """Of any other PSF, the seeing does not tell enough."""
    if "seeing" not in data.conditions or data.conditions.keys() & {"moffat_beta", "psf_stretch"}:
        return None
    sigma = data.conditions["seeing"] / FWHM_PER_SIGMA / data.pixel_scale
    return gaussian_transfer(sigma**2)


def _matched(
    kind: ImageInputs, source: ImageFeed, target: ImageFeed, seed: int
) -> tuple[ImageInputs, ImageFeed, ImageFeed]:
    count, seed = max(MEASURED_PIXELS // kind.num_pix**2, 400), derive_seed(seed, "match")
    theirs = _samples(target, count, seed)
    forward, preparation = _conditions(_samples(source, count, seed), theirs, seed)
    prepared = theirs
    if preparation:
        prepared = _samples(replace(target, preparation=preparation), count, seed)
    weights = [
        match_foregrounds(source, band, found, prepared[band].images, seed)
        for band, found in enumerate(forward)
    ]
    foregrounds = Foregrounds(
        torch.tensor([found.noise for found in forward]), torch.stack(weights)
    )
    if foregrounds.shares.any():
        # Their light was first taken for part of the PSF.
        source = replace(source, foregrounds=foregrounds)
        forward, preparation = _conditions(_samples(source, count, seed), theirs, seed)
    _describe(kind.bands, forward, foregrounds)
    if preparation:
        log.info("The target is cleaner than the source, so the model degrades what it is given.")
    return (
        kind.model_copy(update={"preparation": preparation}),
        replace(source, degradation=forward),
        replace(target, preparation=preparation),
    )


def _conditions(
    source: Sequence[BandSample], target: Sequence[BandSample], seed: int
) -> tuple[tuple[Degradation, ...], tuple[Degradation, ...]]:
    """Per band, what to do to the source, and to the target if it is the cleaner in any."""
    pairs = [match_band(*pair, seed) for pair in zip(source, target, strict=True)]
    forward, backward = zip(*pairs, strict=True)
    return forward, tuple(b or f.unchanged() for f, b in pairs) if any(backward) else ()


def _describe(
    bands: Sequence[str], forward: Sequence[Degradation], foregrounds: Foregrounds
) -> None:
    for band, found, shares in zip(bands, forward, foregrounds.shares.tolist(), strict=True):
        variance, wings = np.dot(found.blur_weights, found.blurs)
        additions = [
            f"{np.sqrt(np.median(found.extra_variances)):.2g} nanomaggies of noise",
            f"{variance:.2f} pixels² of blur with {wings:.0%} of the light in wings",
            *(
                f"a {place} galaxy in {share:.0%} of its images"
                for place, share in zip(PLACES, shares, strict=True)
                if share
            ),
        ]
        log.info("To match the target, band %s gets %s.", band, ", ".join(additions))


def _samples(feed: ImageFeed, count: int, seed: int) -> list[BandSample]:
    """Per band, some of the images, with whatever all of those have of noise maps and PSFs."""
    rows = np.sort(np.random.default_rng(seed).permutation(feed.usable_rows())[:count])

    def known(values: np.ndarray | None, band: int) -> torch.Tensor | None:
        if values is None or not np.isfinite(values[rows, band]).all():
            return None
        return torch.from_numpy(values[rows, band]).float()

    images = feed.pixels(rows)
    if feed.foregrounds:
        images = feed.foregrounds.add(images, torch.Generator().manual_seed(seed))
    return [
        BandSample(own, known(feed.variances, band), known(feed.psf_transfers, band))
        for band, own in enumerate(images.unbind(dim=1))
    ]
