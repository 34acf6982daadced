import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS


@pytest.fixture
def make_catalog():
    """A square of sky with power-law counts, placed by astropy's own tangent projection."""

    def make(*, center=(150.0, 40.0), half_width=150, depth=24.0, density=1.0, seed=0):
        rng = np.random.default_rng(seed)
        count = int(density * 18.6 * 10 ** (0.355 * (depth - 24)) * (half_width / 30) ** 2)
        east, north = rng.uniform(-half_width, half_width, (2, count))
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], center
        wcs.wcs.crpix, wcs.wcs.cdelt = [1, 1], [1 / 3600, 1 / 3600]
        ra, dec = wcs.pixel_to_world_values(east, north)
        i = np.round(depth - 0.001 + np.log10(rng.random(count)) / 0.355, 3)
        g, r = np.round(i + rng.normal([[1.0], [0.4]], 0.2, (2, count)), 3)
        return Table({"ra": ra, "dec": dec, "g": g, "r": r, "i": i, "east": east, "north": north})

    return make


@pytest.fixture
def write_fits(tmp_path):
    def write(name, data, header=None, **cards):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        header = fits.Header(header or {})
        header.update(cards)
        fits.writeto(path, np.asarray(data), header)
        return path

    return write
