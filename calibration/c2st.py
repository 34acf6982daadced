"""The classifier two-sample test in one dimension, with the range that chance gives."""

from dataclasses import dataclass

import numpy as np

FOLDS = 5
PERMUTATIONS = 100


@dataclass(frozen=True)
class C2ST:
    """Cross-validated accuracy, and the 95% range of it for two samples of one distribution."""

    accuracy: float
    null_range: tuple[float, float]


def c2st(first: np.ndarray, second: np.ndarray, *, rng: np.random.Generator) -> C2ST:
    """How well a classifier tells two 1-D samples apart; the larger is cut to the smaller's size.

    sbi's random forest, fully grown on one feature, predicts the majority at the nearest training
    value. Doing that directly is fast enough to repeat on shuffled labels for the null range.
    """
    # Imported here, since inference and training use this package but run no classifier.
    from sklearn.model_selection import KFold
    from sklearn.neighbors import KDTree

    count = min(len(first), len(second))
    if count < FOLDS:
        return C2ST(np.nan, (np.nan, np.nan))
    values = np.concatenate(
        [x if len(x) == count else rng.choice(x, count, replace=False) for x in (first, second)]
    )
    order = np.argsort(values)
    values = values[order].astype(float)
    labels = np.tile(np.where(order < count, 1, -1).astype(np.int32), (PERMUTATIONS + 1, 1))
    rng.permuted(labels[1:], axis=1, out=labels[1:])
    labels = np.ascontiguousarray(labels.T)
    agreement = np.zeros(PERMUTATIONS + 1)
    # The folds of sbi's default seed, so that the same input gives nearly the same figure.
    for _, fold in KFold(FOLDS, shuffle=True, random_state=1).split(values):
        held_out = np.isin(order, fold)
        levels, starts = np.unique(values[~held_out], return_index=True)
        votes = np.sign(np.add.reduceat(labels[~held_out], starts, dtype=np.int32))
        nearest = KDTree(levels[:, None]).query(values[held_out, None], return_distance=False)
        agreement += (votes[nearest[:, 0]] * labels[held_out]).sum(axis=0)  # a tie is half right
    accuracy = 0.5 + agreement / (4 * count)
    centre, spread = float(accuracy[1:].mean()), 1.96 * float(accuracy[1:].std())
    return C2ST(float(accuracy[0]), (centre - spread, centre + spread))
