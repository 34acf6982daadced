"""Small pictures of a fit, with +x to the right and +y up."""

import numpy as np

from .comparison import BandFit
from .gaussians import draw_gaussians
from .result import LensFit

PANELS = ("Data", "Subtracted", "Model", "Residual", "Source")
SIDE = 72  # pixels
GREYS = 32  # enough for the eye, and they keep a page of a thousand lenses small
RESIDUAL_RANGE = 5.0  # σ, from black to white about mid-grey
POINT_WHITE = 0.2  # of the brightest point's peak


def draw_panels(fit: LensFit) -> np.ndarray:
    """(5, SIDE, SIDE) uint8, top row first: the PANELS of the band where the arcs are clearest."""
    band = fit.bands[fit.leading]
    fitted = np.isfinite(band.noise)
    noise = float(np.median(band.noise[fitted]))
    data, subtracted = band.data - band.sky, band.data - band.sky - band.lens_light
    brightest = max(float(np.percentile(data[fitted], 99.5)), 10 * noise)
    images = [
        _stretched(data, noise, brightest),
        _stretched(subtracted, noise, _lensed_peak(band, noise)),
        _stretched(band.model - band.sky, noise, brightest),
        0.5 + band.residual / (2 * RESIDUAL_RANGE),
    ]
    steps = (np.arange(SIDE) + 0.5) / SIDE - 0.5
    sky = np.array(np.meshgrid(steps, -steps)).reshape(2, -1) * field_of_view(fit)
    sides = np.array(fitted.shape[::-1])[:, None]
    places = np.floor(np.linalg.solve(band.matrix, sky) + sides / 2).astype(int)
    inside = ((places >= 0) & (places < sides)).all(axis=0)
    column, row = places * inside
    panels = [np.where(inside & fitted[row, column], image[row, column], 0) for image in images]
    source = source_image(fit, SIDE)[::-1].clip(0)
    source = np.sqrt(source / max(source.max(), np.finfo(float).tiny))
    if len(fit.images):  # the point itself, as a white dot in a black ring
        apart = np.hypot(*np.meshgrid(steps, steps)) * SIDE
        source = np.where(apart < 3.5, apart < 2, source)
    panels.append(source.ravel())
    greys = np.round(np.clip(panels, 0, 1) * (GREYS - 1)) * (255 / (GREYS - 1))
    return greys.astype(np.uint8).reshape(len(PANELS), SIDE, SIDE)


def source_image(
    fit: LensFit,
    side: int,
    square: tuple[complex, float] | None = None,
    band: BandFit | None = None,
) -> np.ndarray:
    """(side, side): flux per arcsec², unlensed and unblurred, with x along columns.

    `square` is its middle, x + iy, and its width, by default the source's own. It lacks any point.
    """
    middle, width = square or (complex(*fit.source_position), fit.source_field)
    axis = ((np.arange(side) + 0.5) / side - 0.5) * width
    places = (middle + axis + 1j * axis[:, None]).reshape(1, -1)
    (x, y), image = np.array([places.real, places.imag], np.float32), np.zeros(side**2)
    for light in (band or fit.bands[fit.leading]).lights:
        if light.role == "source" and len(light.sigmas):
            shapes = np.zeros((len(light.sigmas), side**2), np.float32)
            values = np.array([*light.center, *light.ellipticity, 0.0])
            draw_gaussians(x, y, values, np.array(light.sigmas, float), shapes)
            image += light.fluxes / (2 * np.pi * light.sigmas**2) @ shapes
    return image.reshape(side, side)


def _lensed_peak(band: BandFit, noise: float) -> float:
    """A white level for lensed light. Points' cores lie above it, or they would hide the host."""
    return max(float(band.arcs.max()), POINT_WHITE * float(band.points.max()), 6 * noise)


def residual_caption(fit: LensFit) -> str:
    """What the residual's panel is measured in."""
    scale = fit.bands[fit.leading].noise_scale
    if np.isnan(scale):
        return f"±{RESIDUAL_RANGE:g}σ of the estimated noise"
    rescaled = "" if scale == 1 else f" × {scale:.2f}, as the sky's scatter shows"
    return f"±{RESIDUAL_RANGE:g}σ of your noise map{rescaled}"


def field_of_view(fit: LensFit) -> float:
    """The side of the first four panels, arcsec."""
    band = fit.bands[fit.leading]
    return max(band.data.shape) * band.pixel


def _stretched(image: np.ndarray, noise: float, white: float) -> np.ndarray:
    """Linear near the sky, where −2σ is black, and logarithmic far above it."""
    low, high = np.arcsinh([-2 / 4, white / noise / 4])
    return (np.arcsinh(image / noise / 4) - low) / (high - low)
