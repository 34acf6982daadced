"""What a fit shows about whether to believe it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .growth import brightest_peak, misfit
from .masses import THETA_E
from .points.images import missing_image, point_fluxes
from .points.sizes import image_sizes
from .priors import Expectation, clump, shape_penalty
from .satellites import companion_ratio
from .scene import FitScene
from .search import counter_images
from .solver import Solution
from .weights import Picture

NO_RIVAL = 30.0
# Of ln(gain) over one more blob, and over no source: these rank simulated lenses' rivals best.
GAIN_WEIGHTS = np.array([8.0, 2.0])


@dataclass(frozen=True)
class Evidence:
    """Numbers for flags. χ² and signal-to-noise are in the noise that the residual shows.

    Attributes:
        arc_gain: The χ² that the lensed source gains over the lens light, the same neighbours and
            one more unlensed galaxy. It is near zero or negative when nothing is lensed.
        arc_snr: Signal-to-noise of the lensed source.
        counter_snr: That of its images over 60° around the lens from the brightest. It is negative
            when they are predicted and absent.
        residual_ratio: The residual's power above noise in the ring of the arcs, over the arcs'.
        misfit: The residual's variance on the arcs, at the PSF's scale, over the noise's.
        noise_scale: The noise at the PSF's scale over the noise given.
        point_source: Signal-to-noise of the second point or, with none fitted, of the fainter of
            the two brightest images if both are unresolved, and else zero.
        image_size: The larger major-axis σ of those two images, over the resolution.
        rival_gap: How far the best model with another θ_E fell behind, roughly in χ².
        rival_theta_E: Its θ_E, arcsec, or the fit's own if there was none.
        prior_penalty: The mass's χ² against its prior.
        neighbour_share: The neighbours' part of the signal that is not lens light, near the arcs.
        roughness: How far the galaxy departs from smooth ellipses: about 1 for an elliptical, and
            up to 8 with arms or dust.
        chi2: The mean over all fitted pixels, in the noise that the fit was handed.
        fine: 1 if the last step was taken, on native pixels.
        texture: The scatter of the source about a smooth one, as a share of it.
        satellites: Their Einstein radii together, over the lens's own.
        companion: The flux of the brightest satellite, over the galaxy's.
        galaxy_snr: Signal-to-noise of the lens's light.
        images: How many points are fitted.
        place_misfit: The χ² of their places against the mass.
        point_floor: The share of their light that the PSF's errors leave in the residual.
        missing_image: The signal-to-noise that a predicted image would have had, if one is absent.
    """

    arc_gain: float = np.nan
    arc_snr: float = np.nan
    counter_snr: float = np.nan
    residual_ratio: float = np.nan
    misfit: float = np.nan
    noise_scale: float = np.nan
    point_source: float = np.nan
    image_size: float = np.nan
    rival_gap: float = np.nan
    rival_theta_E: float = np.nan
    prior_penalty: float = np.nan
    neighbour_share: float = np.nan
    roughness: float = np.nan
    chi2: float = np.nan
    fine: float = np.nan
    texture: float = np.nan
    satellites: float = np.nan
    companion: float = np.nan
    galaxy_snr: float = np.nan
    images: float = np.nan
    place_misfit: float = np.nan
    point_floor: float = np.nan
    missing_image: float = np.nan


@dataclass(frozen=True)
class Trial:
    """A finished model, set against the same galaxy with nothing lensed."""

    solution: Solution
    arc_gain: float
    arc_snr: float
    counter_snr: float
    merit: float

    @classmethod
    def of(cls, solution: Solution, expected: Expectation) -> "Trial":
        unlensed = solution.of(FitScene(solution.scene.having("lens", "neighbour", "point")))
        counter = counter_images(solution)
        # A few steps may leave the blob short of its best, which would pass for a gain.
        gain = min(_with_blob(unlensed).chi2 - solution.chi2, max(counter, 0) ** 2)
        mass = solution.scene.mass
        merit = np.log(10 + np.maximum([gain, unlensed.chi2 - solution.chi2], 0)) @ GAIN_WEIGHTS
        merit -= 0.5 * shape_penalty(mass) + 2 * expected.surprise(mass["theta_E"])
        merit -= 3 * np.log(misfit(solution))
        # With next to no mass, the source is only more lens light.
        merit -= NO_RIVAL * (mass["theta_E"] < 1.05 * mass.low[THETA_E])
        return cls(solution, gain, float(solution.arc_powers().sum() ** 0.5), counter, float(merit))


def weigh_evidence(
    best: Trial,
    rivals: Sequence[tuple[float, float]],
    solution: Solution,
    texture: float,
    residuals: Sequence[np.ndarray],
) -> Evidence:
    """For the best trial as it ended, given its rivals' θ_E and gaps, and the bands' residuals."""
    mass = solution.scene.mass
    theta_e, arcs, neighbours, left = solution.theta_e, 1e-9, 1e-9, 1e-9
    pictures = [Picture.of(band) for band in solution.bands]
    for band, picture, residual in zip(solution.bands, pictures, residuals, strict=True):
        stamp, weight = picture.stamp, picture.weight()
        distance = stamp.distance(mass.center) / theta_e
        ring = (distance > 0.4) & (distance < 1.9) & (stamp.weight > 0)
        images = band.image("source", "point"), band.image("neighbour"), residual
        powers = [np.square(stamp.significance(image * weight)[ring]).sum() for image in images]
        arcs, neighbours, left = arcs + powers[0], neighbours + powers[1], left + powers[2]
        left -= ring.sum()
    clearest = int(solution.arc_powers().argmax())
    if solution.places:
        point_source = np.sort(np.linalg.norm(np.divide(*point_fluxes(solution)), axis=0))[-2]
        image_size = 0.0
    else:
        lensed = solution.bands[clearest].image("source")
        point_source, image_size = image_sizes(pictures[clearest], lensed, residuals[clearest])
    spheres = [mass[name] for name in mass.names if name.endswith(".theta_E")]
    pairs = zip(pictures, residuals, strict=True)
    pulls = np.concatenate([(left * p.stamp.weight)[p.stamp.weight > 0] for p, left in pairs])
    found = rivals[0][0] if solution.places else best.solution.theta_e
    distinct = [(gap, radius) for radius, gap in rivals if abs(np.log(radius / found)) > 0.1]
    rival_gap, rival_radius = min(distinct, default=(NO_RIVAL, theta_e))
    return Evidence(
        arc_gain=best.arc_gain,
        arc_snr=best.arc_snr,
        counter_snr=best.counter_snr,
        residual_ratio=float(np.clip(left / arcs, 0, 100)),
        misfit=misfit(solution),
        noise_scale=float(np.mean([picture.noise_scale for picture in pictures])),
        point_source=point_source,
        image_size=image_size,
        rival_gap=min(rival_gap, NO_RIVAL),
        rival_theta_E=rival_radius,
        prior_penalty=float(np.square(mass.pulls).sum()),
        roughness=max(each.roughness for each in solution.likelihoods),
        neighbour_share=float(neighbours / (neighbours + arcs)),
        chi2=float(np.square(pulls, dtype=float).mean()),
        fine=float(solution.likelihoods[0].stamp.fine),
        texture=texture,
        satellites=float(sum(spheres) / theta_e),
        companion=companion_ratio(solution),
        galaxy_snr=float(sum(np.square(b.whitened("lens")).sum() for b in solution.bands) ** 0.5),
        images=len(solution.scene.places),
        place_misfit=float(np.square(solution.places.misses).sum()) if solution.places else 0.0,
        point_floor=max(picture.point_floor for picture in pictures),
        missing_image=missing_image(solution) if solution.places else 0.0,
    )


def _with_blob(solution: Solution) -> Solution:
    """The solution with an unlensed galaxy at the residual's peak."""
    place, size, _ = brightest_peak(solution, [band.residual for band in solution.bands])
    blob = clump("neighbour", place, size, 0.3, solution.pixel)
    return solution.of(solution.scene.plus(blob)).refined(3, 2)
