import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from lenstronomy.LensModel.lens_model import LensModel
from matplotlib.figure import Figure

import sbilens
from sbilens.reports.objects import einstein_ring, field_picture, lens_picture
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import Survey

TITLE = r"$\nosuchcommand$ lens"


def test_the_ring_is_the_critical_curve():
    lens = {"theta_E": 1.3, "e1": 0.15, "e2": -0.2, "center_x": 0.2, "center_y": -0.1}
    magnification = LensModel(["SIE"]).magnification(*einstein_ring(lens), [lens])
    assert np.abs(magnification).min() > 1e3


@pytest.mark.parametrize(
    ("image", "summary", "rings"),
    [(np.arange(800.0).reshape(2, 20, 20), {"theta_E": 1}, 1), (np.zeros((9, 9)), {}, 0)],
)
def test_lens_picture(image, summary, rings):
    figure = lens_picture(image, 0.2, summary, title=TITLE)
    figure.savefig(io.BytesIO(), dpi=30)
    assert figure.get_suptitle() == TITLE and len(figure.axes[0].lines) == rings


def test_field_picture_shows_its_own_row_and_a_normalised_histogram():
    catalogs = Catalogs(np.array([0, 1, 3]), np.arange(3.0), np.ones(3), np.full((3, 1), 22.0))
    grid = np.linspace(-0.1, 0.1, 41)
    flat = np.full(41, 5.0)
    figure = field_picture(
        catalogs, 1, Survey(bands="i"), grid, flat, flat, title=TITLE, published=(grid, np.ones(40))
    )
    figure.savefig(io.BytesIO(), dpi=30)
    assert figure.axes[0].collections[0].get_offsets().tolist() == [[1, 1], [2, 1]]
    np.testing.assert_allclose(figure.axes[1].lines[-1].get_ydata(), 5, rtol=0.03)


def test_new_pictures_replace_earlier_ones_and_spare_the_users(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "format_1/images_model", tmp_path / "model")
    instrument = sbilens.load_model(tmp_path / "model").card.inputs
    options = sbilens.ReadOptions(pixel_scale=instrument.pixel_scale, zero_point=22.5)
    (tmp_path / "p_pictures").mkdir()
    Figure().savefig(tmp_path / "p_pictures/000_mine.png")
    for name in ("first", "second"):
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(0).random((64, 64)))
        sbilens.infer(
            tmp_path / "model", tmp_path / f"{name}.npy", tmp_path / "p.h5", options=options
        )
    assert {path.stem for path in tmp_path.glob("p_pictures/*")} == {"000_mine", "000_second"}
