"""Every image of a point source.

The plane is cut into cells. A cell is dropped only when its rays, with an allowance for how they
bend across it, all miss the source. It is split until the lens maps it one to one, so cells on a
critical curve end small enough to part a merging pair. Newton's method then finishes each one.
"""

from dataclasses import dataclass

import numpy as np

from .mass import Mass
from .rays import trace

FIRST_CELLS, SPLIT, LEVELS = 24, 6, 5  # along a side: the last cells span 3e-5 of the field
ROUNDING = 2e-6  # of the field's half-width, in a ray traced in single precision
NEWTON_STEPS, NEWTON_REACH = 16, 6.0  # the reach is in half-widths of the starting cell
CONVERGED, SAME_IMAGE = 1e-8, 1e-6  # arcsec
MAX_MAGNIFICATION = 1e10
_NODES = (np.arange(-1, 2) + 1j * np.arange(-1, 2)[:, None]).reshape(-1, 1)
_PLANE = np.hstack([np.ones((9, 1)), _NODES.real, _NODES.imag])
_FIT_PLANE = np.linalg.pinv(_PLANE)


@dataclass(frozen=True)
class Images:
    """(N,) each, in order of arrival. `magnification` is signed, and `fermat` is in arcsec²."""

    x: np.ndarray
    y: np.ndarray
    magnification: np.ndarray
    fermat: np.ndarray

    @property
    def parity(self) -> np.ndarray:
        """−1 at a saddle of the arrival time, and +1 at a minimum or a maximum."""
        return np.sign(self.magnification).astype(int)


def find_images(mass: Mass, source_x: float, source_y: float) -> Images:
    """The images of a point behind one mass. One within 0.0001″ of a galaxy's centre is lost."""
    source = complex(source_x, source_y)
    z, reach = _candidates(mass, source)
    start, found = z, []
    for _ in range(NEWTON_STEPS):
        _, alpha, kappa, shear = mass.terms(z)
        miss, determinant = source - z + alpha, (1 - kappa) ** 2 - np.abs(shear) ** 2
        if np.any((np.abs(miss) < CONVERGED) & (np.abs(determinant) * MAX_MAGNIFICATION < 1)):
            raise ValueError("the source lies on a caustic, where its images are not points")
        with np.errstate(divide="ignore", invalid="ignore"):
            step = ((1 - kappa) * miss + shear * miss.conj()) / determinant
        done = np.abs(step) < CONVERGED
        found += (z + step)[done].tolist()
        going = ~done & (np.abs(z + step - start) < reach)  # or the image is another cell's
        z, start, reach = (z + step)[going], start[going], reach[going]
        if not len(z):
            break
    z, distinct = np.array(found, complex), []
    while len(z):
        distinct.append(z[0])
        z = z[np.abs(z - z[0]) > SAME_IMAGE]
    z = np.array(distinct, complex)
    potential, _, kappa, shear = mass.terms(z)
    fermat = np.abs(z - source) ** 2 / 2 - potential
    columns = np.array([z.real, z.imag, 1 / ((1 - kappa) ** 2 - np.abs(shear) ** 2), fermat])
    return Images(*columns[:, fermat.argsort()])


def _candidates(mass: Mass, source: complex) -> tuple[np.ndarray, np.ndarray]:
    """The middles of the cells that may hold an image, and how far from each to look."""
    table = mass.table()

    def misses(z: np.ndarray) -> np.ndarray:
        x, y = trace(table, z.real.astype(np.float32).ravel(), z.imag.astype(np.float32).ravel())
        return (x + 1j * y).astype(complex).reshape(z.shape) - source

    # No image lies beyond the last circle on which some ray is bent back past the source.
    own = [vars(component) for component in mass.components]
    centers = np.array([complex(p["center_x"], p["center_y"]) for p in own if "center_x" in p])
    radii = 1.25 ** np.arange(-12, 36)
    around = np.exp(2j * np.pi * np.arange(32) / 32)
    bent = ((misses(source + radii[:, None] * around) / around).real < 0).any(axis=1)
    if bent[-1]:
        raise ValueError("the convergence and shear add up to one or more, far from the lens")
    half = 1.5 * max([radii[0], *radii[bent], *np.abs(centers - source)])
    half += sum(p["theta_E"] for p in own if "theta_E" in p) / 2

    cells, rounding, starts, reaches = np.array([source]), ROUNDING * half, [], []
    for level, split in enumerate([FIRST_CELLS] + [SPLIT] * (LEVELS - 1), 1):
        half, steps = half / split, np.arange(1 - split, split, 2)
        cells = np.add.outer(cells, half * (steps + 1j * steps[:, None])).ravel()
        nodes = misses(cells + half * _NODES)
        # Across a cell the rays fill the parallelogram middle ± u ± v, give or take `bend`.
        middle, u, v = plane = _FIT_PLANE @ nodes
        bend = 1.5 * np.abs(nodes - _PLANE @ plane).max(axis=0, initial=0) + rounding
        area, sides = np.abs((u.conj() * v).imag), np.abs(u) + np.abs(v)
        hit = np.abs(middle) <= sides + bend
        for side in (u, v):
            hit &= np.abs((side.conj() * middle).imag) <= area + bend * np.abs(side)
        singular = (np.abs(cells - centers[:, None]) < 2 * half).any(axis=0)
        ready = hit & (((area > 4 * bend * sides) & ~singular) | (level == LEVELS))
        starts.append(cells[ready])
        reaches.append(np.full(ready.sum(), NEWTON_REACH * half))
        cells = cells[(hit | singular) & ~ready]
    return np.concatenate(starts), np.concatenate(reaches)
