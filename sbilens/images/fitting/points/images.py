"""What a fit says of each image of a point."""

from dataclasses import dataclass, field

import numpy as np

from sbilens.simulators.lensing.images import find_images

from ..solver import Solution

LEAST_SHARE = 0.04  # of the flux that the mass predicts: microlensing and dust seldom leave less
NOTICEABLE = 0.05  # of the brightest image's flux, for one that the fit has no point for


def _none() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class PointImages:
    """(K,) each, in order of arrival. Errors are formal.

    Attributes:
        x, y, place_error: Arcsec.
        fluxes, flux_errors: (bands, K), in the unit of each band's pixels.
        magnification: Signed, so that a saddle of the arrival time has a negative one.
        fermat: Arcsec², less the first image's.
    """

    x: np.ndarray = field(default_factory=_none)
    y: np.ndarray = field(default_factory=_none)
    place_error: np.ndarray = field(default_factory=_none)
    fluxes: np.ndarray = field(default_factory=_none)
    flux_errors: np.ndarray = field(default_factory=_none)
    magnification: np.ndarray = field(default_factory=_none)
    fermat: np.ndarray = field(default_factory=_none)

    def __len__(self) -> int:
        return len(self.x)


def optics(solution: Solution, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For (T, P) vectors of the scene: (T, K) Fermat potentials and magnifications, and sources."""
    scene, places = solution.scene, solution.places
    assert places is not None
    masses, lights = scene.split(vectors.T)
    pairs = zip(scene.lights, lights, strict=True)
    z = np.array([own[0] + 1j * own[1] for part, own in pairs if part.role == "point"])
    potential, alpha, kappa, shear = scene.mass.model.mass(masses.T).terms(z)
    beta = np.stack([(z - alpha).real, (z - alpha).imag], axis=1).reshape(2 * len(z), -1)
    source = np.array([1, 1j]) @ places.mean @ beta
    fermat = np.abs(z - source) ** 2 / 2 - potential
    return fermat.T, 1 / ((1 - kappa) ** 2 - np.abs(shear) ** 2).T, source


def point_fluxes(solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """(bands, K) amplitudes, and their errors with the other lit amplitudes free."""
    rows, errors = solution.scene.selects("point"), []
    for band in solution.bands:
        lit = rows | (band.amplitudes != 0)
        variances = np.linalg.inv(band.gram[lit][:, lit]).diagonal()[rows[lit]]
        errors.append(np.sqrt(np.abs(variances) * solution.temperature))
    return np.array([band.amplitudes[rows] for band in solution.bands]), np.array(errors)


def point_images(solution: Solution, covariance: np.ndarray) -> tuple[PointImages, np.ndarray]:
    """The images, and the order that puts the scene's points in theirs."""
    scene = solution.scene
    (fermat,), (magnification,), _ = optics(solution, scene.vector()[None])
    order, (fluxes, errors) = fermat.argsort(), point_fluxes(solution)
    pairs = zip(scene.lights, scene.split(covariance.diagonal())[1], strict=True)
    spread = np.sqrt([own.mean() for part, own in pairs if part.role == "point"])
    units = np.array([[each.stamp.unit] for each in solution.likelihoods])
    columns = scene.places.real, scene.places.imag, spread, fluxes * units, errors * units
    every = *columns, magnification, fermat - fermat.min()
    return PointImages(*(column[..., order] for column in every)), order


def missing_image(solution: Solution) -> float:
    """The signal-to-noise that the brightest predicted, but absent, image should have had."""
    assert solution.places is not None
    scene, (fluxes, errors) = solution.scene, point_fluxes(solution)
    clearest = int((fluxes / errors).sum(axis=1).argmax())
    fluxes, errors, likelihood = fluxes[clearest], errors[clearest], solution.likelihoods[clearest]
    squeeze = np.abs(np.linalg.det(solution.places.jacobians)) + 1e-9
    # A pair that is about to merge is magnified less than a point would be.
    squeeze = np.maximum(squeeze, 0.02)
    source_flux = float(np.median((fluxes * squeeze)[fluxes > 0])) if fluxes.any() else 0.0
    gaps = np.abs(scene.places[:, None] - scene.places) / likelihood.stamp.resolution
    absent = (gaps < 2) @ (fluxes + 2 * errors) < LEAST_SHARE * source_flux / squeeze
    snr = [0.0, *(source_flux / squeeze / errors)[absent]]
    try:
        images = find_images(scene.mass.model.mass(scene.mass.values), *solution.places.source)
    except ValueError:
        return max(snr)
    for x, y, magnification in zip(images.x, images.y, np.abs(images.magnification), strict=True):
        flux, apart = source_flux * magnification, np.abs(scene.places - complex(x, y)).min()
        if flux > NOTICEABLE * fluxes.max() and apart > max(2 * likelihood.stamp.resolution, 0.2):
            image = likelihood.whiten(likelihood.stamp.point(np.array([x, y]))[None])
            snr.append(flux * float(np.linalg.norm(image)))
    return max(snr)
