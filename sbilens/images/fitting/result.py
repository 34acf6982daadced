"""A finished fit: its values, its errors and its images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sbilens.simulators.lensing.mass import Mass

from .bands import reddest
from .comparison import LENSED, POINT_DOUBT, UNLENSED, BandFit, compare
from .evidence import Evidence, Trial, weigh_evidence
from .likelihood import FitLikelihood
from .masses import MASS, SLOPE, MassModel
from .measures import Measure, effective_radius, image_measures, light_measures
from .photometry import galaxy_light
from .points.images import PointImages, point_images
from .scene import Drawing, FitScene, Texture
from .solver import BandSolution, Solution

SOURCE_PIXELS = 48
ARC_MARGIN = 0.3  # arcsec beyond the outer image, within which χ² is counted
LEAST_HOST_SNR = 8.0
FAR_SHARE_OF_POINTS = 0.3  # real cores miss by up to a quarter, and still give their places
FAR_CHI2, FAR_SHARE = 2.0, 0.07  # both are passed by 3% of simulated lenses


def _missing(*shape: int) -> Callable[[], np.ndarray]:
    return lambda: np.full(shape, np.nan)


@dataclass(frozen=True)
class LensFit:
    """The best model of one object, in arcsec and in the frame of its bands.

    Attributes:
        failure: Why there is no model, or "". The numbers are then NaN.
        vector: That of `model`: MASS, then the free parameters of any extras.
        covariance: Its formal one. It counts the prior, and is too small to publish.
        source_position: The centre of the source's light, or its point, with the formal error.
        source_radius: The source's half-light radius.
        magnification: Lensed flux over unlensed, of the point if there is one.
        source_field: The side of a square that holds it. The source's numbers are for the band
            `leading`, in which the arcs are clearest.
        images: Those of a point, of which a galaxy has none.
        measures: By name. The lens's light is measured in the band `reddest`.
    """

    failure: str = ""
    model: MassModel = field(default_factory=MassModel)
    vector: np.ndarray = field(default_factory=_missing(len(MASS)))
    covariance: np.ndarray = field(default_factory=_missing(len(MASS), len(MASS)))
    source_position: np.ndarray = field(default_factory=_missing(2))
    source_position_error: np.ndarray = field(default_factory=_missing(2))
    source_radius: float = np.nan
    magnification: float = np.nan
    evidence: Evidence = field(default_factory=Evidence)
    bands: tuple[BandFit, ...] = ()
    leading: int = 0
    source_field: float = np.nan
    images: PointImages = field(default_factory=PointImages)
    measures: Mapping[str, Measure] = field(default_factory=dict)
    reddest: int = 0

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
        share = FAR_SHARE_OF_POINTS if len(self.images) else FAR_SHARE
        return any(b.chi2 > FAR_CHI2 and b.missed_share > share for b in self.bands)

    @property
    def named(self) -> dict[str, float]:
        """`vector`, by name."""
        return dict(zip(self.model.names, self.vector.tolist(), strict=True))

    @property
    def components(self) -> Mass:
        return self.model.mass(self.vector)

    @property
    def mass(self) -> np.ndarray:
        """(8,): the values of MASS."""
        return self.vector[: len(MASS)]

    @property
    def mass_covariance(self) -> np.ndarray:
        return self.covariance[: len(MASS), : len(MASS)]

    @property
    def mass_error(self) -> np.ndarray:
        return np.sqrt(np.diag(self.mass_covariance))


def finish(
    best: Trial, rivals: Sequence[tuple[float, float]], solution: Solution, texture: float = 0.0
) -> LensFit:
    """Everything that is reported of the `solution` that the best trial led to."""
    scene, mass = solution.scene, solution.scene.mass
    covariance = np.linalg.inv(solution.normal_equations()[0])
    leading = int(solution.arc_powers().argmax())
    band, stamp = solution.bands[leading], solution.likelihoods[leading].stamp
    amplitudes = (band.amplitudes + 1e-12) * scene.selects("source")
    position, changes, flux = _centroid(scene, amplitudes)
    magnification = float(band.drawing.image(amplitudes).sum() * stamp.pixel**2 / flux)
    source_field, source_radius = _source_sizes(scene, amplitudes, position)
    source = {"source_flux": flux * stamp.unit / stamp.pixel**2, "source_radius": source_radius}
    red = reddest([each.stamp.band for each in solution.likelihoods])
    seen = not solution.places or solution.arc_powers()[leading] > LEAST_HOST_SNR**2
    galaxy = galaxy_light(solution, solution.bands[red])
    measures = light_measures(galaxy, source if seen else {}, mass.values[SLOPE])
    if any(name.endswith(".theta_E") for name in mass.names):
        measures["theta_E_effective"] = effective_radius(solution, covariance)
    images = PointImages()
    if places := solution.places:
        images, order = point_images(solution, covariance)
        measures |= image_measures(solution, covariance, order)
        position, changes = places.source, places.mean @ places.changes().T
        magnification = float(np.abs(images.magnification).sum())
    pairs = list(zip(solution.bands, _unlensed(solution).bands, strict=True))
    reach = solution.theta_e + np.hypot(*(position - mass.center)) + ARC_MARGIN
    return LensFit(
        model=mass.model,
        vector=mass.values,
        covariance=covariance[: len(mass.names), : len(mass.names)],
        source_position=position,
        source_position_error=np.sqrt(np.diag(changes @ covariance @ changes.T)),
        source_radius=source_radius,
        magnification=magnification,
        evidence=weigh_evidence(
            best, rivals, solution, texture, [_residual(*pair) for pair in pairs]
        ),
        bands=tuple(compare(*pair, reach) for pair in pairs),
        leading=leading,
        source_field=source_field,
        images=images,
        measures=measures,
        reddest=red,
    )


def _centroid(scene: FitScene, amplitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The source's centre, how that changes with the scene's vector, (2, P), and its flux."""
    _, picks = scene.split(np.eye(len(scene.vector())))  # each row picks out one value
    parts = []
    for (part, rows), pick in zip(scene.rows(), picks, strict=True):
        if part.role == "source":
            fluxes = 2 * np.pi * amplitudes[rows] * part.sigmas**2
            places = (
                part.nodes[:, :2]
                if isinstance(part, Texture)
                else np.tile(part.center, (len(fluxes), 1))
            )
            parts.append(
                (fluxes @ places, fluxes.sum() * pick[:2], fluxes.sum(), np.abs(fluxes).sum())
            )
    moment, changes, flux, unsigned = (sum(column) for column in zip(*parts, strict=True))
    flux = max(flux, 0.05 * unsigned)
    return np.divide(moment, flux), np.divide(changes, flux), float(flux)


def _unlensed(solution: Solution) -> Solution:
    """The unlensed light, fitted once more with no floors under the noise.

    The patterns that shielded the mass are no part of the model, so this light does what it can.
    """
    plain = [
        FitLikelihood(
            band.likelihood.stamp, band.likelihood.stamp.data - band.image(*LENSED), _plain(band)
        )
        for band in solution.bands
    ]
    return Solution(FitScene(solution.scene.having(*UNLENSED)), plain).refined(4, 1.5)


def _plain(band: BandSolution) -> np.ndarray:
    weight = band.likelihood.stamp.weight
    return weight / np.hypot(1, POINT_DOUBT * band.image("point") * weight)


def _residual(lensed: BandSolution, unlensed: BandSolution) -> np.ndarray:
    """(N,), on the stamp that was fitted."""
    left = (
        lensed.likelihood.stamp.data.astype(float)
        - unlensed.image(*UNLENSED)
        - lensed.image(*LENSED)
    )
    return (left - np.average(left, weights=np.square(_plain(lensed)))).astype(np.float32)


def _source_sizes(
    scene: FitScene, amplitudes: np.ndarray, position: np.ndarray
) -> tuple[float, float]:
    """The side of a square that holds the source, and the half-light radius within it."""
    sources, amplitudes = FitScene(scene.having("source")), amplitudes[scene.selects("source")]
    sigmas = np.concatenate([part.sigmas for part in sources.lights])
    offsets = sources.each(lambda part: np.hypot(*(part.center - position)))
    smooth = ~sources.each(lambda part: isinstance(part, Texture))
    spread = np.average(np.square(offsets) + 2 * sigmas**2, weights=amplitudes * sigmas**2 * smooth)
    side = 5 * float(np.sqrt(spread))
    axis = (np.arange(2 * SOURCE_PIXELS) + 0.5 - SOURCE_PIXELS) * side / (2 * SOURCE_PIXELS)
    grid = np.array(np.meshgrid(axis, axis)).reshape(2, 1, -1)
    image = (
        amplitudes
        @ Drawing(sources, (grid + position[:, None, None]).astype(np.float32)).gaussians()
    )
    rings = (np.hypot(*grid[:, 0]) * 2 * SOURCE_PIXELS / side).astype(int)
    enclosed = np.maximum.accumulate(np.append(0, np.bincount(rings, image).cumsum()))
    radius = np.interp(0.5 * enclosed[-1], enclosed, np.arange(len(enclosed)))
    return side, float(radius * side / (2 * SOURCE_PIXELS))
