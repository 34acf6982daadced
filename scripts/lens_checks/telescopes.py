"""Pixels, noise and PSFs for the mocks."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from astropy.io import fits
from scipy.signal import fftconvolve

FINE = 3  # rays along a pixel's side
MARGIN = 7  # pixels beyond the cutout, whose light is blurred into it
ZERO_POINT = 25.95
PUPIL, HUBBLE_DIFFRACTION = 96, 0.0859  # cells across; λ/D in arcsec for 1 µm
Psfs = tuple[np.ndarray, np.ndarray]  # the truth on the fine grid, and what the observer has


def reference(path: str) -> Path:
    """A file or folder of the public reference data."""
    if "SBILENS_REFERENCE_DATA" not in os.environ:
        raise SystemExit("Set SBILENS_REFERENCE_DATA to the folder of public reference data.")
    return Path(os.environ["SBILENS_REFERENCE_DATA"], path)


def binned(fine: np.ndarray) -> np.ndarray:
    return fine.reshape(len(fine) // FINE, FINE, -1, FINE).sum(axis=(1, 3))


def plane(side: int, step: float = 1.0) -> np.ndarray:
    """x + iy of a square grid about its middle."""
    axis = step * (np.arange(side) - (side - 1) / 2)
    return axis + 1j * axis[:, None]


@dataclass(frozen=True)
class Telescope:
    """Fluxes are in electrons a second.

    Attributes:
        pixel: Arcsec, and `side` is the cutout's number of them.
        sky: The noise of an empty pixel.
        exposure: Seconds, which set the shot noise.
        psfs: Draws the true and the given PSF, for a pixel scale.
        dimming: Magnitudes by which a quasar's galaxy, its host and itself are fainter than in H.
    """

    pixel: float
    side: int
    sky: float
    exposure: float
    psfs: Callable[[float, np.random.Generator], Psfs]
    dimming: tuple[float, float, float] = (0, 0, 0)

    @property
    def step(self) -> float:
        return self.pixel / FINE

    @property
    def rays(self) -> np.ndarray:
        return plane((self.side + 2 * MARGIN) * FINE, self.step)

    def see(self, brightness: np.ndarray, psf: np.ndarray) -> np.ndarray:
        """The noiseless cutout, from the surface brightness along `rays`."""
        blurred = fftconvolve(brightness * self.step**2, psf, "same")
        return binned(blurred)[MARGIN:-MARGIN, MARGIN:-MARGIN]

    def points(self, places: np.ndarray, fluxes: np.ndarray) -> np.ndarray:
        """Point sources as a surface brightness, exact for a PSF that the rays sample well."""
        axis = self.rays[0].real
        rows, columns = (
            np.sinc((axis - own[:, None]) / self.step) for own in (places.imag, places.real)
        )
        return rows.T * fluxes @ columns / self.step**2

    def noise(self, clean: np.ndarray) -> np.ndarray:
        return np.sqrt(self.sky**2 + clean.clip(0) / self.exposure)


def exactly_known(kernel: np.ndarray) -> Psfs:
    """A kernel that acts on whole pixels, as lenstronomy's does by default."""
    kernel = kernel / kernel.sum()
    return np.kron(kernel, np.pad([[1.0]], FINE // 2)), kernel


def real_psf(path: str, pixel: float, rng: np.random.Generator) -> Psfs:
    return exactly_known(fits.getdata(reference(path)).astype(float))


def _moffat(z: np.ndarray, fwhm: float, beta: float, ellipticity: complex = 0j) -> np.ndarray:
    """A large `beta` gives a Gaussian."""
    radius = np.abs(z - ellipticity * z.conj())
    kernel = (1 + 4 * (2 ** (1 / beta) - 1) * (radius / fwhm) ** 2) ** -beta
    return kernel / kernel.sum()


def round_psf(
    widths: tuple[float, ...], beta: float, pixel: float, rng: np.random.Generator
) -> Psfs:
    return exactly_known(_moffat(plane(25, pixel), rng.choice(widths), beta))


def scattered(sigma: float, rng: np.random.Generator) -> complex:
    return complex(*rng.normal(0, sigma, 2))


def _star(fine: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """A cutout of a bright star, with its noise."""
    cut = (len(fine) // FINE - side) // 2
    counts = binned(fine)[cut:-cut, cut:-cut].clip(0) * 10 ** rng.uniform(5.5, 6.5)
    star = rng.normal(counts, np.sqrt(counts + 100))
    return star / star.sum()


def seeing_psf(pixel: float, rng: np.random.Generator) -> Psfs:
    """Seeing of 0.6″ to 0.9″. The star differs by 3% in width, and in its shape and wings."""
    z, fwhm, beta = plane(45 * FINE, pixel / FINE), rng.uniform(0.6, 0.9), rng.uniform(2.5, 4)
    shape = scattered(0.025, rng)
    width, wings = rng.normal(1, [0.03, 0.1])
    star = _moffat(z, fwhm * width, beta * wings, shape + scattered(0.01, rng))
    return _moffat(z, fwhm, beta, shape), _star(star, 31, rng)


def hubble_psf(microns: float, pixel: float, rng: np.random.Generator) -> Psfs:
    """Diffraction by an obscured mirror with vanes, blurred by the detector and by drizzling.

    The star has another colour, focus, astigmatism, coma and blur, and is a little off centre.
    """
    z = plane(PUPIL, 2 / PUPIL)
    turned, radius = z * np.exp(2j * np.pi * rng.random()), np.abs(z)
    vanes = (np.minimum(abs(turned.real), abs(turned.imag)) * PUPIL / 2).clip(0, 1)
    pupil = vanes * (radius < 1) * (radius > 0.33)
    coma = 8**0.5 * (3 * radius**2 - 2) * z
    modes = np.array([3**0.5 * (2 * radius**2 - 1), 6**0.5 * z**2, coma, 8**0.5 * z**3])

    def wavefront(rms: float) -> np.ndarray:
        """Microns, of Zernike's modes and of ripples."""
        ripples = np.cos((z[..., None] * [scattered(12, rng) for _ in range(6)]).real + range(6))
        low = np.tensordot([scattered(rms, rng) for _ in modes], modes, 1).real
        return low + rms * ripples.mean(axis=-1) * 3

    def image(errors: np.ndarray, colour: float, blur: np.ndarray) -> np.ndarray:
        angles, total = plane(99 * FINE, pixel / FINE)[0].real, np.zeros((99 * FINE,) * 2)
        for wavelength in colour * microns * np.array([0.92, 1, 1.08]):
            waves = np.exp(
                1j * np.pi * np.outer(angles, z[0].real) / HUBBLE_DIFFRACTION / wavelength
            )
            field = waves @ (pupil * np.exp(2j * np.pi * errors / wavelength)) @ waves.T
            total += (field.real**2 + field.imag**2) / wavelength**2
        return fftconvolve(total / total.sum(), blur, "same")

    near, fwhm, errors = plane(7 * FINE, 1 / FINE), rng.uniform(1.2, 2.2), wavefront(0.018)
    shape = scattered(0.02, rng)
    other = _moffat(
        near - scattered(0.04, rng), fwhm * rng.normal(1, 0.07), 50, shape + scattered(0.025, rng)
    )
    star = image(errors + wavefront(0.012), rng.normal(1, 0.02), other)
    return image(errors, 1, _moffat(near, fwhm, 50, shape)), _star(star, 61, rng)


ACS = Telescope(0.05, 110, 0.008, 2100, partial(real_psf, "lenses/slacs/J1627-0053/psf.fits"))
EUCLID = Telescope(0.1, 56, 0.016, 2100, partial(round_psf, (0.17,), 2.5))
OF_MANY_WIDTHS = (
    ACS,
    Telescope(0.05, 110, 0.008, 2100, partial(round_psf, (0.09, 0.12, 0.16), 1e3)),
    Telescope(0.06, 92, 0.01, 2100, partial(real_psf, "lenses/jwst/cosmos_web_ring/psf.fits")),
    Telescope(0.1, 81, 0.016, 2100, partial(round_psf, (0.18, 0.25, 0.4), 3)),
    Telescope(0.1, 81, 0.016, 2100, partial(round_psf, (0.18, 0.25, 0.4), 1e3)),
)
# The depths of the Time Delay Lens Modeling Challenge, of one orbit, and of SLACS.
HUBBLE = (
    Telescope(0.08, 99, 0.0025, 9600, partial(hubble_psf, 1.54)),
    Telescope(0.08, 99, 0.0025, 9600, partial(hubble_psf, 1.54)),
    Telescope(0.08, 99, 0.005, 2400, partial(hubble_psf, 1.54)),
    Telescope(0.05, 120, 0.008, 2100, partial(hubble_psf, 0.8), (1.2, 1.5, 0.6)),
)
GROUND = Telescope(0.2, 51, 0.03, 3000, seeing_psf, (1.3, 1.6, 0.6))  # i = 25.4 at 5σ
