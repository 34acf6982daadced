"""The rings of an aperture, and points that sample them."""

from collections.abc import Sequence

import numpy as np

PROBE_AREA = 60.0  # arcsec²
PROBES_PER_RING = (48, 1000)


class Rings:
    """The parts of rings with these edges that lie between an inner mask and an aperture.

    `edges` (R + 1,) and `areas` (R,) are of those parts, in arcsec, and `shares` (R,) are the parts
    over the whole rings. `probes` (2, P) are offsets spread evenly over each part in turn,
    and each stands for the share of the aperture in `weights`.
    """

    def __init__(self, edges: Sequence[float], inner_mask: float, aperture: float) -> None:
        whole = np.array(edges, float)
        whole[-1] = max(whole[-1], aperture)
        self.edges = np.clip(whole, inner_mask, aperture)
        self.areas = np.pi * np.diff(self.edges**2)
        self.shares = self.areas / (np.pi * np.diff(whole**2))
        self._counts = np.clip(self.areas / PROBE_AREA, *PROBES_PER_RING).astype(int)
        self._counts[self.areas == 0] = 1
        ring = np.repeat(np.arange(len(self.areas)), self._counts)
        self.weights = (self.areas / self._counts)[ring] / self.areas.sum()
        along = np.concatenate([(np.arange(count) + 0.5) / count for count in self._counts])
        radius = np.sqrt(self.edges[ring] ** 2 + along * self.areas[ring] / np.pi)
        angle = np.pi * (3 - np.sqrt(5)) * np.arange(len(ring))
        self.probes = radius * np.array([np.cos(angle), np.sin(angle)])

    def means(self, values: np.ndarray) -> np.ndarray:
        """(N, R) from values (N, P) at the probes."""
        starts = np.cumsum(self._counts) - self._counts
        return np.add.reduceat(values, starts, axis=1, dtype=np.float32) / self._counts

    def overall(self, shares: np.ndarray) -> np.ndarray:
        """(N,) shares of the aperture, from those (N, R) of the rings' parts."""
        return (shares * self.areas).sum(axis=1) / self.areas.sum()
