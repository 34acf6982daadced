"""The reasons to distrust a lens model."""

import numpy as np

from sbilens.images.lenses.findings import EVIDENCE, Findings
from sbilens.images.lenses.frames import Frame

NO_LENS = "no lens: no lensed source is needed to explain the image"
POINT_SOURCE = "point source: lensed quasars and supernovae are not modelled"
POOR_FIT = "poor fit: much of the arcs' light is left in the residual"
NO_FIT = "poor fit: no model of the pixels was found"

LEAST_LENS_LOGIT = 3.0
DISAGREEMENT_SIGMAS, DISAGREEMENT = 3.0, 0.1  # in ln θ_E, and both must be passed
WORST_RESIDUAL, WORST_MISFIT = 0.3, 3.0  # likewise
POINT_SOURCE_SNR = 15.0
COARSEST_PIXEL, WIDEST_PSF = 0.35, 2.4  # arcsec; the PSF's width is `Frame.fwhm`


def judged_flags(lens_logit: float, point_logit: float) -> list[str]:
    """From the arbiter's log odds."""
    return [NO_LENS] * (lens_logit < LEAST_LENS_LOGIT) + [POINT_SOURCE] * (point_logit > 0)


def fit_flags(findings: Findings) -> list[str]:
    """What the fit says against itself, or against the network."""
    if not findings["fitted"]:
        return [NO_FIT]
    evidence = dict(zip(EVIDENCE, findings["evidence"], strict=False))
    flags = residual_flags(evidence["residual_ratio"], evidence["misfit"])
    fit, network = findings["fit_mean"][0], findings["core_mean"][0]
    sigma = np.sqrt(findings["core_covariance"][0, 0] + findings["fit_covariance"][0, 0])
    if abs(fit - network) > max(DISAGREEMENT_SIGMAS * sigma, DISAGREEMENT):
        flags.append(disagreement(np.exp(fit), np.exp(network)))
    return flags


def residual_flags(residual_ratio: float, misfit: float) -> list[str]:
    return [POOR_FIT] * bool(residual_ratio > WORST_RESIDUAL and misfit > WORST_MISFIT)


def disagreement(fit: float, network: float) -> str:
    return f"fit and network disagree: theta_E is {fit:.2f}″ and {network:.2f}″"


def range_flags(theta_e: float, radii: tuple[float, float]) -> list[str]:
    low, high = radii
    outside = f"outside the prior: theta_E is not within {low:g}″ to {high:g}″"
    return [outside] * (not low <= theta_e <= high)


def imaging_flags(frame: Frame) -> list[str]:
    coarse = frame.pixel > COARSEST_PIXEL or (frame.fwhm or 0) > WIDEST_PSF
    return ["outside the prior: the pixels or the PSF are coarser than any in training"] * coarse
