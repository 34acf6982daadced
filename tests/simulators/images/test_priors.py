"""Distributions, ties and tables."""

import random

import numpy as np
import pytest
from deeplenstronomy import distributions as theirs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from sbilens.simulators.images.blocks import interleave
from sbilens.simulators.images.distributions import read_rule
from sbilens.simulators.images.fields import Block
from sbilens.simulators.images.rules import Draws, Supports
from sbilens.simulators.images.tables import read_columns

MASS = "PLANE_1-OBJECT_1-MASS_PROFILE_1"
LENS, SOURCE = "PLANE_1-OBJECT_1-LIGHT_PROFILE_1", "PLANE_2-OBJECT_1-LIGHT_PROFILE_1"
DISTRIBUTIONS = [
    ("uniform", {"minimum": -1, "maximum": 3}),
    ("uniform_int", {"minimum": 1, "maximum": 3}),
    ("normal", {"mean": 2, "std": 0.5}),
    ("lognormal", {"mean": 1, "sigma": 0.5}),
    ("delta_function", {"value": 4}),
    ("symmetric_uniform_annulus", {"r1": 1, "r2": 2}),
    ("lsst_num_exposures", {"coadd_years": 3}),
    *((name, {}) for name in vars(theirs) if name.startswith(("des_", "delve_", "lsst_", "ztf_"))),
]


@pytest.mark.parametrize(("name", "parameters"), DISTRIBUTIONS)
def test_distributions_match_deeplenstronomys(drawn, name, parameters):
    rule = read_rule(Block({"x": drawn(name, **parameters)}), "x", ("g", "i"), None)
    ours = rule.draw(Draws({}, 3000, np.random.default_rng(0), None)) * np.ones(2)
    random.seed(0)
    np.random.seed(0)
    expected = np.array([getattr(theirs, name)(bands="g,i", **parameters) for _ in range(3000)])
    for band in range(2):
        assert stats.ks_2samp(ours[:, band], expected[:, band], method="asymp").pvalue > 1e-3
    assert (ours[:, 0] == ours[:, 1]).all() == (expected[:, 0] == expected[:, 1]).all()
    low, high = rule.support(Supports({}))
    assert ((low <= expected) & (expected <= high)).all()


def test_sigma_v_gives_lenstronomys_einstein_radius(sample, document, blocks, uniform):
    from astropy.cosmology import FlatLambdaCDM
    from lenstronomy.Cosmo.lens_cosmo import LensCosmo

    document["COSMOLOGY"]["PARAMETERS"] |= {"Om0": 0.25, "Tcmb0": 2.7}
    blocks.mass["sigma_v"] = uniform(150, 350)
    blocks.geometry["PLANE_1"]["PARAMETERS"]["REDSHIFT"] = uniform(0.1, 1.0)
    lenses, cosmology = sample(5), FlatLambdaCDM(70, 0.25, Tcmb0=2.7)

    def radius(z, sigma_v):
        return LensCosmo(z, 2.0, cosmo=cosmology).sis_sigma_v2theta_E(sigma_v)

    expected = list(map(radius, lenses["PLANE_1-OBJECT_1-REDSHIFT"], lenses[f"{MASS}-sigma_v"]))
    np.testing.assert_allclose(lenses[f"{MASS}-theta_E"], expected, rtol=1e-5)
    support = lenses.config.supports[f"{MASS}-theta_E"][:, 0]
    np.testing.assert_allclose(support, [radius(1.0, 150), radius(0.1, 350)], rtol=1e-5)
    assert any("theta_E: sigma_v is used instead" in note for note in lenses.config.notes)


def test_ties(sample, blocks, uniform):
    blocks.lens_light["center_x"] = {"TIE": "LENS.MASS_PROFILE_1.center_x"}
    blocks.source_light["center_y"] = {
        "TIE": "LENS.MASS_PROFILE_1.center_y",
        "OFFSET": {"TIE": "LENS.MASS_PROFILE_1.theta_E", "SCALE": uniform(-0.5, 0.5)},
    }
    lenses = sample(2000)
    np.testing.assert_array_equal(lenses[f"{LENS}-center_x"], lenses[f"{MASS}-center_x"])
    share = (lenses[f"{SOURCE}-center_y"] - lenses[f"{MASS}-center_y"]) / lenses[f"{MASS}-theta_E"]
    assert stats.kstest(share, stats.uniform(-0.5, 1).cdf).pvalue > 1e-3
    assert lenses.config.supports[f"{SOURCE}-center_y"].ravel().tolist() == [-2.5, 2.5]


def test_each_copy_of_a_species_is_tied_to_itself(sample, blocks):
    blocks.lens_light["center_x"] = {"TIE": "LENS.MASS_PROFILE_1.center_x"}
    blocks.geometry["PLANE_1"]["OBJECT_2"] = "LENS"
    lenses = sample(5)
    light, mass = (lenses[f"PLANE_1-OBJECT_2-{p}_PROFILE_1-center_x"] for p in ("LIGHT", "MASS"))
    np.testing.assert_array_equal(light, mass)
    assert (mass != lenses[f"{MASS}-center_x"]).all()


def test_invalid_rows_are_drawn_again_whole(sample, blocks, uniform, drawn):
    for plane in ("PLANE_1", "PLANE_2"):
        blocks.geometry[plane]["PARAMETERS"]["REDSHIFT"] = uniform(1, 2)
    blocks.mass["theta_E"] = drawn("normal", mean=0.5, std=1)
    lenses = sample(3000)
    z_lens, z_source = (lenses[f"PLANE_{plane}-OBJECT_1-REDSHIFT"] for plane in (1, 2))
    assert len(z_lens) == 3000
    assert (z_source > z_lens).all()
    assert stats.kstest(z_lens - 1, stats.beta(1, 2).cdf).pvalue > 1e-3
    truncated = stats.truncnorm(-0.5, np.inf, 0.5, 1)
    assert stats.kstest(lenses[f"{MASS}-theta_E"], truncated.cdf).pvalue > 1e-3
    assert lenses.config.supports[f"{MASS}-theta_E"].ravel().tolist() == [0, np.inf]
    assert sum("drawn again" in note for note in lenses.config.notes) == 2


def test_special_shifts_magnitudes_by_band(sample, blocks):
    blocks.survey["BANDS"] = "g,r,z"
    blocks.lens_light["magnitude"] = 20
    blocks.lens["SPECIAL"] = {"MAKE_BLUEER": ["LIGHT_PROFILE_1-1.0"]}
    assert sample(1)[f"{LENS}-magnitude"].tolist() == [19, 19.5, 20]


@pytest.fixture
def table(document, tmp_path):
    def write(text, mode="sample", **extra):
        (tmp_path / "table.txt").write_text(text)
        entry = {"FILENAME": "table.txt", "MODE": mode, **extra}
        document["DISTRIBUTIONS"] = {"USERDIST_1": entry}

    return write


def test_table_rows_are_drawn_whole_and_by_weight(sample, blocks, table):
    blocks.survey["BANDS"] = "g,r"
    header = f"CONFIGURATION_1-{MASS}-theta_E {SOURCE}-magnitude-r WEIGHT"
    table(f"{header}\n1.0 18 3\n2.0 17 1\n9.0 10 0\n")
    lenses = sample(2000)
    theta_e, (g, r) = lenses[f"{MASS}-theta_E"], lenses[f"{SOURCE}-magnitude"].T
    assert (theta_e == 1).mean() == pytest.approx(0.75, abs=0.03)
    np.testing.assert_array_equal(r, 19 - theta_e)
    assert (g >= 19).all()
    assert lenses.config.supports[f"{MASS}-theta_E"].ravel().tolist() == [1, 2]


def test_a_table_can_be_read_in_order_under_other_names(sample, table):
    table("a WEIGHT\n1 1\n2 1\n3 1\n", "iterate", PARAMS=[f"{MASS}-theta_E"])
    assert sample(5)[f"{MASS}-theta_E"].tolist() == [1, 2, 3, 1, 2]


def test_tables_are_interpolated_on_a_grid(sample, table):
    table(f"{MASS}-theta_E WEIGHT\n3 1\n1 0\n", "interpolate", STEP=3)
    values, counts = np.unique(sample(3000)[f"{MASS}-theta_E"], return_counts=True)
    assert values.tolist() == [2, 3]
    np.testing.assert_allclose(counts / 3000, [1 / 3, 2 / 3], atol=0.03)
    table(f"{MASS}-theta_E {MASS}-center_x WEIGHT\n1 0 1\n2 0 1\n1 1 1\n", "interpolate")
    lenses = sample(500)
    assert (lenses[f"{MASS}-theta_E"] + lenses[f"{MASS}-center_x"]).max() == pytest.approx(2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{MASS}-thetaE WEIGHT\n1 1", f"thetaE is not a parameter; did you mean {MASS}-theta_E"),
        (f"{MASS}-theta_E-G WEIGHT\n1 1", "theta_E-G is not a parameter"),
        (f"{MASS}-theta_E\n1", "no WEIGHT column"),
        (f"{MASS}-theta_E WEIGHT\n1 0", "not all 0"),
        (f"{MASS}-theta_E WEIGHT\n1 1\n-1 1", "column .*theta_E: is -1 to 1"),
        (f"{MASS}-theta_E WEIGHT\n1 1\nnan 1", "theta_E has no number in row 2"),
        (f"{MASS}-theta_E WEIGHT\n1 1\n2", "2 columns, but the row '2' has 1"),
        (f"{MASS}-theta_E WEIGHT\n1 1\n#DIV/0! 1", "theta_E` holds '#DIV/0!'"),
        ("", "is empty"),
    ],
)
def test_bad_tables_are_refused(sample, table, text, message):
    table(text)
    with pytest.raises(ValueError, match=f"table.txt.*{message}"):
        sample(1)


@pytest.mark.parametrize(
    "text",
    [
        "a\tWEIGHT\n1.5\t2\n-3\t4",
        "\ufeffa,weight\r\n1.5,2\r\n,\r\n-3,4\r\n",
        'Colours, version 2\n\n"a";"Weight";\n1.5;2;\n# faint\n-3;4;\n',
        "a,,WEIGHT,remark\n1.5,,2,checked twice\n-3,,4,\n",
        "# a  WEIGHT\n 1.5e0  2\n-3.  +4\n",
    ],
)
def test_tables_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "t").write_text(text)
    columns = read_columns(tmp_path / "t", [])
    assert {k: v.tolist() for k, v in columns.items()} == {"a": [1.5, -3], "WEIGHT": [2, 4]}


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 50), min_size=1, max_size=6), st.integers(1, 40))
def test_configurations_keep_their_shares_however_rows_are_split(weights, step):
    total, fractions = 3 * sum(weights), [weight / sum(weights) for weight in weights]
    owners, turns = interleave(fractions, range(total))
    assert np.bincount(owners).tolist() == [3 * weight for weight in weights]
    for index, weight in enumerate(weights):
        assert turns[owners == index].tolist() == list(range(3 * weight))
    parts = [interleave(fractions, range(a, min(a + step, total))) for a in range(0, total, step)]
    np.testing.assert_array_equal(np.hstack(parts), [owners, turns])
