"""What is known of each lens beside its field."""

import logging
from dataclasses import dataclass

import numpy as np

from sbilens.sightlines.kappa import geometry
from sbilens.sightlines.kappa.part import KappaPrior

log = logging.getLogger(__name__)

ASSUMED_SHEAR_ERROR = 0.03  # lens models' shears hold about this much that is not external


@dataclass(frozen=True)
class KnownLenses:
    """What is known of N lenses, each (N,). `z_lens` 0 asks for kappa_s; NaN is no shear."""

    z_lens: np.ndarray
    z_source: np.ndarray
    shear: np.ndarray
    shear_error: np.ndarray

    @classmethod
    def at(cls, count: int, z_lens: float, z_source: float) -> "KnownLenses":
        """KnownLenses of one pair of redshifts, and no shear."""
        return cls(*(np.full(count, value) for value in (z_lens, z_source, np.nan, np.nan)))

    def take(self, rows: np.ndarray | slice) -> "KnownLenses":
        return KnownLenses(*(values[rows] for values in vars(self).values()))

    @property
    def scale(self) -> np.ndarray:
        return geometry.kappa_scale(self.z_lens, self.z_source)


def checked_lenses(
    prior: KappaPrior,
    z_lens: np.ndarray,
    z_source: np.ndarray,
    shear: np.ndarray,
    shear_error: np.ndarray,
) -> tuple[KnownLenses, list[str]]:
    """KnownLenses that the network can take, and for each "" or why it had to be replaced."""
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
    lenses = KnownLenses(
        np.where(fit & has_lens, z_lens, 0.0),
        np.where(fit, z_source, farthest),
        np.where(used, shear, np.nan),
        np.where(used, error, np.nan),
    )
    return lenses, problems.tolist()
