"""Which spots are the images of one point, and which is the galaxy that lenses it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice, permutations

import numpy as np

from sbilens.simulators.lensing.images import find_images

from ..masses import CENTER, ELLIPTICITY, SHEAR, SLOPE, THETA_E, MassModel, mass_vector
from ..priors import HIGHEST_MASS, LOWEST_MASS, Expectation
from .places import mapped
from .spots import Spots

MOST_CANDIDATES, FINALISTS = 7, 5
LEAST_CORE = 0.3
SOURCE_SCATTER = 0.012  # of θ_E: what satellites and other slopes do to an isothermal model
PARITY_SCATTER = 0.04  # of the inverse magnification, on the wrong side of zero
FLUX_SCATTER = 0.55  # in the logarithm, by microlensing and dust
WIDTHS = {"ellipticity": 0.15, "shear": 0.08}
GALAXY_SCATTER, FIELD_SCATTER = 0.04, 0.6  # arcsec of the mass from its light, or from the origin
STEPS = 10
_FREE = [index for index in range(len(mass_vector(1))) if index != SLOPE]
_MODEL = MassModel()

Guess = tuple[tuple[int, ...], int | None]
"""The spots that are images, and the one that is the galaxy, if any is."""


@dataclass(frozen=True)
class Configuration:
    """An isothermal mass, (8,), and the places x + iy of its images, seen or not."""

    mass: np.ndarray
    places: np.ndarray
    galaxy_seen: bool
    merit: float


def configurations(spots: Spots, resolution: float, expected: Expectation) -> list[Configuration]:
    """The likeliest few, best first."""
    if len(spots.places) < 2:
        return []
    # A wrong PSF makes every image look extended, so each is set beside the sharpest bright one.
    shares = spots.fluxes / spots.fluxes.max()
    cores = np.minimum(spots.cores / spots.cores[shares > 0.2].max(initial=LEAST_CORE), 1)
    gains = np.minimum(4 * np.log1p(spots.snr / 4), 9) * (1.2 * cores - 0.1) + 9 * shares**0.5
    usable = np.argsort(-gains)[:MOST_CANDIDATES].tolist()
    solved: list[tuple[float, Guess, np.ndarray]] = []
    for count in (2, 3, 4):
        if guesses := list(_guesses(spots, usable, count)):
            masses, costs = _solve(spots, guesses, resolution)
            for (images, galaxy), mass, cost in zip(guesses, masses, costs, strict=True):
                seen = 0 if galaxy is None else 8 - 4 * cores[galaxy] + 4 * shares[galaxy] ** 0.5
                merit = gains[list(images)].sum() + seen - 15 * np.log1p(cost / 15)
                merit -= expected.surprise(mass[THETA_E])
                solved.append((merit, (images, galaxy), mass))
    solved.sort(key=lambda each: -each[0])
    found = (_completed(spots, *each, resolution) for each in solved)
    return sorted(islice(filter(None, found), FINALISTS), key=lambda each: -each.merit)


def _guesses(spots: Spots, usable: list[int], count: int) -> Iterator[Guess]:
    for images in (permutations if count == 2 else combinations)(usable, count):
        places = spots.places[list(images)]
        if np.abs(places[:, None] - places).max() < 2 * LOWEST_MASS[THETA_E]:
            continue
        yield images, None
        for galaxy in set(range(len(spots.places))) - set(images):
            angles = np.sort(np.angle(places - spots.places[galaxy]))
            if np.diff(angles, append=angles[0] + 2 * np.pi).max() < 1.3 * np.pi:
                yield images, galaxy


def _solve(spots: Spots, guesses: list[Guess], resolution: float) -> tuple[np.ndarray, np.ndarray]:
    """(H, 8) masses and their χ², by Gauss–Newton steps on all the guesses at once."""
    images = np.array([own for own, _ in guesses])
    places, log_fluxes = spots.places[images], np.log(spots.fluxes[images])
    seen = np.array([galaxy is not None for _, galaxy in guesses])
    apart = np.abs(places[:, :, None] - places[:, None]) ** 4
    middle = (apart.sum(axis=2) * places).sum(axis=1) / apart.sum(axis=(1, 2))
    lights = spots.places[[galaxy or 0 for _, galaxy in guesses]] * seen
    start = np.where(seen, lights, middle)
    radii = np.abs(places - start[:, None]).mean(axis=1)
    parities = _parities(places - start[:, None])
    masses, mean = np.tile(mass_vector(1), (2, len(guesses), 1))
    masses[:, THETA_E], masses[:, CENTER] = radii, np.column_stack([start.real, start.imag])
    mean[:, CENTER] = np.column_stack([lights.real, lights.imag])
    width = np.full(masses.shape, np.inf)
    width[:, ELLIPTICITY], width[:, SHEAR] = WIDTHS.values()
    width[:, CENTER] = np.where(seen, np.hypot(GALAXY_SCATTER, resolution / 4), FIELD_SCATTER)[
        :, None
    ]
    scatter = np.hypot(SOURCE_SCATTER * radii, 0.06 * resolution)[:, None, None, None]

    def pulls(vectors: np.ndarray) -> np.ndarray:
        """(H, T, R), of (H, T, 8) masses."""
        trials = vectors.shape[:2]
        tables = _MODEL.tables(vectors.reshape(-1, vectors.shape[-1]))
        beta, jacobians = mapped(tables, np.repeat(places, trials[1], axis=0))
        beta = beta.reshape(*trials, -1, 2)
        misses = ((beta - beta.mean(axis=2, keepdims=True)) / scatter).reshape(*trials, -1)
        determinants = np.linalg.det(jacobians).reshape(*trials, -1)
        own = np.log(np.hypot(determinants, 0.03)) + log_fluxes[:, None]
        ratios = 2 * np.arcsinh((own - own.mean(axis=2, keepdims=True)) / FLUX_SCATTER / 2)
        flipped = np.maximum(-determinants * parities[:, None], 0) / PARITY_SCATTER
        priors = (vectors - mean[:, None]) / width[:, None]
        return np.concatenate([misses, ratios, flipped, priors], axis=2)

    nudges = np.vstack([np.zeros(masses.shape[1]), 3e-3 * np.eye(masses.shape[1])[_FREE]])
    for step in range(STEPS):
        found = pulls(masses[:, None] + nudges)
        slopes = (found[:, 1:] - found[:, :1]) / 3e-3
        curvature = slopes @ slopes.mT + np.eye(len(_FREE)) * (1 + 1000 * 0.3**step)
        change = np.linalg.solve(curvature, slopes @ found[:, 0, :, None])[..., 0]
        masses[:, _FREE] -= change / np.maximum(np.abs(change).max(axis=1, keepdims=True) / 0.15, 1)
        masses = masses.clip(
            LOWEST_MASS * 0.8, HIGHEST_MASS * 0.8 + 0.2 * mass_vector(8, 0, 0, 0.3)
        )
    return masses, np.square(pulls(masses[:, None])[:, 0]).sum(axis=1)


def _parities(offsets: np.ndarray) -> np.ndarray:
    """(H, K): 1 for a minimum and −1 for a saddle, or 0 for three images, which do not say.

    A pair's minimum is its first. Four alternate around the lens, with the minima further out.
    """
    if offsets.shape[1] < 4:
        return np.tile([1, -1] if offsets.shape[1] == 2 else [0, 0, 0], (len(offsets), 1))
    signs = (-1) ** np.angle(offsets).argsort(axis=1).argsort(axis=1)
    return signs * np.sign((signs * np.abs(offsets)).sum(axis=1, keepdims=True))


def _completed(
    spots: Spots, merit: float, guess: Guess, mass: np.ndarray, resolution: float
) -> Configuration | None:
    """With the images that the mass adds, and less merit if they should have been seen."""
    chosen, galaxy = list(guess[0]), guess[1]
    places = spots.places[chosen]
    (beta,), (jacobians,) = mapped(_MODEL.tables(mass[None]), places[None])
    determinants = np.linalg.det(jacobians)
    if (determinants > -0.03).all() or (determinants < 0.03).all():  # minima and saddles
        return None
    if len(places) == 4:
        return Configuration(mass, places, galaxy is not None, merit)
    try:
        images = find_images(_MODEL.mass(mass), *np.average(beta, 0, 1 / (determinants**2 + 0.01)))
    except ValueError:
        return None
    predicted, extra = images.x + 1j * images.y, np.ones(len(images.x), bool)
    extra[np.abs(predicted - places[:, None]).argmin(axis=1)] = False
    source_flux = np.median(spots.fluxes[chosen] * np.abs(determinants))
    for place, magnification in zip(predicted[extra], images.magnification[extra], strict=True):
        gaps = np.abs(spots.places - place) / resolution
        hidden = (spots.fluxes * np.exp(-(gaps**2) / 8)).sum() + 3 * np.min(
            spots.fluxes / spots.snr
        )
        merit -= min(1 + 3 * np.log1p((source_flux * magnification / hidden) ** 2), 12)
    places = np.append(places, predicted[extra])[:4]
    return Configuration(mass, places, galaxy is not None, merit - 6 * (len(places) == 3))
