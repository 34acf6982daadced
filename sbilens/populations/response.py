"""How a model's estimates follow the truth, which a population must allow for.

A population divides by the prior, and so trusts each posterior's width. One that has kept a share
c of the prior's variance should move by 1 − c for a unit of truth, and scatter by √(c (1 − c)) of
the prior's σ. A model that is only cautious does less of both, and its populations come out too
near the prior's mean and too narrow.
"""

from collections.abc import Sequence

import numpy as np

from sbilens.data.description import Response

_FEWEST, _REPLICAS = 50, 100
_LEAST_LEARNT = 0.1


def measure_response(
    draws: np.ndarray, truth: np.ndarray, names: Sequence[str], prior: np.ndarray | None = None
) -> dict[str, Response]:
    """From posterior draws (N, S, D) of held-out simulations, and their truths (N, D).

    A calibrated model has a gain and width of 1, whatever the shape of its posteriors. `prior`
    (M, D) is needed only if the truths do not follow it. A parameter of which the simulations say
    too little has no entry.
    """
    usable = np.isfinite(draws).all(axis=(1, 2)) & np.isfinite(truth).all(axis=1)
    if usable.sum() < _FEWEST:
        return {}
    means, variances = draws[usable].mean(axis=1, dtype=float), draws[usable].var(axis=1, ddof=1)
    table, rng = np.array([means, variances, truth[usable]]), np.random.default_rng(0)
    rows = [np.arange(usable.sum()), *rng.integers(usable.sum(), size=(_REPLICAS, usable.sum()))]
    with np.errstate(all="ignore"):
        best, *replicas = (_measured(*table[:, own], prior) for own in rows)
    errors = np.std(replicas, axis=0)
    return {
        name: _response(own[:3], error[:3])
        for name, own, error in zip(names, best.T, errors.T, strict=True)
        if np.isfinite([own, error]).all() and own[3] > _LEAST_LEARNT
    }


def pooled_response(responses: Sequence[Response]) -> Response:
    """The mean over several simulators, with their spread as the error on a real sample."""
    values = [(np.log(own.gain), np.log(own.width), own.offset) for own in responses]
    errors = [(own.gain_error, own.width_error, own.offset_error) for own in responses]
    spread = np.maximum(np.std(values, axis=0, ddof=1), np.mean(errors, axis=0))
    return _response(np.mean(values, axis=0), spread)


def _measured(
    means: np.ndarray, variances: np.ndarray, truth: np.ndarray, prior: np.ndarray | None
) -> np.ndarray:
    """(4, D): ln gain, ln width, the offset, and the share of the prior's variance learnt."""
    prior = truth if prior is None else prior
    centre, scale = prior.mean(axis=0), prior.std(axis=0)
    estimate, true, learnt = (
        (means - centre) / scale,
        (truth - centre) / scale,
        1 - variances / scale**2,
    )
    offsets, average = true - true.mean(axis=0), learnt.mean(axis=0)
    slope = np.mean(estimate * offsets, axis=0) / true.var(axis=0)
    gain = slope / average
    # Objects that are measured unequally well scatter about their average line for that alone.
    noise = np.var(estimate - slope * true, axis=0) - learnt.var(axis=0) * gain**2 * np.mean(
        true**2, axis=0
    )
    width = np.sqrt(noise / np.mean(learnt * (1 - learnt), axis=0))
    offset = scale * (estimate.mean(axis=0) / average - gain * true.mean(axis=0))
    return np.array([np.log(gain), np.log(width), offset, average])


def _response(values: np.ndarray, errors: np.ndarray) -> Response:
    return Response(
        gain=np.exp(values[0]),
        gain_error=errors[0],
        width=np.exp(values[1]),
        width_error=errors[1],
        offset=values[2],
        offset_error=errors[2],
    )
