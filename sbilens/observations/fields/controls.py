"""Places for control fields, chosen without regard to the lenses or to the galaxies in them."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from sbilens.observations import sky
from sbilens.observations.fields.pointings import Pointings, places

# A piece of catalog with fewer squares than this is a cutout around some object, not random sky.
LEAST_PIECE = 16


class Lattice:
    """Squares two apertures wide over the whole sky, shifted by the seed, and which hold rows.

    `density` is the rows per arcsec² of a typical square that holds any.
    """

    def __init__(self, aperture: float, seed: int) -> None:
        self._side, self._seed = 2 * aperture / 3600, seed
        self._shift = np.random.default_rng(seed).random(2)
        self._middles = (np.arange(180 / self._side + 2) + 0.5 - self._shift[1]) * self._side - 90
        girth = 360 * np.cos(np.radians(np.minimum(np.abs(self._middles), 90)))
        self._across = np.maximum(girth // self._side, 1)
        self._stride = int(self._across.max()) + 1

    def count(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """(2, K): the squares that hold these positions, and how many."""
        return np.array(np.unique_counts(self._square(ra, dec)))

    def fill(self, counted: Sequence[np.ndarray]) -> None:
        squares, counts = np.hstack(counted)
        self._squares, index = np.unique(squares, return_inverse=True)
        counts = np.bincount(index, counts)
        self.rows, typical = int(counts.sum()), float(np.median(counts)) if len(counts) else 0.0
        self._filled = counts > typical / 2
        self.density = typical / (3600 * self._side) ** 2

    def centres(self, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        band, column = np.divmod(squares, self._stride)
        return ((column + 0.5) / self._across[band] - self._shift[0]) % 1 * 360, self._middles[band]

    def draw(self, most: int, *, in_survey: bool = True) -> Pointings:
        """Squares' centres, in a seeded order. Their apertures do not overlap one another."""
        ra, dec = self.centres(self._squares)
        usable = np.abs(dec) < 90 - self._side
        if in_survey and most:
            tree = KDTree(sky.unit_vectors(ra, dec))
            touching = tree.query_pairs(1.5 * np.radians(self._side), output_type="ndarray").T
            graph = coo_array((np.ones(touching.shape[1]), touching), (len(ra), len(ra)))
            piece = csgraph.connected_components(graph, directed=False)[1]
            usable &= np.bincount(piece, self._filled)[piece] >= LEAST_PIECE
        order = np.random.default_rng(self._seed).permutation(len(usable))
        chosen = order[usable[order]][:most]
        return places(ra[chosen], dec[chosen])

    def _square(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        band = ((dec + 90) / self._side + self._shift[1]).astype(np.int64)
        turns = ra / 360 + self._shift[0]
        return band * self._stride + ((turns - np.floor(turns)) * self._across[band]).astype(int)
