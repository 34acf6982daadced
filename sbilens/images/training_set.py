"""Source images made ready for training, and matched to a target survey."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from sbilens.experiments.experiment import ImagePart
from sbilens.experiments.training import Training
from sbilens.images.condition_matching import Sample, match_band
from sbilens.images.dataset import ImageData
from sbilens.images.degradation import BLURS
from sbilens.images.feed import ImageFeed
from sbilens.images.instrument import ImageInstrument
from sbilens.images.symmetries import allowed_symmetries
from sbilens.models.inputs import read_feed
from sbilens.observations.options import ReadOptions
from sbilens.seeds import derive_seed
from sbilens.simulators.images.psf import FWHM_PER_SIGMA
from sbilens.training.training_set import TrainingSet

log = logging.getLogger(__name__)

MEASURED_PIXELS = 4000 * 40**2  # in each domain, per band


def image_training_set(
    part: ImagePart,
    settings: Training,
    source: Path,
    target: Path | None,
    options: ReadOptions,
    seed: int,
) -> TrainingSet:
    data = ImageData.read(source, parameters=part.parameters)
    if data.theta is None or not len(data.parameters):
        raise ValueError(f"{source}: has no labels. Name drawn parameters in `parameters=[...]`.")
    instrument = ImageInstrument.of(data)
    lacking = np.isnan(data.theta).any(axis=1)
    if lacking.any():
        log.info("%d images have no such label, as non-lenses do, and are left out.", lacking.sum())
    feed = replace(instrument.simulated(data), unusable=lacking, blemishes=settings.blemishes)
    if settings.symmetries and data.config is not None:
        feed = replace(feed, symmetries=allowed_symmetries(_lens_parameters(data), data.parameters))
    if target is None:
        return TrainingSet(instrument, feed, data.bounds)
    unlabelled = read_feed(instrument, [target], options).unlabelled()
    if settings.match_conditions:
        if "seeing" in data.conditions:
            sigma = np.reshape(data.conditions["seeing"], (len(feed), -1)) / FWHM_PER_SIGMA
            feed = replace(
                feed, psf_variances=(sigma / data.pixel_scale) ** 2 * np.ones(len(data.bands))
            )
        instrument, feed, unlabelled = _matched(instrument, feed, unlabelled, seed)
    return TrainingSet(instrument, feed, data.bounds, target=unlabelled)


def _lens_parameters(data: ImageData) -> dict[str, np.ndarray]:
    """Every parameter of some rows, with a column for each band where the bands differ."""
    rows = np.linspace(0, len(data) - 1, min(len(data), 5000)).astype(int)
    tables = {name: np.zeros((len(rows), 1)) + value for name, value in data.fixed.items()}
    tables |= {name: values[rows].reshape(len(rows), -1) for name, values in data.drawn.items()}
    return {f"{name}-{k}": column for name, own in tables.items() for k, column in enumerate(own.T)}


def _matched(
    instrument: ImageInstrument, source: ImageFeed, target: ImageFeed, seed: int
) -> tuple[ImageInstrument, ImageFeed, ImageFeed]:
    count = max(MEASURED_PIXELS // instrument.num_pix**2, 400)
    pairs = zip(_samples(source, count, seed), _samples(target, count, seed), strict=True)
    forward, backward = zip(
        *(match_band(*pair, derive_seed(seed, "match")) for pair in pairs), strict=True
    )
    for band, found in zip(instrument.bands, forward, strict=True):
        blur = np.dot(found.blur_weights, [variance for variance, _ in BLURS])
        log.info(
            "To match the target, band %s gets %.2g nanomaggies of noise and %.2f pixels² of blur.",
            band,
            np.sqrt(np.median(found.extra_variances)),
            blur,
        )
    if any(backward):
        log.info("The target is cleaner than the source, so the model degrades what it is given.")
        preparation = tuple(
            found or own.unchanged() for found, own in zip(backward, forward, strict=True)
        )
        instrument = instrument.model_copy(update={"preparation": preparation})
    return (
        instrument,
        replace(source, degradation=forward),
        replace(target, preparation=instrument.preparation),
    )


def _samples(feed: ImageFeed, count: int, seed: int) -> list[Sample]:
    """Per band, some of the images, with whatever all of those have of noise maps and PSFs."""
    rows = np.sort(np.random.default_rng(seed).permutation(feed.usable_rows())[:count])

    def known(values: np.ndarray | None, band: int) -> torch.Tensor | None:
        if values is None or not np.isfinite(values[rows, band]).all():
            return None
        return torch.from_numpy(values[rows, band]).float()

    return [
        Sample(images, known(feed.variances, band), known(feed.psf_variances, band))
        for band, images in enumerate(feed.inputs(rows).unbind(dim=1))
    ]
