"""What a user knows of a lens beside its pixels, and the posterior given that.

The fusion was trained on free fits. So it is given one, and its mixture is then conditioned.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, logsumexp, softmax

from sbilens.images.fitting.masses import MASS
from sbilens.images.fitting.priors import HIGHEST_MASS, LOWEST_MASS
from sbilens.images.lenses.labels import DIMENSIONS, PARAMETERS, to_labels, to_parameters
from sbilens.images.lenses.quantities import PERIODS, QUANTITIES, with_derived

FURTHEST = 6.0  # arcsec from the object's position, which is as far as is read
START_ERROR = 0.15  # of a starting θ_E
LEAST_CHANCE = 0.0027  # 3σ: a value less likely than this, given the image, contradicts it
SPARE_DRAWS = 30  # for each one that is kept, where a measurement is not of a label
LEAST_EFFECTIVE = 40  # draws
RANGES = {
    **dict(zip(PARAMETERS, zip(LOWEST_MASS, HIGHEST_MASS, strict=True), strict=False)),
    **dict.fromkeys(("center_x", "center_y"), (-FURTHEST, FURTHEST)),
    **{"axis_ratio": (0.3, 1.0), "shear": (0.0, 0.4)},
    **dict.fromkeys(PERIODS, (-360.0, 360.0)),
}
"""What can be steered, and the values that the fit can take."""


class Polar(NamedTuple):
    """A spin-2 vector's names as papers quote it, and as it is fitted."""

    size: str
    angle: str
    parts: tuple[str, str]
    none: float  # the size at which it has no angle

    def components(self, size: float, angle: float) -> dict[str, float]:
        modulus = (1 - size) / (1 + size) if self.none else size
        vector = -modulus * np.exp(2j * np.radians(angle))
        return dict(zip(self.parts, (vector.real + 0.0, vector.imag + 0.0), strict=True))


POLAR = (
    Polar("axis_ratio", "position_angle", ("e1", "e2"), 1.0),
    Polar("shear", "shear_angle", ("gamma1", "gamma2"), 0.0),
)


@dataclass(frozen=True, kw_only=True)
class Steering:
    """What is known of one lens from elsewhere, in the names and units of its table.

    Attributes:
        fix: Values that are held. An axis ratio or a shear needs its angle, unless it is 1 or 0.
        measured: A value and its error, for each independent measurement.
        theta_e: Where the fit starts. It also counts as a measurement to 15%, if there is no other.
        satellites: The x and y of neighbours that have mass.
        z_lens, z_source: They turn angles into masses, lengths and delays.
    """

    fix: Mapping[str, float] = field(default_factory=dict)
    measured: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    theta_e: float | None = None
    satellites: Sequence[tuple[float, float]] = ()
    z_lens: float = math.nan
    z_source: float = math.nan

    def __post_init__(self) -> None:
        for name, value in self.fix.items():
            _check(name, value)
        for name, (value, error) in self._measurements.items():
            _check(name, value)
            if not 0 < error < math.inf:
                raise ValueError(f"{name} needs a positive error, not {error:g}.")
        if self.theta_e is not None:
            _check("theta_E", self.theta_e)
        if not all(math.hypot(*place) < FURTHEST for place in self.satellites):
            raise ValueError(f"a satellite needs an x and a y, within {FURTHEST:g}″ of the middle.")
        if self.z_lens <= 0 or self.z_source <= np.fmax(self.z_lens, 0):
            raise ValueError("z_lens must be positive, and z_source greater than it.")
        for size, angle, parts, none in POLAR:
            given = self.fix.keys() & {size, angle}
            if given and self.fix.keys() & parts:
                raise ValueError(f"give {size} or {' and '.join(parts)}, not both.")
            if len(given) == 1 and self.fix.get(size) != none:
                raise ValueError(f"{size} and {angle} are fixed together, but for {size}={none:g}.")
        if both := self.measured.keys() & set(self.constant):
            raise ValueError(f"{min(both)} is both fixed and measured. Leave out one.")

    @cached_property
    def held(self) -> dict[str, float]:
        """`fix`, in the names of PARAMETERS."""
        held = {name: float(value) for name, value in self.fix.items() if name in PARAMETERS}
        for own in POLAR:
            if own.size in self.fix:
                held |= own.components(self.fix[own.size], self.fix.get(own.angle, 0.0))
        return held

    @property
    def held_mass(self) -> dict[str, float]:
        """The same, as `fit_lens` names them."""
        return {MASS[PARAMETERS.index(name)]: value for name, value in self.held.items()}

    @property
    def constant(self) -> tuple[str, ...]:
        """The QUANTITIES whose draws do not vary."""
        whole = [own for own in POLAR if self.held.keys() >= set(own.parts)]
        return (*self.held, *(name for own in whole for name in (own.size, own.angle)))

    @property
    def start(self) -> float | None:
        """The θ_E from which to fit."""
        return self.theta_e or self._measurements.get("theta_E", (None,))[0]

    @property
    def moves_posterior(self) -> bool:
        return bool(self.fix or self._measurements)

    @property
    def _measurements(self) -> dict[str, tuple[float, float]]:
        start = {"theta_E": (self.theta_e, START_ERROR * self.theta_e)} if self.theta_e else {}
        return start | dict(self.measured)

    def __str__(self) -> str:
        """What was done to the posterior, for its row of the table."""
        words = [f"{name}={value:g}" for name, value in self.fix.items()]
        words += [f"{name}={v:g}+-{error:.3g}" for name, (v, error) in self._measurements.items()]
        return " ".join(words + [f"satellite({x:g},{y:g})" for x, y in self.satellites])

    def draws(
        self, mixture: "LabelMixture", centre: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[str]]:
        """(count, 15) QUANTITIES given all this, and the flags of what the image contradicts."""
        chances, measured = {}, self._measurements
        if self.held:
            mixture, chance = mixture.given(*_as_labels(self.held, centre))
            chances["the fixed " + " and ".join(self.fix)] = chance
        for name in (name for name in PARAMETERS if name in measured and name not in self.held):
            value, error = measured[name]
            error /= value if name == "theta_E" else 1  # whose label is its logarithm
            mixture, chance = mixture.given(*_as_labels({name: value}, centre), error)
            chances[f"the given {name}"] = chance
        others = {name: own for name, own in measured.items() if name not in PARAMETERS}
        theta = to_parameters(mixture.draws(count * (SPARE_DRAWS if others else 1), rng), centre)
        theta[:, list(map(PARAMETERS.index, self.held))] = list(self.held.values())
        if others:
            kept, agrees = _resampled(with_derived(theta), others, count, rng)
            theta, chances["the given " + " and ".join(others)] = theta[kept], agrees
        draws = with_derived(theta)
        for own in POLAR:
            if all(self.held.get(name) == 0 for name in own.parts):
                draws[:, QUANTITIES.index(own.angle)] = np.nan
        rejected = [what for what, chance in chances.items() if chance < LEAST_CHANCE]
        return draws, [f"contradicted: the image rules out {what}" for what in rejected]


UNSTEERED = Steering()


class LabelMixture(NamedTuple):
    """Gaussians in the labels: (C,) log weights, (C, 11) means and (C, 11, 11) covariances."""

    log_weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def given(
        self, columns: list[int], values: np.ndarray, error: float = 0.0
    ) -> tuple["LabelMixture", float]:
        """The mixture once these columns are measured, and the chance of values as unlikely."""
        across = self.covariances[:, columns]
        spread = across[..., columns] + error**2 * np.eye(len(columns))
        gaps, precision = values - self.means[:, columns], np.linalg.inv(spread)
        chi2 = np.einsum("ca,cab,cb->c", gaps, precision, gaps)
        peaks = self.log_weights - np.linalg.slogdet(spread)[1] / 2
        gains, log_weights = across.mT @ precision, peaks - chi2 / 2
        means = self.means + (gains @ gaps[..., None])[..., 0]
        # Each part's mass where its own density is below the mixture's here. That errs high.
        tails = chdtrc(len(columns), 2 * (peaks - logsumexp(log_weights)).clip(0))
        found = LabelMixture(log_weights, means, self.covariances - gains @ across)
        return found, float(softmax(self.log_weights) @ tails)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, 11). The covariances may be singular."""
        variances, axes = np.linalg.eigh(self.covariances)
        roots = axes * np.sqrt(variances.clip(0))[:, None]
        picks = rng.choice(len(roots), count, p=softmax(self.log_weights))
        draws = rng.standard_normal((count, DIMENSIONS))
        for pick in np.unique(picks):
            draws[picks == pick] = self.means[pick] + draws[picks == pick] @ roots[pick].T
        return draws


def _check(name: str, value: float) -> None:
    if name not in RANGES:
        raise ValueError(f"{name} is not one of {', '.join(RANGES)}.")
    low, high = RANGES[name]
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low:g} to {high:g}, not {value:g}.")


def _as_labels(values: Mapping[str, float], centre: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The columns and the labels of some of the mass's parameters."""
    theta = np.array([values.get(name, 1.0) for name in PARAMETERS])
    columns = list(map(PARAMETERS.index, values))
    return columns, to_labels(theta, centre)[columns]


def _resampled(
    draws: np.ndarray,
    measured: Mapping[str, tuple[float, float]],
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Rows of draws, by the likelihood of these QUANTITIES, and the chance of values as far out.

    That chance is 0 if too few draws lie near them.
    """
    chi2, chances = np.zeros(len(draws)), []
    for name, (value, error) in measured.items():
        gaps = draws[:, QUANTITIES.index(name)] - value
        if period := PERIODS.get(name):
            gaps = (gaps + period / 2) % period - period / 2
        chi2 += np.square(gaps / error)
        above = np.mean(gaps + error * rng.standard_normal(len(gaps)) > 0)
        chances.append(2 * min(above, 1 - above))
    weights = softmax(-chi2 / 2)
    enough = 1 / np.square(weights).sum() >= min(LEAST_EFFECTIVE, count)
    places = np.searchsorted(weights.cumsum(), (np.arange(count) + rng.random()) / count)
    return rng.permutation(places.clip(max=len(draws) - 1)), min(chances) * enough
