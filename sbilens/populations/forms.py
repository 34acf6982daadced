"""A distribution of κ in the two forms that hierArc draws from."""

from typing import Any

import numpy as np
from scipy.special import gamma

from sbilens.populations.distributions import centres, cumulative, moments, rebin
from sbilens.populations.families import off_zero

FORMS = ("PDF", "GEV")

_CELLS_PER_SIGMA = 6
_NEGLIGIBLE_TAIL = 1e-5


def hierarc_keywords(edges: np.ndarray, masses: np.ndarray, form: str) -> dict[str, Any]:
    """`LensLikelihood`'s keywords for masses (K,) in cells."""
    if form not in FORMS:
        raise ValueError(f"`form` is {form!r}. Choose {' or '.join(FORMS)}.")
    values = _histogram(edges, masses) if form == "PDF" else _fit_gev(edges, masses)
    return {"los_distribution_individual": form, "kwargs_los_individual": values}


def _histogram(edges: np.ndarray, masses: np.ndarray) -> dict[str, Any]:
    """Without the empty tails, and no finer than its width needs."""
    first, last = np.searchsorted(np.cumsum(masses), [_NEGLIGIBLE_TAIL, 1 - _NEGLIGIBLE_TAIL])
    merged = max(1, int(moments(edges, masses)[1] / np.diff(edges).max() / _CELLS_PER_SIGMA))
    kept = edges[first : last + merged + 1 : merged]
    return {"bin_edges": kept.round(7), "pdf_array": rebin(edges, masses, kept).clip(0).round(8)}


def _fit_gev(edges: np.ndarray, masses: np.ndarray) -> dict[str, Any]:
    """The GEV of the same first three L-moments (Hosking, Wallis and Wood 1985).

    It keeps the mean, which is what H0 depends on. hierArc's `mean` and `sigma` are the GEV's
    location and scale.
    """
    mean, _ = moments(edges, masses)
    cdf = cumulative(masses)
    first, second = (np.diff(cdf**power) / power @ (centres(edges) - mean) for power in (2, 3))
    spread = max(2 * first, np.diff(edges).min() / 6)
    skew = 6 * (second - first) / spread
    guess = 2 / (3 + skew) - np.log(2) / np.log(3)
    xi = off_zero(7.8590 * guess + 2.9554 * guess**2)
    scale = spread * xi / ((1 - 2**-xi) * gamma(1 + xi))
    location = mean - scale * (1 - gamma(1 + xi)) / xi
    return {"xi": float(xi), "mean": float(location), "sigma": float(scale)}
