"""A finished fit: its values, its errors and its images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from sbilens.simulators.lensing.mass import Mass

from .comparison import BandFit, compare
from .evidence import Evidence, Trial, weigh_evidence
from .gaussians import SHAPE
from .likelihood import FitLikelihood
from .masses import MASS, MassModel
from .scene import Drawing, FitScene
from .solver import BandSolution, Solution

SOURCE_PIXELS = 48
ARC_MARGIN = 0.3  # arcsec beyond the outer image, within which χ² is counted
FAR_CHI2, FAR_SHARE = 2.0, 0.07  # both are passed by 3% of simulated lenses


def _missing(*shape: int) -> Callable[[], np.ndarray]:
    return lambda: np.full(shape, np.nan)


@dataclass(frozen=True)
class LensFit:
    """The best model of one object, in arcsec and in the frame of its bands.

    Attributes:
        failure: Why there is no model, or "". The numbers are then NaN.
        mass: The vector of `model`: MASS, then the free parameters of any extras.
        mass_covariance: Formal. It counts the prior, and is too small to publish.
        source_position: The centre of the source's light, with its formal error beside it.
        source_radius: The source's half-light radius.
        magnification: Lensed flux over unlensed.
        source_image: The unlensed source, in a square of side `source_field` about its centre,
            with x along columns. This and the source's numbers are for the band `leading`, in
            which the arcs are clearest.
    """

    failure: str = ""
    model: MassModel = field(default_factory=MassModel)
    mass: np.ndarray = field(default_factory=_missing(len(MASS)))
    mass_covariance: np.ndarray = field(default_factory=_missing(len(MASS), len(MASS)))
    source_position: np.ndarray = field(default_factory=_missing(2))
    source_position_error: np.ndarray = field(default_factory=_missing(2))
    source_radius: float = np.nan
    magnification: float = np.nan
    evidence: Evidence = field(default_factory=Evidence)
    bands: tuple[BandFit, ...] = ()
    leading: int = 0
    source_image: np.ndarray = field(default_factory=_missing(SOURCE_PIXELS, SOURCE_PIXELS))
    source_field: float = np.nan

    @property
    def ok(self) -> bool:
        return not self.failure

    @property
    def chi2(self) -> float:
        """For each pixel within the arcs' reach, over all bands, in the noise of `bands`."""
        counts = [band.judged.sum() for band in self.bands]
        return float(np.average([b.chi2 for b in self.bands], weights=counts)) if counts else np.nan

    @property
    def noise_scale(self) -> float:
        """The factor on the noise map, in the band where it is furthest from 1. NaN with no map."""
        scales = [band.noise_scale for band in self.bands if band.noise_scale > 0]
        return max(scales, key=lambda scale: abs(np.log(scale)), default=np.nan)

    @property
    def far_from_noise(self) -> bool:
        """Whether some band's residual is more than noise, and than so much light excuses."""
        return any(b.chi2 > FAR_CHI2 and b.missed_share > FAR_SHARE for b in self.bands)

    @property
    def named(self) -> dict[str, float]:
        """`mass`, by name."""
        return dict(zip(self.model.names, self.mass.tolist(), strict=True))

    @property
    def components(self) -> Mass:
        return self.model.mass(self.mass)

    @property
    def mass_error(self) -> np.ndarray:
        return np.sqrt(np.diag(self.mass_covariance))


def finish(best: Trial, rivals: Sequence[tuple[float, float]]) -> LensFit:
    """Everything that is reported of the best model. `rivals` are others' θ_E and gaps in merit."""
    solution = best.solution
    scene, mass = solution.scene, solution.scene.mass
    covariance = np.linalg.inv(solution.normal_equations()[0])
    leading = int(solution.arc_powers().argmax())
    band = solution.bands[leading]
    amplitudes = (band.amplitudes + 1e-12) * scene.selects("source")
    fluxes = np.array([2 * np.pi * amplitudes[rows] @ p.sigmas**2 for p, rows in scene.rows()])
    of_mass, of_lights = scene.split(np.eye(len(covariance)))  # each row picks out one value
    centers = of_lights[:, [SHAPE.index("center_x"), SHAPE.index("center_y")]]
    centroid = np.tensordot(fluxes / fluxes.sum(), centers, 1)
    position = centroid @ scene.vector()
    lensed = amplitudes @ band.drawing.gaussians().sum(axis=1) * band.likelihood.stamp.pixel**2
    source_image, source_field, source_radius = _source(scene, amplitudes, position)
    pairs = list(zip(solution.bands, _unlensed(solution).bands, strict=True))
    reach = solution.theta_e + np.hypot(*(position - mass.center)) + ARC_MARGIN
    return LensFit(
        model=mass.model,
        mass=mass.values,
        mass_covariance=of_mass @ covariance @ of_mass.T,
        source_position=position,
        source_position_error=np.sqrt(np.diag(centroid @ covariance @ centroid.T)),
        source_radius=source_radius,
        magnification=float(lensed / fluxes.sum()),
        evidence=weigh_evidence(best, rivals, [_residual(*pair) for pair in pairs]),
        bands=tuple(compare(*pair, reach) for pair in pairs),
        leading=leading,
        source_image=source_image * band.likelihood.stamp.unit,
        source_field=source_field,
    )


def _unlensed(solution: Solution) -> Solution:
    """The unlensed light, fitted once more with no floors under the noise.

    The patterns that shielded the mass are no part of the model, so this light does what it can.
    """
    stamps = [each.stamp for each in solution.likelihoods]
    pairs = zip(stamps, solution.bands, strict=True)
    plain = [FitLikelihood(s, s.data - band.image("source"), s.weight) for s, band in pairs]
    return Solution(FitScene(solution.scene.having("lens", "neighbour")), plain).refined(4, 1.5)


def _residual(lensed: BandSolution, unlensed: BandSolution) -> np.ndarray:
    """(N,), on the stamp that was fitted."""
    stamp = lensed.likelihood.stamp
    images = unlensed.image("lens"), unlensed.image("neighbour"), lensed.image("source")
    sky = np.average(stamp.data - sum(images), weights=np.square(stamp.weight))
    return (stamp.data - np.sum(images, axis=0, dtype=float) - sky).astype(np.float32)


def _source(
    scene: FitScene, amplitudes: np.ndarray, position: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """The source's image, that image's side, and the half-light radius within it."""
    sources, amplitudes = FitScene(scene.having("source")), amplitudes[scene.selects("source")]
    sigmas = np.concatenate([part.sigmas for part in sources.lights])
    offsets = [np.hypot(*(p.center - position)) for p in sources.lights for _ in p.ladder]
    spread = np.average(np.square(offsets) + 2 * sigmas**2, weights=amplitudes * sigmas**2)
    side = 5 * float(np.sqrt(spread))
    axis = (np.arange(2 * SOURCE_PIXELS) + 0.5 - SOURCE_PIXELS) * side / (2 * SOURCE_PIXELS)
    grid = np.array(np.meshgrid(axis, axis)).reshape(2, 1, -1)
    image = (
        amplitudes
        @ Drawing(sources, (grid + position[:, None, None]).astype(np.float32)).gaussians()
    )
    rings = (np.hypot(*grid[:, 0]) * 2 * SOURCE_PIXELS / side).astype(int)
    enclosed = np.append(0, np.bincount(rings, image).cumsum())
    radius = np.interp(0.5 * enclosed[-1], enclosed, np.arange(len(enclosed)))
    image = image.reshape(SOURCE_PIXELS, 2, SOURCE_PIXELS, 2).mean(axis=(1, 3))
    return image, side, float(radius * side / (2 * SOURCE_PIXELS))
