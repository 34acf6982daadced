import csv
from contextlib import suppress

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from hypothesis import given, settings
from hypothesis import strategies as st

from sbilens.observations.cutouts import read_cutouts
from sbilens.observations.galaxies import read_galaxies
from sbilens.observations.options import ReadOptions
from sbilens.observations.resampling import resampler
from sbilens.observations.sky import parse_center

quick = settings(derandomize=True, deadline=None, max_examples=60)
seeds = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@quick
@given(
    seed=seeds,
    order=st.permutations(range(5)),
    delimiter=st.sampled_from(",;\t| "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    above=st.sampled_from(["", "# ", "\ufeff", "Galaxies by ra and dec, all of them\n"]),
    case=st.sampled_from([str.lower, str.upper]),
)
def test_text_gives_back_its_numbers(folder, seed, order, delimiter, quoting, ending, above, case):
    values = np.random.default_rng(seed).uniform([0, -90, 18], [360, 90, 24], (12, 3))
    rows = [[case(name) for name in ("ra", "dec", "i", "note", "id")]]
    rows += [[*row, "bright; blended, maybe", number] for number, row in enumerate(values.tolist())]
    with open(folder / "field.txt", "w", newline="", encoding="utf-8") as file:
        file.write(above)
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=ending)
        writer.writerows([row[column] for column in order] for row in rows)
    found = read_galaxies(folder / "field.txt", ["i"], ReadOptions())
    np.testing.assert_allclose(np.c_[found.ra, found.dec, found.i], values, rtol=1e-7)


@quick
@given(suffix=st.sampled_from(["csv", "ecsv", "fits", "parquet", "vot"]), kept=st.floats(0, 1))
def test_a_cut_catalog_is_read_or_refused_by_name(make_catalog, folder, suffix, kept):
    path = folder / f"cut.{suffix}"
    formats = {"format": "votable"} if suffix == "vot" else {}
    make_catalog(half_width=40).write(path, overwrite=True, **formats)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    try:
        found = read_galaxies(path, ["g", "r", "i"], ReadOptions())
    except ValueError as error:
        assert str(error).startswith(str(path))
    else:
        assert np.isfinite(found.magnitudes).all()


@quick
@given(ra=st.floats(0, 359.99), dec=st.floats(-89.9, 89.9), sep=st.sampled_from([":", " ", None]))
def test_a_center_is_read_as_astropy_writes_it(ra, dec, sep):
    style = {"sep": sep} if sep else {}
    text = SkyCoord(ra, dec, unit="deg").to_string("hmsdms", precision=5, **style)
    assert parse_center(text) == pytest.approx((ra, dec), abs=1e-6)


@quick
@given(st.text("0123456789+-.:, hmsd°e", max_size=24))
def test_any_center_is_on_the_sky_or_refused(text):
    with suppress(ValueError):
        ra, dec = parse_center(text)
        assert abs(ra) <= 360 and abs(dec) <= 90


@quick
@given(seed=seeds, angle=st.floats(0, 7), scale=st.floats(0.4, 6), parity=st.sampled_from([-1, 1]))
def test_a_grid_that_holds_an_image_holds_its_flux(seed, angle, scale, parity):
    rng = np.random.default_rng(seed)
    image, (cos, sin) = rng.random((1, 9, 12)), (np.cos(angle), np.sin(angle))
    steps = scale * np.array([[parity * cos, -sin], [parity * sin, cos]])
    to_grid = resampler((9, 12), rng.uniform(4, 6, 2), steps, int(24 / scale) + 2)
    assert to_grid.flux(image[:, *to_grid.window]).sum() == pytest.approx(image.sum(), rel=1e-5)


@quick
@given(seed=seeds, row=st.integers(0, 4), turns=st.integers(0, 3), zero_point=st.floats(10, 35))
def test_a_cutout_depends_on_its_own_sky_alone(folder, seed, row, turns, zero_point):
    def read(array, **options):
        np.save(folder / "stack.npy", array)
        options = ReadOptions(pixel_scale=0.13, **options)
        return read_cutouts([folder / "stack.npy"], options, bands="g", num_pix=9, pixel_scale=0.2)

    stack = np.random.default_rng(seed).uniform(1, 2, (5, 21, 21))
    plain = read(stack, zero_point=22.5).images[row]
    counts = np.rot90(stack[row], turns) * 10 ** (0.4 * (zero_point - 22.5))
    alone = read(counts, zero_point=zero_point, orientation=90 * turns).images[0]
    np.testing.assert_allclose(alone, plain, rtol=1e-5)
