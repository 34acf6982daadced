"""The table of delays, and how its rows find their images."""

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord

from sbilens.cosmography.delays import read_delays
from sbilens.cosmography.matching import LeftOut, match_delays
from sbilens.data.posteriors import Posteriors

HEADER = "name,image,x,y,delay,delay_err"
IMAGES = np.array([[0.4, 1.4], [-0.9, -0.7], [-1.0, -0.25], [0.8, -0.6]])


def table(tmp_path, *rows, header=HEADER):
    (tmp_path / "delays.csv").write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")
    return read_delays(tmp_path / "delays.csv")


def model(**conditions):
    places = {f"image{k + 1}_{a}": [IMAGES[k, i]] for k in range(4) for i, a in enumerate("xy")}
    return Posteriors(
        np.full((1, 2), 2.0),
        ("slope",),
        conditions={"images": [4], **places, **conditions},
        quantities={f"image{k}_fermat": [[own] * 2] for k, own in ((2, 0.2), (3, 0.22), (4, 0.5))},
    )


def test_rows_find_their_images_in_any_order_and_from_any_reference(tmp_path):
    rows = ["Q,C,0.45,1.3,-20,2", "Q,B,0.8,-0.5,0,0", "Q,A2,-1.05,-0.3,-11,1", "Q,A1,-0.9,-0.7,,"]
    found = match_delays(table(tmp_path, *rows)["Q"], model(), 0)
    assert found.images == "C = 1, B = 4, A2 = 3"
    assert found.days.tolist() == [20, 9] and np.allclose(found.potentials[0], [0.5, 0.22])
    assert found.covariance.tolist() == [[4, 4], [4, 5]]


def test_a_position_between_a_close_pair_stands_for_both(tmp_path):
    found = match_delays(table(tmp_path, "Q,C,0.4,1.4,0,0", "Q,A,-0.95,-0.47,9,1")["Q"], model(), 0)
    assert found.images == "C = 1, A = 2+3" and np.allclose(found.potentials, 0.21)


def test_positions_on_the_sky_have_x_to_the_west(tmp_path):
    origin = SkyCoord(0.0001, 60, unit="deg")
    places = origin.spherical_offsets_by(*(IMAGES[[0, 3]] * [-1, 1]).T * units.arcsec)
    first, last = places.to_string("hmsdms", sep=":", precision=3)
    rows = [f"Q,A,{first.replace(' ', ',')},0,0", f"Q,B,{last.replace(' ', ',')},20,1"]
    delays = table(tmp_path, *rows, header="name,image,RA,Dec,delay,delay_err")["Q"]
    assert match_delays(delays, model(ra=[0.0001], dec=[60]), 0).images == "A = 1, B = 4"
    with pytest.raises(LeftOut, match="no WCS"):
        match_delays(delays, model(), 0)


def test_a_mirrored_frame_is_not_matched(tmp_path):
    with pytest.raises(LeftOut, match=r"image C is 0.80″ .* \+x is west"):
        match_delays(table(tmp_path, "Q,C,-0.4,1.4,0,0", "Q,B,-0.8,-0.6,9,1")["Q"], model(), 0)


def test_one_triangle_gives_the_covariance(tmp_path):
    rows = ["Q,A,0,1,0,0,,,", "Q,B,1,0,12,3.8,14.2,6.1,7.5", "Q,C,0,2,5,3.9,,,7.1"]
    rows += ["Q,D,2,0,33,6.3,,,39.9", "R,A,0,1,0,0,,,", "R,B,1,0,9,2,,,"]
    found = table(tmp_path, *rows, header=f"{HEADER},cov_B,cov_C,cov_D")
    expected = [[14.2, 6.1, 7.5], [6.1, 3.9**2, 7.1], [7.5, 7.1, 39.9]]
    assert np.array_equal(found["Q"].covariance, np.pad(expected, (1, 0)))
    assert found["R"].covariance.tolist() == [[0, 0], [0, 4]]


def test_a_spreadsheets_table_reads_the_same(tmp_path):
    header = "Our delays\n\nLens;Image;X (arcsec);Y (arcsec);Delay [d];Delay error;z_d"
    found = table(tmp_path, "007;A;0;1;0;;0,5", ";;;;;;", "007;B;1;0;−9,5;1;", header=header)["007"]
    assert found.days.tolist() == [0, -9.5] and found.redshifts == {"z_lens": 0.5}


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (HEADER, ["Q,B,1,0,9,0"], "Q: image B needs .* a positive `delay_err`"),
        (HEADER, ["Q,B,1,0,0,0"], "image B is a second reference"),
        (HEADER, ["Q,a,1,0,9,1"], "is in two rows"),
        (HEADER, ["Q,B,,0,9,1"], "image B has no position"),
        (HEADER, [",B,1,0,9,1"], "image B has no `name`"),
        ("name,image,x,y,delay,weight", [], "no column `delay_err`"),
        ("name,image,u,v,delay,delay_err", [], "has no positions"),
        ("name,image,x,y,delay (hours),delay_err", [], "must be in days"),
        (f"{HEADER},z_lens", ["Q,B,1,0,9,1,0.5", "Q,C,2,0,9,1,0.6"], "differ in `z_lens`"),
        (f"{HEADER},cov_B", ["Q,B,1,0,9,2,1"], "diagonal is not `delay_err` squared"),
        (f"{HEADER},cov_B", ["Q,B,1,0,9,1,", "Q,C,2,0,9,1,1.5"], "not positive definite"),
        (f"{HEADER},cov_AB", ["Q,B,1,0,9,1,1"], "`cov_ab` names none of its images"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(tmp_path, header, rows, message):
    with pytest.raises(ValueError, match=message):
        table(tmp_path, "Q,A,0,1,0,0" + "," * (header.count(",") - 5), *rows, header=header)
