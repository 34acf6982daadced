"""The built-in `kappa` model on fields that are centred on lenses, as real ones are."""

import json

import numpy as np
import pandas
import pytest
from astropy.cosmology import FlatLambdaCDM
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from validation import faults
from validation.lenses import mock_survey

import sbilens
from sbilens.sightlines.controls import simulated_controls
from sbilens.sightlines.example import POINTING_COLUMNS
from sbilens.sightlines.kappa import centres, geometry
from sbilens.sightlines.kappa.rings import RING_EDGES, blurred, shared_areas
from sbilens.sightlines.kappa.surveys import SurveyBands
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import SightlineSettings

SURVEY = {"bands": "gri", "depth": 23.5, "aperture": 60}
LENS, NEIGHBOUR, QUASAR = (22.0, 20.5, 19.6), (21.8, 20.3, 19.5), (18.9, 18.8, 18.6)


def test_circles_share_the_area_that_random_points_find():
    points = np.random.default_rng(0).uniform(-60, 60, 400_000).view(complex)
    distance, radii = np.array([0, 20, 45]), np.array([1.5, 12.5, 45, 60])
    inside = np.abs(points[np.abs(points) < 60] - distance[:, None, None]) < radii[:, None]
    wanted = inside.sum(axis=2) * 4 / len(points)  # arcmin²
    assert shared_areas(distance, radii, 60) == pytest.approx(wanted, rel=0.02, abs=4e-4)


def test_blurred_rings_keep_their_areas():
    radii, shares = blurred(12.5 * np.sqrt((np.arange(20_000) + 0.5) / 20_000))
    found = np.histogram(radii, RING_EDGES[:6], weights=shares / 20_000)[0]
    assert found == pytest.approx(np.diff(RING_EDGES[:6] ** 2) / 12.5**2, abs=1e-4)


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyDeprecationWarning")
def test_an_einstein_radius_gives_lenstronomys_dispersion():
    wanted = LensCosmo(0.5, 2.0, FlatLambdaCDM(70, 0.3)).sis_theta_E2sigma_v(1.2)
    assert geometry.isothermal_dispersion(1.2, 0.5, 2.0) == pytest.approx(wanted, rel=0.02)


def test_the_lens_is_told_from_a_brighter_quasar_image():
    survey, rows = SurveyBands(dict.fromkeys("gri", 26.0), 24), np.array([QUASAR, LENS, QUASAR])
    field, radius = np.array([0, 0, 1]), np.array([0.7, 0.1, 0.2])
    found = centres.lens_brightness(np.array([0.5, 0.5]), field, radius, rows, survey)
    assert abs(found[0]) < 0.3 and np.isnan(found[1])


@pytest.fixture(scope="module")
def mean_kappa(kappa_model):
    """Of twelve fields, emptied to 10″ and then given rows of radius and magnitudes."""
    sky = SightlineSettings(survey=SURVEY | {"inner_mask": 10})
    fields = simulated_controls(sky, sky.survey, 0, patches=3, per_patch=4)[0]

    def mean(*rows, **known):
        ends, (radius, magnitudes) = (
            np.repeat(fields.offsets[1:], len(rows)),
            zip(*rows, strict=True),
        )
        added = Catalogs(
            fields.offsets + len(rows) * np.arange(len(fields) + 1),
            np.insert(fields.x, ends, np.tile(radius, len(fields))),
            np.insert(fields.y, ends, 0),
            np.insert(fields.magnitudes, ends, np.tile(magnitudes, (len(fields), 1)), axis=0),
        )
        context = {"survey": SURVEY, "z_lens": 0.5, "z_source": 2.0} | known
        feed = kappa_model.feed(added, context)
        return kappa_model.quantiles(feed, np.linspace(0.05, 0.95, 10)).mean()

    return mean


def test_a_bright_neighbour_counts_on_both_sides_of_five_arcsec(mean_kappa):
    alone = mean_kappa((0, LENS))
    inside, outside = (mean_kappa((0, LENS), (r, NEIGHBOUR)) - alone for r in (4.9, 5.1))
    assert inside > 0.02
    assert inside == pytest.approx(outside, rel=0.1)


def test_a_quasars_images_do_not_count(mean_kappa):
    images = [(radius, QUASAR) for radius in (0.8, -1.3, 2.4, -4.0)]
    assert mean_kappa((0, LENS), *images) == pytest.approx(mean_kappa((0, LENS)), abs=1e-6)


def test_a_heavier_lens_takes_more_of_the_same_neighbours_for_its_own(mean_kappa):
    group = [(radius, (23.0, 21.5, 20.6)) for radius in (11, -14, 19, -25, 33)]
    heavy, light = (tuple(np.add(LENS, shift)) for shift in (-0.8, 0.8))
    assert mean_kappa((0, heavy), *group) < mean_kappa((0, light), *group) - 0.005


def test_an_einstein_radius_is_used_as_its_dispersion_is(mean_kappa):
    dispersion = geometry.isothermal_dispersion(1.6, 0.5, 2.0)
    known = mean_kappa((0, QUASAR), theta_E=1.6)
    assert known == pytest.approx(mean_kappa((0, QUASAR), sigma_v=dispersion), abs=1e-6)
    assert abs(known - mean_kappa((0, QUASAR))) > 1e-4


@pytest.fixture(scope="module")
def survey():
    return mock_survey("default", 8, seed=11)


def infer(folder, galaxies, lenses, model="kappa", **given):
    galaxies.to_parquet(folder / "catalog.parquet")
    lenses[POINTING_COLUMNS].to_csv(folder / "lenses.csv", index=False)
    options = sbilens.ReadOptions(pointings=folder / "lenses.csv", depth=24, **given)
    settings = {"options": options, "draws": 400, "pictures": False, "workers": 1}
    return sbilens.infer(model, folder / "catalog.parquet", folder / "k.h5", **settings)


@pytest.mark.slow
def test_a_sample_of_lenses_is_right_and_its_outputs_say_what_kappa_is(survey, tmp_path):
    lenses = survey[1][survey[1]["by stellar mass"] | survey[1]["by cross-section"]]
    wrong = sbilens.population(
        infer(tmp_path, survey[0], lenses, centred_on="random"), tmp_path / "r"
    )
    found, truth = infer(tmp_path, survey[0], lenses), lenses["true_kappa"].to_numpy()
    metrics = sbilens.population(found, tmp_path / "p")
    assert wrong["mu"]["median"] > truth.mean() + 0.015
    assert metrics["mu"]["median"] == pytest.approx(truth.mean(), abs=0.008)
    assert metrics["mu"]["std"] < 0.01 and not found.config.warnings

    draws = found.samples[..., 0]
    ranks = (draws < truth[:, None]).mean(axis=1)
    assert np.mean(np.abs(ranks - 0.5) < 0.34) == pytest.approx(0.68, abs=0.07)
    assert np.std(draws.mean(axis=1) - truth) < 0.87 * truth.std()
    assert np.median(draws.std(axis=1)) < 0.8 * found.row_prior_samples.std()

    assert json.loads((tmp_path / "k.hierarc.json").read_text())["centred_on"] == "lens"
    assert "own halo" in (tmp_path / "k.html").read_text()
    table = pandas.read_csv(tmp_path / "k.csv")
    assert set(table["centred_on"]) == {"lens"}
    assert table["kappa_s_median"].corr(table["kappa_median"]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["stars in the controls alone", "stars in the lens fields alone"])
def test_stars_on_one_side_alone_are_found_and_allowed_for(survey, fault, tmp_path):
    lenses = survey[1][survey[1]["by cross-section"]][::2]
    galaxies = faults.with_stars(survey[0], rng := np.random.default_rng(0))
    galaxies = faults.FAULTS[fault](galaxies, faults.are_near(galaxies, lenses), rng)
    found = infer(tmp_path, galaxies.drop(columns="star"), lenses)
    metrics = sbilens.population(found, tmp_path / "p")
    assert any("look like stars" in warning for warning in metrics["warnings"])
    assert metrics["mu"]["p2_5"] < lenses["true_kappa"].mean() < metrics["mu"]["p97_5"]
