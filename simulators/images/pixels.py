"""The flux of lensed light in each pixel, by uniform or adaptive supersampling.

The adaptive rule samples each cell at its centre and adds 1/24 of the second differences to its
neighbours, which makes the cell's mean exact for cubics. Where those differences are large the
cell is split three by three, and its children are treated in the same way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from .light import Sersic
from .mass import Lens

# A cell is split when its second differences exceed this share of the light's central pixel flux.
TOLERANCE = 0.04
# Children hold a ninth of the flux each, but along an arc there are more of them.
RELAXATION_PER_LEVEL = 4.0
# Near a lens's centre one cell spans much of the source and a cusp shows less, so the tolerance
# is divided by the squared stretch of the rays, up to this.
MAX_STRETCH_SQUARED = 16.0
NEIGHBOUR_SHARE = 0.25
MAX_LEVELS = 7
CELLS_PER_PASS = 16_384
# Light narrower than a cell can hide between samples, so cells this near its centre are split.
SEARCH_CELLS = 3.0


@dataclass(frozen=True)
class _Cells:
    """Squares to be split, each adding to one pixel of the flattened batch."""

    x: Tensor
    y: Tensor
    row: Tensor
    pixel: Tensor
    tolerance: Tensor
    level: int

    def passes(self) -> list["_Cells"]:
        starts = range(0, len(self.row), CELLS_PER_PASS)
        return [self._part(slice(start, start + CELLS_PER_PASS)) for start in starts]

    def _part(self, s: slice) -> "_Cells":
        return _Cells(
            self.x[s], self.y[s], self.row[s], self.pixel[s], self.tolerance[s], self.level
        )


def pixel_fluxes(
    lens: Lens, lights: Sequence[Sersic], size: int, scale: float, supersampling: int | None
) -> list[Tensor]:
    """Each light's image, (rows, size, size), on pixels of `scale` arcsec."""
    if supersampling is None:
        return _adaptive(lens, lights, size, scale)
    x, y = _grid(lights[0], size, scale)
    lens = lens.select(_by_image)
    offsets = [((i + 0.5) / supersampling - 0.5) * scale for i in range(supersampling)]
    totals: list[Tensor] = []
    for dx, dy in product(offsets, offsets):
        rays = lens.trace(x + dx, y + dy) if supersampling > 1 else lens.trace(x, y)
        samples = [light.brightness(*rays, _by_image) for light in lights]
        totals = list(map(Tensor.add_, totals, samples)) if totals else samples
    return [total.div_(supersampling**2).view(-1, size, size) for total in totals]


def _by_image(coefficients: Tensor) -> Tensor:
    return coefficients[..., None]


def _grid(light: Sersic, size: int, scale: float) -> tuple[Tensor, Tensor]:
    """Pixel centres, (rows, size²)."""
    axis = light.width.new_tensor((np.arange(size) - (size - 1) / 2) * scale)
    rows = len(light.width)
    return axis.repeat(size).expand(rows, -1), axis.repeat_interleave(size).expand(rows, -1)


def _adaptive(lens: Lens, lights: Sequence[Sersic], size: int, scale: float) -> list[Tensor]:
    side = size + 2  # a margin gives the edge pixels their neighbours
    x, y = _grid(lights[0], side, scale)
    inside = torch.nn.functional.pad(x.new_ones(size, size), (1, 1, 1, 1)).flatten()
    rays = lens.select(_by_image).trace(x, y)
    leniency = _stretch_squared(rays, side, scale).clamp_(1, MAX_STRETCH_SQUARED).reciprocal_()
    images = []
    for light in lights:
        image = light.brightness(*rays, _by_image)
        across, down = (_second_difference(image, step) for step in (1, side))
        image.add_(across, alpha=1 / 24).add_(down, alpha=1 / 24)
        roughness = across.abs_().add_(down.abs_())
        _spread(roughness, side)
        _mark_unresolved(roughness, light, rays, scale, _by_image)
        tolerance = leniency * _by_image(TOLERANCE * light.central_flux)
        pixel = (roughness.mul_(inside) > tolerance).view(-1).nonzero()[:, 0]
        row = pixel // side**2
        place = pixel - row * side**2
        flat = image.view(-1).index_fill_(0, pixel, 0.0)
        cells = _Cells(x[0].take(place), y[0].take(place), row, pixel, tolerance.take(pixel), 1)
        pending = cells.passes()
        while pending:
            pending += _split(pending.pop(), lens, light, scale, flat).passes()
        images.append(image.view(-1, side, side)[:, 1:-1, 1:-1])
    return images


def _second_difference(image: Tensor, step: int) -> Tensor:
    """Along the flattened batch, which is right everywhere but in the margins."""
    difference = image * -2
    flat, samples = difference.view(-1), image.view(-1)
    flat[step:-step].add_(samples[2 * step :]).add_(samples[: -2 * step])
    return difference


def _spread(roughness: Tensor, side: int) -> None:
    """Lend each cell a share of its neighbours' roughness, as its own may vanish by chance."""
    flat = roughness.view(-1)
    sideways = torch.maximum(flat[side + 1 : 1 - side], flat[side - 1 : -1 - side])
    upright = torch.maximum(flat[2 * side :], flat[: -2 * side])
    flat[side:-side].add_(torch.minimum(sideways, upright, out=upright), alpha=NEIGHBOUR_SHARE)


def _stretch_squared(rays: tuple[Tensor, Tensor], side: int, scale: float) -> Tensor:
    """Half the squared Frobenius norm of the lens's Jacobian: one where there is no lens."""
    total = rays[0].new_zeros(rays[0].shape)
    for coordinate, step in product(rays, (1, side)):
        change = coordinate[:, 2 * step :] - coordinate[:, : -2 * step]
        total[:, step:-step].addcmul_(change, change, value=1 / (8 * scale**2))
    return total


def _mark_unresolved(
    roughness: Tensor,
    light: Sersic,
    rays: tuple[Tensor, Tensor],
    cell: float,
    pick: Callable[[Tensor], Tensor],
) -> None:
    unresolved = light.width < cell
    if unresolved.any():
        reach = pick((unresolved * (SEARCH_CELLS * cell))[None])[0]
        roughness.masked_fill_(light.distance(*rays, pick) < reach, 1e30)


def _split(cells: _Cells, lens: Lens, light: Sersic, scale: float, image: Tensor) -> _Cells:
    """Add the flux of the cells' smooth children to `image`, and return the rough ones."""

    def pick(coefficients: Tensor) -> Tensor:
        return coefficients.index_select(1, cells.row)

    cell, count = scale / 3**cells.level, len(cells.row)
    steps = cells.x.new_tensor([-cell, 0.0, cell])
    x = cells.x + steps.repeat(3)[:, None]
    y = cells.y + steps.repeat_interleave(3)[:, None]
    rays = lens.select(pick).trace(x, y)
    samples = light.brightness(*rays, pick).view(3, 3, count)
    across = (samples[:, 0] + samples[:, 2]).sub_(samples[:, 1], alpha=2)[:, None]
    down = (samples[0] + samples[2]).sub_(samples[1], alpha=2)[None]
    samples.add_(across, alpha=1 / 24).add_(down, alpha=1 / 24)
    roughness = (across.abs_() + down.abs_()).view(9, count)
    _mark_unresolved(roughness, light, rays, cell, pick)
    tolerance = cells.tolerance * RELAXATION_PER_LEVEL
    child = (roughness > tolerance).view(-1).nonzero()[:, 0]
    if cells.level == MAX_LEVELS:
        child = child[:0]
    samples.view(-1).index_fill_(0, child, 0.0)
    image.index_add_(0, cells.pixel, samples.view(9, count).sum(0).div_(9**cells.level))
    parent = child % count
    row, pixel, tolerance = (v.take(parent) for v in (cells.row, cells.pixel, tolerance))
    return _Cells(x.take(child), y.take(child), row, pixel, tolerance, cells.level + 1)
