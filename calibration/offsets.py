"""The offset that a test set has from the errors which all of its rows share."""

import numpy as np

from .ranks import moments, standardise

MOST_SIGMAS = 3.0
"""An offset beyond this many of its stated errors is left in, for the tests to find."""


def shared_offsets(samples: np.ndarray, truth: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The value (E,) that each shared error (E, N, D) took here, in its own σ.

    One test set holds one draw of each, which would otherwise pass for a bias. This is their
    posterior mean, under a standard normal prior, by weighted least squares.
    """
    mean, std = moments(samples)
    misses = np.clip(standardise(truth, mean, std), -5, 5).ravel()
    design = np.divide(errors, std, out=np.zeros(errors.shape), where=std > 0)
    design = design.reshape(len(errors), -1)
    offsets = np.linalg.solve(design @ design.T + np.eye(len(errors)), design @ misses)
    return np.clip(offsets, -MOST_SIGMAS, MOST_SIGMAS)
