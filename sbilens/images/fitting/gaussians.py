"""Compiled images of concentric elliptical Gaussians, and of their derivatives.

A shape is the values of SHAPE. Its Gaussians have σ = size × `ladder` and a peak brightness of
one. Positions are (S, N): S samples in each of N pixels, which are averaged.
"""

import math

import numpy as np
from numba import float32

from sbilens.simulators.lensing.kernels import ellipse_axes, exp2, repeatable

SHAPE = ("center_x", "center_y", "e1", "e2", "log_size")
HALF_LOG2_E = 0.5 / math.log(2)
FAINTEST = -40.0  # log₂ of the least brightness: products of two stay clear of subnormal numbers


@repeatable
def draw_gaussians(
    x: np.ndarray, y: np.ndarray, shape: np.ndarray, ladder: np.ndarray, out: np.ndarray
) -> None:
    """Add the image of each Gaussian to its row of `out`, (len(ladder), N)."""
    x0, y0, e1, e2, log_size = shape
    xx, xy, yy = ellipse_axes(e1, e2)
    center_x, center_y, share = float32(x0), float32(y0), float32(1 / len(x))
    for k in range(len(ladder)):
        steepness = float32(-HALF_LOG2_E / (math.exp(log_size) * ladder[k]) ** 2)
        for s in range(len(x)):
            for i in range(x.shape[1]):
                dx, dy = x[s, i] - center_x, y[s, i] - center_y
                u, v = xx * dx + xy * dy, xy * dx + yy * dy
                out[k, i] += share * exp2(max(steepness * (u * u + v * v), float32(FAINTEST)))


@repeatable
def draw_nodes(x: np.ndarray, y: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> None:
    """Add to `out`, (K, N), round Gaussians whose x, y and σ are the rows of `nodes`."""
    share = float32(1 / len(x))
    for k in range(len(nodes)):
        x0, y0 = float32(nodes[k, 0]), float32(nodes[k, 1])
        steepness = float32(-HALF_LOG2_E / nodes[k, 2] ** 2)
        for s in range(len(x)):
            for i in range(x.shape[1]):
                u, v = x[s, i] - x0, y[s, i] - y0
                out[k, i] += share * exp2(max(steepness * (u * u + v * v), float32(FAINTEST)))


@repeatable
def node_gradient(
    x: np.ndarray, y: np.ndarray, nodes: np.ndarray, amplitudes: np.ndarray
) -> np.ndarray:
    """(2, S, N): each ray's part of the change in the nodes' weighted sum, as they all move."""
    out, slope = np.zeros((2, *x.shape), np.float32), np.empty(x.shape[1], np.float32)
    for k in range(len(nodes)):
        x0, y0, precision = float32(nodes[k, 0]), float32(nodes[k, 1]), nodes[k, 2] ** -2
        steepness = float32(-HALF_LOG2_E * precision)
        height = float32(amplitudes[k] * precision / len(x))
        for s in range(len(x)):
            for i in range(x.shape[1]):
                u, v = x[s, i] - x0, y[s, i] - y0
                slope[i] = height * exp2(max(steepness * (u * u + v * v), float32(FAINTEST)))
            for i in range(x.shape[1]):
                out[0, s, i] += slope[i] * (x[s, i] - x0)
            for i in range(x.shape[1]):
                out[1, s, i] += slope[i] * (y[s, i] - y0)
    return out


@repeatable
def draw_derivatives(
    x: np.ndarray,
    y: np.ndarray,
    shape: np.ndarray,
    ladder: np.ndarray,
    amplitudes: np.ndarray,
    out: np.ndarray,
    by_ray: np.ndarray,
) -> None:
    """Add to `out`, (5, N), the derivatives by `shape` of the Gaussians' weighted sum.

    Each ray's part of the first two is added to `by_ray`, (2, S, N), unless that is empty.
    """
    x0, y0, e1, e2, log_size = shape
    xx, xy, yy = ellipse_axes(e1, e2)
    center_x, center_y = float32(x0), float32(y0)
    stretch = float32(1 / (1 - e1**2 - e2**2))
    squared, slope = np.empty(x.shape[1], np.float32), np.empty(x.shape[1], np.float32)
    moved = np.empty(x.shape[1], np.float32)
    for s in range(len(x)):
        for i in range(x.shape[1]):
            dx, dy = x[s, i] - center_x, y[s, i] - center_y
            u, v = xx * dx + xy * dy, xy * dx + yy * dy
            squared[i], slope[i] = u * u + v * v, 0
        for k in range(len(ladder)):  # slope = −2 dI/dr²
            if amplitudes[k] != 0:
                precision = (math.exp(log_size) * ladder[k]) ** -2
                steepness = float32(-HALF_LOG2_E * precision)
                height = float32(amplitudes[k] * precision / len(x))
                for i in range(x.shape[1]):
                    slope[i] += height * exp2(max(steepness * squared[i], float32(FAINTEST)))
        # One output to a loop: with more, the compiler cannot rule out overlap and goes slowly.
        for row, along_x, along_y in (
            (0, xx * xx + xy * xy, xy * (xx + yy)),
            (1, xy * (xx + yy), yy * yy + xy * xy),
        ):
            for i in range(x.shape[1]):
                dx, dy = x[s, i] - center_x, y[s, i] - center_y
                moved[i] = slope[i] * (along_x * dx + along_y * dy)
            for i in range(x.shape[1]):
                out[row, i] += moved[i]
            if len(by_ray):
                for i in range(x.shape[1]):
                    by_ray[row, s, i] += moved[i]
        for row, e, plus, cross in (
            (2, float32(e1), float32(1), float32(0)),
            (3, float32(e2), float32(0), float32(2)),
        ):
            for i in range(x.shape[1]):
                dx, dy = x[s, i] - center_x, y[s, i] - center_y
                quadrupole = plus * (dx * dx - dy * dy) + cross * dx * dy
                change = quadrupole - e * (dx * dx + dy * dy + squared[i])
                out[row, i] += slope[i] * stretch * change
        for i in range(x.shape[1]):
            out[4, i] += slope[i] * squared[i]
