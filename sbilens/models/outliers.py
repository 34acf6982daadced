"""Flagging observations unlike any that a model was trained on."""

from collections.abc import Mapping

import torch
from torch import Tensor

FALSE_ALARM_RATE = 0.01
REFERENCE_ROWS = 2000
NEIGHBOURS = 5
UNCONSTRAINED_WIDTH = 0.7  # of the prior's
RANGE_MARGIN = 0.05  # of a statistic's range in training, so that it adds almost no false alarms


def fit_detector(
    reference: Tensor, held_out: Tensor, statistics: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """The arrays that `flag_outliers` needs, from two sets of (N, E) embeddings of the source.

    The score is the distance to the nearest references, after whitening. Its threshold is the
    conformal quantile over the held-out set, which new source data pass at FALSE_ALARM_RATE.
    """
    variances, axes = torch.linalg.eigh(reference.T.cov())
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


def flag_ranges(ranges: Mapping[str, Tensor], statistics: Mapping[str, Tensor]) -> list[str]:
    """For each observation, which of its statistics lie outside their ranges; "" if none do."""
    reasons: list[list[str]] = [[] for _ in next(iter(statistics.values()))]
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
        for flag, far in zip(flag_ranges(detector, statistics), distant, strict=True)
    ]


def flag_missing_arcs(flags: list[str], radii: Tensor, prior_radii: Tensor) -> list[str]:
    """`flags`, with one more reason where (B, S) draws of θ_E are nearly as wide as the prior.

    A galaxy that is no lens, or whose arcs are outside the field, looks like one with faint arcs.
    """
    unseen = (radii.std(dim=1) > UNCONSTRAINED_WIDTH * prior_radii.std()).tolist()
    reason = "no arcs are found in the model's field, so theta_E is barely constrained"
    return [flag or (reason if wide else "") for flag, wide in zip(flags, unseen, strict=True)]


def _scores(detector: Mapping[str, Tensor], embeddings: Tensor) -> Tensor:
    whitened = (embeddings - detector["centre"]) @ detector["whitening"]
    distances = torch.cdist(whitened, detector["reference"])
    return distances.topk(NEIGHBOURS, largest=False).values.mean(dim=1)
