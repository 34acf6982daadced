"""Files far past real use. They are sparse, or only declare their size, and so take no disk."""

import os

import h5py
import numpy as np
import pytest
from astropy.io import fits

from sbilens.observations import limits
from sbilens.observations.catalogs import read_fields
from sbilens.observations.cutouts import read_cutouts
from sbilens.observations.options import ReadOptions
from sbilens.simulators.sightlines.photometry import MAX_GALAXIES
from sbilens.simulators.sightlines.settings import Survey


def read_catalog(path, **options):
    options = ReadOptions(**options or {"center": "150 40"})
    return read_fields([path], Survey(bands="gri", depth=24), options)


def read_image(path, num_pix=32):
    options = ReadOptions(pixel_scale=0.2, zero_point=22.5)
    return read_cutouts([path], options, bands=["g"], num_pix=num_pix, pixel_scale=0.2)


def test_a_table_is_measured_before_it_is_read(make_catalog, tmp_path):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        for name in ("ra", "dec", "i"):
            file.create_dataset(name, (10**11,), "f8", chunks=True)
    make_catalog().write(tmp_path / "bytes.csv")
    os.truncate(tmp_path / "bytes.csv", 2**31)
    (tmp_path / "columns.csv").write_text("ra,dec" + ",c" * 10**5 + "\n1,2" + ",3" * 10**5)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=rf"{path.name}: [\d,]+ {path.stem} .*over the limit"):
            read_catalog(path)


@pytest.mark.parametrize("suffix", ["fits", "parquet", "csv"])
@pytest.mark.parametrize("limit", ["rows", "cells"])
def test_each_format_has_the_limits(make_catalog, tmp_path, monkeypatch, suffix, limit):
    make_catalog().write(path := tmp_path / f"field.{suffix}")
    monkeypatch.setattr(limits, f"MOST_{limit.upper()}", 100)
    with pytest.raises(ValueError, match=f"{limit} are over the limit of 100"):
        read_catalog(path)


def test_too_many_pointings(make_catalog, tmp_path, monkeypatch):
    make_catalog().write(path := tmp_path / "field.fits")
    monkeypatch.setattr(limits, "MOST_OBJECTS", 100)
    with pytest.raises(ValueError, match=r"pointings in .*field\.fits are over the limit"):
        read_catalog(path, pointings=path)


def test_a_field_too_dense(make_catalog, tmp_path):
    make_catalog(half_width=60, density=MAX_GALAXIES / 50).write(tmp_path / "field.fits")
    with pytest.raises(ValueError, match=r"field\.fits: it is denser than the limit"):
        read_catalog(tmp_path / "field.fits")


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
