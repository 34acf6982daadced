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
