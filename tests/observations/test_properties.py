import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sbilens.observations.cutouts import read_cutouts
from sbilens.observations.exposures.resampling import resampler
from sbilens.observations.options import ReadOptions

quick = settings(derandomize=True, deadline=None, max_examples=60)
seeds = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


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
