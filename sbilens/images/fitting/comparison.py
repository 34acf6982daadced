"""A finished model against the user's own pixels and noise map.

The fit works on bins whose size depends on the cutout's, and under noise of its own measuring.
Neither shows in what is reported here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter

from sbilens.observations.exposures.band import Band
from sbilens.simulators.images.points import on_own_pixels

from .likelihood import FitLikelihood
from .scene import Drawing, FitScene, Role, Texture
from .solver import BandSolution, Solution
from .stamps import Stamp, cut_stamp, inverse

UNLENSED: tuple[Role, ...] = ("lens", "neighbour")
LENSED: tuple[Role, ...] = ("source", "point")
MAX_SIDE = 300  # pixels across; a larger circle is still binned
CORE_SIZE = 2.0  # σ, in fitted bins
POINT_DOUBT = 0.1  # of a point's light, which then cannot move the sky or the galaxy
SKY_SHARE = 30  # percent of the pixels: the faintest stand for the sky
CLEARLY_WRONG = 1.25  # the factor, either way, by which the sky's scatter must differ from the map
CHANCE = 4.0  # over √(pixels): about 3.5σ of the scatter's logarithm


@dataclass(frozen=True)
class Gaussians:
    """Concentric elliptical Gaussians, with σ in arcsec on the intermediate axis.

    `fluxes` are totals, before any lensing, in the unit of the band's pixels. A source's texture
    has some that are negative. Each image of a point is one of role `point` and of no size.
    """

    role: Role
    center: np.ndarray
    ellipticity: np.ndarray
    sigmas: np.ndarray
    fluxes: np.ndarray


@dataclass(frozen=True)
class BandFit:
    """One band about the lens, with its model. Images are (H, W).

    (x, y) = matrix @ (column − (W − 1)/2, row − (H − 1)/2) + middle. `model` is `sky` +
    `lens_light` + `neighbours` + `arcs`, each through `psf`, + `points`, through `point_psf`. That
    is the band's own PSF, as corrected, on its own pixels.

    Attributes:
        noise: The map that was given times `noise_scale`, and infinite in unused pixels.
        noise_scale: 1, unless the sky's scatter clearly differs from the map. NaN with no map.
        judged: The pixels that count in `chi2`: a circle that just holds the arcs.
    """

    name: str
    data: np.ndarray
    noise: np.ndarray
    noise_scale: float
    judged: np.ndarray
    lens_light: np.ndarray
    neighbours: np.ndarray
    arcs: np.ndarray
    points: np.ndarray
    point_psf: np.ndarray
    sky: float
    psf: np.ndarray
    matrix: np.ndarray
    middle: np.ndarray
    zero_point: float | None
    lights: tuple[Gaussians, ...]

    @property
    def pixel(self) -> float:
        """Arcsec."""
        return float(np.sqrt(abs(np.linalg.det(self.matrix))))

    @property
    def model(self) -> np.ndarray:
        return self.sky + self.lens_light + self.neighbours + self.arcs + self.points

    @property
    def residual(self) -> np.ndarray:
        """(data − model) / noise."""
        return (self.data - self.model) / self.noise

    @property
    def chi2(self) -> float:
        """For each pixel."""
        return float(np.square(self.residual[self.judged]).mean())

    @property
    def missed_share(self) -> float:
        """The residual beyond the noise, as a share of the light. Both are r.m.s., in σ."""
        light = ((self.model - self.sky) / self.noise)[self.judged]
        return float(np.sqrt(max(self.chi2 - 1, 0) / (np.square(light).mean() + 1e-9)))


@dataclass(frozen=True)
class LightLayer:
    """Some of a scene's Gaussians on a stamp. The others have amplitudes of zero."""

    scene: FitScene
    amplitudes: np.ndarray
    stamp: Stamp

    @cached_property
    def image(self) -> np.ndarray:
        """(N,), blurred."""
        image = self.stamp.blur(Drawing(self.scene, self.stamp.rays).image(self.amplitudes)[None])[
            0
        ]
        for part, rows in self.scene.rows():
            if part.role == "point" and self.amplitudes[rows].any():
                image += self.amplitudes[rows] * self.stamp.point(part.center)
        return image

    def with_core_fitted(self, target: np.ndarray, size: float) -> "LightLayer":
        """With new amplitudes for the lens's Gaussians under this σ, which bins cannot part."""
        parts = self.scene.having("lens")
        core = FitScene(tuple(replace(p, ladder=p.ladder[p.sigmas < size]) for p in parts))
        small = self.scene.selects("lens")
        small[small] = np.concatenate([p.sigmas < size for p in parts])
        amplitudes = self.amplitudes * ~small
        left = target - replace(self, amplitudes=amplitudes).image
        (found,) = Solution(core, [FitLikelihood(self.stamp, left, self.stamp.weight)]).bands
        amplitudes[small] = found.amplitudes
        return replace(self, amplitudes=amplitudes)

    def lights(self) -> Iterator[Gaussians]:
        for part, rows in self.scene.rows():
            fluxes, round_ = self.amplitudes[rows] * self.stamp.unit, np.zeros(2)
            if not fluxes.any():
                continue
            if part.role == "point":
                yield Gaussians("point", part.center, round_, np.zeros(1), fluxes)
                continue
            fluxes = fluxes * 2 * np.pi * (part.sigmas / self.stamp.pixel) ** 2
            if isinstance(part, Texture):
                for node, flux in zip(part.nodes, fluxes[:, None], strict=True):
                    yield Gaussians(part.role, node[:2], round_, node[2:], flux)
            else:
                yield Gaussians(
                    part.role, *part.ellipse, part.sigmas[fluxes > 0], fluxes[fluxes > 0]
                )


def layer_of(solved: BandSolution, stamp: Stamp, *roles: Role) -> LightLayer:
    """The light of these roles, on any stamp of the same band."""
    scene, fitted = solved.drawing.scene, solved.likelihood.stamp
    # A Gaussian's amplitude is a brightness, and a point's is a flux.
    areas = np.where(scene.selects("point"), 1, (stamp.pixel / fitted.pixel) ** 2)
    ratios = scene.selects(*roles) * areas * fitted.unit / stamp.unit
    return LightLayer(scene, solved.amplitudes * ratios, stamp)


def compare(lensed: BandSolution, unlensed: BandSolution, reach: float) -> BandFit:
    """The source of one solution and the other light of another. The arcs lie within `reach`."""
    fitted = stamp = lensed.likelihood.stamp
    band = stamp.band
    if stamp.pixel > 1.5 * band.pixel_scale:
        stamp = cut_stamp(band, stamp.center, stamp.radius, MAX_SIDE) or fitted
    layers = {role: layer_of(unlensed, stamp, role) for role in UNLENSED}
    layers |= {role: layer_of(lensed, stamp, role) for role in LENSED}
    if stamp is not fitted:
        rest = stamp.data - sum(layers[role].image for role in ("neighbour", *LENSED))
        layers["lens"] = layers["lens"].with_core_fitted(rest, CORE_SIZE * fitted.pixel)
    images = [own.image.reshape(stamp.shape).astype(float) * stamp.unit for own in layers.values()]
    light, used = np.sum(images, axis=0), stamp.weight.reshape(stamp.shape) > 0
    data = stamp.data.reshape(stamp.shape).astype(float) * stamp.unit + stamp.level
    noise = inverse(stamp.weight).reshape(stamp.shape) * stamp.unit / band.noise_factor
    weights = (stamp.unit / np.hypot(noise, POINT_DOUBT * images[-1])) ** 2
    sky = float(np.average(data - light, weights=weights))
    scale = _noise_scale(band, np.where(used, (data - light - sky) / noise, np.nan), light)
    distance = stamp.distance(lensed.drawing.scene.mass.center).reshape(stamp.shape)
    judged = used & (distance < reach + 3 * stamp.resolution)
    lens_light, neighbours, arcs, points = images
    return BandFit(
        name=band.name,
        data=data,
        noise=noise * scale,
        noise_scale=scale if band.noise_known else np.nan,
        judged=judged if judged.any() else used,
        lens_light=lens_light,
        neighbours=neighbours,
        arcs=arcs,
        points=points,
        point_psf=on_own_pixels(*band.finest_psf),
        sky=sky,
        psf=stamp.blur.psf,
        matrix=stamp.matrix,
        middle=stamp.middle,
        zero_point=band.zero_point,
        lights=tuple(light for layer in layers.values() for light in layer.lights()),
    )


def _noise_scale(band: Band, residual: np.ndarray, light: np.ndarray) -> float:
    """The factor on a band's noise map that its sky asks for, given a residual in the map's σ."""
    scatter, count = _sky_scatter(residual, light)
    if scatter > CLEARLY_WRONG and band.noise is not None:
        # A poor model adds scatter too, but not far from the lens.
        image = np.where(band.good, band.image, np.nan)
        brightness = uniform_filter(np.nan_to_num(image), 5)
        whole, _ = _sky_scatter(image, brightness, band.noise / band.noise_factor)
        scatter = min(scatter, whole)
    is_wrong = abs(np.log(scatter)) > max(np.log(CLEARLY_WRONG), CHANCE / np.sqrt(count))
    return scatter if is_wrong or not band.noise_known else 1.0


def _sky_scatter(
    image: np.ndarray, light: np.ndarray, noise: np.ndarray | float = 1.0
) -> tuple[float, int]:
    """An image's σ over `noise` where the `light` is faintest, and how many pixels show it.

    Corners two pixels apart cancel smooth light, and share little noise.
    """
    corners = image[2:, 2:] - image[:-2, 2:] - image[2:, :-2] + image[:-2, :-2]
    with np.errstate(divide="ignore", invalid="ignore"):
        corners = np.pad(corners / 2, 1, constant_values=np.nan) / noise
    light, corners = light[np.isfinite(corners)], corners[np.isfinite(corners)]
    if not corners.any():
        return 1.0, 1
    sky = np.abs(corners[light <= np.percentile(light, SKY_SHARE)])
    kept = sky[sky <= 5 * np.median(sky)]  # 3.4σ, which drops cosmic rays
    return max(float(np.sqrt(np.mean(kept**2))), 1e-6), len(sky)
