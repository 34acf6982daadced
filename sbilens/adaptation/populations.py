"""The populations that a target may have: any smooth reweighting of the source's parameters."""

from itertools import combinations, product

import numpy as np
from scipy import stats

MOST_WAVES, ALL_WAVES = 16, 120  # in one parameter, and in all
PAIR_WAVES, ROWS_PER_WAVE = 160, 12  # the most in all, and the rows that each needs
EDGE_SHARE, EDGE_WIDTH = 0.02, 0.2  # of the rows, within these deviations of an end
TYPICAL_MEAN = 0.7  # of a slow wave, in a population that is clearly not the source's


class PopulationWaves:
    """A population is described by its means of K waves in the parameters' ranks.

    The mean of any feature is then linear in those, with slopes that the source's rows give.

    Attributes:
        involved: (K, columns) which parameters each wave depends on.
        edged: Which parameters' distributions end sharply.
        deviations: (K,) how far each wave's mean may plausibly move.
    """

    def __init__(self, causes: np.ndarray) -> None:
        count, columns = causes.shape
        self.ordered = np.sort(causes, axis=0)
        ends = np.quantile(causes, [0, EDGE_SHARE, 1 - EDGE_SHARE, 1], axis=0)
        self.edged = np.minimum(ends[1] - ends[0], ends[3] - ends[2]) < EDGE_WIDTH
        self.single = np.arange(1, 1 + np.clip(ALL_WAVES // columns, 4, MOST_WAVES))
        pairs = list(combinations(range(columns), 2))
        order = min(int((min(PAIR_WAVES, count / ROWS_PER_WAVE) / max(len(pairs), 1)) ** 0.5), 4)
        self.crossed = [(a, b, *k) for a, b in pairs for k in product(range(order), repeat=2)]
        each = np.minimum(TYPICAL_MEAN, 2 / self.single)
        own = np.eye(columns, dtype=bool)
        self.involved = np.vstack(
            [own.repeat(2 + len(each), axis=0), *(own[a] | own[b] for a, b, *_ in self.crossed)]
        )
        self.deviations = np.concatenate(
            [
                np.tile([TYPICAL_MEAN, TYPICAL_MEAN, *each], columns),
                [each[k] * each[j] for *_, k, j in self.crossed],
            ]
        )
        waves = self.waves(causes)
        self.mean = waves.mean(axis=0)
        self.centred = waves - self.mean
        # The ridge shares out what the powers and the waves have in common.
        gram = self.centred.T @ self.centred + 0.003 * count * np.eye(len(self.mean))
        self.projection = np.linalg.solve(gram, self.centred.T)

    def waves(self, causes: np.ndarray) -> np.ndarray:
        """(N, K). Two powers come first for each parameter, since ranks do not resolve tails."""
        ranks = np.column_stack(
            [
                stats.ecdf(known).cdf.evaluate(own)
                for known, own in zip(self.ordered.T, causes.T, strict=True)
            ]
        )
        cosines = 2**0.5 * np.cos(np.pi * ranks[..., None] * self.single)
        alone = np.dstack([causes, causes**2 / 2**0.5, cosines]).reshape(len(causes), -1)
        crossed = [cosines[:, a, k] * cosines[:, b, j] for a, b, k, j in self.crossed]
        return np.column_stack([alone, *crossed])

    def unexplained(self, values: np.ndarray) -> np.ndarray:
        """(N, F) values of the source's rows, less their trends with the parameters."""
        return values - values.mean(axis=0) - self.centred @ (self.projection @ values)

    def variances(self, free: np.ndarray) -> np.ndarray:
        """(K,) of the waves' means, if only the parameters of a mask differ from the source's."""
        return self.deviations**2 * ~(self.involved & ~free).any(axis=1)

    def weights(self, moves: np.ndarray) -> np.ndarray:
        """(N,) signed weights on the source's rows, which move the waves' means by (K,)."""
        return 1 / len(self.centred) + moves @ self.projection
