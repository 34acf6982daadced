import numpy as np
import pytest
from astropy.io import fits
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LightModel.light_model import LightModel
from lenstronomy.Util.param_util import phi_q2_ellipticity
from scipy.signal import fftconvolve

from sbilens.observations.exposures.band import Band
from sbilens.simulators.images.psf import moffat


@pytest.fixture(scope="session")
def draw_lens():
    """A frame drawn by lenstronomy, in axes with +x west and +y north."""

    def draw(
        theta_e=1.2, *, q=0.7, angle=30.0, centre=(0.0, 0.0), arcs=1.0, turn=0.0, side=70, seed=0
    ):
        cos, sin = np.cos(np.radians(turn)), np.sin(np.radians(turn))
        transform = 0.1 * np.array([[cos, -sin], [sin, cos]])
        steps = (np.arange(3 * side) - (3 * side - 1) / 2) / 3
        x, y = transform @ np.reshape(np.meshgrid(steps, steps), (2, -1))
        e1, e2 = phi_q2_ellipticity(np.radians(90 + angle), q)
        shape = {"e1": e1, "e2": e2, "center_x": centre[0], "center_y": centre[1]}
        rays = LensModel(["SIE"]).ray_shooting(x, y, [{"theta_E": theta_e, **shape}])
        sersic = LightModel(["SERSIC_ELLIPSE"]).surface_brightness
        light = sersic(x, y, [{"amp": 8, "R_sersic": 1.0, "n_sersic": 4, **shape}])
        source = {"amp": 12 * arcs, "R_sersic": 0.12, "n_sersic": 1, "e1": 0.1, "e2": 0}
        place = {"center_x": centre[0] + 0.08 * theta_e, "center_y": centre[1] + 0.05 * theta_e}
        light += sersic(*rays, [source | place])
        psf = moffat(1.4, 3, 7)
        clean = fftconvolve(light.reshape(side, 3, side, 3).mean(axis=(1, 3)), psf, "same")
        noise = np.sqrt(1 + clean / 30).astype(np.float32)
        image = np.float32(clean + noise * np.random.default_rng(seed).normal(size=clean.shape))
        return Band(image, noise, psf, transform)

    return draw


@pytest.fixture(scope="session")
def save():
    """Write a frame with a WCS, its noise and its PSF."""
    return _save


def _save(frame, folder, name, dec=2):
    header = fits.Header({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150, "CRVAL2": dec})
    for (i, j), value in np.ndenumerate(frame.matrix * [[-1], [1]] / 3600):
        header[f"CD{i + 1}_{j + 1}"] = value
    header["CRPIX1"], header["CRPIX2"] = frame.origin + 1
    folder.mkdir(exist_ok=True)
    fits.writeto(folder / f"{name}_sci.fits", frame.image, header)
    fits.writeto(folder / f"{name}_rms.fits", frame.noise)
    fits.writeto(folder / f"{name}_psf.fits", frame.psf)
