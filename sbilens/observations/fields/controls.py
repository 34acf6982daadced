"""Places for control fields, chosen without regard to the galaxies in them."""

from collections.abc import Iterable

import numpy as np

from sbilens.observations import sky
from sbilens.observations.fields.pointings import Pointings, places

_MANY_LENSES = 10
_LEAST_FREE, _ALL_FREE = 0.1, 0.98  # shares of the catalog's area that lie away from every lens
_RINGS = np.array([1, 1.5, 2, 4])  # squares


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
        self._filled = counts > np.median(counts) / 2 if self.rows else counts > 0
        self.density = float(np.median(counts)) / (2 * aperture) ** 2 if self.rows else 0.0

    def _square(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        band = ((dec + 90) / self._side + self._shift[1]).astype(np.int64)
        turns = ra / 360 + self._shift[0]
        return band * self._stride + ((turns - np.floor(turns)) * self._across[band]).astype(int)

    def draw(self, lenses: Pointings, most: int) -> Pointings:
        """Squares' centres, in a seeded order. Their apertures do not overlap one another.

        They keep away from the lenses, unless those are so many that the rest of the sky would be
        a biased sample: lenses lie in dense regions, so the sky between them is sparse.
        """
        band, column = np.divmod(self._squares, self._stride)
        ra = ((column + 0.5) / self._across[band] - self._shift[0]) % 1 * 360
        dec = self._middles[band]
        nearest, _ = lenses.tree().query(sky.unit_vectors(ra, dec))
        free = nearest > np.radians(self._side)
        if len(lenses) >= _MANY_LENSES and _LEAST_FREE < free[self._filled].mean() < _ALL_FREE:
            free |= self._is_a_survey(lenses, ra[self._filled], dec[self._filled])
        free &= np.abs(dec) < 90 - self._side
        order = np.random.default_rng(self._seed).permutation(len(free))
        chosen = order[free[order]][:most]
        return places(ra[chosen], dec[chosen])

    def _is_a_survey(self, lenses: Pointings, ra: np.ndarray, dec: np.ndarray) -> bool:
        """Whether the catalog runs on around the lenses, and no more so than around any place."""
        placed = np.isfinite(lenses.ra + lenses.dec)
        own, anywhere = self._around(lenses.ra[placed], lenses.dec[placed]), self._around(ra, dec)
        return bool(own[1] > 0.5 and (own - anywhere).max() < 0.2)

    def _around(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """The filled share of each of _RINGS around these places."""
        some = np.lexsort((ra, dec))[:: 1 + len(ra) // 2000, None, None]
        steps = self._side * _RINGS[:, None] * np.exp(2j * np.pi * (np.arange(12) + 0.3) / 12)
        east = ra[some] + steps.real / np.cos(np.radians(dec[some]))
        squares = self._square(east, np.clip(dec[some] + steps.imag, -90, 90))
        return np.isin(squares, self._squares[self._filled]).mean(axis=(0, 2))
