"""Ranks among controls, their sample variance, and both for a model of one sky."""

import csv

import numpy as np
import pytest
from astropy.table import Table
from scipy import stats

import sbilens
from sbilens.sightlines.controls import AREA_POWER, Sampling
from sbilens.sightlines.ranks import same_rank


def test_ranks_match_the_closed_form():
    points = np.linspace(-1, 12, 2000)
    stacked, natural = stats.lognorm(0.4, loc=-0.5, scale=1.5), stats.lognorm(0.5)
    found = same_rank(points, stacked.pdf(points), natural.pdf(points))
    inside = (natural.cdf(points) > 0.02) & (natural.cdf(points) < 0.99)
    assert found[inside] == pytest.approx(stacked.ppf(natural.cdf(points[inside])), abs=0.01)
    assert (np.diff(found) > 0).all()


def square(side, count=1500):
    return Sampling.on_sky(*np.random.default_rng(0).uniform(0, side, (2, count)))


def test_scattered_controls_are_independent_and_crowded_ones_are_not():
    assert square(80, 100).independent_fields(2.0) == pytest.approx(100, rel=0.02)
    # In the simulator the mean κ of one 18′ patch scatters by a third of κ itself.
    assert square(0.3).independent_fields(2.0) == pytest.approx(9, rel=0.25)


def test_the_error_falls_with_area_as_the_budget_says():
    small, large = square(1), square(4.5, 8000)
    assert large.area == pytest.approx(20, rel=0.1)
    gain = np.sqrt(large.independent_fields(2.0) / small.independent_fields(2.0))
    assert gain == pytest.approx(20**AREA_POWER, rel=0.15)


def infer(model, folder, output, **given):
    options = sbilens.ReadOptions(**{"pointings": folder / "lenses.csv"} | given)
    return sbilens.infer(
        model, folder / "catalog.fits", output, options=options, draws=200, pictures=False
    )


@pytest.mark.slow
def test_controls_tie_a_trained_model_to_another_sky(tmp_path, field_model, sparse_survey):
    found = infer(
        field_model, sparse_survey, tmp_path / "p.h5", controls=sparse_survey / "controls.csv"
    )
    mu = sbilens.population(found, tmp_path / "tied")["mu"]
    truth = Table.read(sparse_survey / "lenses.csv")["truth"]
    truth = truth[truth < found.grid[-1]].mean()  # the model knows no clusters
    assert mu["median"] == pytest.approx(truth, abs=0.004)
    assert 0.001 < mu["shared_std"] < 0.01
    assert np.nanmean(found.samples) == pytest.approx(truth, abs=0.004)


def cut_to_discs(survey, folder):
    """One lens on each patch, in a catalog that leaves no room for controls."""
    catalog, lenses = (Table.read(survey / name) for name in ("catalog.fits", "lenses.csv"))
    lenses, lens = lenses[::20], catalog["ra"].astype(int)
    near = np.hypot(*(catalog[axis] - lenses[axis][lens] for axis in ("ra", "dec"))) < 70 / 3600
    catalog[near].write(folder / "catalog.fits")
    lenses.write(folder / "lenses.csv")
    return lenses


def test_without_controls_a_sparse_catalog_is_refused(tmp_path, field_model, sparse_survey):
    cut_to_discs(sparse_survey, tmp_path)
    with pytest.raises(ValueError, match="times the average sky's galaxies"):
        infer(field_model, tmp_path, tmp_path / "p.h5")


@pytest.mark.slow
def test_without_controls_a_trained_model_shares_an_error(tmp_path, field_model, write_survey):
    lenses = cut_to_discs(write_survey(galaxy_halo={"stellar_mass_shift": 0.15}), tmp_path)
    found = infer(field_model, tmp_path, tmp_path / "p.h5")
    mu = sbilens.population(found, tmp_path / "alone")["mu"]
    assert mu["p2_5"] < lenses["truth"].mean() < mu["p97_5"]
    assert mu["shared_std"] > 2 * mu["statistical_std"]
    with (tmp_path / "p.csv").open() as file:
        widths = [float(row["kappa_std"]) for row in csv.DictReader(file) if row["kappa_std"]]
    assert np.median(widths) > 1.1 * np.nanmedian(found.samples.std(axis=1))


@pytest.mark.slow
def test_a_trained_model_refuses_other_redshifts(tmp_path, field_model, sparse_survey):
    lenses = Table.read(sparse_survey / "lenses.csv")[:3]
    lenses["z_source"] = [1.8, 3.0, 3.0]
    lenses.write(tmp_path / "some.csv")
    lenses[1:].write(tmp_path / "none.csv")
    found = infer(field_model, sparse_survey, tmp_path / "p.h5", pointings=tmp_path / "some.csv")
    assert ["trained for 1.789" in flag for flag in found.flags] == [False, True, True]
    assert np.isnan(found.samples[1:]).all()
    with pytest.raises(ValueError, match=r"z_source is 3, and this model was trained for 1\.789"):
        infer(field_model, sparse_survey, tmp_path / "p.h5", pointings=tmp_path / "none.csv")
