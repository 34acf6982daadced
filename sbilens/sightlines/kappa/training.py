"""Training the `kappa` model: its census, its network, and the sizes of its shared errors."""

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
import torch

from sbilens.calibration.verdict import judge
from sbilens.data.architecture import Architecture
from sbilens.data.feeds import batches
from sbilens.data.kinds import Kind, TrainingRequest
from sbilens.models.card import Card
from sbilens.models.fitting import provenance
from sbilens.populations.distributions import centres
from sbilens.runtime.seeds import derive_seed
from sbilens.runtime.shards import map_shards, resolve_workers
from sbilens.sightlines.kappa.census import Census
from sbilens.sightlines.kappa.dataset import KappaData
from sbilens.sightlines.kappa.estimator import to_level
from sbilens.sightlines.kappa.examples import Examples, examples_of, fit_census, gather
from sbilens.sightlines.kappa.feed import RingFeed
from sbilens.sightlines.kappa.inputs import scale_of, statistics
from sbilens.sightlines.kappa.model import KappaModel
from sbilens.sightlines.kappa.part import KappaPart
from sbilens.sightlines.kappa.skies import (
    FIELDS_PER_PATCH,
    SKIES_PER_COSMOLOGY,
    SimulatedSky,
    simulate_sky,
)
from sbilens.sightlines.kappa.sky_errors import measure_errors
from sbilens.training.hardware import training_hardware
from sbilens.training.settings import Training
from sbilens.training.trainer import Trainer

HELD_OUT_SHARE = 0.07
GRID_EDGES = np.linspace(-0.2, 0.6, 1201)
_FLAGGED_SHARE = {"the shear": 1e-3}  # of training fields, at each end; otherwise _RARE
_RARE = 2e-4
_VALIDATION_ROWS, _VERDICT_ROWS, _VERDICT_DRAWS, _RANGE_ROWS = 100_000, 2000, 250, 200_000


def prepared(
    part: KappaPart, data: KappaData | None, request: TrainingRequest
) -> tuple[Census, RingFeed]:
    """A fitted census, and the fields of the set's skies, or of new ones, as it counts them."""
    prior, skies, seed = (data or part).prior, (data or part).skies, request.seed
    if skies < 3:
        raise ValueError(f"{request.source}: has too few skies to hold some out. Simulate more.")
    census = fit_census(prior, patches=int(np.clip(skies * part.patches // 100, 2, 72)), seed=seed)
    # The skies are those that `simulate` would write for training.
    source = partial(simulate_sky, prior, derive_seed(seed, False), part.patches, FIELDS_PER_PATCH)
    found = map_shards(
        partial(_examples, census, data.sky if data else source),
        batches(np.arange(skies), SKIES_PER_COSMOLOGY),
        workers=resolve_workers(request.workers),
        description="Preparing skies",
    )
    return census, gather(chain.from_iterable(found))


def _examples(
    census: Census, source: Callable[[int], SimulatedSky], skies: np.ndarray
) -> list[Examples]:
    return [examples_of(census, source(index)) for index in skies.tolist()]


def train(
    kind: Kind,
    census: Census,
    feed: RingFeed,
    settings: Training,
    *,
    seed: int,
    device: str | None = None,
    target: RingFeed | None = None,
) -> KappaModel:
    """Train on most of the feed's groups, and measure the rest of the card on the others."""
    assert feed.groups is not None
    skies = int(feed.groups[-1]) + 1
    card = Card(
        inputs=kind,
        parameters=("kappa",),
        bounds=[(None, None)],
        architecture=Architecture(method="conditioned", width=settings.width, components=5),
        provenance=provenance(seed, settings) | {"skies": skies, "examples": len(feed)},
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
    with training_hardware(settings.precision, device) as hardware:
        trainer = Trainer(model.network, model.estimator, feed, target, settings, seed, hardware)
        card.provenance["history"] = trainer.fit(rows, validation[:_VALIDATION_ROWS])
    model.amend(options=measure_errors(model, feed, np.flatnonzero(held_out)))
    card.calibration_verdict = _verdict(model, feed, validation[:_VERDICT_ROWS], seed)
    return model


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
