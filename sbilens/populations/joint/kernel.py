"""The sum over objects in a joint likelihood, which is nearly all of a fit's work."""

import numba
import numpy as np

_BLOCK = 128  # objects, whose small matrices are factorised side by side
_REORDERED = {"reassoc", "contract"}  # sums may be reordered, but a NaN must stay one


@numba.njit(cache=True, fastmath=_REORDERED, error_model="numpy")
def log_likelihood(
    peaks: np.ndarray,
    errors: np.ndarray,
    powers: np.ndarray,
    design: np.ndarray,
    coefficients: np.ndarray,
    covariance: np.ndarray,
    widths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Σ power × ln N(peak; design · coefficients, width² errors + covariance), for K populations.

    The first four arrays have the objects on their last axis. Returns the values (K,), and their
    slopes with the coefficients (K, T, D) and with the covariance (K, D, D).
    """
    count, terms, size = coefficients.shape
    value, by_mean = np.zeros(count), np.zeros(coefficients.shape)
    by_covariance = np.zeros(covariance.shape)
    # The inverse of the Cholesky factor is built a row at a time, from `part` of the factor's row.
    inverse, part = np.empty((size, size, _BLOCK)), np.empty((size, _BLOCK))
    residuals, slopes = np.empty((size, _BLOCK)), np.empty((size, _BLOCK))
    work, pivots, squares = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(_BLOCK)
    for start in range(0, len(powers), _BLOCK):
        power = powers[start : start + _BLOCK]
        length = len(power)
        for k in range(count):
            slopes[:], pivots[:], squares[:] = 0, 1, 0
            for a in range(size):
                own = peaks[a, start:]
                for n in range(length):
                    residuals[a, n] = own[n]
                for t in range(terms):
                    own, factor = design[t, start:], coefficients[k, t, a]
                    for n in range(length):
                        residuals[a, n] -= factor * own[n]
                part[:] = 0
                for b in range(a + 1):
                    own, added, factor = errors[a, b, start:], covariance[k, a, b], widths[k] ** 2
                    for n in range(length):
                        work[n] = factor * own[n] + added
                    for c in range(b, a):
                        for n in range(length):
                            part[c, n] += inverse[c, b, n] * work[n]
                for c in range(a):
                    for n in range(length):
                        work[n] -= part[c, n] ** 2
                for n in range(length):
                    inverse[a, a, n] = 1 / np.sqrt(work[n])
                    pivots[n] *= inverse[a, a, n]
                for b in range(a):
                    work[:] = 0
                    for c in range(b, a):
                        for n in range(length):
                            work[n] -= part[c, n] * inverse[c, b, n]
                    for n in range(length):
                        inverse[a, b, n] = work[n] * inverse[a, a, n]

                work[:] = 0
                for b in range(a + 1):
                    for n in range(length):
                        work[n] += inverse[a, b, n] * residuals[b, n]
                for n in range(length):
                    squares[n] += work[n] ** 2
                for b in range(a + 1):
                    for n in range(length):
                        slopes[b, n] += inverse[a, b, n] * work[n]

            for n in range(length):
                value[k] += power[n] * (np.log(pivots[n]) - squares[n] / 2)
            for a in range(size):
                for t in range(terms):
                    own, total = design[t, start:], 0.0
                    for n in range(length):
                        total += power[n] * slopes[a, n] * own[n]
                    by_mean[k, t, a] += total
                for b in range(a + 1):
                    total = 0.0
                    for n in range(length):
                        total += power[n] * slopes[a, n] * slopes[b, n]
                    for c in range(a, size):
                        for n in range(length):
                            total -= power[n] * inverse[c, a, n] * inverse[c, b, n]
                    by_covariance[k, a, b] += total / 2
                    by_covariance[k, b, a] = by_covariance[k, a, b]
    return value, by_mean, by_covariance
