"""A family of skies around the default one, wide enough to hold the real one."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from .settings import BANDS, Matter, SightlineSettings, _Settings


def rising(values: tuple[float, ...]) -> tuple[float, ...]:
    if list(values) != sorted(values):
        raise ValueError("give the values from the least to the most")
    return values


Triangle = Annotated[tuple[float, float, float], AfterValidator(rising)]


class SkyFamily(_Settings):
    """The least, the likeliest and the most of each, drawn independently from triangular laws.

    Each band also gets an offset of its own, of standard deviation `colour_offset`, and a catalog
    loses up to `most_lost` of its rows. docs/methods.md gives the origin of each range.
    """

    omega_m: Triangle = (0.25, 0.3111, 0.35)
    S_8: Triangle = (0.74, 0.825, 0.91)
    feedback: Triangle = (0.0, 0.03, 0.12)
    puffing: Triangle = (0.0, 0.11, 0.35)
    assembly_bias: Triangle = (-0.05, 0.33, 0.55)
    stellar_mass_shift: Triangle = (-0.38, 0.0, 0.38)
    stellar_mass_scatter: Triangle = (0.06, 0.15, 0.4)
    ln_satellite_abundance: Triangle = (-1.0, 0.0, 0.9)
    ln_satellite_concentration: Triangle = (-0.7, 0.0, 0.7)
    ln_red_odds: Triangle = (-0.8, 0.0, 0.8)
    dark_fraction: Triangle = (0.0, 0.1, 0.25)
    magnitude_offset: Triangle = (-0.3, 0.0, 0.3)
    colour_offset: float = Field(default=0.03, ge=0.0, le=0.15)
    most_lost: float = Field(default=0.35, ge=0.0, le=0.9)


def draw_sky(
    base: SightlineSettings, rng: np.random.Generator, family: SkyFamily | None = None
) -> SightlineSettings:
    """One member of the family, with the redshifts, survey and tracing of `base`."""
    family = family or SkyFamily()
    drawn = {
        name: rng.triangular(*own) if own[0] < own[2] else own[0]
        for name, own in family
        if isinstance(own, tuple)
    }
    omega_m, fiducial = drawn["omega_m"], base.cosmology
    # The microwave background fixes Ωm h³ and Ωb h² far better than either factor.
    h = fiducial.h * (fiducial.omega_m / omega_m) ** (1 / 3)
    offsets = drawn["magnitude_offset"] + rng.normal(0, family.colour_offset, len(BANDS))
    concentration = base.relation.satellite_concentration
    changes = {
        "cosmology": {
            "h": h,
            "omega_m": omega_m,
            "omega_b": fiducial.omega_b * (fiducial.h / h) ** 2,
            "sigma_8": drawn["S_8"] * np.sqrt(0.3 / omega_m),
        },
        "matter": {name: drawn[name] for name in Matter.model_fields},
        "relation": {
            "satellite_concentration": concentration * np.exp(drawn["ln_satellite_concentration"])
        },
        "galaxy_halo": {
            "stellar_mass_shift": drawn["stellar_mass_shift"],
            "stellar_mass_scatter": drawn["stellar_mass_scatter"],
            "satellite_abundance": np.exp(drawn["ln_satellite_abundance"]),
            "red_odds": np.exp(drawn["ln_red_odds"]),
            "dark_fraction": drawn["dark_fraction"],
        },
        "catalog_errors": {
            "magnitude_offsets": dict(zip(BANDS, offsets, strict=True)),
            "lost_fraction": family.most_lost * rng.random() ** 3,  # most lose few
        },
    }
    given = base.model_dump()
    return SightlineSettings(**given | {name: given[name] | changes[name] for name in changes})
