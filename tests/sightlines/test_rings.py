"""The parts that turn galaxies into the `kappa` model's inputs."""

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM

from sbilens.sightlines.kappa import geometry, surveys
from sbilens.sightlines.kappa.classes import CLASSES
from sbilens.sightlines.kappa.patches import PatchView, blank_sites, observe_patch
from sbilens.sightlines.kappa.reading import bands_of
from sbilens.sightlines.kappa.rings import RING_EDGES, count_in_rings, ring_areas
from sbilens.sightlines.kappa.surveys import SurveyBands
from sbilens.simulators.sightlines.lightcone import cut_catalogs, lensing
from sbilens.simulators.sightlines.photometry import observe
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky


def test_rings_are_a_weighted_histogram():
    rng = np.random.default_rng(0)
    field, galaxy, radius = (
        rng.integers(3, size=500),
        rng.integers(40, size=500),
        rng.uniform(0, 130, 500),
    )
    shares = rng.random((40, 2)).astype(np.float32)
    wanted = np.histogram2d(field, radius, [np.arange(4), RING_EDGES], weights=shares[galaxy, 1])[0]
    assert count_in_rings(3, field, radius, galaxy, shares)[..., 1] == pytest.approx(
        wanted, rel=1e-5
    )


def test_a_mask_leaves_the_area_of_a_cut_circle():
    observed = np.ones((360, 360), bool)
    observed[200:] = False  # beyond x = 600″
    place, radii = np.array([[540.0], [540.0]]), np.array([[0.0], [120.0]])
    segment = 120**2 * (np.pi / 3 - np.sqrt(3) / 4) / 3600
    found = surveys.SurveyMask(observed).areas(*place, *radii).sum()
    assert found == pytest.approx(ring_areas(0, 120).sum() - segment, rel=0.02)


def test_the_noise_is_a_fifth_of_a_magnitude_at_the_limit():
    true = np.full((20_000, 6), 24.0)
    _, seen = SurveyBands({"g": 24.0, "i": 26.5}, 25.0).observe(true, np.random.default_rng(0))
    assert np.diff(np.percentile(seen, [16, 84], axis=0), axis=0)[0] / 2 == pytest.approx(
        [0.2, 0.02], rel=0.05
    )


def test_rough_distances_are_within_four_percent():
    z = np.array([0.1, 0.5, 1, 2, 4])
    cosmology = FlatLambdaCDM(70, 0.3)
    wanted = (cosmology.comoving_distance(z) / cosmology.hubble_distance).value
    assert geometry.distance_to(z) == pytest.approx(wanted, rel=0.04)


def test_training_sees_a_field_as_inference_does(kappa_model):
    limits = dict.fromkeys("gri", 31.0)
    survey = {
        "bands": "gri",
        "depth": 23,
        "aperture": 70,
        "inner_mask": 5,
        "limiting_magnitudes": limits,
    }
    settings = SightlineSettings(lens_redshift=0.5, survey=survey)
    sky, rng, sites = BuiltInSky(settings, seed=0), np.random.default_rng(1), blank_sites(30)
    patch, (x, y) = sky.open(0), rng.uniform(90, 990, (2, 30))
    sites["x"], sites["y"] = x, y
    sites[["z_lens", "z_source", "aperture", "inner_mask"]] = (0.5, 2, 70, 5)
    view = PatchView.of(patch.all_galaxies(), bands_of(settings.survey), rng)
    seen = observe_patch(sky, patch, view, sites, rng)
    trained = kappa_model.census.rings_of_patch(seen)
    truth = cut_catalogs(patch.all_galaxies(), x, y, 0 * x, settings)
    fields = observe(truth, range(30), stored_bands="gri", survey=settings.survey, seed=0)
    read = kappa_model.counter.whole(fields, settings.survey)
    assert read.counts.shape[2] == CLASSES
    assert np.abs(read.counts - trained.counts).sum() < 0.06 * read.counts.sum()
    assert seen.sites["kappa"] == pytest.approx(
        lensing(sky, patch, patch.sites_at(x, y))["kappa_ext"], abs=1e-6
    )
