"""A population's credible regions and density: Figures 6 to 8 of Park et al. (2022)."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from sbilens.calibration.panels import colour
from sbilens.populations.distributions import Distribution, centres, quantiles
from sbilens.populations.inference import Population

Truth = tuple[float, float] | None

CELLS = 1000  # across the panel of densities


def population_figure(populations: Mapping[str, Population], truth: Truth, name: str) -> Figure:
    """Each method's μ and σ of the parameter `name`, against the true ones if known."""
    figure = Figure(figsize=(10, 3.8))
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.14, top=0.88, wspace=0.25)
    left, right = figure.subplots(1, 2)
    prior = next(iter(populations.values())).prior
    shown = [population.distribution for population in populations.values()]
    ends = [quantiles(each.edges, each.masses, [0.001, 0.999]) for each in shown]
    edges = np.linspace(np.min(ends), np.max(ends), CELLS + 1)
    right.plot(centres(edges), _density(prior, edges), "--", color="0.6", label="Interim prior")
    corners = [truth] if truth else []
    for index, (method, population) in enumerate(populations.items()):
        corners += _draw_contours(left, population, colour(index), filled=index == 0)
        # It is a mean of finitely many populations, and one whose σ is near 0 would be a spike.
        blur = population.metrics["mu"]["std"] / 2 / (edges[1] - edges[0])
        density = gaussian_filter1d(_density(population.distribution, edges), blur, mode="nearest")
        right.plot(centres(edges), density, color=colour(index), label=literal(method))
    if truth:
        left.plot(*truth, "k+", markersize=12)
        right.axvline(truth[0], color="k", linewidth=0.8, label="True mean")
    low, high = np.min(corners, axis=0), np.max(corners, axis=0)
    low, high = low - 0.15 * (high - low), high + 0.15 * (high - low)
    left.set(xlim=(low[0], high[0]), ylim=(max(low[1], 0), high[1]))
    left.set(xlabel=f"Mean μ of {literal(name)}", ylabel="Standard deviation σ")
    left.locator_params(nbins=6)
    right.locator_params(axis="x", nbins=6)
    right.set(xlabel=literal(name), ylabel="Density", xlim=edges[[0, -1]])
    right.set_ylim(bottom=0)
    figure.legend(loc="upper center", ncols=6, frameon=False, fontsize="small")
    return figure


def literal(text: str) -> str:
    """Users' names are not mathtext."""
    return text.replace("$", r"\$")


def _density(distribution: Distribution, edges: np.ndarray) -> np.ndarray:
    own = distribution.edges
    heights = distribution.masses / np.diff(own)
    return np.interp(centres(edges), centres(own), heights, left=0, right=0)


def _draw_contours(
    axes: Axes, population: Population, ink: str, *, filled: bool
) -> list[tuple[float, float]]:
    """Draw the credible regions, and return two corners of the box around them."""
    grid = population.hyperposterior
    edges = grid.edges["mu"], grid.edges["sigma"]
    masses = grid.marginal("mu", "sigma")
    density = masses / np.outer(*map(np.diff, edges))
    order = np.argsort(-density, axis=None)
    ranks = np.searchsorted(np.cumsum(masses.ravel()[order]), [0.95, 0.68])
    outer, inner = np.log(density.ravel()[order][ranks])
    # The outermost cells are repeated, so that contours reach the edge of the grid.
    values = np.log(np.pad(density, 1, mode="edge") + 1e-30 * density.max())
    mu, sigma = np.meshgrid(*(np.r_[e[0], centres(e), e[-1]] for e in edges), indexing="ij")
    levels = [outer, max(inner, outer + 1e-9), values.max() + 1]
    if filled:
        axes.contourf(mu, sigma, values, levels, colors=[(ink, 0.12), (ink, 0.3)])
    axes.contour(mu, sigma, values, levels[:2], colors=ink, linewidths=[0.7, 1.3], linestyles="-")
    inside = values >= outer
    return [(mu[inside].min(), sigma[inside].min()), (mu[inside].max(), sigma[inside].max())]
