"""How a model's estimates follow the truth, which a population must allow for.

A population divides by the prior, and so trusts each posterior's width. One that has kept a share
c of the prior's variance should move by 1 − c for a unit of truth, and scatter by √(c (1 − c)) of
the prior's σ. A model that is only cautious does less of both, and its populations come out too
near the prior's mean and too narrow.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sbilens.data.description import Response

_FEWEST, _REPLICAS = 50, 100
_LEAST_LEARNT = 0.1
_MOST_ERROR = 0.3
_MOST_UNEQUAL = 3.0  # beyond it a few wide posteriors decide the response, and not the typical ones


def measure_response(
    draws: np.ndarray, truth: np.ndarray, names: Sequence[str], prior: np.ndarray | None = None
) -> dict[str, Response]:
    """From posterior draws (N, S, D) of held-out simulations, and their truths (N, D).

    A calibrated model has a gain and width of 1, whatever the shape of its posteriors. `prior`
    (M, D) makes the measurement more precise, and is needed if the truths do not follow it. A
    parameter of which the simulations say too little has no entry.
    """
    found = {}
    for column, name in enumerate(names):
        own, true = draws[..., column].astype(float), truth[:, column].astype(float)
        table = np.array([own.mean(axis=1), own.var(axis=1, ddof=1), true])
        table = table[:, np.isfinite(table).all(axis=0)]
        if table.shape[1] < _FEWEST or table[1].mean() > _MOST_UNEQUAL * np.median(table[1]):
            continue
        reference = table[2] if prior is None else prior[:, column].astype(float)
        centre, scale, count = reference.mean(), reference.std(), table.shape[1]
        rows = np.random.default_rng(0).integers(count, size=(_REPLICAS, count))
        with np.errstate(all="ignore"):
            standard = (table - [[centre], [0], [centre]]) / [[scale], [scale**2], [scale]]
            best, errors = _measured(*standard[:, None])[:, 0], _measured(*standard[:, rows]).std(1)
        if standard[1].mean() < 1 - _LEAST_LEARNT and (errors < _MOST_ERROR).all():
            units = np.array([1, 1, scale])
            found[name] = _response(best * units, errors * units, table[1].mean() ** 0.5)
    return found


def pooled_response(responses: Sequence[Response]) -> Response:
    """The mean over two or more simulators, with the error that it would have on another.

    Their true spread is what their own errors leave unexplained (DerSimonian and Laird 1986).
    """
    values = np.array([(np.log(own.gain), np.log(own.width), own.offset) for own in responses])
    errors = np.array([(own.gain_error, own.width_error, own.offset_error) for own in responses])
    weights = errors**-2
    squares = np.sum(weights * (values - np.average(values, 0, weights)) ** 2, axis=0)
    scale = weights.sum(axis=0) - np.average(weights, 0, weights)
    spread = np.maximum(squares - (len(values) - 1), 0) / scale
    weights = 1 / (errors**2 + spread)
    error = np.sqrt(spread + 1 / weights.sum(axis=0))
    narrowest = min(own.posterior_std for own in responses)
    return _response(np.average(values, 0, weights), error, narrowest)


def scaled_response(response: Response, posterior_std: float) -> Response:
    """For posteriors of this width. Below half of that measured on, the faults shrink with it."""
    share = min(1.0, 2 * posterior_std / (response.posterior_std or posterior_std))
    changes = {
        name: share * getattr(response, name) for name in ("gain_error", "offset", "offset_error")
    }
    return response.model_copy(update=changes | {"gain": response.gain**share})


def _measured(estimates: np.ndarray, kept: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """ln gain, ln width and the offset (3, R), from (R, N) in units of the prior's σ."""
    learnt, mean = 1 - kept, partial(np.mean, axis=1, keepdims=True)
    slope = mean(estimates * (truths - mean(truths))) / truths.var(axis=1, keepdims=True)
    gain, residuals = slope / mean(learnt), estimates - slope * truths
    # Objects that are measured unequally well scatter about their average line for that alone.
    unequal = mean((learnt - mean(learnt)) ** 2) * gain**2 * mean(truths**2)
    noise = (mean((residuals - mean(residuals)) ** 2) - unequal) / mean(learnt * kept)
    return np.array([np.log(gain), np.log(noise) / 2, mean(residuals) / mean(learnt)])[..., 0]


def _response(values: np.ndarray, errors: np.ndarray, posterior_std: float) -> Response:
    return Response(
        gain=np.exp(values[0]),
        gain_error=errors[0],
        width=np.exp(values[1]),
        width_error=errors[1],
        offset=values[2],
        offset_error=errors[2],
        posterior_std=posterior_std,
    )
