"""The mass that is fitted, as a vector with named entries."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from sbilens.simulators.lensing.mass import Component, Mass, PowerLaw, Shear

MASS = ("theta_E", "e1", "e2", "center_x", "center_y", "gamma1", "gamma2", "gamma")
THETA_E, SLOPE = MASS.index("theta_E"), MASS.index("gamma")
ELLIPTICITY, CENTER, SHEAR = (
    [MASS.index(name) for name in pair]
    for pair in (("e1", "e2"), ("center_x", "center_y"), ("gamma1", "gamma2"))
)


def mass_vector(
    theta_e: float,
    ellipticity: float | np.ndarray = 0.0,
    center: float | np.ndarray = 0.0,
    shear: float | np.ndarray = 0.0,
    slope: float = 2.0,
) -> np.ndarray:
    """(8,) in the order of MASS. One number may stand for both of a pair."""
    vector = np.empty(len(MASS))
    vector[THETA_E], vector[ELLIPTICITY], vector[CENTER] = theta_e, ellipticity, center
    vector[SHEAR], vector[SLOPE] = shear, slope
    return vector


@dataclass(frozen=True)
class Extra:
    """A component to fit beside the power law and the shear.

    The parameters in `widths` are free, under Gaussian priors about the component's own values.
    Those in `tied`, such as a multipole's centre, are the main lens's. The rest are held.
    """

    component: Component
    widths: Mapping[str, float] = field(default_factory=dict)
    tied: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        own = vars(self.component).keys() - {"m"}
        if unknown := (self.widths.keys() - own) | (set(self.tied) - (own & set(MASS))):
            raise ValueError(f"{self.component.profile} cannot vary {', '.join(sorted(unknown))}")
        if not all(0 < width < np.inf for width in self.widths.values()):
            raise ValueError("widths must be positive and finite; leave one out to hold its value")

    @property
    def place(self) -> np.ndarray:
        """Where it starts. One with no centre of its own is at the origin."""
        return np.array([vars(self.component).get(key, 0.0) for key in ("center_x", "center_y")])


@dataclass(frozen=True)
class MassModel:
    """A power law, a shear about the origin, and extras by name.

    Its vector is MASS, then each extra's free parameters, with names like `satellite.theta_E`.
    """

    extras: Mapping[str, Extra] = field(default_factory=dict)

    @cached_property
    def extra_priors(self) -> dict[str, tuple[float, float]]:
        """The mean and width of each entry after MASS."""
        return {
            f"{label}.{name}": (getattr(extra.component, name), width)
            for label, extra in self.extras.items()
            for name, width in extra.widths.items()
        }

    @property
    def names(self) -> tuple[str, ...]:
        return (*MASS, *self.extra_priors)

    def mass(self, vectors: np.ndarray) -> Mass:
        """The components of one vector, (P,), or of many, (K, P)."""
        named = dict(zip(self.names, vectors.T, strict=True))
        components = [
            PowerLaw(**{each.name: named[each.name] for each in fields(PowerLaw)}),
            Shear(named["gamma1"], named["gamma2"]),
        ]
        for label, extra in self.extras.items():
            free = {name: named[f"{label}.{name}"] for name in extra.widths}
            components.append(replace(extra.component, **free, **{n: named[n] for n in extra.tied}))
        return Mass(tuple(components))

    def tables(self, vectors: np.ndarray) -> np.ndarray:
        """`Mass.table` of one vector or many, without the time that making components takes."""
        held, places = self._layout
        return held + (vectors @ places).reshape(*vectors.shape[:-1], *held.shape)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray]:
        count = len(self.names)
        held = self.mass(np.zeros(count)).table()
        return held, (self.mass(np.eye(count)).table((count,)) - held).reshape(count, -1)
