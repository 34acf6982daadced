"""Files far past real use. They are sparse, or only declare their size, and so take no disk."""

import os

import numpy as np
import pytest
from astropy.io import fits

from sbilens.observations.cutouts import read_cutouts
from sbilens.observations.options import ReadOptions


def read_image(path, num_pix=32):
    options = ReadOptions(pixel_scale=0.2, zero_point=22.5)
    return read_cutouts([path], options, bands=["g"], num_pix=num_pix, pixel_scale=0.2)


@pytest.mark.parametrize(
    ("name", "shape", "what"),
    [
        ("lens.fits", (10**5, 10**5), "pixels"),
        ("lens.fits", (10**5, 8, 8), "planes"),
        ("psf.fits", (5001, 5001), "pixels across its PSF"),
    ],
)
def test_a_fits_image_too_large(write_fits, tmp_path, name, shape, what):
    write_fits("lens.fits", np.ones((32, 32)))
    header = fits.PrimaryHDU(np.zeros((1,) * len(shape), np.uint8)).header
    header.update({f"NAXIS{axis}": size for axis, size in enumerate(shape[::-1], 1)})
    (tmp_path / name).write_text(header.tostring())
    os.truncate(tmp_path / name, 2880 * (1 - -np.prod(shape) // 2880))
    with pytest.raises(ValueError, match=f"{what} are over the limit"):
        read_image(tmp_path)


@pytest.mark.parametrize(("count", "what"), [(10**7, "cutouts"), (10**5, "model's grid")])
def test_a_stack_too_large(tmp_path, count, what):
    np.lib.format.open_memmap(tmp_path / "stack.npy", "w+", np.uint8, (count, 8, 8))
    with pytest.raises(ValueError, match=rf"stack\.npy: .*{what} are over the limit"):
        read_image(tmp_path / "stack.npy", num_pix=1000)
