"""Grids of axes in one style, at fixed positions because automatic layout is slow."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# The palette of Okabe and Ito, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#888888")
BAND = "#dfe3e8"
GUIDE = "#6b7280"
FONT_SIZE = 9
SIZES = {1: (4.2, 2.8), 2: (3.8, 2.6), 3: (2.5, 2.1)}  # of a panel in inches, by columns
SMALLEST = (1.7, 1.6)
PAGE_WIDTH = 10.0  # inches

LEFT, RIGHT, BOTTOM, TOP, LEGEND_ROW = 0.9, 0.3, 0.6, 0.28, 0.2
"""Margins in inches."""


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def default_columns(count: int) -> int:
    """Few enough that the panels stay large, and that none stands alone in the last row of two."""
    return 2 if count == 4 else 3 if count <= 9 else 4


class Panels:
    """A figure of `count` cells, filled row by row, under a legend of `labels`. Sizes in inches."""

    def __init__(
        self,
        count: int,
        *,
        labels: Sequence[str] = (),
        columns: int | None = None,
        size: tuple[float, float] | None = None,
        gap: tuple[float, float] = (0.7, 0.8),
    ) -> None:
        self.columns = min(count, columns or default_columns(count))
        self.rows = -(-count // self.columns)
        self.size = size or SIZES.get(self.columns, SMALLEST)
        self.gap = gap
        self.labels = [_shortened(label, 36) for label in labels]
        width = LEFT + self.columns * (self.size[0] + gap[0]) - gap[0] + RIGHT
        entry = 0.6 + 0.075 * max(map(len, self.labels), default=0)
        self.legend_beside = bool(labels) and width + entry < 0.75 * PAGE_WIDTH and len(labels) < 13
        self.legend_columns = 1 if self.legend_beside else max(1, int(width / entry))
        legend = LEGEND_ROW * -(-len(labels) // self.legend_columns)
        if self.legend_beside:
            width, legend = width + entry, 0
        height = BOTTOM + self.rows * (self.size[1] + gap[1]) - gap[1] + TOP + legend
        self.figure = Figure(figsize=(width, height))

    def add(self, cell: int, *, title: str = "", x: str = "", y: str = "") -> Axes:
        """The axes of one cell; only the first column shows `y`. Users' names are never maths."""
        row, column = divmod(cell, self.columns)
        (width, height), (full_width, full_height) = self.size, self.figure.get_size_inches()
        left = LEFT + column * (width + self.gap[0])
        bottom = BOTTOM + (self.rows - 1 - row) * (height + self.gap[1])
        axes = self.figure.add_axes(
            (left / full_width, bottom / full_height, width / full_width, height / full_height)
        )
        axes.tick_params(labelsize=FONT_SIZE - 1, direction="in", length=3)
        letters = int(13 * width)
        # Text at a given place spares matplotlib from measuring all that lies around it.
        axes.set_title(_shortened(title, letters + 4), y=1, size=FONT_SIZE, parse_math=False)
        axes.set_xlabel(_shortened(x, letters + 4), size=FONT_SIZE, parse_math=False)
        axes.set_ylabel(_shortened("" if column else y, 28), size=FONT_SIZE, parse_math=False)
        axes.xaxis.set_label_coords(0.5, -0.24 / height)
        axes.yaxis.set_label_coords(-0.68 / width, 0.5)
        for axis in (axes.xaxis, axes.yaxis):
            axis.get_offset_text().set_fontsize(FONT_SIZE - 2)
            axis.set_major_locator(
                MaxNLocator(3 if width < 2 else 5, steps=[1, 2, 5, 10], min_n_ticks=2)
            )
        return axes

    def finish(self, handles: Sequence[Artist] = ()) -> Figure:
        """The figure, with a legend of one handle per label."""
        if self.labels:
            legend = self.figure.legend(
                handles,
                [f" {label}" for label in self.labels],  # a leading underscore would hide one
                loc="center right" if self.legend_beside else "upper center",
                ncols=self.legend_columns,
                frameon=False,
                fontsize=FONT_SIZE,
                borderaxespad=0,
                handletextpad=0.3,
                columnspacing=1.2,
                labelspacing=0.3,
            )
            for text in legend.get_texts():
                text.set_parse_math(False)
        return self.figure


def _shortened(text: str, letters: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= letters else f"{text[: letters // 2]}…{text[-letters // 2 + 1 :]}"
