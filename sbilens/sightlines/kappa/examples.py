"""What the `kappa` model learns from: galaxies for its census, and then fields of many skies."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from sbilens.sightlines.kappa.census import Census
from sbilens.sightlines.kappa.classes import true_classes
from sbilens.sightlines.kappa.classifier import classifier_inputs
from sbilens.sightlines.kappa.feed import RingFeed
from sbilens.sightlines.kappa.inputs import field_inputs, scale_of
from sbilens.sightlines.kappa.lenses import LIKE_A_LENS, RANDOM
from sbilens.sightlines.kappa.part import KappaPrior
from sbilens.sightlines.kappa.rings import RingBaseline, RingCounts
from sbilens.sightlines.kappa.skies import (
    MOST_COLOUR_SCATTER,
    SKIES_PER_COSMOLOGY,
    SimulatedSky,
    base_settings,
)
from sbilens.sightlines.kappa.surveys import draw_survey
from sbilens.simulators.sightlines.family import draw_sky
from sbilens.simulators.sightlines.sky import BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE

_SAMPLED_PATCHES = 48
_SURVEYS_PER_PATCH, _GALAXIES_PER_SURVEY = 48, 350
_CLASSIFIER_EPOCHS = 10


@dataclass(frozen=True)
class Examples:
    """One sky's network `inputs` (N, INPUTS) in half precision, and their `kappa` (N,)."""

    inputs: np.ndarray
    kappa: np.ndarray


def fit_census(prior: KappaPrior, *, patches: int, seed: int) -> Census:
    """Sample the default sky, and train the classifier on `patches` skies of the family."""
    census, rng = Census(prior.lenses is not None), np.random.default_rng([seed, 0])
    sky = BuiltInSky(base := base_settings(prior.depths[1] + 0.7), seed=seed)
    sampled = min(patches, _SAMPLED_PATCHES)
    magnitudes = [sky.open(k).all_galaxies().magnitudes.astype("f4") for k in range(sampled)]
    census.typical.fit(np.concatenate(magnitudes), sampled * (PATCH_SIDE / 60) ** 2, rng)

    inputs, classes = [], []
    for index in range(patches):
        if index % SKIES_PER_COSMOLOGY == 0:
            cosmology = {"cosmology": draw_sky(base, rng, prior.family).cosmology}
        settings = draw_sky(base, rng, prior.family).model_copy(update=cosmology)
        galaxies = BuiltInSky(settings, seed=seed).open(sampled + index).all_galaxies()
        assert galaxies.red is not None
        known = true_classes(galaxies.redshift, galaxies.log_stellar_mass, galaxies.red, rng)
        # Choosing by observed brightness alone leaves each class's probability as it is.
        for _ in range(_SURVEYS_PER_PATCH):
            survey = draw_survey(rng.uniform(*prior.depths), rng)
            some = np.flatnonzero(
                rng.random(len(known)) < 10 ** (0.25 * (21 - galaxies.magnitudes[:, 3]))
            )
            true = galaxies.magnitudes[some]
            true += rng.normal(0, rng.uniform(0, MOST_COLOUR_SCATTER), true.shape)
            rows, seen = survey.observe(true, rng)
            kept = rng.permutation(len(rows))[:_GALAXIES_PER_SURVEY]
            inputs.append(classifier_inputs(seen[kept], survey))
            classes.append(known[some[rows[kept]]])
    census.classifier.fit(
        torch.cat(inputs).numpy(), np.concatenate(classes), epochs=_CLASSIFIER_EPOCHS, seed=seed
    )
    return census


def examples_of(census: Census, sky: SimulatedSky) -> Examples:
    """Its fields with controls, and then those without.

    The former are their own controls. Those are too few to average κ to zero, so their mean is
    taken off the label: the model learns κ relative to the controls.
    """
    patches = [*sky.controlled, *sky.uncontrolled]
    rings = [census.rings_of_patch(patch) for patch in patches]
    expected = {survey: census.expectation(survey) for survey in {own.survey for own in patches}}
    sites = np.concatenate([patch.sites for patch in sky.controlled])
    controls = (sites["centre"] == RANDOM) & ~sites["models_neighbours"]
    shared = RingCounts.concatenate(rings[: len(sky.controlled)])
    baseline = RingBaseline.of_controls(shared.take(controls), expected[patches[0].survey].baseline)
    tied = baseline, baseline.surroundings(shared.take(sites["centre"] == LIKE_A_LENS))
    baselines: list[tuple] = [tied] * len(sky.controlled) + [(None,)] * len(sky.uncontrolled)
    inputs = np.concatenate(
        [
            field_inputs(own, patch.lenses, expected[patch.survey], *against)
            for own, patch, against in zip(rings, patches, baselines, strict=True)
        ]
    )
    kappa = np.concatenate([patch.sites["kappa"] for patch in patches])
    scale = scale_of(torch.from_numpy(inputs[: len(sites)])).numpy()
    kappa[: len(sites)] -= scale * (sites["kappa"] / scale)[controls].mean()
    return Examples(torch.from_numpy(inputs).half().numpy(), kappa.astype("f4"))


def gather(skies: Iterable[Examples]) -> RingFeed:
    """One feed, whose groups are the skies."""
    parts = list(skies)
    kappa = np.concatenate([part.kappa for part in parts])
    groups = np.repeat(np.arange(len(parts)), [len(part.kappa) for part in parts])
    x = np.empty((len(kappa), parts[0].inputs.shape[1]), np.float16)
    for start in np.searchsorted(groups, range(len(parts))):
        own = parts.pop(0).inputs  # so that no row is held twice
        x[start : start + len(own)] = own
    return RingFeed(names=("",) * len(x), x=x, theta=kappa[:, None], groups=groups)
