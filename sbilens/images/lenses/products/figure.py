"""A fit as a figure for print: the data, its arcs, the model, the residual and the source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.transforms import Affine2D, Bbox, TransformedBbox
from scipy.linalg import block_diag
from scipy.ndimage import map_coordinates

from sbilens.images.fitting import panels
from sbilens.images.fitting.bands import wavelength
from sbilens.images.fitting.comparison import BandFit
from sbilens.images.fitting.result import LensFit
from sbilens.images.lenses.products.sheet import TICK, Sheet, box
from sbilens.simulators.lensing.rays import trace

SIDE, GAP, HEAD, FOOT = 1.37, 0.04, 0.17, 0.4  # inches; the whole is two columns wide
INSET, BAR = 0.05, 0.055
SOURCE_PIXELS, CURVE_PIXELS = 160, 160
SMALL_LOOP = 0.15  # of the grid: a smaller critical curve is found again on a grid of its own
LIGHT_MAP, RESIDUAL_MAP = "magma", "RdBu_r"
CRITICAL, CAUSTIC = "#4ee3ff", "#7dff8a"
MEAN_COLOUR = np.array([1.0, 0.85, 0.62])  # that of the object as a whole, which is mostly a lens
BAND_INKS = ("#c0281c", "#1c7a2c", "#1f4fc0")
SCALE_BARS = np.array([0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5])

Light = Callable[[BandFit], tuple[np.ndarray, np.ndarray]]
"""Some of a band's light, in the data and in the model, which sets how both are drawn."""


class Legend(NamedTuple):
    """A colour bar: its map, its labels by their share of its length, and its caption."""

    colours: str
    ticks: dict[float, str]
    caption: str


@dataclass(frozen=True)
class Panel:
    """A square of sky, `field` arcsec across about `middle`, x + iy, at `corner` of a sheet."""

    sheet: Sheet
    corner: complex
    middle: complex
    field: float

    def place(self, z: Any) -> Any:
        return self.corner + SIDE * (0.5 + 0.5j + (z - self.middle) / self.field)

    def show(self, pixels: np.ndarray, matrix: np.ndarray, middle: complex) -> None:
        """RGB pixels on a grid such as a `BandFit`'s."""
        (height, width, _), at = pixels.shape, self.place(middle)
        affine = Affine2D(block_diag(matrix * SIDE / self.field, 1)).translate(at.real, at.imag)
        extent = (-width / 2, width / 2, -height / 2, height / 2)
        self._clip(_image(self.sheet, pixels, extent, affine))

    def show_light(
        self, title: str, pixels: np.ndarray, band: BandFit, legend: Legend | list[str]
    ) -> None:
        """With a colour bar, or with the names of the red, green and blue bands."""
        # A turned grid does not fill its panel.
        self.sheet.axes.fill(*_parts(box(self.corner, SIDE * (1 + 1j))), "k", lw=0, zorder=-1)
        self.show(pixels, band.matrix, complex(*band.middle))
        self.label(title)
        if isinstance(legend, Legend):
            self.colour_bar(legend)
            return
        for k, (text, ink) in enumerate(zip(legend, BAND_INKS, strict=True)):
            self.sheet.text(self.corner + SIDE * (0.8 - 0.3 * k) - 0.12j, text, c=ink)

    def curves(self, curves: Sequence[np.ndarray], color: str) -> None:
        for ink, width in (("#00000080", 0.85), (color, 0.45)):  # so that it shows on any light
            self._clip(self.sheet.lines(map(self.place, curves), ink, width))

    def label(self, title: str, color: str = "w") -> None:
        self.sheet.text(self.corner + complex(INSET, SIDE - INSET), title, "left", "top", c=color)
        self.sheet.lines([box(self.corner, SIDE * (1 + 1j))])

    def scale_bar(self) -> None:
        length = SCALE_BARS[np.abs(np.log(SCALE_BARS * 5 / self.field)).argmin()]
        ends = self.corner + INSET * (1 + 1.2j) + np.array([0, length * SIDE / self.field])
        self.sheet.lines([ends], "w", 1.2)
        self.sheet.text(ends.mean() + 0.02j, f"{length:g}″", va="bottom", c="w")

    def compass(self, *, assumed: bool) -> None:
        origin = self.corner + SIDE + 0.1 * (-1 + 1j)
        arrow = np.array([0, 1, 0.8 + 0.1j, 1, 0.8 - 0.1j])
        self.sheet.lines([origin + 0.14 * way * arrow for way in (1j, -1)], "w", 0.6)
        for way, name in zip((1j, -1), ("y", "−x") if assumed else "NE", strict=True):
            self.sheet.text(origin + 0.21 * way, name, c="w", size=6)

    def colour_bar(self, legend: Legend) -> None:
        start, length = self.corner + INSET - 1j * (GAP + BAR), SIDE - 2 * INSET
        extent = (start.real, start.real + length, start.imag, start.imag + BAR)
        _image(self.sheet, _coloured(np.linspace(0, 1, 128)[None], legend.colours), extent)
        ticks = [start + share * length - np.array([0, TICK * 1j]) for share in legend.ticks]
        self.sheet.lines([box(start, complex(length, BAR)), *ticks], width=0.4)
        for (_, end), text in zip(ticks, legend.ticks.values(), strict=True):
            self.sheet.text(end - 0.01j, text.replace("-", "−"), va="top", size=6)
        self.sheet.text(start + length / 2 - 0.16j, legend.caption, va="top", size=6.5)

    def _clip(self, artist: Any) -> None:
        square = Bbox.from_bounds(self.corner.real, self.corner.imag, SIDE, SIDE)
        artist.set_clip_box(TransformedBbox(square, self.sheet.axes.transData))


def lens_figure(fit: LensFit, title: str = "", *, north_assumed: bool = False) -> Figure:
    """North is up and east left. Critical curves lie on the model, and caustics on the source."""
    band, sheet = fit.bands[fit.leading], Sheet(5 * SIDE + 6 * GAP, FOOT + SIDE + HEAD)
    sheet.text(complex(GAP, FOOT + SIDE + 0.03), title, "left", "bottom", size=8)
    corners = [complex(GAP + k * (SIDE + GAP), FOOT) for k in range(5)]
    middle, field = complex(*band.middle), panels.field_of_view(fit)
    data, arcs, model, residual = (Panel(sheet, corner, middle, field) for corner in corners[:4])

    draw = _in_colour if len(fit.bands) > 1 else _in_one_band
    images, legend = draw(fit, lambda own: (own.data - own.sky, own.model - own.sky))
    lensed, lensed_legend = draw(
        fit, lambda own: (own.data - own.sky - own.lens_light, own.arcs + own.points)
    )
    data.show_light("Data", images[0], band, legend)
    arcs.show_light("Lens subtracted", lensed[0], band, lensed_legend)
    model.show_light("Model", images[1], band, legend)
    data.scale_bar()
    data.compass(assumed=north_assumed)
    for k, z in enumerate(fit.images.x + 1j * fit.images.y, 1):
        outward = np.exp(1j * np.angle(z - complex(fit.named["center_x"], fit.named["center_y"])))
        sheet.text(data.place(z) + 0.14 * outward, str(k), c="w", weight="bold")
    critical, caustics = critical_curves(fit, middle, field)
    model.curves(critical, CRITICAL)

    most = panels.RESIDUAL_RANGE
    shares = np.where(np.isfinite(band.noise), 0.5 + band.residual / (2 * most), np.nan)
    residual.show(_coloured(shares, RESIDUAL_MAP, blank=255), band.matrix, middle)
    residual.label("Residual", "k")
    ticks = {0.5 + value / (2 * most): f"{value}" for value in range(-4, 5, 2)}
    in_band = f"{band.name}: " * (len(fit.bands) > 1 and bool(band.name))
    residual.colour_bar(Legend(RESIDUAL_MAP, ticks, f"{in_band}(data − model) / σ"))
    _draw_source(sheet, corners[4], fit, caustics, in_band)
    return sheet.figure


def critical_curves(
    fit: LensFit, middle: complex, field: float
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Those within a square, the largest first, and their caustics. Points are x + iy."""
    table = fit.components.table()

    def traced(z: np.ndarray) -> np.ndarray:
        x, y = trace(table, *np.array(_parts(z.ravel()), np.float32))
        return (x + 1j * y).astype(complex).reshape(z.shape)

    def within(middle: complex, field: float) -> list[np.ndarray]:
        axis = np.linspace(-field / 2, field / 2, CURVE_PIXELS)
        by_y, by_x = np.gradient(traced(middle + axis + 1j * axis[:, None]))
        lines = contour_generator(axis, axis, (by_x.conj() * by_y).imag).lines(0.0)
        return [middle + np.asarray(line) @ [1, 1j] for line in lines]

    curves = []
    for curve in within(middle, field):
        if (size := _extent(curve)) > SMALL_LOOP * field or curve[0] != curve[-1]:
            curves.append(curve)
        else:  # the loop about a singular centre is the grid's own, and shrinks with it
            closer = within(_middle(curve), 2 * size)
            curves += [z for z in closer if z[0] == z[-1] and _extent(z) > SMALL_LOOP * size][:1]
    curves.sort(key=_extent, reverse=True)
    return curves, list(map(traced, curves))


def _draw_source(
    sheet: Sheet, corner: complex, fit: LensFit, caustics: list[np.ndarray], in_band: str
) -> None:
    """In a square that holds the source and the main caustic."""
    band, center = fit.bands[fit.leading], complex(*fit.source_position)
    reach = min(fit.source_field, 1.5 * fit.named["theta_E"]) * 0.35 * (1 + 1j)
    shown = np.concatenate([[center - reach, center + reach], *caustics[:1]])
    panel = Panel(sheet, corner, middle := _middle(shown), 1.25 * _extent(shown))
    image = panels.source_image(fit, SOURCE_PIXELS, (middle, panel.field))
    white = max(float(image.max()), np.finfo(float).tiny ** 0.5)
    shares, legend = _brightness(band, white / 20, 0, white, image)
    panel.show(_coloured(shares[0], LIGHT_MAP), panel.field / SOURCE_PIXELS * np.eye(2), middle)
    panel.curves(caustics, CAUSTIC)
    if len(fit.images):
        star = _parts(panel.place(center))
        sheet.axes.plot(*star, "*", mfc="w", mec="k", mew=0.4, ms=5.5, zorder=1)
    panel.label("Source")
    panel.scale_bar()
    panel.colour_bar(legend._replace(caption=in_band + legend.caption))


def _in_one_band(fit: LensFit, light: Light) -> tuple[list[np.ndarray], Legend]:
    (band,) = fit.bands
    images = [image / band.pixel**2 for image in light(band)]
    noise = _noise(band) / band.pixel**2
    white = max(float(np.percentile(images[1], 99.8)), 10 * noise)
    shares, legend = _brightness(band, max(4 * noise, white / 300), -noise, white, *images)
    return [_coloured(own, LIGHT_MAP) for own in shares], legend


def _brightness(
    band: BandFit, soft: float, black: float, white: float, *images: np.ndarray
) -> tuple[list[np.ndarray], Legend]:
    """Fluxes per arcsec² as shares of a colour bar, which is linear below `soft`."""
    low, high = np.arcsinh(np.array([black, white]) / soft)

    def share(values: Any) -> Any:
        return (np.arcsinh(values / soft) - low) / (high - low)

    if band.zero_point is None:
        decades = 10.0 ** (np.floor(np.log10(white)) - np.arange(4))
        marks = {value: f"{value:g}" for decade in decades for value in (3 * decade, decade)}
    else:
        first = int(np.ceil(band.zero_point - 2.5 * np.log10(white)))
        marks = {10 ** (0.4 * (band.zero_point - m)): f"{m}" for m in range(first, first + 8)}
    ticks: dict[float, str] = {}
    for value, text in marks.items():
        if 0.12 < share(value) <= min(ticks, default=1.16) - 0.2:
            ticks[share(value)] = text
    caption = f"{'flux' if band.zero_point is None else 'mag'} / arcsec²"
    return list(map(share, images)), Legend(LIGHT_MAP, ticks, caption)


def _in_colour(fit: LensFit, light: Light) -> tuple[list[np.ndarray], list[str]]:
    """The two images as Lupton et al. (2004) draw them, and the red, green and blue bands.

    Colours are relative to the object's own, so that they need no zero points.
    """
    grid, count = fit.bands[fit.leading], len(fit.bands)
    waves = [wavelength(band.name) for band in fit.bands]
    ranks = waves if all(waves) else [count if k == fit.reddest else k for k in range(count)]
    bands = [fit.bands[k] for k in np.argsort(np.array(ranks))[::-1]]
    if count > 3:  # a band that is bluer than the arcs' best adds only noise
        last = next((k for k in range(2, count) if bands[k] is grid), count - 1)
        bands = [bands[0], bands[last // 2], bands[last]]
    planes, noises = [], []
    for band in bands:
        unit = max(float((band.model - band.sky)[band.judged].mean()), _noise(band))
        planes.append(np.array([_on_grid(each, band, grid) for each in light(band)]) / unit)
        noises.append(_noise(band) / unit)
    names = [band.name for band in bands]
    if count == 2:
        planes.insert(1, np.mean(planes, axis=0))
        names.insert(1, "")
    colours = np.stack(planes, axis=-1) * MEAN_COLOUR
    mean, noise = colours.mean(axis=-1, keepdims=True), float(np.mean(noises))
    white = max(float(np.percentile(mean[1], 99.8)), 10 * noise)
    soft = max(3 * noise, white / 100)
    mean = mean.clip(soft / 100)
    colours = colours * np.arcsinh(mean / soft) / np.arcsinh(white / soft) / mean
    colours /= colours.max(axis=-1, keepdims=True).clip(1)
    return list((255 * colours.clip(0, 1)).astype(np.uint8)), names


def _on_grid(image: np.ndarray, band: BandFit, grid: BandFit) -> np.ndarray:
    """An image of one band on the pixels of another."""
    steps = np.indices(grid.data.shape).T - (np.array(grid.data.shape) - 1) / 2
    places = steps[..., ::-1] @ grid.matrix.T + grid.middle - band.middle
    places = (places @ np.linalg.inv(band.matrix).T)[..., ::-1] + (np.array(image.shape) - 1) / 2
    return map_coordinates(image, places.T, order=1, mode="nearest")


def _noise(band: BandFit) -> float:
    return float(np.median(band.noise[np.isfinite(band.noise)]))


def _coloured(shares: np.ndarray, colours: str, blank: int = 0) -> np.ndarray:
    pixels = colormaps[colours](shares, bytes=True)[..., :3]
    return np.where(np.isnan(shares)[..., None], np.uint8(blank), pixels)


def _image(sheet: Sheet, pixels: np.ndarray, extent: Any, affine: Any = None) -> AxesImage:
    image = AxesImage(sheet.axes, interpolation="nearest", origin="lower", extent=extent)
    image.set_data(pixels)
    image.set_transform((affine or Affine2D()) + sheet.axes.transData)
    return sheet.axes.add_image(image)


def _parts(z: Any) -> tuple[Any, Any]:
    return np.real(z), np.imag(z)


def _middle(z: np.ndarray) -> complex:
    return complex(*((own.min() + own.max()) / 2 for own in _parts(z)))


def _extent(z: np.ndarray) -> float:
    return float(max(map(np.ptp, _parts(z))))
