"""Figures of whether the posteriors are calibrated."""

from collections.abc import Callable
from itertools import product
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import stats

from .binned import BINS
from .panels import BAND, GUIDE, Panels
from .ranks import coverage, ecdf, ecdf_band, effective_count
from .runs import (
    Runs,
    error_bars,
    handles,
    line,
    parameter_axes,
    parameter_names,
    parameter_panels,
    with_run_legend,
)
from .verdict import Judgement

JOINT_STYLES = {"TARP": "--", "ellipsoids": ":"}
KEYS_PER_PANEL = 4
_FILL: dict[str, Any] = {"color": BAND, "linewidth": 0}


def rank_histograms(runs: Runs) -> Figure:
    """Histograms of the ranks, with the range that holds 99% of bars for an exact posterior."""
    bars = int(np.clip(min(map(_count, runs.values())) // 40, 5, 20))
    edges = np.linspace(0, 1, bars + 1)
    panels = parameter_panels(runs)
    for axes, entries in parameter_axes(panels, runs, x="rank / draws", y="density"):
        count = min(_count(run) for _, run, _ in entries)
        axes.axhspan(
            *np.multiply(stats.binom.interval(0.99, count, 1 / bars), bars / count), **_FILL
        )
        top = 2.0
        for number, run, index in entries:
            heights = np.histogram(run.quantiles[:, index], edges, density=True)[0]
            axes.plot(edges, np.r_[heights[0], heights], drawstyle="steps", **line(number))
            top = max(top, 1.05 * heights.max())
        axes.set(xlim=(0, 1), ylim=(0, top))
    return with_run_legend(panels)


def rank_ecdf_differences(runs: Runs) -> Figure:
    """The ranks' ECDF less the uniform one, with a simultaneous 95% band."""
    panels = parameter_panels(runs)
    for axes, entries in parameter_axes(panels, runs, x="rank / draws", y="ECDF − uniform"):
        levels, low, high = ecdf_band(min(_count(run) for _, run, _ in entries))
        axes.fill_between(levels, low - levels, high - levels, **_FILL)
        for number, run, index in entries:
            axes.plot(levels, ecdf(run.quantiles[:, index], levels) - levels, **line(number))
        axes.set_xlim(0, 1)
    return with_run_legend(panels)


def rank_cdfs(runs: Runs) -> Figure:
    return _diagonal_curves(runs, ecdf, joint=False, x="rank / draws", y="ECDF")


def coverage_curves(runs: Runs) -> Figure:
    """Coverage of each parameter's central intervals, and of the joint regions."""
    return _diagonal_curves(runs, coverage, joint=True, x="credible level", y="coverage")


def binned_calibration(runs: Runs) -> Figure:
    """Bias and width from the lowest bin of each quantity to the highest, for each run."""
    names = parameter_names(runs)
    rows = [
        (label, group)
        for label, run in runs.items()
        if (keys := list(dict.fromkeys(part.key for part in run.bins)))
        for group in np.array_split(np.array(keys), -(-len(keys) // KEYS_PER_PANEL))
    ]
    panels = Panels(2 * len(rows), labels=names, columns=2, size=(4.1, 1.7), gap=(0.7, 0.75))
    for cell, ((label, group), kind) in enumerate(product(rows, ("bias", "width"))):
        title = "bias / σ" if kind == "bias" else "stated width / right width"
        axes = panels.add(cell, title=f"{label}: {title}" if len(runs) > 1 else title)
        axes.axhline(int(kind == "width"), color=GUIDE, linewidth=0.7)
        for name in runs[label].names:
            points, place = [], (names.index(name) + 0.5) / len(names) - 0.5
            for start, key in enumerate(group):
                parts = [p for p in runs[label].bins if (p.key, p.bias.subject) == (key, name)]
                checks = enumerate((getattr(part, kind) for part in parts), start * (BINS + 1))
                points += [(at + 0.6 * place, check.size, check.error) for at, check in checks]
                points.append((np.nan, np.nan, np.nan))
            x, size, error = np.reshape(points, (-1, 3)).T
            size[error > 1] = np.nan  # such a bin's truths are all beyond their draws
            if kind == "width":
                size, error = np.exp(-size), np.exp(-size) * error
            style = line(names.index(name), 0.8)
            error_bars(axes, x, size, error, alpha=0.5, **style)
            axes.plot(x, size, "o-", markersize=2.5, **style)
        centres = np.arange(len(group)) * (BINS + 1) + (BINS - 1) / 2
        words = (key.removeprefix("the ").replace("_", " ") for key in group)
        ticks = [fill(text[:26], 52 // len(group)) for text in words]
        axes.set_xticks(centres, ticks, parse_math=False)
    return panels.finish(handles(len(names)))


def _count(run: Judgement) -> int:
    return max(1, round(effective_count(len(run.truth), run.shared)))


def _diagonal_curves(
    runs: Runs,
    curve: Callable[[np.ndarray, np.ndarray], np.ndarray],
    *,
    joint: bool,
    x: str,
    y: str,
) -> Figure:
    """A panel per run and a curve per parameter, which should stay in the diagonal band."""
    names = parameter_names(runs)
    methods = list(JOINT_STYLES) if joint and any(r.joint_quantiles for r in runs.values()) else []
    labels = names + [f"joint ({method})" for method in methods]
    panels = Panels(len(runs), labels=labels, size=(3.8, 3.3) if len(runs) < 3 else None)
    styles: dict[str, dict] = {
        method: {"color": "black", "linewidth": 1.2, "linestyle": JOINT_STYLES[method]}
        for method in methods
    }
    for cell, (label, run) in enumerate(runs.items()):
        axes = panels.add(cell, title=label if len(runs) > 1 else "", x=x, y=y)
        levels, low, high = ecdf_band(_count(run))
        axes.fill_between(levels, low, high, **_FILL)
        for name, quantiles in zip(run.names, run.quantiles.T, strict=True):
            axes.plot(levels, curve(quantiles, levels), **line(names.index(name)))
        for method, quantiles in run.joint_quantiles.items() if joint else ():
            axes.plot(levels, ecdf(quantiles, levels), **styles[method])
        axes.set(xlim=(0, 1), ylim=(0, 1))
    return panels.finish(handles(len(names)) + [Line2D([], [], **s) for s in styles.values()])
