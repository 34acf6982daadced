"""The reasons to distrust a lens model. Their limits were set on simulations."""

from collections.abc import Sequence

import numpy as np

from sbilens.images.fitting.result import LensFit
from sbilens.observations.exposures.band import Band

NO_LENS = "no lens: no lensed source is needed to explain the image"
POINT_SOURCE = "point source: the images are unresolved, and were not modelled as those of a point"
TWO_STARS = "no lens: two points, with no galaxy between them and no host"
TWO_DEFLECTORS = "two deflectors: a neighbour is almost as heavy as the lens"
MISSING_IMAGE = "missing image: the model predicts an image of the point that is not there"
RIVAL = "another theta_E does as well"
UNCONSTRAINED = "unconstrained: theta_E is little narrower than its prior"

LEAST_LENS_LOGIT = 2.5  # 98% of the galaxies with no arcs fall below it, even from the ground
POINT_LOGIT = 2.2  # fainter points than this are fitted as well by a compact galaxy
LEAST_SNR, LEAST_HOST_SNR = 10.0, 40.0  # errors in the PSF can pass for a fainter host
CLEAR_COUNTER_SNR, CORRECTED_FLOOR = 20.0, 0.12
LIKE_FLUX, LIKE_RADIUS = 0.3, 0.3  # of a satellite, over the lens's
DISAGREEMENT_SIGMAS, DISAGREEMENT = 3.0, 0.1  # in ln θ_E, and both must be passed
IMAGING_MARGIN = 1.25  # beyond the pixels and PSFs that a user's chain saw
COARSEST_PIXEL, WIDEST_PSF = 0.35, 2.4  # arcsec; the PSF's width is `Band.fwhm`


def judged_flags(lens_logit: float, point_logit: float, *, modelled: bool) -> list[str]:
    """From the arbiter's log odds, and whether a point's images were `modelled`."""
    unmodelled = point_logit > POINT_LOGIT and not modelled
    return [NO_LENS] * (lens_logit < LEAST_LENS_LOGIT) + [POINT_SOURCE] * unmodelled


def ordinary_flags(radii: tuple[float, float]) -> list[str]:
    """Those that a chain's own faint, small and large lenses get. They show no foreign data."""
    return [
        NO_LENS,
        TWO_DEFLECTORS,
        MISSING_IMAGE,
        UNCONSTRAINED,
        f"poor fit: {RIVAL}",
        *range_flags(np.inf, radii),
    ]


def fit_flags(fit: LensFit) -> list[str]:
    """What a fit shows of the object, and the first thing that it says against itself."""
    evidence, has_points = fit.evidence, bool(len(fit.images))
    unseen = evidence.galaxy_snr < LEAST_SNR and evidence.arc_snr < LEAST_HOST_SNR
    sure = evidence.counter_snr > CLEAR_COUNTER_SNR and not has_points  # as beside a satellite
    kinds = {
        TWO_DEFLECTORS: evidence.companion > LIKE_FLUX and evidence.satellites > LIKE_RADIUS,
        MISSING_IMAGE: evidence.missing_image > LEAST_SNR,
        TWO_STARS: len(fit.images) == 2 and unseen,
    }
    # Errors in the PSF leave their mark on a quasar's galaxy, and four images favour strong shears.
    faults = {
        "no model of the pixels was found": not fit.ok,
        "no mass puts the images where they are": evidence.place_misfit > 25,
        "much of the arcs' light is left in the residual": evidence.residual_ratio > 0.25,
        "most of the light near the arcs is left unlensed": evidence.neighbour_share > 0.6
        and not sure,
        "the residual is far above the noise, for a galaxy this bright": fit.far_from_noise,
        "the galaxy has strong arms or dust": evidence.roughness > (5 if has_points else 2.5),
        "the mass is unlike a galaxy's": evidence.prior_penalty > (40 if has_points else 28),
        RIVAL: evidence.rival_gap < 3,
    }
    first = [f"poor fit: {fault}" for fault, found in faults.items() if found][:1]
    return [flag for flag, found in kinds.items() if found] + first


def has_corrected_psf(fit: LensFit) -> bool:
    """Whether points have given the fit a PSF of its own, which explains them."""
    return bool(len(fit.images)) and fit.evidence.point_floor < CORRECTED_FLOOR


def disagreement_flags(findings: dict[str, np.ndarray]) -> list[str]:
    fit, network = findings["fit_mean"][0], findings["core_mean"][0]
    sigma = np.sqrt(findings["core_covariance"][0, 0] + findings["fit_covariance"][0, 0])
    far = abs(fit - network) > max(DISAGREEMENT_SIGMAS * sigma, DISAGREEMENT)
    return [disagreement(np.exp(fit), np.exp(network))] if far else []


def disagreement(fit: float, network: float) -> str:
    return f"fit and network disagree: theta_E is {fit:.2f}″ and {network:.2f}″"


def range_flags(theta_e: float, radii: tuple[float, float]) -> list[str]:
    low, high = radii
    outside = f"outside the prior: theta_E is not within {low:g}″ to {high:g}″"
    return [outside] * (not low <= theta_e <= high)


def imaging_flags(frame: Band) -> list[str]:
    coarse = frame.pixel_scale > COARSEST_PIXEL or (frame.fwhm or 0) > WIDEST_PSF
    return ["outside the prior: the pixels or the PSF are coarser than any in training"] * coarse


def unseen_flags(imaging: np.ndarray, ranges: Sequence[tuple[float, float]]) -> list[str]:
    return [
        f"outside the prior: its {name} is {value:.2f}″, and training had {low:.2f}″ to {high:.2f}″"
        for name, value, (low, high) in zip(("pixel", "PSF"), imaging, ranges, strict=False)
        if not low / IMAGING_MARGIN <= value <= high * IMAGING_MARGIN
    ]
