import csv

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.reports.estimates import check_table_path, summarise, write_table


def test_the_table_says_which_kappa_and_what_the_model_asks_for(tmp_path):
    posteriors = Posteriors(
        np.ones((2, 10, 2)),
        ("kappa", "e1"),
        names=("=A1", "b"),
        conditions={"chi2": [1.5, np.nan], "e1_prior_only": [1, np.nan], "seeing": [1, 1]},
        context={"z_source": [1.5, 2.5]},
        config={"label": "kappa_ext", "z_lens": 0.5, "table_columns": ["chi2"]},
    )
    write_table(tmp_path / "out.csv", posteriors, summarise(posteriors))
    check_table_path(tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header[9:] == ["chi2", "z_lens", "z_source", "label", "prior", "prior_only", "flag"]
    assert [[row[0], *row[9:]] for row in rows] == [
        ["'=A1", "1.5", "0.5", "1.5", "kappa_ext", "training", "e1", ""],
        ["b", "", "0.5", "2.5", "kappa_ext", "training", "", ""],
    ]


def test_further_quantities_are_summarised_where_a_row_has_them():
    draws = np.array([np.arange(101.0), np.full(101, np.nan)])
    columns = summarise(Posteriors(np.ones((2, 101)), ("slope",), quantities={"fermat": draws}))
    found = [columns[f"fermat_{statistic}"] for statistic in ("median", "p16", "p84", "std")]
    assert np.allclose(np.array(found)[:, 0], [50, 16, 84, draws[0].std()])
    assert np.isnan(np.array(found)[:, 1]).all() and columns["slope_median"].tolist() == [1, 1]


def test_an_image_on_a_critical_curve_has_a_finite_error():
    draws = {"image1_magnification": np.geomspace(1, 1e30, 101, dtype=np.float32)[None]}
    columns = summarise(Posteriors(np.ones((1, 101)), ("slope",), quantities=draws))
    assert 1e28 < columns["image1_magnification_std"][0] < 1e30
