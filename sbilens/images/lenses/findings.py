"""The network's reading and the pixel fit of one object, as the arrays that are fused."""

from typing import Any

import numpy as np
from scipy.linalg import block_diag

from sbilens.images.fitting.fit import fit_lens
from sbilens.images.fitting.masses import CENTER, ELLIPTICITY, MASS, SHEAR, SLOPE, THETA_E
from sbilens.images.fitting.result import LensFit
from sbilens.images.lenses.flags import POINT_LOGIT
from sbilens.images.lenses.labels import to_labels, to_parameters
from sbilens.images.lenses.network.reading import Reading
from sbilens.simulators.lensing.mass import Shear

Findings = dict[str, np.ndarray]

NO_FIT = LensFit(failure="no fit was made")
STARTS = 128
START_RANGE = 0.12  # in ln θ_E, about one that a user gives
TAIL_FREEDOM = 8  # of the Student's t whose core stands for the network's draws
# What the fusion reads of a fit's evidence, each with the unit in which it is of order one.
EVIDENCE = dict.fromkeys(
    (
        *("arc_gain", "arc_snr", "counter_snr", "residual_ratio", "misfit", "noise_scale"),
        *("point_source", "image_size", "rival_gap", "prior_penalty", "neighbour_share"),
        *("roughness", "chi2", "galaxy_snr", "images", "place_misfit", "missing_image"),
    ),
    1.0,
) | {"fine": 0.3, "texture": 0.03, "satellites": 0.03, "companion": 0.03, "point_floor": 0.03}


def fit_reading(reading: Reading, theta_e: float | None = None, **known: Any) -> LensFit:
    """The pixel fit, started from the network's draws, or from those moved to a given θ_E.

    What else is `known` goes to `fit_lens`.
    """
    starts = to_parameters(reading.draws()[:STARTS], reading.centre)[:, : len(MASS)]
    starts[:, ELLIPTICITY] /= np.maximum(np.hypot(*starts[:, ELLIPTICITY].T) / 0.6, 1)[:, None]
    starts[:, SLOPE] = starts[:, SLOPE].clip(1.4, 2.6)
    if theta_e is not None:
        starts[:, THETA_E] = theta_e * np.exp(np.linspace(-START_RANGE, START_RANGE, len(starts)))
    logit = reading.facts[2]
    points = None if 0 < logit < POINT_LOGIT else bool(logit > 0)  # None lets the arcs' fit decide
    return fit_lens(reading.frames, starts, points=points, **known)


def gather_findings(reading: Reading, fit: LensFit) -> Findings:
    """Both results in labels. A fit that failed, or was not made, has `fitted` = 0."""
    core_mean, core_covariance = _core(reading.draws())
    fit_mean, fit_covariance = _fit_labels(fit, reading.centre)
    evidence = np.array([getattr(fit.evidence, name) / unit for name, unit in EVIDENCE.items()])
    fitted = all(np.isfinite(part).all() for part in (fit_mean, fit_covariance, evidence))
    if not fitted:
        fit_mean, fit_covariance, evidence = core_mean, core_covariance, np.zeros_like(evidence)
    return {
        "log_weights": reading.log_weights,
        "means": reading.means,
        "factors": np.linalg.cholesky(np.linalg.inv(reading.covariances)).mT,
        "core_mean": core_mean,
        "core_covariance": core_covariance,
        "facts": reading.facts,
        "context": np.append(reading.context, len(reading.frames) > 2),
        "fitted": np.array(float(fitted)),
        "fit_mean": fit_mean,
        "fit_covariance": fit_covariance,
        "evidence": evidence,
    }


def _core(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of draws, little moved by a faint second solution."""
    weights = np.ones(len(draws))
    for _ in range(6):
        mean = weights @ draws / weights.sum()
        offsets = draws - mean
        covariance = (offsets.T * weights) @ offsets / weights.sum()
        distances = (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1)
        weights = 1 / (TAIL_FREEDOM + distances)
    return mean, covariance


def _fit_labels(fit: LensFit, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # The fit's shear is about the origin, and ours about the lens, which shifts the source.
    source = fit.source_position + Shear(*fit.mass[SHEAR]).deflection(*fit.mass[CENTER])
    theta, theta_e = (
        np.array([*fit.mass, *source, np.maximum(fit.magnification, 1)]),
        fit.mass[THETA_E],
    )
    # Magnification goes roughly as the inverse square of the slope less one.
    errors = [*fit.source_position_error / theta_e, 2 * fit.mass_error[SLOPE]]
    covariance = block_diag(fit.mass_covariance, np.diag(np.square(errors)))
    covariance[THETA_E] /= theta_e
    covariance[:, THETA_E] /= theta_e
    return to_labels(theta, centre), covariance
