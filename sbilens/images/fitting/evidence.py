"""What a fit shows about whether to believe it."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields

import numpy as np

from .growth import brightest_peak, misfit
from .priors import clump
from .scene import Scene
from .search import Candidate, counter_images
from .solver import Solution
from .weights import Picture

NO_RIVAL = 30.0
UNRESOLVED = 0.8  # major-axis σ, in resolutions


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
        point_source: Signal-to-noise of the fainter of the two brightest images if both are
            unresolved, and else zero.
        image_size: The larger major-axis σ of those two images, over the resolution.
        rival_gap: How far the best model with another θ_E fell behind, roughly in χ².
        rival_theta_E: Its θ_E, arcsec, or the fit's own if there was none.
        prior_penalty: The mass's χ² against its prior.
        neighbour_share: The neighbours' part of the signal that is not lens light, near the arcs.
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

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return tuple(field.name for field in fields(cls))

    def as_array(self) -> np.ndarray:
        """The values, in the order of `names`."""
        return np.array(astuple(self))


def weigh_evidence(solution: Solution, candidates: Sequence[Candidate]) -> Evidence:
    """The evidence for a finished fit, which began as the first of the `candidates`."""
    mass = solution.scene.mass
    assert mass is not None
    unlensed = Scene(solution.scene.having("lens", "neighbour"))
    one_blob = _with_blob(Solution(unlensed, solution.likelihoods, solution.temperature))
    point_source, image_size = _point_images(one_blob)
    arcs = neighbours = left = 1e-9
    for band in solution.bands:
        stamp = band.likelihood.stamp
        distance = np.hypot(stamp.x - mass.values[3], stamp.y - mass.values[4]) / mass.values[0]
        ring = (distance > 0.4) & (distance < 1.9) & (stamp.weight > 0)
        arcs += np.square(stamp.significance(band.whitened("source"))[ring]).sum()
        neighbours += np.square(stamp.significance(band.whitened("neighbour"))[ring]).sum()
        left += np.sum(np.square(stamp.significance(band.residual)[ring]) - 1)
    rivals = [c for c in candidates[1:] if abs(np.log(c.theta_e / mass.values[0])) > 0.1]
    return Evidence(
        arc_gain=one_blob.chi2 - solution.chi2,
        arc_snr=float(np.sqrt(sum(np.square(b.whitened("source")).sum() for b in solution.bands))),
        counter_snr=counter_images(solution),
        residual_ratio=float(np.clip(left / arcs, 0, 100)),
        misfit=misfit(solution),
        noise_scale=float(np.mean([Picture.of(band).noise_scale for band in solution.bands])),
        point_source=point_source,
        image_size=image_size,
        rival_gap=min(candidates[0].merit - rivals[0].merit, NO_RIVAL) if rivals else NO_RIVAL,
        rival_theta_E=rivals[0].theta_e if rivals else float(mass.values[0]),
        prior_penalty=float(np.sum(((mass.values - mass.mean) / mass.width) ** 2)),
        neighbour_share=float(neighbours / (neighbours + arcs)),
    )


def _with_blob(solution: Solution) -> Solution:
    """The solution with an unlensed galaxy at the residual's peak."""
    place, size, _ = brightest_peak(solution, [band.residual for band in solution.bands])
    pixel = min(each.stamp.pixel for each in solution.likelihoods)
    scene = solution.scene.plus(clump("neighbour", place, size, 0.3, pixel))
    return Solution(scene, solution.likelihoods, solution.temperature).refined(3, 2)


def _point_images(one_blob: Solution) -> tuple[float, float]:
    """How clearly two unresolved images are there, and the larger one's size in resolutions."""
    blobs = _with_blob(one_blob)
    blobs = Solution(blobs.scene, blobs.likelihoods, blobs.temperature).refined(2, 2)
    band = min(blobs.bands, key=lambda each: each.likelihood.stamp.resolution)
    resolution, signals, sizes = band.likelihood.stamp.resolution, [], []
    for part, rows in list(blobs.scene.rows())[-2:]:
        amplitudes = band.amplitudes[rows] + 1e-12
        signals.append(float(np.linalg.norm(amplitudes @ band.columns[rows])))
        peaks = amplitudes * part.sigmas**2 / (part.sigmas**2 + resolution**2)
        e = np.hypot(*part.values[2:4])
        major = np.exp(np.average(np.log(part.sigmas), weights=peaks)) * np.sqrt((1 + e) / (1 - e))
        sizes.append(float(major / resolution))
    return min(signals) * (max(sizes) < UNRESOLVED), max(sizes)
