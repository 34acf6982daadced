"""Figures of how close the posteriors come to the truth."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import ndimage

from .panels import Panels, colour
from .runs import (
    Runs,
    error_bars,
    line,
    parameter_axes,
    parameter_names,
    parameter_panels,
    with_run_legend,
)

MOST_POINTS = 300


def truth_against_prediction(runs: Runs) -> Figure:
    """Posterior means ± σ of up to `MOST_POINTS` observations, with the runs side by side."""
    names = parameter_names(runs)
    side_by_side = len(names) > 1 and 1 < len(runs) < 6
    panels = Panels(len(names) * len(runs), columns=len(runs) if side_by_side else None)
    for number, (label, run) in enumerate(runs.items()):
        rows = np.linspace(0, len(run.truth) - 1, min(len(run.truth), MOST_POINTS)).astype(int)
        for index, name in enumerate(run.names):
            axes = panels.add(
                names.index(name) * len(runs) + number,
                title=label if len(runs) > 1 else "",
                x=f"true {name}",
                y="posterior mean ± σ",
            )
            truth, mean, std = (array[rows, index] for array in (run.truth, run.mean, run.std))
            error_bars(axes, truth, mean, std, color=colour(number), linewidth=0.5, alpha=0.3)
            axes.plot(truth, mean, ".", color=colour(number), markersize=2.5, markeredgewidth=0)
            _diagonal(axes, truth)
    return panels.finish()


def binned_recovery(
    runs: Runs, tables: Sequence[Sequence[Sequence[Mapping[str, float]]]]
) -> Figure:
    """Figures 4 and 5 of Park et al., from `likelihood.binned_recovery` by run and parameter."""
    panels = parameter_panels(runs)
    for axes, entries in parameter_axes(panels, runs, x="truth", y="recovered"):
        for number, run, index in entries:
            truth, mean, error, spread = (
                np.array([row[key] for row in tables[number][index]], dtype=float)
                for key in ("truth", "mean", "standard_error", "spread")
            )
            error_bars(axes, truth, mean, spread, color=colour(number), linewidth=0.7, alpha=0.5)
            error_bars(axes, truth, mean, error, color=colour(number), linewidth=1.8)
            axes.plot(truth, mean, "o", color=colour(number), markersize=2.5)
            _diagonal(axes, np.quantile(run.truth[:, index], [0.01, 0.99]))
    return with_run_legend(panels)


def corner(
    draws: Mapping[int, np.ndarray], labels: Sequence[str], truth: np.ndarray, names: Sequence[str]
) -> Figure:
    """One observation's (S, D) draws by run number, with 68% and 95% contours and the truth."""
    count = len(names)
    side = min(max(7.5 / count, 1.25), 2.6)
    size = (side, side) if count > 1 else None
    panels = Panels(count**2, labels=labels, columns=count, size=size, gap=(0.12, 0.12))
    reach = np.vstack([truth, *(np.quantile(run, [0.01, 0.99], axis=0) for run in draws.values())])
    padding = 0.15 * np.ptp(reach, axis=0)
    padding = np.where(padding > 0, padding, np.maximum(np.abs(truth), 1))
    edges = np.linspace(reach.min(axis=0) - padding, reach.max(axis=0) + padding, 41).T
    centres = (edges[:, 1:] + edges[:, :-1]) / 2
    for column, row in combinations_with_replacement(range(count), 2):
        last = row == count - 1
        axes = panels.add(row * count + column, x=names[column], y=names[row])
        for number, run in draws.items():
            if row == column:
                heights = _smoothed(run[:, [row]], edges[[row]])
                axes.plot(centres[row], heights / heights.max(), **line(number))
            else:
                mass = _smoothed(run[:, [row, column]], edges[[row, column]])
                ordered = np.sort(mass, axis=None)
                levels = ordered[np.searchsorted(ordered.cumsum() / ordered.sum(), [0.05, 0.32])]
                style: dict[str, Any] = {"colors": colour(number), "linewidths": [0.7, 1.2]}
                axes.contour(centres[column], centres[row], mass, np.unique(levels), **style)
        if row == column:
            axes.plot([truth[row]] * 2, [0, 1.1], color="black", linewidth=0.8)
        else:
            axes.plot(truth[column], truth[row], "+", color="black", markersize=8)
        axes.set(
            xlim=edges[column, [0, -1]], ylim=(0, 1.1) if row == column else edges[row, [0, -1]]
        )
        for axis, shown in ((axes.xaxis, last), (axes.yaxis, column == 0 and row > 0)):
            axis.set_visible(shown)
    return panels.finish([Line2D([], [], **line(number)) for number in draws])


def _diagonal(axes: Axes, truth: np.ndarray) -> None:
    ends = [truth.min(), truth.max()]
    axes.plot(ends, ends, color="black", linewidth=0.7)


def _smoothed(draws: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A histogram of (S, 1) or (S, 2) draws, smoothed by Scott's rule."""
    count, dimensions = draws.shape
    low, high = np.quantile(draws, [0.16, 0.84], axis=0)
    bandwidth = 0.5 * (high - low) * count ** (-1 / (4 + dimensions)) / (edges[:, 1] - edges[:, 0])
    return ndimage.gaussian_filter(np.histogramdd(draws, list(edges))[0], bandwidth)
