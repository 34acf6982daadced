"""Flagging observations unlike any that a model was trained on."""

from collections.abc import Mapping

import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

FALSE_ALARM_RATE = 0.01
REFERENCE_ROWS = 2000
NEIGHBOURS = 5
FAR = 1e12
RANGE_MARGIN = 0.05  # of a statistic's range in training, so that it adds almost no false alarms


def fit_detector(
    reference: Tensor, held_out: Tensor, statistics: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """The arrays that `flag_outliers` needs, from two sets of (N, E) embeddings of the source.

    The score is the distance to the nearest references, after whitening. Its threshold is the
    conformal quantile over the held-out set, which new source data pass at FALSE_ALARM_RATE.
    """
    variances, axes = torch.linalg.eigh(torch.atleast_2d(reference.T.cov()))
    # Directions that the network barely uses would otherwise dominate.
    whitening = axes / (variances.clamp_min(0) + 0.01 * variances.mean() + 1e-12).sqrt()
    centre = reference.mean(dim=0)
    detector = {
        "centre": centre,
        "whitening": whitening,
        "reference": (reference - centre) @ whitening,
    }
    scores = _scores(detector, held_out).sort().values
    detector["threshold"] = scores[
        min(int((len(scores) + 1) * (1 - FALSE_ALARM_RATE)), len(scores) - 1)
    ]
    return detector | measure_ranges(statistics)


def measure_ranges(statistics: Mapping[str, Tensor]) -> dict[str, Tensor]:
    ranges = {}
    for name, values in statistics.items():
        low, high = values.aminmax()
        margin = RANGE_MARGIN * (high - low)
        ranges[f"range/{name}"] = torch.stack([low - margin, high + margin])
    return ranges


def flag_ranges(
    ranges: Mapping[str, Tensor], statistics: Mapping[str, Tensor], count: int
) -> list[str]:
    """For each observation, which of its statistics lie outside their ranges; "" if none do."""
    reasons: list[list[str]] = [[] for _ in range(count)]
    for name, values in statistics.items():
        low, high = ranges[f"range/{name}"]
        for side, beyond in [("below", values < low), ("above", values > high)]:
            for row in beyond.nonzero()[:, 0].tolist():
                reasons[row].append(f"{name} is {side} the training range")
    return [f"outlier: {', '.join(found)}" if found else "" for found in reasons]


def flag_outliers(
    detector: Mapping[str, Tensor], embeddings: Tensor, statistics: Mapping[str, Tensor]
) -> list[str]:
    """A reason for each observation, "" where it is like the training set."""
    distant = (_scores(detector, embeddings) > detector["threshold"]).tolist()
    return [
        flag or ("outlier: unlike the training set" if far else "")
        for flag, far in zip(flag_ranges(detector, statistics, len(distant)), distant, strict=True)
    ]


def _scores(detector: Mapping[str, Tensor], embeddings: Tensor) -> Tensor:
    whitened = (embeddings - detector["centre"]) @ detector["whitening"]
    search = NearestNeighbors(n_neighbors=NEIGHBOURS, algorithm="brute")
    # A row too large for single precision is as far away as any can be.
    distances, _ = search.fit(detector["reference"].numpy()).kneighbors(
        whitened.nan_to_num(FAR).clamp(-FAR, FAR).numpy()
    )
    return torch.from_numpy(distances.mean(axis=1)).float()
