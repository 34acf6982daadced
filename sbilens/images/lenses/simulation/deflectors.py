"""The masses of simulated lenses, which are richer than the power law that labels them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sbilens.simulators.lensing.mass import (
    Component,
    Convergence,
    CoredSteep,
    Isothermal,
    Mass,
    Multipole,
    PowerLaw,
    Shear,
)

Columns = dict[str, np.ndarray]

ORDERS = (3, 4)  # of the multipoles
# Core in effective radii → share of the mass. They enclose what de Vaucouleurs's law does, to 8%.
STARS = {0.03: 0.04, 0.12: 0.14, 0.45: 0.42, 1.7: 0.40}


def deflectors(mass: Columns, neighbours: Sequence[Columns]) -> Mass:
    """Components whose parameters are (N,). Those that a lens lacks have no mass.

    Stars and a halo come with the sheet that gives them the convergence of their labelled power
    law at θ_E. Images cannot show a sheet, so every truth is that of a lens without one.
    """
    center = {key: mass[key] for key in ("center_x", "center_y")}
    shape, theta_e, starry = (
        center | {key: mass[key] for key in ("e1", "e2")},
        *(mass[key] for key in ("theta_E", "starry")),
    )
    *_, scale = _stars_and_halo(mass)
    dark = theta_e * (scale * mass["dark_share"]) ** (1 / (mass["halo_slope"] - 1))
    smooth = np.where(starry, [dark, mass["halo_slope"]], [theta_e, mass["gamma"]])
    components: list[Component] = [
        PowerLaw(*smooth, **shape),
        Shear(mass["gamma1"], mass["gamma2"], *center.values()),
        Convergence(starry * (1 - scale), *center.values()),
        *(CoredSteep(a * starry * scale, s, **shape) for a, s in zip(*_stars(mass), strict=True)),
        *(
            Multipole(
                np.full(len(dark), m), mass[f"a_{m}"], mass[f"phi_{m}"], r_E=theta_e, **center
            )
            for m in ORDERS
        ),
        *(Isothermal(own["theta_E"], own["center_x"], own["center_y"]) for own in neighbours),
    ]
    return Mass(tuple(components))


def one_of(masses: Mass, row: int) -> Mass:
    """A row's own components."""
    own = (
        replace(part, **{k: v[row] for k, v in vars(part).items() if np.ndim(v)})
        for part in masses.components
    )
    strength = ("theta_E", "a", "a_m", "kappa")
    return Mass(tuple(part for part in own if all(vars(part).get(k, 1) for k in strength)))


def equivalent_slope(mass: Mapping[str, np.ndarray]) -> np.ndarray:
    """That of the power law which lenses as the stars and halo do (Kochanek 2020)."""
    return _stars_and_halo(mass)[0]


def _stars(mass: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """`a` and `s`, (len(STARS), N), which bend a ray at θ_E by all that the halo does not."""
    theta_e, cores = mass["theta_E"], np.outer(list(STARS), mass["stars_radius"])
    shares = np.array(list(STARS.values()))[:, None]
    enclosed = (shares * (1 - cores / np.hypot(cores, theta_e))).sum(axis=0)
    return (1 - mass["dark_share"]) * theta_e**2 * shares * cores / enclosed, cores


def _stars_and_halo(mass: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The equivalent slope, and the factor on the mass that comes with the sheet."""
    (a, s), theta_e, halo_slope = _stars(mass), mass["theta_E"], mass["halo_slope"]
    stars, halo = a / 2 * (s**2 + theta_e**2) ** -1.5, mass["dark_share"] * (3 - halo_slope) / 2
    kappa = stars.sum(axis=0) + halo
    fall = 3 * (stars * theta_e**2 / (s**2 + theta_e**2)).sum(axis=0) + (halo_slope - 1) * halo
    slope = 3 - fall / (1 - kappa)
    return slope, np.maximum(slope - 1, 0.1) / 2 / (1 - kappa)
