"""What the figures share: each takes runs by name, and shows them side by side."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .panels import Panels, colour
from .verdict import Judgement

Runs = Mapping[str, Judgement]


def line(number: int, width: float = 1.2) -> dict[str, Any]:
    return {"color": colour(number), "linewidth": width}


def handles(count: int) -> list[Line2D]:
    return [Line2D([], [], **line(number)) for number in range(count)]


def parameter_names(runs: Runs) -> list[str]:
    return list(dict.fromkeys(name for run in runs.values() for name in run.names))


def parameter_panels(runs: Runs) -> Panels:
    return Panels(len(parameter_names(runs)), labels=list(runs) if len(runs) > 1 else ())


def with_run_legend(panels: Panels) -> Figure:
    return panels.finish(handles(len(panels.labels)))


def parameter_axes(
    panels: Panels, runs: Runs, *, x: str, y: str
) -> Iterator[tuple[Axes, list[tuple[int, Judgement, int]]]]:
    """Each parameter's axes, and (run number, run, parameter index) of the runs that have it."""
    for cell, name in enumerate(parameter_names(runs)):
        entries = [
            (number, run, run.names.index(name))
            for number, run in enumerate(runs.values())
            if name in run.names
        ]
        yield panels.add(cell, title=name, x=x, y=y), entries


def error_bars(axes: Axes, x: np.ndarray, y: np.ndarray, error: np.ndarray, **style: Any) -> None:
    """Error bars as one broken line, which draws many times faster than `Axes.errorbar`."""
    ends = np.column_stack([y - error, y + error, np.full(len(x), np.nan)])
    axes.plot(np.repeat(x, 3), ends.ravel(), solid_capstyle="butt", **style)
