"""The parameters that must be fitted together with those that were asked for."""

from dataclasses import replace

import numpy as np

from sbilens.populations.joint.priors import PriorSamples, independent_columns
from sbilens.populations.results import Objects

_MOST_ROWS, _MOST_DRAWS = 1000, 400
_LEAST_LEAK, _ERROR_SHARE, _SIGNIFICANCE = 0.02, 0.3, 3.5
_MOST_CLASSES = 20  # of a parameter that is fixed or discrete
_LEAST_LEARNT = 0.02


def with_partners(objects: Objects) -> Objects:
    """With the columns of all parameters that are degenerate with those in `objects`.

    Were such a parameter left to its training prior, a shift in its population would leak into
    theirs. It is taken if a shift of one prior σ would move their mean by a third of its error, or
    if it explains half of the variance of a typical posterior. So are its own partners.
    """
    posteriors, asked = objects.posteriors, objects.columns
    names, derived = posteriors.parameters, set(posteriors.config.derived)
    apart = derived | set(posteriors.config.periods) | set(objects.names)
    others = [k for k, name in enumerate(names) if name not in apart]
    if not others or derived & set(objects.names):  # its links with its own parts are identities
        return objects
    rows = np.flatnonzero(objects.used)
    draws = posteriors.samples[rows[:: -(-len(rows) // _MOST_ROWS)]]
    draws = draws[:, :: -(-draws.shape[1] // _MOST_DRAWS)]
    others = [k for k in others if _is_continuous(draws[..., k])]
    if not others:
        return objects
    columns = np.array([*asked, *others])
    prior = PriorSamples.of(replace(objects, columns=tuple(columns)))
    free = independent_columns(prior.standard)
    if not free[: len(asked)].all():
        return objects
    standard = draws[..., columns[free]] / prior.std.mean(axis=0)[free]
    links = _links(standard, prior.standard[:, free], prior.count, len(rows))
    taken = np.arange(free.sum()) < len(asked)
    for _ in others:
        taken = taken | links[taken].any(axis=0)
    return replace(objects, columns=tuple(columns[free][taken].tolist()))


def _is_continuous(draws: np.ndarray) -> bool:
    return bool(np.isfinite(draws).all()) and len(np.unique(draws[:10])) > _MOST_CLASSES


def _links(draws: np.ndarray, prior: np.ndarray, prior_count: float, count: int) -> np.ndarray:
    """(D, D): whether a row's parameter needs a column's. All are in units of the prior's σ."""
    means = draws.mean(axis=1)
    offsets = draws - means[:, None]
    covariances = offsets.mT @ offsets / draws.shape[1]
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    # How each posterior's mean follows the truth, were all Gaussian.
    responses = np.eye(prior.shape[1]) - covariances @ np.linalg.inv(np.atleast_2d(np.cov(prior.T)))
    response = responses.mean(axis=0)
    noise = responses.var(axis=0) / len(draws) + variances.mean(axis=0)[:, None] ** 2 / prior_count
    own = np.maximum(np.diag(response), _LEAST_LEARNT)
    enough = np.maximum(_ERROR_SHARE * means.std(axis=0) / count**0.5, _LEAST_LEAK * own)
    leaks = (np.abs(response) > enough[:, None]) & (response**2 > _SIGNIFICANCE**2 * noise)
    explained = covariances**2 / (variances[:, :, None] * variances[:, None] + 1e-300)
    matters = variances.mean(axis=0) > _LEAST_LEAK * means.var(axis=0)
    return leaks | ((explained.mean(axis=0) > 0.5) & matters[:, None])
