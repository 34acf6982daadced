"""The lenses and surveys that the built-in model is trained on.

Angles are in arcseconds from the middle of the cutout. Brightness is drawn as signal-to-noise, and
apart from the mass, so that no survey's zero point or scaling relation is learnt.
"""

from dataclasses import dataclass

import numpy as np

Columns = dict[str, np.ndarray]

TRAINED_RADII = (0.25, 3.8)  # wider than is promised, so that a lens outside can be flagged
FIELD = 5.2  # the widest half-width that is drawn
NON_LENSES, QUASARS = 0.07, 0.04


@dataclass(frozen=True)
class Population:
    """N systems; every array is (N,).

    Each light has a `flux` in the bluest band, and a `colour`: log10 of its flux in the reddest
    band over that. The galaxy's and the source's fluxes are relative; a neighbour's is its S/N.
    """

    survey: Columns
    mass: Columns
    satellite: Columns
    galaxy: list[Columns]
    neighbours: list[Columns]
    source: list[Columns]


class _Dice:
    """A generator whose draws are all (N,)."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self.count, self.rng = count, rng

    def uniform(self, low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray:
        return self.rng.uniform(low, high, self.count)

    def log_uniform(self, low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray:
        return np.exp(self.uniform(np.log(low), np.log(high)))

    def normal(self, sigma: float | np.ndarray) -> np.ndarray:
        return sigma * self.rng.standard_normal(self.count)

    def chance(self, probability: float | np.ndarray) -> np.ndarray:
        return self.rng.random(self.count) < probability

    def either(self, probability: float, rare: object, usual: object) -> np.ndarray:
        return np.where(self.chance(probability), np.asarray(rare), np.asarray(usual))

    def scatter(self, sigma: float | np.ndarray) -> np.ndarray:
        """A Gaussian vector, as x + iy."""
        return self.normal(sigma) + 1j * self.normal(sigma)

    def turned(self, length: float | np.ndarray) -> np.ndarray:
        return length * np.exp(1j * self.uniform(0, 2 * np.pi))

    def ellipticity(self, flattest: float | np.ndarray, roundest: float = 1.0) -> np.ndarray:
        q = self.uniform(flattest, roundest)
        return self.turned((1 - q) / (1 + q))


def draw_population(count: int, rng: np.random.Generator, *, most_bands: int = 2) -> Population:
    """Independent systems: 62% as from space, 30% as from the ground, and the rest between."""
    dice = _Dice(count, rng)
    theta_e = dice.either(
        0.3, dice.log_uniform(*TRAINED_RADII), 1.2 * np.exp(dice.normal(0.36).clip(-1.4, 1.1))
    )
    centre = dice.either(0.35, dice.turned(1.1 * dice.uniform(0, 1) ** 0.5), dice.scatter(0.07))
    survey = _survey(dice, theta_e, np.abs(centre), most_bands)
    galaxy, shape = _galaxy(dice, centre)
    mass = _mass(dice, theta_e, centre, shape)
    neighbours = [_neighbour(dice, centre, crowding) for crowding in [dice.uniform(0, 0.9)] * 4]
    first = neighbours[0]
    weighs = (first["flux"] > 15) & dice.chance(0.6)
    satellite = {
        "theta_E": theta_e * dice.log_uniform(0.01, 0.15) * np.where(weighs, 1, 1e-6),
        "center_x": first["center_x"],
        "center_y": first["center_y"],
    }
    return Population(survey, mass, satellite, galaxy, neighbours, _source(dice, mass, survey))


def _survey(dice: _Dice, theta_e: np.ndarray, offset: np.ndarray, most_bands: int) -> Columns:
    place = dice.uniform(0, 1)
    space, ground = place < 0.62, place > 0.7
    fwhm = np.select(
        [space, ground], [dice.uniform(0.08, 0.21), dice.uniform(0.5, 1.4)], dice.uniform(0.2, 0.5)
    )
    pixel = np.select(
        [space, ground],
        [
            dice.either(0.6, dice.uniform(0.09, 0.11), dice.uniform(0.075, 0.15)),
            dice.uniform(0.15, 0.3),
        ],
        dice.uniform(0.09, 0.2),
    )
    tight = theta_e * dice.uniform(1.3, 2.8) + offset + 0.6 * fwhm + 0.2
    roomy = dice.either(0.5, FIELD, tight + dice.uniform(0, 1) * (FIELD - tight))
    half_width = dice.either(0.04, dice.uniform(1.5, FIELD), dice.either(0.6, roomy, tight))
    galaxy_snr = np.where(ground, dice.log_uniform(30, 2000), dice.log_uniform(50, 15_000))
    quasar = dice.chance(QUASARS)
    arc_snr = (
        dice.log_uniform(16, np.where(ground, 160, 250)) * np.maximum(galaxy_snr / 300, 1) ** 0.3
    )
    arc_snr *= dice.either(0.06, dice.log_uniform(1, 8), 1) * np.where(
        quasar, dice.log_uniform(3, 30), 1
    )
    several = dice.chance(np.where(ground, 0.65, 0.12))
    return {
        "pixel": pixel,
        "fwhm": np.maximum(fwhm, pixel),
        "moffat_beta": np.where(ground, dice.uniform(2.2, 5), dice.uniform(1.7, 3.5)),
        "half_width": half_width.clip(1.5, FIELD),
        # The root of the sky's counts in a pixel, which sets the shot noise of bright light.
        "depth": np.where(ground, dice.log_uniform(30, 500), dice.log_uniform(8, 200)),
        "galaxy_snr": galaxy_snr,
        "arc_snr": arc_snr * (quasar | ~dice.chance(NON_LENSES)),
        "quasar": quasar,
        "bands": np.where(
            several, dice.rng.integers(min(2, most_bands), most_bands + 1, dice.count), 1
        ),
    }


def _light(
    place: np.ndarray, shape: np.ndarray, radius: np.ndarray, index: np.ndarray, **rest: np.ndarray
) -> Columns:
    shape = _capped(shape, 0.75)
    where = {"center_x": place.real, "center_y": place.imag, "e1": shape.real, "e2": shape.imag}
    return where | {"R_sersic": radius, "n_sersic": index} | rest


def _capped(vector: np.ndarray, longest: float) -> np.ndarray:
    """Shortened smoothly, so that no values pile up at the limit."""
    return vector / (1 + (np.abs(vector) / longest) ** 8) ** (1 / 8)


def _galaxy(dice: _Dice, centre: np.ndarray) -> tuple[list[Columns], np.ndarray]:
    """A spheroid, a core and an envelope or disc, and their overall ellipticity."""
    disc = dice.chance(0.25)
    shape = dice.ellipticity(dice.either(0.3, 0.4, 0.6), 0.97)
    flat = dice.uniform(0.15, 0.75)
    outer = np.where(
        disc,
        shape / np.abs(shape) * (1 - flat) / (1 + flat),
        shape * dice.uniform(0.6, 1.5),
    ) + dice.scatter(0.035)
    radius = dice.log_uniform(0.3, 3.2) * np.where(disc, 0.6, 1)
    colour = dice.either(0.12, dice.uniform(-0.2, 0.3), dice.uniform(0.2, 1.1))
    parts = [
        (centre, shape, radius, dice.uniform(2, 6), np.ones(dice.count)),
        (
            centre,
            shape * dice.uniform(0.3, 1.6) + dice.scatter(0.04),
            radius * dice.log_uniform(0.08, 0.6),
            dice.uniform(0.7, 2.5),
            dice.log_uniform(0.005, 0.3),
        ),
        (
            centre + dice.scatter(0.025 * radius),
            outer,
            radius * np.where(disc, dice.log_uniform(0.7, 3), dice.log_uniform(1, 3)),
            dice.uniform(0.5, 1.5),
            np.where(disc, dice.log_uniform(0.25, 4), dice.log_uniform(0.02, 0.7)),
        ),
    ]
    lights = [_light(*part, flux=flux, colour=colour + dice.normal(0.05)) for *part, flux in parts]
    lights[2]["colour"] -= disc * dice.uniform(0, 0.3)
    lights[2]["disc"] = disc
    return lights, np.where(disc, (shape + outer) / 2, shape)


def _mass(dice: _Dice, theta_e: np.ndarray, centre: np.ndarray, light: np.ndarray) -> Columns:
    shape = light * dice.uniform(0.4, 1.25) + dice.scatter(dice.either(0.3, 0.12, 0.05))
    shape = _capped(shape, 0.52)
    centre = centre + dice.scatter(dice.either(0.25, 0.055, 0.018))
    shear = _capped(dice.scatter(dice.either(0.3, 0.08, 0.035)), 0.28)
    return {
        "theta_E": theta_e,
        "e1": shape.real,
        "e2": shape.imag,
        "center_x": centre.real,
        "center_y": centre.imag,
        "gamma1": shear.real,
        "gamma2": shear.imag,
        "gamma": 2 + 0.6 * np.tanh(dice.normal(0.3)),
    }


def _neighbour(dice: _Dice, centre: np.ndarray, presence: np.ndarray) -> Columns:
    return _light(
        centre + dice.turned(0.5 + 5.2 * dice.uniform(0, 1) ** 0.7),
        dice.ellipticity(0.3),
        dice.log_uniform(0.04, 0.7),
        dice.uniform(0.5, 2.5),
        flux=dice.chance(presence)
        * dice.either(0.2, dice.log_uniform(30, 800), dice.log_uniform(4, 50)),
        colour=dice.uniform(-0.4, 0.9),
    )


def _source(dice: _Dice, mass: Columns, survey: Columns) -> list[Columns]:
    """A galaxy and four clumps. The last may lie far out, and the first may be a quasar."""
    place = mass["center_x"] + 1j * mass["center_y"]
    place = place + dice.turned(0.9 * mass["theta_E"] * dice.rng.beta(1.5, 2.9, dice.count))
    radius = (0.15 * np.exp(dice.normal(0.65))).clip(0.03, 0.8)
    colour = dice.either(0.12, dice.uniform(0.2, 0.8), dice.uniform(-0.6, 0.25))
    shape, ones = dice.ellipticity(0.25), np.ones(dice.count)
    lights = [_light(place, shape, radius, dice.log_uniform(0.5, 3), flux=ones, colour=colour)]
    clumpiness = dice.uniform(0.1, 1)
    for number in range(4):
        step = dice.scatter(radius * dice.uniform(0.5, 1.4) + 0.02)
        step = step + shape * step.conj()
        if number == 3:
            step = dice.either(0.5, dice.scatter(0.4), step)
        lights.append(
            _light(
                place + step,
                dice.ellipticity(0.35),
                (radius * dice.log_uniform(0.15, 0.9)).clip(0.025),
                dice.uniform(0.5, 1.2),
                flux=dice.chance(clumpiness) * dice.log_uniform(0.03, 0.9),
                colour=colour + dice.normal(0.12),
            )
        )
    nucleus = _light(place, 0j * ones, 0.003 * ones, 0.5 * ones, flux=dice.log_uniform(0.5, 30))
    lights[1] |= {k: np.where(survey["quasar"], v, lights[1][k]) for k, v in nucleus.items()}
    return lights
