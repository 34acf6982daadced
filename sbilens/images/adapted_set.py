"""Source images, observed as a target survey was and laid on its own galaxies."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from sbilens.adaptation.instrument import EFFECTS
from sbilens.adaptation.matching import LEAST_SOURCE, DomainRows, match_instrument, rows_to_compare
from sbilens.data.feeds import numbered
from sbilens.data.kinds import TrainingRequest
from sbilens.data.training_set import LEAST_LABELLED, POOR_FIT, Adaptation, TrainingSet
from sbilens.images.adaptation.condition_matching import BandSample, match_band
from sbilens.images.adaptation.degradation import Degradation, degrade
from sbilens.images.adaptation.foreground_matching import match_foregrounds
from sbilens.images.adaptation.foregrounds import PLACES, Foregrounds
from sbilens.images.adaptation.real_galaxies import RealGalaxies
from sbilens.images.dataset import ImageData
from sbilens.images.feed import ImageFeed
from sbilens.images.inputs import ImageInputs
from sbilens.images.spectra import gaussian_transfer
from sbilens.images.symmetries import SYMMETRIES
from sbilens.runtime.seeds import derive_seed
from sbilens.simulators.images.psf import FWHM_PER_SIGMA
from sbilens.training.settings import Training

log = logging.getLogger(__name__)

MEASURED_PIXELS = 4000 * 40**2  # in each domain, per band
LEAST_COMPARED = 100  # target images, for their moments to tell a blur from a population
LEAST_GALAXIES = 12
JUDGED_SHARE = 0.25  # of the galaxies
JUDGED_ROWS, JUDGED_FRACTION = 2000, 0.1  # the most of the source that is laid on those
MOST_OWN_VARIANCE = 0.25  # of the galaxies', to which the source's is added


def adapted_images(data: TrainingSet, settings: Training, request: TrainingRequest) -> TrainingSet:
    if request.galaxies and (settings.context or not settings.match_conditions):
        raise ValueError("galaxies: need match_conditions, and no context. Leave out one of them.")
    if not request.galaxies and (data.target is None or not settings.match_conditions):
        return data
    drawn = ImageData.read(cast(Path, request.source), parameters=data.source.parameters)
    source = replace(cast(ImageFeed, data.source), psf_transfers=_gaussian_psfs(drawn))
    target, seed = cast(ImageFeed, data.target), derive_seed(request.seed, "match")
    if request.galaxies:
        galaxies = data.kind.read_observed(request.galaxies, request.options)
        return _on_galaxies(replace(data, source=source), galaxies, seed)
    own, theirs = _samples(source, seed), _samples(target, seed)
    preparation: tuple[Degradation, ...] = ()
    # Where the labels are all that was drawn, they say what each image should look like.
    plain = len(drawn.drawn) == len(drawn.parameters)
    if plain and (found := _one_instrument(source, own, theirs, seed)):
        source, adaptation = replace(source, degradation=found[0]), found[1]
    else:
        source, preparation = _many_instruments(source, target, own, theirs, seed)
        adaptation = Adaptation()
    adaptation = adaptation.model_copy(update={"changes": _described(data.kind, source)})
    log.info("To match the target, %s.", adaptation.changes)
    if preparation:
        log.info("The target is cleaner than the source, so the model degrades what it is given.")
    labelled = cast(ImageFeed | None, data.labelled)
    return replace(
        data,
        kind=data.kind.model_copy(update={"preparation": preparation}),
        source=source,
        target=replace(target, preparation=preparation),
        labelled=labelled and replace(labelled, preparation=preparation),
        adaptation=adaptation,
    )


def _one_instrument(
    source: ImageFeed, own: Sequence[BandSample], theirs: Sequence[BandSample], seed: int
) -> tuple[list[Degradation], Adaptation] | None:
    """Noise and a single blur in each band, if with some population they explain the target."""
    if len(own[0].images) < LEAST_SOURCE or len(theirs[0].images) < LEAST_COMPARED:
        return None
    theta, forward, each = source.labels(_measured_rows(source, seed)), [], []
    for first, second in zip(own, theirs, strict=True):
        noise, backward = match_band(first, second, seed, blur=0.0)
        if backward:
            return None
        noisy = noise.apply(first.images, torch.Generator().manual_seed(seed))
        pair = _compared(noisy, theta, seed), _compared(second.images, None, seed)
        match = match_instrument(*pair, seed=seed, effects=("blur", "noise"))
        if match.found.p_value < POOR_FIT:
            return None
        blur = float(match.found.change[EFFECTS["blur"]][0])
        forward.append(match_band(first, second, seed, blur=blur)[0])
        each.append(match.adaptation(source.parameters))
    # Each band's error would move the estimates so if it were the only band.
    errors = np.mean([band.shared_errors["blur"] for band in each], axis=0)
    return forward, Adaptation(
        p_value=min(cast(float, band.p_value) for band in each),
        shared_errors={"blur": errors.tolist()},
    )


def _compared(images: Tensor, theta: np.ndarray | None, seed: int) -> DomainRows:
    rows = rows_to_compare(np.arange(len(images)), images[0].numel(), seed)
    labels = None if theta is None else theta[rows]
    return DomainRows(images[rows].numpy(), np.empty((len(rows), 0)), labels)


def _many_instruments(
    source: ImageFeed,
    target: ImageFeed,
    own: Sequence[BandSample],
    theirs: Sequence[BandSample],
    seed: int,
) -> tuple[ImageFeed, tuple[Degradation, ...]]:
    """The source under a mixture of conditions and foregrounds, and the target's preparation."""
    forward, preparation = _conditions(own, theirs, seed)
    prepared = _samples(replace(target, preparation=preparation), seed) if preparation else theirs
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
        forward, preparation = _conditions(_samples(source, seed), theirs, seed)
    return replace(source, degradation=forward), preparation


def _conditions(
    source: Sequence[BandSample], target: Sequence[BandSample], seed: int
) -> tuple[tuple[Degradation, ...], tuple[Degradation, ...]]:
    """Per band, what to do to the source, and to the target if it is the cleaner in any."""
    pairs = [match_band(*pair, seed) for pair in zip(source, target, strict=True)]
    forward, backward = zip(*pairs, strict=True)
    return forward, tuple(b or f.unchanged() for f, b in pairs) if any(backward) else ()


def _on_galaxies(data: TrainingSet, galaxies: ImageFeed, seed: int) -> TrainingSet:
    """Most galaxies lie under the training images. The rest, as they are, judge the model."""
    source, rng = cast(ImageFeed, data.source), np.random.default_rng(seed)
    order = rng.permutation(galaxies.usable_rows())
    if len(order) < LEAST_GALAXIES:
        raise ValueError(f"galaxies: {len(order)} can be used, and {LEAST_GALAXIES} are needed.")
    # Real labelled rows make a better judge, and then every galaxy can be trained on.
    judged, trained = np.split(order, [0 if data.labelled else int(JUDGED_SHARE * len(order))])
    source = replace(source, backgrounds=RealGalaxies.of(galaxies.pixels(np.sort(trained))))
    theirs = _samples(cast(ImageFeed, data.target or galaxies), seed)
    forward = []
    for band, own, other in zip(data.kind.bands, _samples(source, seed), theirs, strict=True):
        # Galaxies are not lenses, so their spectra tell nothing of the blur.
        blind = data.target is None and (own.psf_transfers is None or other.psf_transfers is None)
        if blind:
            log.warning(
                "Band %s has no --target and no PSFs, so the arcs keep the source's seeing. "
                "That must be the survey's, and the verdict cannot test it.",
                band,
            )
        found, backward = match_band(own, other, seed, blur=0.0 if blind else None)
        if backward or found.own_variance > MOST_OWN_VARIANCE * found.noise**2:
            raise ValueError(
                f"galaxies: bring their own noise, so band {band} of the source must be no "
                "blurrier than the survey, and have under half of its noise. Simulate it so."
            )
        forward.append(found.shot_only())
    source = replace(source, degradation=forward)
    changes = f"{_described(data.kind, source)}, on {len(trained)} real galaxies"
    log.info("To match the survey, %s.", changes)
    data = replace(data, source=source, adaptation=Adaptation(changes=changes))
    if data.labelled:
        return data
    rows = rng.permutation(source.usable_rows())
    count = max(min(JUDGED_ROWS, int(JUDGED_FRACTION * len(rows))), LEAST_LABELLED)
    rows, groups = np.sort(rows[:count]), np.resize(judged, count)
    images = degrade(source.pixels(rows), forward, torch.Generator().manual_seed(seed))
    for image, real, move in zip(
        images, galaxies.pixels(groups), rng.integers(len(SYMMETRIES), size=count), strict=True
    ):
        image += SYMMETRIES[move].move_images(real)
    labelled = ImageFeed(
        names=numbered(count),
        images=images.numpy(),
        theta=source.labels(rows),
        parameters=source.parameters,
        groups=groups,
    )
    left = np.isin(np.arange(len(source)), np.setdiff1d(source.usable_rows(), rows))
    return replace(data, source=replace(source, unusable=~left), labelled=labelled)


def _gaussian_psfs(data: ImageData) -> np.ndarray | None:
    """Of any other PSF, the seeing does not tell enough."""
    if "seeing" not in data.conditions or data.conditions.keys() & {"moffat_beta", "psf_stretch"}:
        return None
    sigma = data.conditions["seeing"] / FWHM_PER_SIGMA / data.pixel_scale
    return gaussian_transfer(sigma**2)


def _described(kind: ImageInputs, source: ImageFeed) -> str:
    each = []
    for index, (band, found) in enumerate(zip(kind.bands, source.degradation, strict=True)):
        variance, wings = np.dot(found.blur_weights, found.blurs)
        additions = [f"{variance:.2f} pixels² of blur with {wings:.0%} of the light in wings"]
        if not source.backgrounds:
            noise = np.sqrt(np.median(found.extra_variances))
            additions.insert(0, f"{noise:.2g} nanomaggies of noise")
        if source.foregrounds:
            shares = zip(PLACES, source.foregrounds.shares[index].tolist(), strict=True)
            additions += [f"a {place} galaxy in {s:.0%} of its images" for place, s in shares if s]
        each.append(f"band {band} gets {', '.join(additions)}")
    return "; ".join(each)


def _measured_rows(feed: ImageFeed, seed: int) -> np.ndarray:
    count = max(MEASURED_PIXELS // feed.images.shape[-1] ** 2, 400)
    return np.sort(np.random.default_rng(seed).permutation(feed.usable_rows())[:count])


def _samples(feed: ImageFeed, seed: int) -> list[BandSample]:
    """Per band, some of the images, with whatever all of those have of noise maps and PSFs."""
    rows, generator = _measured_rows(feed, seed), torch.Generator().manual_seed(seed)

    def known(values: np.ndarray | None, band: int) -> Tensor | None:
        if values is None or not np.isfinite(values[rows, band]).all():
            return None
        return torch.from_numpy(values[rows, band]).float()

    images = feed.pixels(rows)
    if feed.foregrounds:
        images = feed.foregrounds.add(images, generator)
    light = feed.backgrounds.draw(len(rows), generator)[0] if feed.backgrounds else None
    return [
        BandSample(
            own,
            known(feed.variances, band),
            known(feed.psf_transfers, band),
            None if light is None else light[:, band],
        )
        for band, own in enumerate(images.unbind(dim=1))
    ]
