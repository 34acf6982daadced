import numpy as np
import pytest
from astropy.table import Table, vstack

from sbilens.data.posteriors import Posteriors
from sbilens.observations.options import ReadOptions
from sbilens.observations.survey import read_survey
from sbilens.reports.fields import field_thumbnail, write_fields_page


@pytest.fixture
def found(make_catalog, tmp_path):
    neighbour = Table({"ra": [150 + 60 / 3600], "dec": [30 / 3600], "i": [19.0], "in_model": [1]})
    vstack([make_catalog(center=(150, 0)), neighbour]).write(tmp_path / "field.csv")
    (lenses := tmp_path / "lenses.csv").write_text(
        "name,ra,dec,z_lens,z_source\n<b>A,150,0,0.5,2\nB,150,-0.003,0.3,1\nfar,10,10,0.5,2\n"
    )
    options = ReadOptions(pointings=lenses, modelled="in_model==1")
    return read_survey([tmp_path / "field.csv"], options)


def test_a_picture_has_north_up_and_east_left(found):
    pixels = field_thumbnail(found.lenses, 0, found.observing).pixels
    red = np.argwhere((pixels[..., 0] == 200) & (pixels[..., 1] == 40)).mean(axis=0)
    assert red / len(pixels) == pytest.approx([0.5 - 30 / 240, 0.5 - 60 / 240], abs=0.01)


def test_the_page_has_each_field_and_the_budget(found, tmp_path):
    rng, fields = np.random.default_rng(0), found.lenses
    draws = rng.normal(size=(3, 4000, 1))
    draws = 0.04 + 0.02 * (draws - draws.mean(1, keepdims=True)) / draws.std(1, keepdims=True)
    draws[2] = np.nan
    shared = {"controls": np.full((3, 1), 0.004), "cosmology": np.full((3, 1), 0.003)}
    posteriors = Posteriors(
        *(draws, ("kappa",), fields.names, fields.flags),
        shared_errors=shared,
        conditions={"relative_count": np.array([1.23, 0.9, np.nan])},
        config={"control_area": 5},
    )
    write_fields_page(
        path := tmp_path / "kappa.html",
        *(posteriors, fields, found.observing),
        comparisons={"relative count": (rng.normal(1, 0.2, 500), rng.normal(1.1, 0.2, 5000))},
    )
    page = path.read_text()
    assert "&lt;b&gt;A" in page and "<b>A" not in page and "<td>1.23</td>" in page
    opening = page[: page.index("<nav>")]
    assert "runs from 0.040 to 0.040. 1 of 3 fields cannot be used" in opening
    assert "does not cover" in opening
    assert f"<td>{np.hypot(0.02 / np.sqrt(2), 0.005):.4f}</td>" in page
    assert f"<td>20.0</td><td>{np.hypot(0.002, 0.003):.4f}</td>" in page
