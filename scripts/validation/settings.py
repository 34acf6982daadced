"""The one model at spread settings: beside dedicated models, and its calibration in bins."""

from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from sbilens.calibration.verdict import judge
from sbilens.commands.train import train
from sbilens.experiments.experiment import Experiment
from sbilens.sightlines.controls import Sampling, simulated_controls
from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.kappa import surveys
from sbilens.sightlines.kappa.lenses import KnownLenses
from sbilens.sightlines.kappa.model import KappaModel
from sbilens.sightlines.kappa.patches import PatchView, observe_patch
from sbilens.sightlines.kappa.reading import Controls, CountedFields
from sbilens.sightlines.kappa.rings import RingCounts, ring_areas
from sbilens.sightlines.kappa.sites import random_sites
from sbilens.sightlines.kappa.skies import base_settings
from sbilens.sightlines.simulate import simulate_sightlines
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky

_SPREAD = [  # bands, depth, aperture, z_lens, z_source
    ("grz", 22.0, 120, 0.2, 0.7),
    ("i", 23.0, 90, None, 1.2),
    ("gri", 24.0, 60, 0.745, 1.789),
    ("griz", 22.5, 45, 0.5, 4.0),
    ("ugrizy", 25.3, 60, None, 2.0),
    ("grizy", 26.0, 45, 1.0, 3.0),
]
SETTINGS = {
    f"{bands} < {depth:g}, {aperture}″, z = {f'{z_lens:g} and ' if z_lens else ''}{z_source:g}": (
        SightlineSettings.model_validate(
            {
                "source_redshift": z_source,
                "lens_redshift": z_lens,
                "kappa": None,
                "survey": {
                    "bands": bands,
                    "depth": depth,
                    "aperture": aperture,
                    "inner_mask": 5 if z_lens else 0,
                },
            }
        )
    )
    for bands, depth, aperture, z_lens, z_source in _SPREAD
}
DEPTHS = (22.3, 23.5, 24.6, 25.7)
BINS = {
    "z_source": (0.3, 1.0, 2.0, 3.0, 4.01),
    "depth": (22, 23, 24, 25, 26),
    "masked share": (0.0, 0.01, 0.1, 0.25, 0.5),
    "shear": (0.0, 0.02, 0.04, 0.07, 0.2),
    "modelled neighbours": (1, 3, 9),
}
ROWS_PER_BIN, _DRAWS = 1500, 250


def log_posteriors(model: KappaModel, name: str, *, size: int, seed: int) -> dict[str, float]:
    """The mean of the true κ's, on new fields of one setting, with 20 deg² of controls and none."""
    settings, (theta, catalogs) = SETTINGS[name], _test_fields(name, size, seed)
    controls = simulated_controls(settings, settings.survey, seed, patches=222, per_patch=24)[0]
    known = {"survey": settings.survey, "centred_on": "random"}
    known |= {"z_lens": settings.lens_redshift, "z_source": settings.source_redshift}
    return {
        key: float(model.log_prob(theta, catalogs, context=known | {"controls": own}).mean())
        for key, own in {"built_in": controls, "without_controls": None}.items()
    }


def dedicated_log_posterior(name: str, *, rows: int, size: int, seed: int) -> float:
    """The same for the default recipe, trained on the natural κ of this one sky and survey."""
    with TemporaryDirectory() as folder:
        source = simulate_sightlines(SETTINGS[name], Path(folder, "train.h5"), n=rows, seed=seed)
        experiment = Experiment.model_validate({"seed": seed, "sightlines": {}})
        model = train(experiment, source=source, output=Path(folder, "model"))
    return float(model.log_prob(*_test_fields(name, size, seed)).mean())


def _test_fields(name: str, size: int, seed: int) -> tuple[np.ndarray, Catalogs]:
    with TemporaryDirectory() as folder:
        path = simulate_sightlines(SETTINGS[name], Path(folder, "test.h5"), n=size, seed=seed + 1)
        data = SightlineData.read(path)
        return data.theta, data.observe(range(size), seed=seed)


def calibration_in_bins(model: KappaModel, *, patches: int, seed: int) -> list[dict[str, Any]]:
    """Verdicts on the default sky, for random lenses and masks in four surveys with controls.

    Draws leave out the controls' sample variance, which a whole survey shares. So each bin is
    judged again, as `relative`, on κ less the controls' true mean.
    """
    rng = np.random.default_rng(seed)
    parts = [_survey(model, depth, patches, rng) for depth in DEPTHS]
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    results = []
    for name, edges in BINS.items():
        for low, high in pairwise(edges):
            inside = np.flatnonzero((found[name] >= low) & (found[name] < high))
            rows = rng.permutation(inside)[:ROWS_PER_BIN]
            # The shear is data, so the truths in a bin of it do not follow the prior.
            prior = None if name == "shear" else found["prior"][rows]
            title, samples = f"{name} {low:g} to {high:.2g}", found["samples"][rows]
            plain, relative = (
                verdict_of(title, samples, found[truth][rows], prior, rng)
                for truth in ("truth", "relative")
            )
            results.append(plain | {"relative": relative})
    return results


def verdict_of(
    name: str,
    samples: np.ndarray,
    truth: np.ndarray,
    prior: np.ndarray | None,
    rng: np.random.Generator,
) -> dict[str, Any]:
    verdict = judge(samples, truth, prior_samples=prior, rng=rng)
    ranks = (samples < truth[:, None]).mean(axis=1)
    return {
        "bin": name,
        "fields": len(truth),
        "coverage_68": float(np.mean(np.abs(ranks - 0.5) < 0.3413)),
        "mean_rank": float(ranks.mean()),
        "verdict": verdict.verdict,
        "faults": list(verdict.faults),
    }


def _survey(
    model: KappaModel, depth: float, patches: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    survey, found = surveys.draw_survey(depth, rng), []
    sky = BuiltInSky(
        base_settings(survey.true_depth + 0.2), seed=int(rng.integers(2**62)), role="test"
    )
    for patch in map(sky.open, range(patches)):
        mask = surveys.SurveyMask.draw(rng) if rng.random() < 0.45 else None
        own = random_sites(model.prior, 64, rng)
        found.append(
            observe_patch(
                sky, patch, PatchView.of(patch.all_galaxies(), survey, rng, mask), own, rng
            )
        )
    sites = np.concatenate([own.sites for own in found])
    inner_mask, aperture, offered = (
        sites["inner_mask"],
        sites["aperture"],
        sites["models_neighbours"],
    )
    rings = RingCounts.concatenate([model.census.rings_of_patch(own) for own in found])
    lenses = KnownLenses(*(sites[name] for name in KnownLenses.__dataclass_fields__))
    covered = rings.areas.sum(axis=1) / ring_areas(inner_mask, aperture).sum(axis=1)
    rows, expected = (
        np.flatnonzero(covered > surveys.LEAST_COVERED),
        model.census.expectation(survey),
    )
    random = rings.take(rows[~offered[rows]])
    controls = Controls.of(random, Sampling.in_patches(patches, len(random)), expected)
    feed = model.prepare(CountedFields(rings.take(rows), lenses.take(rows), expected, controls))
    posteriors = model.posteriors([feed], draws=_DRAWS, seed=0)
    assert posteriors.row_prior_samples is not None
    zero = lenses.scale * (sites["kappa"] / lenses.scale)[rows[~offered[rows]]].mean()
    return {
        "samples": posteriors.samples,
        "prior": posteriors.row_prior_samples,
        "truth": sites["kappa"][rows, None],
        "relative": (sites["kappa"] - zero)[rows, None],
        "z_source": sites["z_source"][rows],
        "depth": np.full(len(rows), depth),
        "masked share": np.maximum(1 - covered[rows], 0),
        "shear": lenses.shear[rows],
        "modelled neighbours": rings.modelled[rows].sum(axis=(1, 2)).round(),
    }
