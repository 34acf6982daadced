"""Simulating and training the `kappa` model from nothing."""

import logging
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize

from sbilens import __version__
from sbilens.calibration.verdict import judge
from sbilens.data.architecture import Architecture
from sbilens.models.card import Card
from sbilens.models.folder import check_model_folder, save_model
from sbilens.populations.distributions import centres
from sbilens.runtime.shards import Workers, map_shards
from sbilens.sightlines.kappa import examples
from sbilens.sightlines.kappa.census import Census
from sbilens.sightlines.kappa.estimator import LEVELS, from_level, to_level
from sbilens.sightlines.kappa.examples import Examples
from sbilens.sightlines.kappa.feed import RingFeed
from sbilens.sightlines.kappa.inputs import INPUTS, PARTS, scale_of, statistics
from sbilens.sightlines.kappa.model import KappaModel
from sbilens.sightlines.kind import CONDITIONED, SightlineKind
from sbilens.training.hardware import training_hardware
from sbilens.training.settings import Training
from sbilens.training.trainer import Trainer

log = logging.getLogger(__name__)

SKIES, HELD_OUT_SHARE = 700, 0.07
TRAINING = Training(width=160, epochs=5, batch_size=1024, learning_rate=2e-3, weight_decay=0.1)
GRID_EDGES = np.linspace(-0.2, 0.6, 1201)
_FLAGGED_SHARE = {"the shear": 1e-3}  # of training fields, at each end; otherwise _RARE
_RARE = 2e-4
_VALIDATION_ROWS, _VERDICT_ROWS, _VERDICT_DRAWS, _RANGE_ROWS = 100_000, 2000, 250, 200_000


def build(output: Path, *, skies: int = SKIES, seed: int = 0, workers: Workers = 1) -> KappaModel:
    """Write the model's folder. A sky takes a second of one core, and 7 MB of memory."""
    check_model_folder(output)
    census = examples.fit_census(patches=max(skies * 4 // 25, 4), epochs=15, seed=seed)
    simulated = map_shards(
        partial(examples.simulate_sky, census, seed),
        range(skies),
        workers=workers,
        description="Simulating skies",
    )
    model = train(census, gather(simulated, skies), seed=seed)
    save_model(model, output)
    return model


def gather(simulated: Iterable[Iterable[Examples]], skies: int, most_rows: int = 0) -> RingFeed:
    """The examples of all skies as one feed, whose groups are the skies."""
    size = skies * (most_rows or 2 * examples.PATCHES_PER_SKY * examples.FIELDS_PER_PATCH)
    x, theta, sky = (
        np.empty((size, INPUTS), np.float16),
        np.empty((size, 1), "f4"),
        np.empty(size, int),
    )
    stop = 0
    for index, parts in enumerate(simulated):
        for part in parts:
            rows = slice(stop, stop := stop + len(part.inputs))
            x[rows], sky[rows] = part.inputs, index
            theta[rows, 0] = part.scaled_kappa * scale_of(torch.from_numpy(part.inputs)).numpy()
    return RingFeed(names=("",) * stop, x=x[:stop], theta=theta[:stop], groups=sky[:stop])


def train(
    census: Census,
    feed: RingFeed,
    *,
    seed: int,
    settings: Training = TRAINING,
    target: RingFeed | None = None,
) -> KappaModel:
    """Train on most of the feed's groups, and measure the rest of the card on the others."""
    assert feed.groups is not None
    skies = int(feed.groups[-1]) + 1
    card = Card(
        inputs=SightlineKind(simulation=examples.base_settings()),
        parameters=("kappa",),
        bounds=[(None, None)],
        architecture=Architecture(method=CONDITIONED, width=settings.width, components=5),
        provenance={"version": __version__, "seed": seed, "skies": skies, "examples": len(feed)},
    )
    model = KappaModel(card, {"grid": torch.from_numpy(centres(GRID_EDGES))}, seed=seed)
    model.census.load_state_dict(census.state_dict())
    held_out = feed.groups >= skies - max(round(HELD_OUT_SHARE * skies), 2)
    rng = np.random.default_rng(seed)
    rows, validation = (rng.permutation(np.flatnonzero(own)) for own in (~held_out, held_out))
    sample = feed.inputs(rows[:_RANGE_ROWS])
    kappa = torch.from_numpy(feed.labels(rows[:_RANGE_ROWS]))
    levels = to_level(kappa, scale_of(sample)[:, None])
    model.estimator.support.fit(levels, torch.tensor([[-torch.inf, torch.inf]]))
    for name, values in statistics(sample).items():
        share = _FLAGGED_SHARE.get(name, _RARE)
        low, high = values.quantile(torch.tensor([share, 1 - share]))
        # Ranks still hold on a sky that is well outside the family.
        reach = 1.6 if "controls" in name else 1.0
        ends = torch.stack([low.clamp_max(0), high.clamp_min(0)])
        model.arrays[f"outliers/range/{name}"] = reach * ends
    with training_hardware(settings.precision) as hardware:
        trainer = Trainer(model.network, model.estimator, feed, target, settings, seed, hardware)
        history = trainer.fit(rows, validation[:_VALIDATION_ROWS])
    card.provenance |= {"training": settings.model_dump(), "history": history}
    model.amend(options=_sky_errors(model, feed, np.flatnonzero(held_out)))
    card.calibration_verdict = _verdict(model, feed, validation[:_VERDICT_ROWS], seed)
    log.info(
        "Calibration: %s. Shared errors: %s.", card.calibration_verdict, card.architecture.options
    )
    return model


@torch.no_grad()
def _sky_errors(model: KappaModel, feed: RingFeed, rows: np.ndarray) -> dict[str, float]:
    """How far the posterior means are off, from one held-out sky to another: see `KappaModel`."""
    assert feed.groups is not None
    found: dict[str, list[float]] = {"sky": [], "free_amplitude": [], "amplitude": []}
    controlled = feed.x[rows, PARTS["controlled"]][:, 0] > 0
    changes = np.diff(feed.groups[rows]) | np.diff(controlled)
    for own in np.split(rows, np.flatnonzero(changes) + 1):
        inputs = feed.inputs(own)
        kappa, scale = torch.from_numpy(feed.labels(own))[:, 0], scale_of(inputs)
        posterior, prior = (
            normalize(model.estimator.level_density(LEVELS, embeddings), p=1)
            for embeddings in (model.network.members(inputs), model.blind(inputs))
        )
        # In levels, since a few clusters would decide any moment of κ itself.
        within, whole = ((p @ LEVELS**2 - (p @ LEVELS) ** 2).mean() for p in (posterior, prior))
        moments = (torch.stack([posterior @ LEVELS, to_level(kappa, scale)]) - prior @ LEVELS).cov()
        # A population's mean is the response of its posterior means, over what the model expects.
        response = moments[0, 1] / moments[1, 1]
        if inputs[0, PARTS["controlled"]] > 0:
            stretch = (whole / (moments[0, 0] + within)).sqrt()  # as ranks would
            found["amplitude"].append(float(response * whole / (stretch * moments[0, 0]) - 1))
        else:
            found["free_amplitude"].append(float(response / (1 - within / whole) - 1))
            found["sky"].append(float((posterior @ from_level(LEVELS, 1.0) - kappa / scale).mean()))
    return {
        name: round(float(np.linalg.norm(own) / np.sqrt(len(own) or 1)), 4)
        for name, own in found.items()
    }


@torch.no_grad()
def _verdict(model: KappaModel, feed: RingFeed, rows: np.ndarray, seed: int) -> str:
    inputs, keys = feed.inputs(rows), [row.tobytes() for row in rows]
    posterior, prior = (
        model.estimator.from_noise(model.noise(keys, _VERDICT_DRAWS, seed, name), own).numpy()
        for name, own in {
            "posterior": model.network.members(inputs),
            "prior": model.blind(inputs),
        }.items()
    )
    rng = np.random.default_rng(seed)
    return judge(posterior, feed.labels(rows), prior_samples=prior, rng=rng).verdict
