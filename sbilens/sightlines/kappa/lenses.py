"""What is known of each lens beside its field."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sbilens.sightlines.controls import check_random
from sbilens.sightlines.kappa import geometry
from sbilens.sightlines.kappa.part import KappaPrior

log = logging.getLogger(__name__)

ASSUMED_SHEAR_ERROR = 0.03  # lens models' shears hold about this much that is not external
DISPERSIONS = (100.0, 450.0)  # km/s

RANDOM, LENS, LIKE_A_LENS = range(3)
"""What a field is centred on. The last is a control, chosen by its photometry alone."""


@dataclass(frozen=True)
class KnownLenses:
    """What is known of N lenses, each (N,), with NaN for what is not.

    `z_lens` 0 asks for kappa_s. The last three are of the galaxy at the `centre`: its redshift,
    its magnitudes over one of 1e11 solar masses, and its velocity dispersion in km/s.
    """

    z_lens: np.ndarray
    z_source: np.ndarray
    shear: np.ndarray
    shear_error: np.ndarray
    centre: np.ndarray
    z_centre: np.ndarray
    brightness: np.ndarray
    dispersion: np.ndarray

    @classmethod
    def at(cls, count: int, z_lens: ArrayLike, z_source: ArrayLike) -> "KnownLenses":
        """Random directions, with no shear."""
        values = z_lens, z_source, np.nan, np.nan, RANDOM, np.nan, np.nan, np.nan
        return cls(*(np.full(count, value) for value in values))

    def take(self, rows: np.ndarray | slice) -> "KnownLenses":
        return KnownLenses(*(values[rows] for values in vars(self).values()))

    @property
    def centred(self) -> bool:
        return bool(np.any(self.centre != RANDOM))

    @property
    def scale(self) -> np.ndarray:
        return geometry.kappa_scale(self.z_lens, self.z_source)


def checked_lenses(
    prior: KappaPrior,
    count: int,
    *,
    centred_on: str | None = None,
    z_source: ArrayLike | None = None,
    z_lens: ArrayLike | None = None,
    gamma_ext: ArrayLike | None = None,
    gamma_ext_err: ArrayLike | None = None,
    theta_E: ArrayLike | None = None,
    sigma_v: ArrayLike | None = None,
) -> tuple[KnownLenses, list[str]]:
    """Lenses that the network can take, and for each "" or why it had to be replaced."""
    given = z_lens, z_source, gamma_ext, gamma_ext_err, theta_E, sigma_v
    z_lens, z_source, shear, shear_error, radius, dispersion = (
        np.broadcast_to(np.asarray(values, float), count) for values in given
    )
    (nearest, farthest), (least, most) = prior.source_redshifts, prior.lens_redshifts
    has_lens = ~np.isnan(z_lens) & (z_lens != 0)
    faults = {
        "z_source is missing. Give it as a column of the pointings, or as --z-source.": np.isnan(
            z_source
        ),
        f"z_source must be from {nearest:g} to {farthest:g}.": (z_source < nearest)
        | (z_source > farthest),
        "z_lens is missing, and the other lenses have one.": ~has_lens & has_lens.any(),
        f"z_lens must be from {least:g} to {most:g}, and 0.05 or more below z_source.": has_lens
        & ((z_lens < least) | (z_lens > np.minimum(most, z_source - 0.05 + 1e-9))),
        "gamma_ext must be a modulus from 0 to 1, and its error not negative.": (shear < 0)
        | (shear > 1)
        | (shear_error < 0),
    }
    problems = np.select(list(faults.values()), list(faults), "")
    fit = problems == ""
    if assumed := int(np.sum(fit & ~np.isnan(shear) & np.isnan(shear_error))):
        log.warning(
            "%d shears have no gamma_ext_err, so %g is assumed.", assumed, ASSUMED_SHEAR_ERROR
        )
    error = np.maximum(np.nan_to_num(shear_error, nan=ASSUMED_SHEAR_ERROR), prior.shear_errors[0])
    used = fit & ~np.isnan(shear) & (error <= prior.shear_errors[1])
    z_lens, z_source = np.where(fit & has_lens, z_lens, 0.0), np.where(fit, z_source, farthest)
    lenses = replace(
        KnownLenses.at(count, z_lens, z_source),
        shear=np.where(used, shear, np.nan),
        shear_error=np.where(used, error, np.nan),
    )
    if _is_centred(prior, centred_on, bool(has_lens.any())):
        z_centre = np.where(z_lens > 0, z_lens, np.nan)
        implied = geometry.isothermal_dispersion(radius, z_centre, z_source)
        dispersion = np.where(np.isnan(dispersion), implied, dispersion)
        if np.any(odd := (dispersion < DISPERSIONS[0]) | (dispersion > DISPERSIONS[1])):
            log.warning(
                "sigma_v or theta_E: %d are not a galaxy's, of %g to %g km/s, and are not used.",
                *(odd.sum(), *DISPERSIONS),
            )
        dispersion = np.where(odd, np.nan, dispersion)
        lenses = replace(
            lenses, centre=np.full(count, LENS), z_centre=z_centre, dispersion=dispersion
        )
    return lenses, problems.tolist()


def _is_centred(prior: KappaPrior, centred_on: str | None, has_lens: bool) -> bool:
    if centred_on not in (None, "lens", "random"):
        raise ValueError(f"centred_on: must be lens or random, not {centred_on!r}.")
    if prior.lenses is None:
        check_random(centred_on, has_lens)
        return False
    return centred_on == "lens" or (centred_on is None and has_lens)
