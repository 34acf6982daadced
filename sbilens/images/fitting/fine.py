"""The last step, for bright arcs and points: native pixels, a free source and no floors."""

from dataclasses import replace

import numpy as np

from sbilens.simulators.lensing.mass import Multipole

from .alignment import aligned
from .growth import finest_clump, grown, misfit, restarted, reweighted
from .masses import Extra
from .priors import on_pixels, with_extras
from .psf_errors import with_corrected_psf
from .satellites import with_satellites
from .solver import Solution
from .stamps import cut_stamps
from .texture import textured

SIDE = 124  # pixels across a stamp, at most
BRIGHT_SNR = 55.0  # of the arcs, in the noise alone
BLURRIEST = 0.2  # the resolution over θ_E, beyond which arcs have no width to measure
MULTIPOLES = {3: 0.003, 4: 0.006}  # order → the prior σ of each of its two phases, over θ_E
ALLOWANCE = 0.004  # arcsec by which substructure moves an image
SOURCE_LADDER = np.array([0.3, 0.6, 1.1, 2.0, 3.8])
ROUNDS = 2


def pays(solution: Solution) -> bool:
    """Whether the arcs hold more than the first stage can use."""
    power = 0.0
    for band in solution.bands:
        stamp = band.likelihood.stamp
        if stamp.psf_width < BLURRIEST * solution.theta_e:
            power += float(np.square(band.image("source") * stamp.weight).sum())
    return power > BRIGHT_SNR**2


def refined_finely(solution: Solution) -> tuple[Solution, float]:
    """The solution on native pixels, and the level of its source's texture."""
    scene, radius = solution.scene, _radius(solution)
    has_points, center = bool(scene.having("point")), scene.mass.center

    extras = dict(scene.mass.model.extras)
    for order, size in MULTIPOLES.items():
        for name, phase in (("cos", 0.0), ("sin", np.pi / (2 * order))):
            widths = {"a_m": size * solution.theta_e}
            extras[f"{name}{order}"] = Extra(
                Multipole(order, 0.0, phase), widths, ("center_x", "center_y")
            )
    scene = replace(scene, mass=with_extras(scene.mass, extras), allowance=ALLOWANCE)
    first = scene.having("source")[0]
    richer = replace(first, ladder=max(first.ladder, SOURCE_LADDER, key=len))
    scene = replace(scene, lights=tuple(richer if part is first else part for part in scene.lights))
    stamps = cut_stamps(aligned(solution), center, radius, SIDE, fine=True)
    pixel = min(stamp.pixel for stamp in stamps)
    pixels = (
        finest_clump(scene, pixel) if part.role == "source" else pixel for part in scene.lights
    )
    scene = replace(scene, lights=tuple(map(on_pixels, scene.lights, pixels)))
    solution = reweighted(restarted(scene, stamps)).refined(4, 2)
    if has_points or not all(each.stamp.band.psf_known for each in solution.likelihoods):
        solution = reweighted(_psfs_corrected(solution)).refined(2, 2)
    solution, level = with_satellites(grown(solution) or solution), 0.0
    for _ in range(ROUNDS):
        solution = reweighted(_psfs_corrected(solution) if has_points else solution)
        scene, level = textured(solution)
        solution = Solution(scene, solution.likelihoods)
        solution = solution.at_temperature(misfit(solution)).refined(5, 1.0)
    return _psfs_corrected(solution) if has_points else solution, level


def _psfs_corrected(solution: Solution) -> Solution:
    likelihoods = [
        band.likelihood.through(band.likelihood.stamp.with_psf_of(with_corrected_psf(band)))
        for band in solution.bands
    ]
    return Solution(solution.scene, likelihoods, solution.temperature)


def _radius(solution: Solution) -> float:
    """Of a circle about the lens that holds the arcs, the points and the satellites."""
    scene, band = solution.scene, solution.bands[int(solution.arc_powers().argmax())]
    stamp, center = band.likelihood.stamp, scene.mass.center
    distance, power = stamp.distance(center), np.square(band.image("source") * stamp.weight)
    order = distance.argsort()
    share = power[order].cumsum() / (power.sum() + 1e-9)
    arcs = distance[order][np.searchsorted(share[:-1], 0.995)] * (power.sum() > 100)
    others = np.append(scene.places, [complex(*e.place) for e in scene.mass.model.extras.values()])
    furthest = np.abs(others - complex(*center)).max(initial=0) + 0.2 + 3 * stamp.psf_width
    return min(max(arcs + 0.25, 1.35 * solution.theta_e + 0.2, furthest), stamp.radius)
