"""The flux of lensed light in each pixel, by uniform or adaptive supersampling.

The adaptive rule samples each cell at its centre and adds 1/24 of the second differences to its
neighbours, which makes the cell's mean exact for cubics. Where those differences are large the
cell is split three by three, and its children are treated in the same way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from .light import Sersic
from .mass import Lens

# A cell is split when its second differences exceed this share of the light's central pixel flux.
TOLERANCE = 0.03
# Children hold a ninth of the flux each, but along an arc there are more of them.
RELAXATION_PER_LEVEL = 4.0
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
    level: int

    def passes(self) -> list["_Cells"]:
        parts = [v.split(CELLS_PER_PASS) for v in (self.x, self.y, self.row, self.pixel)]
        return [_Cells(*part, self.level) for part in zip(*parts, strict=True) if len(part[0])]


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
    axis = ((torch.arange(size, dtype=torch.float64) - (size - 1) / 2) * scale).to(light.width)
    rows = len(light.width)
    return axis.repeat(size).expand(rows, -1), axis.repeat_interleave(size).expand(rows, -1)


def _adaptive(lens: Lens, lights: Sequence[Sersic], size: int, scale: float) -> list[Tensor]:
    side = size + 2  # a margin gives the edge pixels their neighbours
    x, y = _grid(lights[0], side, scale)
    inside = torch.nn.functional.pad(x.new_ones(size, size), (1, 1, 1, 1)).flatten()
    rays = lens.select(_by_image).trace(x, y)
    images = []
    for light in lights:
        image = light.brightness(*rays, _by_image)
        across, down = (_second_difference(image, step) for step in (1, side))
        image.add_(across, alpha=1 / 24).add_(down, alpha=1 / 24)
        roughness = across.abs_().add_(down.abs_())
        _mark_unresolved(roughness, light, rays, scale, _by_image)
        rough = roughness.mul_(inside) > TOLERANCE * _by_image(light.central_flux)
        pixel = rough.view(-1).nonzero()[:, 0]
        row = pixel // side**2
        place = pixel - row * side**2
        flat = image.view(-1).index_fill_(0, pixel, 0.0)
        pending = _Cells(x[0].take(place), y[0].take(place), row, pixel, 1).passes()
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
    tolerance = TOLERANCE * RELAXATION_PER_LEVEL**cells.level
    limit = light.central_flux.take(cells.row).mul_(tolerance)
    child = (roughness > limit).view(-1).nonzero()[:, 0]
    if cells.level == MAX_LEVELS:
        child = child[:0]
    samples.view(-1).index_fill_(0, child, 0.0)
    image.index_add_(0, cells.pixel, samples.view(9, count).sum(0).div_(9**cells.level))
    parent = child % count
    row, pixel = cells.row.take(parent), cells.pixel.take(parent)
    return _Cells(x.take(child), y.take(child), row, pixel, cells.level + 1)
