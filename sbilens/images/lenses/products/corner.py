"""A corner plot of what papers quote of a lens's mass."""

import itertools
from collections.abc import Mapping

import numpy as np
from contourpy import contour_generator
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from sbilens.images.lenses.products.sheet import TICK, Sheet, box

LABELS = {
    "theta_E": r"$\theta_\mathrm{E}$ (″)",
    "slope": "Slope",
    "axis_ratio": "Axis ratio",
    "position_angle": "Angle (°)",
    "shear": "Shear",
    "shear_angle": "Shear angle (°)",
    "e1": "$e_1$",
    "e2": "$e_2$",
}
MOST = 6
CELL, MARGIN, TOP = 0.75, 0.55, 0.2  # inches
BINS, SMOOTHING = 40, 1.8  # the smoothing is in bins
LEVELS = {0.95: "#b9d3ea", 0.68: "#5b93c7"}  # of the probability, and their colours
INK = "#1f4f80"


def corner_figure(draws: Mapping[str, np.ndarray], title: str = "") -> Figure:
    """Of those (S,) draws, by name, that are in LABELS and vary. Contours hold 68% and 95%."""
    names = [name for name in LABELS if name in draws and np.ptp(draws[name]) > 0]
    names = [name for name in names if name[0] != "e" or "axis_ratio" not in names][:MOST]
    side = MARGIN + CELL * len(names) + TOP
    sheet, frames, scaled = Sheet(side, side), [], []
    tick = np.array([0, TICK])
    sheet.text((side - TOP) * (1 + 1j), title, "right", "top", size=9)

    def corner(row: int, column: int) -> complex:
        return MARGIN * (1 + 1j) + CELL * complex(column, len(names) - 1 - row)

    for k, name in enumerate(names):
        least, p16, median, p84, most = np.percentile(draws[name], [0.5, 16, 50, 84, 99.5])
        low, span = least - 0.15 * (most - least), 1.3 * (most - least)
        scaled.append((draws[name] - low) / span)
        counts, edges = np.histogram(scaled[k], BINS // 2, (0, 1))
        steps = edges.repeat(2) + 0.9j * np.pad(counts.repeat(2), 1) / counts.max()
        sheet.lines([corner(k, k) + CELL * steps], INK, 0.8)
        digits = int(np.clip(1 - np.floor(np.log10((p84 - p16) / 2 + 1e-9)), 0, 5))
        summary = f"{median:.{digits}f} ± {(p84 - p16) / 2:.{digits}f}"
        sheet.text(corner(k, k) + 0.03 + CELL * 1.03j, summary, "left", "bottom", size=6.5)
        below, left = corner(len(names) - 1, k), corner(k, 0)
        sheet.text(below + CELL / 2 - 0.45j, LABELS[name], parse_math=True)
        if k:
            sheet.text(left - 0.47 + CELL * 0.5j, LABELS[name], parse_math=True, rotation=90)
        for value in MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(low, low + span):
            if 0.08 < (share := (value - low) / span) < 0.92:
                text, at = f"{round(value, 8) + 0.0:g}".replace("-", "−"), CELL * share
                frames += [corner(row, k) + at + tick * 1j for row in range(k, len(names))]
                frames += [corner(k, column) + at * 1j + tick for column in range(k)]
                sheet.text(below + at - 0.03j, text, va="top", size=6, rotation=45)
                if k:
                    sheet.text(left + at * 1j - 0.03, text, "right", size=6)
    regions: dict[str, list[np.ndarray]] = {color: [] for color in LEVELS.values()}
    for column, row in itertools.combinations_with_replacement(range(len(names)), 2):
        frames.append(box(origin := corner(row, column), CELL * (1 + 1j)))
        for color, loops in _regions(scaled[column], scaled[row]).items() if row > column else ():
            regions[color] += [(origin.real, origin.imag) + CELL * loop for loop in loops]
    for color, loops in regions.items():
        shapes = PolyCollection(loops, facecolors=color, edgecolors=INK, linewidths=0.4)
        sheet.axes.add_collection(shapes, autolim=False)
    sheet.lines(frames)
    return sheet.figure


def _regions(x: np.ndarray, y: np.ndarray) -> dict[str, list[np.ndarray]]:
    """The outlines of LEVELS by their colour, for draws that are scaled to a unit square."""
    counts = np.histogram2d(y, x, BINS, ((0, 1), (0, 1)))[0]
    density = np.pad(gaussian_filter(counts, SMOOTHING), 1)
    # The heights are those above which so many of the draws lie, whatever the smoothing.
    order = np.argsort(-density[1:-1, 1:-1], axis=None)
    held, heights = counts.ravel()[order].cumsum() / len(x), density[1:-1, 1:-1].ravel()[order]
    axis = ((np.arange(BINS + 2) - 0.5) / BINS).clip(0, 1)
    contours = contour_generator(axis, axis, density)
    return {
        color: list(map(np.asarray, contours.lines(float(np.interp(level, held, heights)))))
        for level, color in LEVELS.items()
    }
