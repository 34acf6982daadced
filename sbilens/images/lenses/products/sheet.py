"""A figure that is drawn on in inches. It is several times quicker than one of many axes."""

import io
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

DPI = 300
FONT_SIZE = 7  # points
TICK = 0.03  # inches


class Sheet:
    """Places are x + iy, in inches from the lower left corner."""

    def __init__(self, width: float, height: float) -> None:
        self.figure = Figure((width, height))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
        self.axes.set_axis_off()

    def text(
        self, place: complex, text: str, ha: str = "center", va: str = "center", **style: Any
    ) -> None:
        usual: dict[str, Any] = {"size": FONT_SIZE, "parse_math": False, "ha": ha, "va": va}
        self.axes.text(place.real, place.imag, text, **usual | style)

    def lines(self, paths: Iterable[Any], color: str = "k", width: float = 0.5) -> LineCollection:
        points = [np.column_stack([np.real(path), np.imag(path)]) for path in paths]
        lines = LineCollection(points, colors=color, linewidths=width)
        self.axes.add_collection(lines, autolim=False)
        return lines


def box(corner: complex, size: complex) -> np.ndarray:
    return corner + np.array([0, size.real, size, 1j * size.imag, 0])


def png(figure: Figure) -> bytes:
    settings: dict[str, Any] = {"metadata": {"Software": "sbilens"}, "dpi": DPI, "format": "png"}
    figure.savefig(buffer := io.BytesIO(), pil_kwargs={"compress_level": 3}, **settings)
    return buffer.getvalue()
