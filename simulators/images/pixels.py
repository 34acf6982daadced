"""The flux of lensed light in each pixel, by uniform or adaptive supersampling.

The adaptive rule samples each cell at its centre and adds 1/24 of the second differences to its
neighbours, which makes the cell's mean exact for cubics. Where those differences are large the
cell is split three by three, and its children are treated in the same way.

The loops index slices from zero, since the compiler runs only such loops on many cells at once.
"""

import numpy as np
from numpy import float32

from ..lensing.kernels import Real, repeatable
from ..lensing.rays import trace
from .light import CENTER_X, CENTER_Y, CENTRAL_FLUX, WIDTH, brightness

# A cell is split when its second differences exceed this share of the light's central pixel flux.
TOLERANCE = 0.04
# Children hold a ninth of the flux each, but along an arc there are more of them.
RELAXATION_PER_LEVEL = 4.0
# Near a lens's centre one cell spans much of the source and a cusp shows less, so the tolerance
# is divided by the squared stretch of the rays, up to this.
MAX_STRETCH_SQUARED = 16.0
NEIGHBOUR_SHARE = 0.25
MAX_LEVELS = 7
CELLS_PER_PASS = 224
# Light narrower than a cell can hide between samples, so cells this near its centre are split.
SEARCH_CELLS = 3.0

# The columns of a cell that waits to be split. Its pixel's index is exact in float64.
X, Y, PIXEL, LIMIT, LEVEL = range(5)


@repeatable
def add_light(
    images: np.ndarray,
    masses: np.ndarray,
    lights: np.ndarray,
    fluxes: np.ndarray,
    scale: float,
    supersampling: int,
) -> None:
    """Add lensed light to `images` (rows, bands, y, x), whose pixels are `scale` arcsec.

    `masses` has each row's `Mass.table`, `lights` is (rows, lights, 9) and `fluxes` is
    (rows, lights, bands). A `supersampling` of zero is adaptive.
    """
    size = images.shape[-1]
    margin = 0 if supersampling else 1  # which gives the edge pixels their neighbours
    side, samples = size + 2 * margin, max(supersampling, 1)
    x, y = np.empty(side * side, float32), np.empty(side * side, float32)
    cells = np.empty((margin * (size * size + 9 * CELLS_PER_PASS * MAX_LEVELS), 5))
    for sample in range(samples**2):
        shift_x, shift_y = (sample % samples + 0.5) / samples, (sample // samples + 0.5) / samples
        for i in range(side * side):
            x[i] = (i % side - side / 2 + shift_x) * scale
            y[i] = (i // side - side / 2 + shift_y) * scale
        for row in range(len(images)):
            beta_x, beta_y = trace(masses[row], x, y)
            for index in range(lights.shape[1]):
                light = lights[row, index]
                image = brightness(light, beta_x, beta_y)
                if margin:
                    count = _rough_pixels(image, light, x, y, beta_x, beta_y, side, scale, cells)
                    while count:
                        count = _split(image, light, masses[row], scale, cells, count)
                for band in range(images.shape[1]):
                    flux = float32(fluxes[row, index, band] / samples**2)
                    _add_inside(images[row, band], image[margin * (side + 1) :], side, flux)


@repeatable
def _add_inside(total: np.ndarray, image: np.ndarray, side: int, flux: Real) -> None:
    lines = total.reshape(1, -1) if side == len(total) else total  # one long loop is faster
    for line in range(len(lines)):
        into, values = lines[line], image[line * side :]
        for i in range(len(into)):
            into[i] += flux * values[i]


@repeatable
def _neighbours(flat: np.ndarray, side: int) -> tuple[np.ndarray, ...]:
    """A flattened image from its second line on, then moved left, right, down and up by a pixel."""
    return flat[side:], flat[side - 1 :], flat[side + 1 :], flat[0:], flat[2 * side :]


@repeatable
def _rough_pixels(
    image: np.ndarray,
    light: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    beta_x: np.ndarray,
    beta_y: np.ndarray,
    side: int,
    scale: float,
    cells: np.ndarray,
) -> int:
    """Turn samples into pixel means. Rough pixels are zeroed and put in `cells`, and counted."""
    inner = side * (side - 2)
    roughness, change = np.zeros_like(image), np.empty(inner, float32)
    here, left, right, below, above = _neighbours(image, side)
    own, own_left, own_right, own_below, own_above = _neighbours(roughness, side)
    for i in range(inner):
        across, down = (
            left[i] + right[i] - here[i] - here[i],
            below[i] + above[i] - here[i] - here[i],
        )
        change[i], own[i] = (across + down) * float32(1 / 24), abs(across) + abs(down)
    for i in range(inner):
        here[i] += change[i]
    # A cell is lent a share of its neighbours' roughness, as its own may vanish by chance.
    for i in range(inner):
        lent = min(max(own_left[i], own_right[i]), max(own_below[i], own_above[i]))
        change[i] = own[i] + float32(NEIGHBOUR_SHARE) * lent
    _mark_unresolved(change, light, beta_x[side:], beta_y[side:], scale)

    tolerance, count = TOLERANCE * light[CENTRAL_FLUX], 0
    least = float32(tolerance / MAX_STRETCH_SQUARED)
    for line in range(side - 2):
        candidates = change[line * side + 1 :]
        for i in range(side - 2):
            if candidates[i] > least:
                pixel = (line + 1) * side + i + 1
                stretch = 0.0  # half the squared norm of the lens's Jacobian: one without a lens
                for step in (1, side):
                    stretch += (beta_x[pixel + step] - beta_x[pixel - step]) ** 2
                    stretch += (beta_y[pixel + step] - beta_y[pixel - step]) ** 2
                limit = tolerance / min(max(stretch / (8 * scale**2), 1), MAX_STRETCH_SQUARED)
                if candidates[i] > limit:
                    image[pixel] = 0
                    _put(cells, count, x[pixel], y[pixel], pixel, limit, 1)
                    count += 1
    return count


@repeatable
def _mark_unresolved(
    roughness: np.ndarray, light: np.ndarray, beta_x: np.ndarray, beta_y: np.ndarray, cell: float
) -> None:
    if light[WIDTH] < cell:
        center_x, center_y, reach = light[CENTER_X], light[CENTER_Y], float32(SEARCH_CELLS * cell)
        for i in range(len(roughness)):
            dx, dy = beta_x[i] - center_x, beta_y[i] - center_y
            roughness[i] = float32(1e30) if dx * dx + dy * dy < reach * reach else roughness[i]


@repeatable
def _put(
    cells: np.ndarray, at: int, x: float, y: float, pixel: int, limit: float, level: int
) -> None:
    cells[at, X], cells[at, Y], cells[at, PIXEL] = x, y, pixel
    cells[at, LIMIT], cells[at, LEVEL] = limit, level


@repeatable
def _split(
    image: np.ndarray,
    light: np.ndarray,
    mass: np.ndarray,
    scale: float,
    cells: np.ndarray,
    count: int,
) -> int:
    """Split the last of `count` cells that share a level, and return how many cells then wait.

    Their smooth children's flux goes to `image`, and the rough ones take their place. The deepest
    cells go first, so that `cells` never holds more than one pass's children for each level.
    """
    level, first = int(cells[count - 1, LEVEL]), count - 1
    while first > max(count - CELLS_PER_PASS, 0) and cells[first - 1, LEVEL] == level:
        first -= 1
    parents, cell = cells[first:count].copy(), scale / 3**level
    rays = (9 * len(parents) + 31) // 32 * 32  # whole vectors, which are faster than a remainder
    x, y = np.zeros(rays, float32), np.zeros(rays, float32)
    for i in range(len(parents)):
        for child in range(9):
            x[9 * i + child] = parents[i, X] + (child % 3 - 1) * cell
            y[9 * i + child] = parents[i, Y] + (child // 3 - 1) * cell
    beta_x, beta_y = trace(mass, x, y)
    samples, hidden = brightness(light, beta_x, beta_y), np.zeros(rays, float32)
    _mark_unresolved(hidden, light, beta_x, beta_y, cell)
    count, share = first, 1 / 9**level
    for i in range(len(parents)):
        pixel, limit = int(parents[i, PIXEL]), parents[i, LIMIT] * RELAXATION_PER_LEVEL
        smooth = float32(0)
        for child in range(9):
            ray, line, column = 9 * i + child, 9 * i + child // 3 * 3, 9 * i + child % 3
            across = samples[line] + samples[line + 2] - float32(2) * samples[line + 1]
            down = samples[column] + samples[column + 6] - float32(2) * samples[column + 3]
            if level < MAX_LEVELS and abs(across) + abs(down) + hidden[ray] > limit:
                _put(cells, count, x[ray], y[ray], pixel, limit, level + 1)
                count += 1
            else:
                smooth += samples[ray] + (across + down) * float32(1 / 24)
        image[pixel] += smooth * share
    return count
