"""The built-in `kappa` model on random directions, as a user meets it."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from astropy.table import Table

import sbilens
from sbilens.sightlines.controls import simulated_controls
from sbilens.simulators.sightlines.settings import SightlineSettings

SURVEY = {"bands": "gri", "depth": 23, "aperture": 60, "inner_mask": 5}


def infer(model, folder, output, lenses=None, catalog=None, **given):
    pointings, galaxies = folder / "lenses.csv", folder / "catalog.fits"
    if lenses is not None:
        lenses.write(pointings := output.with_name("given.csv"), overwrite=True)
    if catalog is not None:
        catalog.write(galaxies := output.with_name("given.fits"), overwrite=True)
    options = sbilens.ReadOptions(pointings=pointings, centred_on="random", **given)
    return sbilens.infer(model, galaxies, output, options=options, draws=400, pictures=False)


@pytest.fixture(scope="module")
def tied(kappa_model, sparse_survey, tmp_path_factory):
    output = tmp_path_factory.mktemp("tied") / "p.h5"
    return infer(
        kappa_model, sparse_survey, output, controls=sparse_survey / "controls.csv"
    ), output


@pytest.fixture(scope="module")
def one_patch(sparse_survey):
    """Too little sky for controls to be drawn."""
    tables = (Table.read(sparse_survey / name) for name in ("lenses.csv", "catalog.fits"))
    return tuple(table[table["ra"] < 1] for table in tables)


def test_it_is_right_on_a_sky_unlike_the_default(tied, sparse_survey, tmp_path):
    found, truth = tied[0], np.array(Table.read(sparse_survey / "lenses.csv")["truth"])
    ranks = (found.samples[..., 0] < truth[:, None]).mean(axis=1)
    assert np.mean(np.abs(ranks - 0.5) < 0.34) == pytest.approx(0.68, abs=0.06)
    assert np.corrcoef(found.samples.mean(axis=(1, 2)), truth)[0, 1] > 0.65
    assert np.median(found.samples.std(axis=1)) < 0.75 * truth.std()
    assert np.std(found.samples.mean(axis=(1, 2)) - truth) < 0.75 * truth.std()
    assert sum(map(bool, found.flags)) < 0.02 * len(found)
    # Chosen by their true κ alone, as a population may be.
    dense = np.random.default_rng(0).random(len(truth)) < np.exp((truth - 0.05) / 0.03)
    mu = sbilens.population(found.take(dense), tmp_path)["mu"]
    assert truth[dense].mean() > 0.025
    assert mu["median"] == pytest.approx(truth[dense].mean(), abs=0.007)


def test_every_output_says_which_kappa(tied):
    found, output = tied
    with output.with_suffix(".csv").open() as file:
        row = next(csv.DictReader(file))
    assert (row["label"], row["z_lens"], row["z_source"]) == ("kappa_ext", "0.745", "1.789")
    assert json.loads(output.with_suffix(".hierarc.json").read_text())["label"] == "kappa_ext"
    page = output.with_suffix(".html").read_text()
    assert "z_source = 1.789" in page
    assert "1,600 control fields" in page
    assert set(found.shared_errors) == {"controls", "amplitude of controls", "amplitude"}


def test_a_result_does_not_depend_on_the_other_lenses(tied, kappa_model, sparse_survey, tmp_path):
    lenses = Table.read(sparse_survey / "lenses.csv")[[7, 300, 2]]
    lenses["z_source"][1] = 3.5
    controls = sparse_survey / "controls.csv"
    found = infer(kappa_model, sparse_survey, tmp_path / "p.h5", lenses, controls=controls)
    np.testing.assert_allclose(found.samples[[0, 2]], tied[0].samples[[7, 2]], atol=2e-4)
    assert found.row_prior_density[1].max() < 0.85 * found.row_prior_density[0].max()


def test_controls_are_drawn_from_a_wide_catalog(kappa_model, sparse_survey, tmp_path):
    lenses = Table.read(sparse_survey / "lenses.csv")[:5]
    found = infer(kappa_model, sparse_survey, tmp_path / "p.h5", lenses)
    assert found.config["control_area"] > 2


def test_without_controls_the_sky_is_a_shared_error(kappa_model, one_patch, tmp_path):
    found = infer(kappa_model, tmp_path, tmp_path / "p.h5", *one_patch)
    assert found.config["control_area"] == 0
    assert (found.shared_errors["sky"] > 0.003).all()
    lenses, catalog = one_patch
    with pytest.raises(ValueError, match=r"times the average sky's galaxies.*--controls"):
        infer(kappa_model, tmp_path, tmp_path / "p.h5", lenses, catalog[::2])
    with pytest.raises(ValueError, match="lost rows"):
        infer(kappa_model, tmp_path, tmp_path / "p.h5", lenses[:1], catalog[::4])


def test_results_beside_the_tiles_are_not_read_as_tiles(kappa_model, one_patch, tmp_path):
    one_patch[0][:2].write(tmp_path / "lenses.csv")
    one_patch[1].write(tmp_path / "tile.fits")
    options = sbilens.ReadOptions(pointings=tmp_path / "lenses.csv")
    first, *others = (
        sbilens.infer(kappa_model, tmp_path, tmp_path / name, options=options, pictures=False)
        for name in ("k.h5", "k.h5", "other.h5")
    )
    for found in others:
        np.testing.assert_array_equal(found.samples, first.samples)


def test_a_modelled_neighbour_leaves_kappa(kappa_model, one_patch, tmp_path):
    lenses, catalog = one_patch[0][:1], one_patch[1].copy()
    catalog["in_model"] = 0
    place = lenses["ra"][0] + 8 / 3600, lenses["dec"][0]
    catalog.add_row([*place, 21.9, 20.3, 19.4, 0.002, 0.001, 0.001, 1])
    whole, without = (
        infer(kappa_model, tmp_path, tmp_path / "p.h5", lenses, catalog, modelled=rule).samples
        for rule in (None, "in_model==1")
    )
    assert without.mean() < whole.mean() - 0.01
    assert without.std() < whole.std()


@pytest.mark.slow
def test_an_edge_is_not_a_void(kappa_model, one_patch, tmp_path):
    lenses, catalog = one_patch
    shifts = []
    for lens in range(len(lenses)):
        kept = catalog["ra"] < lenses["ra"][lens] + 35 / 3600
        whole, cut = (
            infer(kappa_model, tmp_path, tmp_path / "p.h5", lenses[[lens]], own, aperture=120)
            for own in (catalog, catalog[kept])
        )
        assert cut.context["covered"] == pytest.approx(0.68, abs=0.06)
        shifts.append(cut.samples.mean() - whole.samples.mean())
    assert abs(np.mean(shifts)) < 0.006


def test_lenses_that_it_cannot_take_are_named(kappa_model, one_patch, tmp_path):
    lenses, catalog = one_patch[0][:5].copy(), one_patch[1]
    lenses["z_source"][1:3], lenses["z_lens"][3] = [5.0, np.nan], np.nan
    lenses["gamma_ext"], lenses["gamma_ext_err"] = [0.02, 0, 0, 0, 0.4], 0.01
    flags = infer(kappa_model, tmp_path, tmp_path / "p.h5", lenses, catalog).flags
    causes = ["z_source must be", "z_source is missing", "z_lens is missing", "shear is above"]
    assert not flags[0]
    assert all(cause in flag for cause, flag in zip(causes, flags[1:], strict=True))
    with pytest.raises(ValueError, match="z_source is missing"):
        infer(kappa_model, tmp_path, tmp_path / "p.h5", lenses["ra", "dec"], catalog)


@pytest.fixture(scope="module")
def fields():
    settings = SightlineSettings(survey=SURVEY)
    return simulated_controls(settings, settings.survey, 0, patches=20, per_patch=10)[0]


@pytest.mark.parametrize("with_controls", [False, True])
def test_draws_follow_the_density_here_and_in_sbi(kappa_model, fields, with_controls):
    context = {"survey": SURVEY, "z_source": 2.5, "z_lens": 0.6}
    context["controls"] = fields if with_controls else None
    field, grid = fields.take([0]), np.linspace(-0.2, 1.0, 3000)
    density = np.exp(kappa_model.log_prob(grid[None, :, None], field, context=context)[0])
    draws = kappa_model.sample(field, 20_000, context=context).ravel()
    below = np.cumsum(density) * (grid[1] - grid[0])
    assert below[-1] == pytest.approx(1, abs=0.003)
    assert np.abs(np.searchsorted(np.sort(draws), grid) / len(draws) - below).max() < 0.02
    torch.manual_seed(0)
    x = kappa_model.embed(field, context=context)
    theirs = kappa_model.to_sbi(controls=with_controls).sample(
        (4000,), x=x, show_progress_bars=False
    )
    assert float(theirs.median()) == pytest.approx(np.median(draws), abs=0.002)


def test_a_large_shear_raises_kappa_and_a_vague_one_does_not(kappa_model, fields):
    def mean(**shear):
        context = {"survey": SURVEY, "z_source": 2.0, **shear}
        return kappa_model.sample(fields.take(range(20)), context=context).mean()

    assert mean(gamma_ext=0.08, gamma_ext_err=0.005) > mean() + 0.01
    assert mean(gamma_ext=0.08, gamma_ext_err=0.09) == pytest.approx(mean(), abs=0.003)


def test_bands_may_come_in_any_order(kappa_model, fields):
    field, context = fields.take([0]), {"survey": SURVEY, "z_source": 2.0}
    turned = replace(field, magnitudes=field.magnitudes[:, ::-1])
    other = context | {"survey": SURVEY | {"bands": "irg"}}
    np.testing.assert_array_equal(
        kappa_model.sample(field, 5, context=context), kappa_model.sample(turned, 5, context=other)
    )


@pytest.mark.slow
def test_j1206_agrees_with_its_published_kappa_and_h0(reference_data):
    from validation.published import check_published

    found = check_published("kappa", reference_data)
    low, _, high = found["published"]["kappa_s"]
    assert not found["lens"]["flag"]
    assert low < found["random"]["kappa_s"][1] < high
    assert found["lens"]["h0"][1] == pytest.approx(found["published"]["h0"][1], rel=0.03)
    assert found["unmodelled"]["kappa_ext"][1] > found["lens"]["kappa_ext"][1] + 0.01
