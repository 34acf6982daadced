"""The `kappa` model's training examples: many skies, each with its own surveys and controls."""

from dataclasses import dataclass

import numpy as np
import torch

from sbilens.sightlines.kappa import surveys
from sbilens.sightlines.kappa.census import Census
from sbilens.sightlines.kappa.classes import Photometry, true_classes
from sbilens.sightlines.kappa.inputs import Lenses, field_inputs
from sbilens.sightlines.kappa.patches import Plan, observe_patch
from sbilens.sightlines.kappa.rings import Baseline, Rings, ring_areas
from sbilens.simulators.sightlines.family import draw_sky
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE

PATCHES_PER_SKY = 16
FIELDS_PER_PATCH = 192
KAPPA_RANGE = (-0.25, 0.75)
_MOST_COLOUR_SCATTER = 0.08
_DEEPEST = 26.7  # true magnitude
_SAMPLED_PATCHES = 48
_SURVEYS_PER_PATCH, _GALAXIES_PER_SURVEY = 48, 350


@dataclass(frozen=True)
class Examples:
    """Network `inputs` (N, INPUTS) in half precision, with κ in units of its scale, (N,)."""

    inputs: np.ndarray
    scaled_kappa: np.ndarray


def base_settings(depth: float = _DEEPEST) -> SightlineSettings:
    # With deep limits, the sky holds no more galaxies than `depth` asks for.
    survey = {"depth": depth, "limiting_magnitudes": {"i": 32.0}}
    return SightlineSettings.model_validate(
        {"source_redshift": surveys.SOURCE_REDSHIFTS[1], "survey": survey}
    )


def fit_census(*, patches: int, epochs: int, seed: int) -> Census:
    """Sample the default sky, and train the classifier on `patches` skies of the family."""
    census, rng = Census(), np.random.default_rng([seed, 0])
    sky = BuiltInSky(base_settings(), seed=seed)
    sampled = min(patches, _SAMPLED_PATCHES)
    magnitudes = [sky.open(k).all_galaxies().magnitudes.astype("f4") for k in range(sampled)]
    census.typical.fit(np.concatenate(magnitudes), sampled * (PATCH_SIDE / 60) ** 2, rng)

    inputs, classes = [], []
    for index in range(patches):
        patch = BuiltInSky(draw_sky(base_settings(), rng), seed=seed).open(sampled + index)
        galaxies = patch.all_galaxies()
        assert galaxies.red is not None
        known = true_classes(galaxies.redshift, galaxies.log_stellar_mass, galaxies.red, rng)
        # Choosing by observed brightness alone leaves each class's probability as it is.
        for _ in range(_SURVEYS_PER_PATCH):
            photometry = surveys.draw_photometry(rng.uniform(*surveys.DEPTHS), rng)
            some = np.flatnonzero(
                rng.random(len(known)) < 10 ** (0.25 * (21 - galaxies.magnitudes[:, 3]))
            )
            true = galaxies.magnitudes[some]
            true += rng.normal(0, rng.uniform(0, _MOST_COLOUR_SCATTER), true.shape)
            rows, seen = photometry.observe(true, rng)
            kept = rng.permutation(len(rows))[:_GALAXIES_PER_SURVEY]
            inputs.append(photometry.inputs(seen[kept]))
            classes.append(known[some[rows[kept]]])
    census.classifier.fit(
        torch.cat(inputs).numpy(), np.concatenate(classes), epochs=epochs, seed=seed
    )
    return census


def simulate_sky(census: Census, seed: int, index: int) -> tuple[Examples, Examples]:
    """One sky's fields: with controls, under one survey, and without, under one for each patch.

    The fields are their own controls. Those are too few to average κ to zero, so their mean is
    taken off the label: the model learns κ relative to the controls.
    """
    rng = np.random.default_rng([seed, 1, index])
    depth = np.clip(rng.uniform(surveys.DEPTHS[0] - 0.1, surveys.DEPTHS[1] + 0.2), *surveys.DEPTHS)
    shared = surveys.draw_photometry(depth, rng)
    depths = np.clip(depth + rng.uniform(-0.3, 0.1, PATCHES_PER_SKY), *surveys.DEPTHS)
    own = [surveys.draw_photometry(value, rng) for value in depths]
    # A galaxy may be a little bluer than zero in r - i, and its band's offset may brighten it.
    faintest = max(each.true_depth + 0.2 * (each.band == "r") for each in [shared, *own])
    settings = draw_sky(base_settings(min(faintest, _DEEPEST)), rng)
    sky = BuiltInSky(settings, seed=int(rng.integers(2**62)))
    scatter = max(rng.uniform(-0.5, 1), 0) * _MOST_COLOUR_SCATTER

    rings, lenses, scaled, whole, uncontrolled = [], [], [], [], []
    for patch, photometry in enumerate(own):
        plan = draw_plan([shared, photometry], scatter, rng, FIELDS_PER_PATCH)
        found = observe_patch(sky, patch, plan, census.classifier, rng)
        known = Lenses(plan.z_lens, plan.z_source, *surveys.measure_shear(found.shear, rng))
        covered = found.rings[0].areas.sum(axis=1) / ring_areas(plan.inner_mask, plan.aperture).sum(
            axis=1
        )
        # Fields that had no neighbour to model are voids, and would lower the prior of random ones.
        unmodelled = plan.modelled & ~found.rings[0].modelled.any(axis=(1, 2))
        rows = np.flatnonzero(
            ~unmodelled
            & (covered > 0.9 * surveys.LEAST_COVERED)
            & (found.kappa > KAPPA_RANGE[0])
            & (found.kappa < KAPPA_RANGE[1])
        )
        rings.append(found.rings[0].take(rows))
        lenses.append(known.take(rows))
        scaled.append(found.kappa[rows] / lenses[-1].scale)
        whole.append(~plan.modelled[rows])
        expected = census.expectation(photometry)
        uncontrolled.append(field_inputs(found.rings[1].take(rows), lenses[-1], expected, None))

    labels, controls = np.concatenate(scaled), np.concatenate(whole)
    expected = census.expectation(shared)
    baseline = Baseline.of_controls(Rings.concatenate(rings).take(controls), expected.baseline)
    controlled = [
        field_inputs(*part, expected, baseline) for part in zip(rings, lenses, strict=True)
    ]
    return (
        Examples(_halved(controlled), labels - labels[controls].mean()),
        Examples(_halved(uncontrolled), labels),
    )


def _halved(parts: list[np.ndarray]) -> np.ndarray:
    return torch.from_numpy(np.concatenate(parts)).half().numpy()


def draw_plan(
    photometries: list[Photometry], scatter: float, rng: np.random.Generator, count: int
) -> Plan:
    """Random lenses, apertures and masks for `count` fields."""
    low, high = surveys.APERTURES
    widest = surveys.WIDEST_INNER_MASK
    aperture = np.clip(rng.uniform(low - 10, high + 20, count), low, high)
    inner_mask = np.where(
        rng.random(count) < 0.6, surveys.INNER_MASK, rng.uniform(-widest, widest, count)
    )
    return Plan(
        *surveys.draw_redshifts(count, rng),
        photometries,
        aperture=np.where(rng.random(count) < 0.1, 60.0, aperture),
        inner_mask=np.maximum(inner_mask, 0),
        modelled=rng.random(count) < 0.25,
        mask=surveys.Mask.draw(rng) if rng.random() < 0.45 else None,
        colour_scatter=scatter,
    )
