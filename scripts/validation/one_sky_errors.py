"""How far a model of one sky is off on the family of skies: the sizes in sightlines/one_sky.py."""

import argparse
from typing import Any

import numpy as np

import sbilens
from sbilens.populations.distributions import moments
from sbilens.populations.reweighting import reweight
from sbilens.sightlines.ranks import SkyErrors
from sbilens.simulators.sightlines.family import draw_sky
from sbilens.simulators.sightlines.lightcone import cut_catalogs, lensing
from sbilens.simulators.sightlines.photometry import Catalogs, observe
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky

FIELDS_PER_PATCH = 40


def response(model: Any, settings: SightlineSettings, patches: int) -> np.ndarray:
    """The posterior means' offset and slope against κ, and that slope at unit scatter."""
    sky, survey, parts, labels = BuiltInSky(settings, seed=1, role="train"), settings.survey, [], []
    for patch in map(sky.open, range(patches)):
        sites = patch.sites(0, FIELDS_PER_PATCH)
        labels.append(lensing(sky, patch, sites)[settings.label_name])
        parts.append(
            cut_catalogs(patch.galaxies(sites.x, sites.y), sites.x, sites.y, sites.north, settings)
        )
    kappa = np.concatenate(labels)
    fields = observe(
        Catalogs.concatenate(parts),
        range(len(kappa)),
        stored_bands=survey.bands,
        survey=survey,
        seed=0,
    )
    found = reweight(model.posteriors([model.feed(fields)], draws=2, seed=0))
    mean = moments(found.edges, found.masses)[0]
    usual = kappa < 3 * model.arrays["natural_samples"].std().item()  # clusters would decide it
    slope = np.polyfit(kappa[usual], mean[usual], 1)[0]
    return np.array([np.mean(mean - kappa), slope, slope / mean[usual].std()])


def measure(folder: str, skies: int, patches: int) -> SkyErrors:
    model: Any = sbilens.load_model(folder)
    trained, rng = model.card.inputs.simulation, np.random.default_rng(0)
    kept = ("source_redshift", "lens_redshift", "label", "survey")
    base = SightlineSettings(**{name: getattr(trained, name) for name in kept})
    own = response(model, trained, 4 * patches)
    others = np.array([response(model, draw_sky(base, rng), patches) for _ in range(skies)])
    zero = others[:, 0] / model.arrays["natural_samples"].std().item()
    sizes = np.column_stack([zero, np.log(others[:, 1:] / own[1:])])
    return SkyErrors(*np.sqrt(np.mean(sizes**2, axis=0)).round(3).tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="folders of trained models")
    parser.add_argument("--skies", type=int, default=24)
    parser.add_argument("--patches", type=int, default=40)
    arguments = parser.parse_args()
    for folder in arguments.models:
        print(folder, measure(folder, arguments.skies, arguments.patches), flush=True)
