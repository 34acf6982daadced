"""The least change to a distribution that gives it stated moments."""

import numpy as np

_MAX_STEPS = 40


def tilt(
    log_masses: np.ndarray,
    features: np.ndarray,
    targets: np.ndarray,
    *,
    ridge: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Multiply each of N distributions by the exp(θ · features) that gives the target means.

    This is maximum likelihood in an exponential family, by Newton's method with backtracking.

    Args:
        log_masses: (N, K), unnormalised.
        features: (N, B, K).
        targets: (N, B).
        ridge: (N, B) precisions of a Gaussian penalty on θ.
        tolerance: The squared distance from the targets, in standard deviations, that will do.

    Returns:
        The masses (N, K), and the Hessian (N, B, B). A row with no solution has no mass.
    """
    count, size = targets.shape
    masses, hessians = np.zeros(log_masses.shape), np.tile(np.eye(size), (count, 1, 1))
    rows, lowest = np.arange(count), np.full(count, np.inf)
    theta, step = np.zeros((2, count, size))
    for _ in range(_MAX_STEPS):
        if not len(rows):
            break
        trial = theta + step
        exponent = log_masses + (trial[:, None] @ features)[:, 0]
        peak = exponent.max(axis=1)
        tilted = np.exp(np.maximum(exponent - peak[:, None], -300))
        total = tilted.sum(axis=1)
        tilted /= total[:, None]
        objective = np.log(total) + peak + np.sum(trial * (ridge * trial / 2 - targets), axis=1)

        means, hessian = covariance(tilted, features, features)
        hessian += (ridge + 1e-9)[:, None] * np.eye(size)
        gap = targets - means - ridge * trial
        newton = np.linalg.solve(hessian, gap[:, :, None])[:, :, 0]
        better = objective <= lowest + tolerance
        theta[better], lowest[better] = trial[better], objective[better]
        step = np.where(better[:, None], newton, step / 3)

        done = better & (np.abs(np.sum(newton * gap, axis=1)) < tolerance)
        if done.any():
            masses[rows[done]], hessians[rows[done]] = tilted[done], hessian[done]
            rows, lowest, theta, step, log_masses, features, targets, ridge = (
                array[~done]
                for array in (rows, lowest, theta, step, log_masses, features, targets, ridge)
            )
    return masses, hessians


def covariance(masses: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means (N, A) of a (N, A, K) under masses (N, K), and its covariance with b (N, B, K)."""
    mean_a, mean_b = a @ masses[:, :, None], b @ masses[:, :, None]
    return mean_a[:, :, 0], (a * masses[:, None]) @ b.mT - mean_a @ mean_b.mT
