"""The figures of a calibration report. Each takes runs by name, and shows them side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import ndimage, stats

from .binned import BINS
from .panels import BAND, GUIDE, Panels, colour
from .ranks import coverage, ecdf, ecdf_band, effective_count
from .verdict import Judgement

Runs = Mapping[str, Judgement]

MOST_POINTS = 300
CORNER_PARAMETERS = 6
JOINT_STYLES = {"TARP": "--", "ellipsoids": ":"}
_FILL: dict[str, Any] = {"color": BAND, "linewidth": 0}


def rank_histograms(runs: Runs) -> Figure:
    """Histograms of the ranks, with the range that holds 99% of bars for an exact posterior."""
    bars = int(np.clip(min(map(_count, runs.values())) // 40, 5, 20))
    edges = np.linspace(0, 1, bars + 1)
    panels = _by_parameter(runs)
    for axes, entries in _parameter_axes(panels, runs, x="rank / draws", y="density"):
        count = min(_count(run) for _, run, _ in entries)
        axes.axhspan(
            *np.multiply(stats.binom.interval(0.99, count, 1 / bars), bars / count), **_FILL
        )
        top = 2.0
        for number, run, index in entries:
            heights = np.histogram(run.quantiles[:, index], edges, density=True)[0]
            axes.plot(edges, np.r_[heights[0], heights], drawstyle="steps", **_line(number))
            top = max(top, 1.05 * heights.max())
        axes.set(xlim=(0, 1), ylim=(0, top))
    return _with_run_legend(panels)


def rank_ecdf_differences(runs: Runs) -> Figure:
    """The ranks' ECDF less the uniform one, with a simultaneous 95% band."""
    panels = _by_parameter(runs)
    for axes, entries in _parameter_axes(panels, runs, x="rank / draws", y="ECDF − uniform"):
        levels, low, high = ecdf_band(min(_count(run) for _, run, _ in entries))
        axes.fill_between(levels, low - levels, high - levels, **_FILL)
        for number, run, index in entries:
            axes.plot(levels, ecdf(run.quantiles[:, index], levels) - levels, **_line(number))
        axes.set_xlim(0, 1)
    return _with_run_legend(panels)


def rank_cdfs(runs: Runs) -> Figure:
    return _diagonal_curves(runs, ecdf, joint=False, x="rank / draws", y="ECDF")


def coverage_curves(runs: Runs) -> Figure:
    """Coverage of each parameter's central intervals, and of the joint regions."""
    return _diagonal_curves(runs, coverage, joint=True, x="credible level", y="coverage")


def truth_against_prediction(runs: Runs) -> Figure:
    """Posterior means ± σ of up to `MOST_POINTS` observations, a row of panels per run."""
    names = _names(runs)
    panels = Panels(len(names) * len(runs), columns=min(len(names), 6) if len(names) > 1 else 4)
    for number, (label, run) in enumerate(runs.items()):
        rows = np.linspace(0, len(run.truth) - 1, min(len(run.truth), MOST_POINTS)).astype(int)
        for index, name in enumerate(run.names):
            axes = panels.add(
                number * len(names) + names.index(name),
                title=label if len(runs) > 1 else "",
                x=f"true {name}",
                y="posterior mean ± σ",
            )
            truth, mean, std = (array[rows, index] for array in (run.truth, run.mean, run.std))
            _bars(axes, truth, mean, std, color=colour(number), linewidth=0.5, alpha=0.3)
            axes.plot(truth, mean, ".", color=colour(number), markersize=2.5, markeredgewidth=0)
            _diagonal(axes, truth)
    return panels.finish()


def binned_recovery(
    runs: Runs, tables: Sequence[Sequence[Sequence[Mapping[str, float]]]]
) -> Figure:
    """Figures 4 and 5 of Park et al., from `likelihood.binned_recovery` by run and parameter."""
    panels = _by_parameter(runs)
    for axes, entries in _parameter_axes(panels, runs, x="truth", y="recovered"):
        for number, run, index in entries:
            truth, mean, error, spread = (
                np.array([row[key] for row in tables[number][index]], dtype=float)
                for key in ("truth", "mean", "standard_error", "spread")
            )
            _bars(axes, truth, mean, spread, color=colour(number), linewidth=0.7, alpha=0.5)
            _bars(axes, truth, mean, error, color=colour(number), linewidth=1.8)
            axes.plot(truth, mean, "o", color=colour(number), markersize=2.5)
            _diagonal(axes, np.quantile(run.truth[:, index], [0.01, 0.99]))
    return _with_run_legend(panels)


def binned_calibration(runs: Runs) -> Figure:
    """Bias and width from the lowest bin of each quantity to the highest, a row per run."""
    names = _names(runs)
    panels = Panels(2 * len(runs), labels=names, columns=2, size=(4.3, 1.3), gap=(0.8, 0.6))
    for number, (label, run) in enumerate(runs.items()):
        keys = list(dict.fromkeys(part.key for part in run.bins))
        for column, kind in enumerate(("bias", "width")):
            title = "bias / σ" if kind == "bias" else "stated width / right width"
            axes = panels.add(
                2 * number + column, title=f"{label}: {title}" if len(runs) > 1 else title
            )
            axes.axhline(column, color=GUIDE, linewidth=0.7)
            for name in run.names:
                points = []
                for start, key in enumerate(keys):
                    parts = [p for p in run.bins if (p.key, p.bias.subject) == (key, name)]
                    offset = start * (BINS + 1) + 0.6 * (
                        (names.index(name) + 0.5) / len(names) - 0.5
                    )
                    checks = [getattr(part, kind) for part in parts]
                    points += [(offset + at, c.size, c.error) for at, c in enumerate(checks)]
                    points.append((np.nan, np.nan, np.nan))
                x, size, error = np.reshape(points, (-1, 3)).T
                size[error > 1] = np.nan  # such a bin's truths are all beyond their draws
                if kind == "width":
                    size, error = np.exp(-size), np.exp(-size) * error
                style = _line(names.index(name), 0.8)
                _bars(axes, x, size, error, **style)
                axes.plot(x, size, "o-", markersize=2.5, **style)
            centres = np.arange(len(keys)) * (BINS + 1) + (BINS - 1) / 2
            ticks = [key.removeprefix("the ")[: 64 // len(keys)] for key in keys]
            axes.set_xticks(centres, ticks, parse_math=False)
    return panels.finish(_handles(len(names)))


def corner(
    draws: Mapping[int, np.ndarray], labels: Sequence[str], truth: np.ndarray, names: Sequence[str]
) -> Figure:
    """One observation's (S, D) draws by run number, with 68% and 95% contours and the truth."""
    names = names[:CORNER_PARAMETERS]
    count = len(names)
    size = (1.2, 1.2) if count > 2 else (2.2, 2.0)
    panels = Panels(count**2, labels=labels, columns=count, size=size, gap=(0.08, 0.08))
    reach = np.vstack(
        [truth, *(np.quantile(run, [0.002, 0.998], axis=0) for run in draws.values())]
    )
    padding = 0.12 * np.ptp(reach, axis=0)
    padding = np.where(padding > 0, padding, np.maximum(np.abs(truth), 1))
    edges = np.linspace(reach.min(axis=0) - padding, reach.max(axis=0) + padding, 41).T
    centres = (edges[:, 1:] + edges[:, :-1]) / 2
    for column, row in combinations_with_replacement(range(count), 2):
        last = row == count - 1
        axes = panels.add(row * count + column, x=names[column], y=names[row])
        for number, run in draws.items():
            if row == column:
                heights = _smoothed(run[:, [row]], edges[[row]])
                axes.plot(centres[row], heights / heights.max(), **_line(number))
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
    return panels.finish([Line2D([], [], **_line(number)) for number in draws])


def _line(number: int, width: float = 1.2) -> dict[str, Any]:
    return {"color": colour(number), "linewidth": width}


def _handles(count: int) -> list[Line2D]:
    return [Line2D([], [], **_line(number)) for number in range(count)]


def _count(run: Judgement) -> int:
    return max(1, round(effective_count(len(run.truth), run.shared)))


def _names(runs: Runs) -> list[str]:
    return list(dict.fromkeys(name for run in runs.values() for name in run.names))


def _by_parameter(runs: Runs) -> Panels:
    return Panels(len(_names(runs)), labels=list(runs) if len(runs) > 1 else ())


def _with_run_legend(panels: Panels) -> Figure:
    return panels.finish(_handles(len(panels.labels)))


def _parameter_axes(
    panels: Panels, runs: Runs, *, x: str, y: str
) -> Iterator[tuple[Axes, list[tuple[int, Judgement, int]]]]:
    """Each parameter's axes, and (run number, run, parameter index) of the runs that have it."""
    for cell, name in enumerate(_names(runs)):
        entries = [
            (number, run, run.names.index(name))
            for number, run in enumerate(runs.values())
            if name in run.names
        ]
        yield panels.add(cell, title=name, x=x, y=y), entries


def _diagonal_curves(
    runs: Runs,
    curve: Callable[[np.ndarray, np.ndarray], np.ndarray],
    *,
    joint: bool,
    x: str,
    y: str,
) -> Figure:
    """A panel per run and a curve per parameter, which should stay in the diagonal band."""
    names = _names(runs)
    methods = list(JOINT_STYLES) if joint and any(r.joint_quantiles for r in runs.values()) else []
    labels = names + [f"joint ({method})" for method in methods]
    size = (3.2, 2.8) if len(runs) < 3 else (1.9, 1.9)
    panels = Panels(len(runs), labels=labels, columns=4, size=size)
    styles: dict[str, dict] = {
        method: {"color": "black", "linewidth": 1.2, "linestyle": JOINT_STYLES[method]}
        for method in methods
    }
    for cell, (label, run) in enumerate(runs.items()):
        axes = panels.add(cell, title=label if len(runs) > 1 else "", x=x, y=y)
        levels, low, high = ecdf_band(_count(run))
        axes.fill_between(levels, low, high, **_FILL)
        for name, quantiles in zip(run.names, run.quantiles.T, strict=True):
            axes.plot(levels, curve(quantiles, levels), **_line(names.index(name)))
        for method, quantiles in run.joint_quantiles.items() if joint else ():
            axes.plot(levels, ecdf(quantiles, levels), **styles[method])
        axes.set(xlim=(0, 1), ylim=(0, 1))
    return panels.finish(_handles(len(names)) + [Line2D([], [], **s) for s in styles.values()])


def _bars(axes: Axes, x: np.ndarray, y: np.ndarray, error: np.ndarray, **style: Any) -> None:
    """Error bars as one broken line, which draws many times faster than `Axes.errorbar`."""
    ends = np.column_stack([y - error, y + error, np.full(len(x), np.nan)])
    axes.plot(np.repeat(x, 3), ends.ravel(), solid_capstyle="butt", **style)


def _diagonal(axes: Axes, truth: np.ndarray) -> None:
    ends = [truth.min(), truth.max()]
    axes.plot(ends, ends, color="black", linewidth=0.7)


def _smoothed(draws: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A histogram of (S, 1) or (S, 2) draws, smoothed by somewhat less than Scott's rule."""
    count, dimensions = draws.shape
    low, high = np.quantile(draws, [0.16, 0.84], axis=0)
    bandwidth = 0.4 * (high - low) * count ** (-1 / (4 + dimensions)) / (edges[:, 1] - edges[:, 0])
    return ndimage.gaussian_filter(np.histogramdd(draws, list(edges))[0], bandwidth)
