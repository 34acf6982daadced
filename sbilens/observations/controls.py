"""Places for control fields, chosen without regard to the galaxies in them."""

from collections.abc import Iterable

import numpy as np

from sbilens.observations import sky
from sbilens.observations.pointings import Pointings, places


class Lattice:
    """Squares two apertures wide over the whole sky, shifted by the seed, and which hold rows.

    `density` is the rows per arcsec² of a typical square that holds any.
    """

    def __init__(
        self, positions: Iterable[tuple[np.ndarray, np.ndarray]], aperture: float, seed: int
    ) -> None:
        self._side, self._seed = 2 * aperture / 3600, seed
        self._shift = np.random.default_rng(seed).random(2)
        self._middles = (np.arange(180 / self._side + 2) + 0.5 - self._shift[1]) * self._side - 90
        girth = 360 * np.cos(np.radians(np.minimum(np.abs(self._middles), 90)))
        self._across = np.maximum(girth // self._side, 1)
        self._stride = int(self._across.max()) + 1
        found = [np.unique(self._square(ra, dec), return_counts=True) for ra, dec in positions]
        self._squares, index = np.unique(np.concatenate([f[0] for f in found]), return_inverse=True)
        counts = np.bincount(index, np.concatenate([f[1] for f in found]))
        self.rows = int(counts.sum())
        self.density = float(np.median(counts)) / (2 * aperture) ** 2 if self.rows else 0.0

    def _square(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        band = ((dec + 90) / self._side + self._shift[1]).astype(np.int64)
        turns = ra / 360 + self._shift[0]
        return band * self._stride + ((turns - np.floor(turns)) * self._across[band]).astype(int)

    def draw(self, lenses: Pointings, most: int) -> Pointings:
        """Squares' centres, in a seeded order, whose apertures overlap no lens's and no other's."""
        band, column = np.divmod(self._squares, self._stride)
        ra = ((column + 0.5) / self._across[band] - self._shift[0]) % 1 * 360
        dec = self._middles[band]
        nearest, _ = lenses.tree().query(sky.unit_vectors(ra, dec))
        free = (nearest > np.radians(self._side)) & (np.abs(dec) < 90 - self._side)
        order = np.random.default_rng(self._seed).permutation(len(free))
        chosen = order[free[order]][:most]
        return places(ra[chosen], dec[chosen])
