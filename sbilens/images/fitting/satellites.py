"""Mass where there is light: an isothermal sphere for each bright neighbour near the arcs."""

from dataclasses import replace

import numpy as np

from sbilens.simulators.lensing.mass import Isothermal

from .masses import Extra
from .priors import with_extras
from .scene import Light
from .solver import Solution

SATELLITE = "neighbour"  # how their names begin
MOST_SATELLITES = 3
NEAREST, FURTHEST = 0.28, 2.0  # θ_E from the lens. Mass further out is the environment's.
CLEAR_OF_CENTRE = 0.35  # arcsec: nearer light is the galaxy's own
LEAST_FLUX, LEAST_SNR = 0.006, 9.0  # the flux is over the galaxy's
LIGHT_IN_STAMP = 0.75  # of a galaxy's, about
# Faber and Jackson's law makes θ_E go as the root of the flux. Most neighbours fall short of it.
MASS_TO_LIGHT, MASS_SCATTER = 0.5, 0.4
HEAVIEST = 0.6  # the root of the flux ratio beyond which the prior grows no more
FULL_LADDER = np.array([0.25, 0.5, 1.0, 2.2, 4.5])


def with_satellites(solution: Solution) -> Solution:
    """The solution in which just the neighbours that deserve a mass have one, at their places."""
    scene, mass = solution.scene, solution.scene.mass
    known = {k: v for k, v in mass.model.extras.items() if k.startswith(SATELLITE)}
    extras, values = {k: v for k, v in mass.model.extras.items() if k not in known}, {}
    lights = list(scene.lights)
    for number, (ratio, index) in enumerate(_weighty(solution)[:MOST_SATELLITES], 1):
        part, scale = lights[index], solution.theta_e * min(ratio**0.5, HEAVIEST)
        sphere = Isothermal(MASS_TO_LIGHT * scale, *part.center.tolist())
        extras[f"{SATELLITE}{number}"] = Extra(sphere, {"theta_E": MASS_SCATTER * scale})
        for name, earlier in known.items():
            if np.hypot(*(part.center - earlier.place)) < 0.15:
                values[f"{SATELLITE}{number}.theta_E"] = mass[f"{name}.theta_E"]
        lights[index] = replace(part, ladder=FULL_LADDER)
    if not known and extras.keys() == mass.model.extras.keys():
        return solution
    return solution.of(replace(scene, lights=tuple(lights), mass=with_extras(mass, extras, values)))


def companion_ratio(solution: Solution) -> float:
    """The flux of the brightest neighbour that has a mass, over the galaxy's."""
    return max((ratio for ratio, _ in _weighty(solution)), default=0.0)


def _weighty(solution: Solution) -> list[tuple[float, int]]:
    """Each such neighbour's flux over the galaxy's, and its place in the scene. Brightest first."""
    scene, found = solution.scene, []
    band = max(solution.bands, key=lambda own: np.square(own.whitened("lens")).sum())
    stamp = band.likelihood.stamp
    fluxes = band.amplitudes * (band.images @ (stamp.distance(stamp.center) < stamp.radius))
    galaxy = fluxes[scene.selects("lens")].sum() / LIGHT_IN_STAMP + 1e-9
    for index, (part, rows) in enumerate(scene.rows()):
        if part.role == "neighbour" and _is_placed(part, solution):
            images = (own.amplitudes[rows] @ own.columns[rows] for own in solution.bands)
            ratio = float(fluxes[rows].sum() / galaxy)
            if part.weighs or (ratio > LEAST_FLUX and sum(i @ i for i in images) > LEAST_SNR**2):
                found.append((max(ratio, LEAST_FLUX), index))
    return sorted(found, reverse=True)


def _is_placed(part: Light, solution: Solution) -> bool:
    """Whether it is near enough to the arcs, and has no mass that the caller gave it."""
    mass = solution.scene.mass
    given = [own.place for name, own in mass.model.extras.items() if not name.startswith(SATELLITE)]
    distance = np.hypot(*(part.center - mass.center)) / solution.theta_e
    taken = any(np.hypot(*(part.center - place)) < 0.3 for place in given)
    return not taken and (
        part.weighs or bool(max(NEAREST, CLEAR_OF_CENTRE / solution.theta_e) < distance < FURTHEST)
    )
