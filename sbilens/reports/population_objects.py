"""Pictures of a population over its objects: their posteriors, correlations and trend."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from sbilens.calibration.panels import colour
from sbilens.populations.distributions import centres, quantile_samples, quantiles, rebin
from sbilens.populations.priors import grid_edges
from sbilens.populations.results import Population
from sbilens.reports.page import Plot
from sbilens.reports.population_figure import literal

_MOST_OBJECTS, _MOST_CURVES, _MOST_PARAMETERS = 400, 60, 5
_CELLS, _QUANTILES, _ELLIPSES = 200, 200, 25
_PULLED = "The posteriors are under the training prior, which pulls them towards its centre."


def object_plots(population: Population) -> Iterator[Plot]:
    objects, metrics = population.objects, population.metrics
    chosen = slice(None, None, -(-len(objects) // _MOST_OBJECTS))
    draws = _draws(population, np.flatnonzero(objects.used)[chosen])
    yield Plot(
        "objects",
        _posteriors_figure(population, draws[..., 0]),
        f"The population, over the posteriors of up to {_MOST_CURVES} objects, each drawn to one "
        f"height. {_PULLED}",
    )
    if "trend" in metrics:
        yield Plot(
            "trend",
            _trend_figure(population, objects.column(metrics["trend"]["with"])[chosen], draws),
            "The population's mean with its 68% and 95% intervals, and its scatter as dashed "
            f"lines, over the objects' medians and 68% intervals. {_PULLED}",
        )
    if len(objects.columns) > 1:
        yield Plot(
            "correlations",
            _pairs_figure(population, np.median(draws, axis=1)),
            "Each ellipse is one possible population, and holds 68% of its objects, apart from any "
            f"trend. The dots are the objects' medians. {_PULLED}",
        )


def _draws(population: Population, rows: np.ndarray) -> np.ndarray:
    """(n, S, D), with an angle within half a period of the population's middle."""
    posteriors = population.objects.posteriors
    if posteriors.density is not None:
        found = quantile_samples(grid_edges(posteriors), posteriors.density[rows], _QUANTILES)
        return found[..., None]
    draws = posteriors.samples[rows][..., population.objects.columns]
    if circular := population.metrics.get("circular"):
        start = population.distribution.edges[0]
        return start + (draws - start) % circular["period"]
    return draws


def _posteriors_figure(population: Population, draws: np.ndarray) -> Figure:
    own = population.distribution
    ends = [*quantiles(own.edges, own.masses, [0.002, 0.998]), *np.quantile(draws, [0.002, 0.998])]
    edges = np.linspace(min(ends), max(ends), _CELLS + 1)
    x, step = centres(edges), edges[1] - edges[0]

    def smoothed(masses: np.ndarray, width: float) -> np.ndarray:
        return gaussian_filter1d(masses / step, max(width / step, 0.5), mode="nearest")

    density = smoothed(rebin(own.edges, own.masses, edges), population.metrics["mu"]["std"] / 4)
    stacked = smoothed(np.histogram(draws, edges)[0] / draws.size, draws.std() / 15)
    curves = []
    for row in draws[:: -(-len(draws) // _MOST_CURVES)]:
        curve = smoothed(np.histogram(row, edges)[0], row.std() / 3)
        curves.append(np.column_stack([x, 0.4 * density.max() * curve / max(curve.max(), 1e-300)]))
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.add_collection(
        LineCollection(curves, color="0.5", alpha=0.35, linewidth=0.6, label="Objects")
    )
    axes.plot(x, stacked, "k--", linewidth=1, label="Their posteriors, stacked")
    axes.plot(x, density, color=colour(0), linewidth=2, label="Population")
    axes.set(xlabel=literal(population.metrics["parameter"]), ylabel="Density", xlim=edges[[0, -1]])
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize="small")
    return figure


def _trend_figure(population: Population, values: np.ndarray, draws: np.ndarray) -> Figure:
    metrics, found = population.metrics, population.draws
    asked = [name for name, own in metrics["parameters"].items() if own["asked"]][:_MOST_PARAMETERS]
    figure = Figure(figsize=(7, 1 + 2.4 * len(asked)), layout="constrained")
    panels = figure.subplots(len(asked), sharex=True, squeeze=False)[:, 0]
    x = np.linspace(values.min(), values.max(), 40)
    for column, (name, axes) in enumerate(zip(asked, panels, strict=True)):
        low, middle, high = np.quantile(draws[..., column], [0.16, 0.5, 0.84], axis=1)
        axes.vlines(values, low, high, color="0.7", linewidth=0.5)
        axes.plot(values, middle, ".", color="0.4", markersize=3)
        along = found["trend"][:, [column]] * (x - metrics["trend"]["pivot"])
        bands = np.quantile(found["mu"][:, [column]] + along, [0.025, 0.16, 0.5, 0.84, 0.975], 0)
        for outer in (0, 1):
            axes.fill_between(x, *bands[[outer, -1 - outer]], color=colour(0), alpha=0.3, zorder=3)
        for sign, style in ((-1, "--"), (0, "-"), (1, "--")):
            line = bands[2] + sign * np.median(found["sigma"][:, column])
            axes.plot(x, line, style, color=colour(0), zorder=3)
        axes.set_ylabel(literal(name))
    panels[-1].set_xlabel(literal(metrics["trend"]["with"]))
    return figure


def _pairs_figure(population: Population, medians: np.ndarray) -> Figure:
    names = [literal(name) for name in population.objects.names[:_MOST_PARAMETERS]]
    size = len(names) - 1
    figure = Figure(figsize=(2 + 2 * size, 1.8 + 2 * size), layout="constrained")
    grid = figure.add_gridspec(size, size)
    for one, other in combinations(range(len(names)), 2):
        axes = figure.add_subplot(grid[other - 1, one])
        axes.plot(medians[:, one], medians[:, other], ".", color="0.55", markersize=2.5)
        _draw_ellipses(axes, population, one, other)
        axes.set(xlabel=names[one] * (other == size), ylabel=names[other] * (one == 0))
    return figure


def _draw_ellipses(axes: Axes, population: Population, one: int, other: int) -> None:
    chosen = np.linspace(0, len(population.draws["mu"]) - 1, _ELLIPSES).astype(int)
    found = {name: own[chosen] for name, own in population.draws.items()}
    phase = np.arccos(found["correlation"][:, one, other, None]) * [0, 1]
    circle = np.cos(np.linspace(0, 2 * np.pi, 80)[:, None] + phase[:, None])
    mu, sigma = (found[name][:, None, [one, other]] for name in ("mu", "sigma"))
    lines = mu + np.sqrt(-2 * np.log(0.32)) * sigma * circle
    axes.add_collection(
        LineCollection(list(lines), color=colour(0), alpha=0.4, linewidth=0.8, zorder=3)
    )
    axes.autoscale_view()
