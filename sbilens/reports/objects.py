"""A picture of each object: a lens with its Einstein ring, or a field with its κ posterior."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle

if TYPE_CHECKING:
    from sbilens.simulators.sightlines.photometry import Catalogs
    from sbilens.simulators.sightlines.settings import Survey


def einstein_ring(summary: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """x and y in arcsec of an SIE's critical curve, whose semi-axes have geometric mean θ_E."""
    ellipticity = complex(summary.get("e1", 0), summary.get("e2", 0))
    modulus = min(abs(ellipticity), 0.99)
    root_q = np.sqrt((1 - modulus) / (1 + modulus))
    angles = np.linspace(0, 2 * np.pi, 181)
    ring = summary["theta_E"] * (np.cos(angles) / root_q + 1j * np.sin(angles) * root_q)
    ring *= np.exp(0.5j * np.angle(ellipticity))
    return ring.real + summary.get("center_x", 0), ring.imag + summary.get("center_y", 0)


def lens_picture(
    image: np.ndarray, pixel_scale: float, summary: Mapping[str, float], *, title: str
) -> Figure:
    """`image` is (y, x) or (bands, y, x), shown summed; masked pixels (0 or NaN) are grey.

    `summary` maps `theta_E`, and optionally `e1`, `e2`, `center_x` and `center_y`, to estimates.
    """
    pixels = np.asarray(image, dtype=float).reshape(-1, *np.shape(image)[-2:]).sum(axis=0)
    shown = np.ma.masked_where(~np.isfinite(pixels) | (pixels == 0), pixels)
    low, typical, high = (
        np.percentile(shown.compressed(), [1, 60, 99.8]) if shown.count() else (0, 1, 1)
    )
    half_height, half_width = np.array(pixels.shape) * pixel_scale / 2
    extent = (-half_width, half_width, -half_height, half_height)

    figure = Figure(figsize=(4.4, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.imshow(
        shown - low,
        origin="lower",
        extent=extent,
        cmap=colormaps["magma"].with_extremes(bad="0.5"),
        norm=AsinhNorm(max(typical - low, 1e-3 * (high - low)) or 1, vmin=0, vmax=high - low or 1),
        interpolation="nearest",
    )
    if np.isfinite(summary.get("theta_E", np.nan)):
        label = rf"$\theta_E$ = {summary['theta_E']:.2f}″"
        axes.plot(*einstein_ring(summary), color="cyan", linestyle="--", linewidth=1, label=label)
        axes.legend(loc="upper right")
    axes.set(xlim=extent[:2], ylim=extent[2:], xlabel="x (arcsec)", ylabel="y (arcsec)")
    _set_title(figure, title)
    return figure


def field_picture(
    catalogs: "Catalogs",
    row: int,
    survey: "Survey",
    grid: np.ndarray,
    density: np.ndarray,
    prior_density: np.ndarray,
    *,
    title: str,
    published: tuple[np.ndarray, np.ndarray] | None = None,
) -> Figure:
    """One field beside its κ posterior and prior, both on `grid`.

    `published` is another estimate in any normalisation: κ values or bin edges, and their weights.
    """
    figure = Figure(figsize=(9.6, 4.2), layout="constrained")
    sky, posterior = figure.subplots(1, 2)
    _draw_field(sky, catalogs.take([row]), survey)

    posterior.plot(grid, prior_density, color="0.4", linestyle="--", label="prior")
    posterior.fill_between(grid, density, alpha=0.25, linewidth=0)
    posterior.plot(grid, density, label="posterior")
    curves = [(grid, density), (grid, prior_density)]
    if published is not None:
        kappa, weights = map(np.asarray, published)
        if len(kappa) == len(weights) + 1:
            kappa = (kappa[1:] + kappa[:-1]) / 2
        posterior.plot(kappa, weights / np.trapezoid(weights, kappa), color="C1", label="published")
        curves.append((kappa, weights))
    visible = np.concatenate([kappa[values > 0.005 * values.max()] for kappa, values in curves])
    if len(visible) > 1:
        posterior.set_xlim(visible.min(), visible.max())
    posterior.set(xlabel="κ", ylabel="probability density", ylim=(0, None))
    posterior.legend(frameon=False)
    _set_title(figure, title)
    return figure


def _draw_field(axes: Axes, field: "Catalogs", survey: "Survey") -> None:
    i = field.magnitudes[:, survey.bands.index(survey.selection_band)]
    galaxies = axes.scatter(
        field.x,
        field.y,
        s=np.clip(10 * 1.7 ** (survey.depth - i), 10, 300),
        c=i,
        cmap="viridis",
        vmin=survey.depth - 6,
        vmax=survey.depth,
        edgecolors="0.2",
        linewidths=0.4,
    )
    bar = axes.figure.colorbar(galaxies, ax=axes).ax
    bar.invert_yaxis()
    bar.set_title(survey.selection_band, fontsize="medium")
    axes.add_patch(Circle((0, 0), survey.aperture, fill=False, color="0.4"))
    axes.add_patch(Circle((0, 0), survey.inner_mask, color="0.8", zorder=0))
    axes.plot(0, 0, "+", color="C3")
    reach = 1.05 * survey.aperture
    axes.set(xlim=(reach, -reach), ylim=(-reach, reach), aspect="equal")
    axes.set(xlabel="east (arcsec)", ylabel="north (arcsec)")
    axes.set_title(
        f"{len(i)} galaxies with {survey.selection_band} < {survey.depth:g}", fontsize="medium"
    )


def _set_title(figure: Figure, title: str) -> None:
    # Not matplotlib's own wrapping, which measures the text as mathtext.
    lines = textwrap.wrap(title, int(10 * figure.get_figwidth()), max_lines=3)
    figure.suptitle("\n".join(lines), parse_math=False)
