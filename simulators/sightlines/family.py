"""A family of skies around the default one, wide enough to hold the real one."""

import numpy as np

from .settings import BANDS, Matter, SightlineSettings

_DEFAULT = SightlineSettings()
_S_8 = _DEFAULT.cosmology.sigma_8 * np.sqrt(_DEFAULT.cosmology.omega_m / 0.3)

# The least, the likeliest and the most of each, which are drawn independently from triangular
# distributions. docs/methods.md gives the origin of each range.
RANGES = {
    "omega_m": (0.25, _DEFAULT.cosmology.omega_m, 0.35),
    "S_8": (_S_8 - 0.085, _S_8, _S_8 + 0.085),
    "feedback": (0.0, _DEFAULT.matter.feedback, 0.12),
    "puffing": (0.0, _DEFAULT.matter.puffing, 0.35),
    "assembly_bias": (-0.05, _DEFAULT.matter.assembly_bias, 0.55),
    "stellar_mass_shift": (-0.38, 0.0, 0.38),
    "stellar_mass_scatter": (0.06, _DEFAULT.galaxy_halo.stellar_mass_scatter, 0.4),
    "ln_satellite_abundance": (-1.0, 0.0, 0.9),
    "ln_satellite_concentration": (-0.7, 0.0, 0.7),
    "ln_red_odds": (-0.8, 0.0, 0.8),
    "dark_fraction": (0.0, _DEFAULT.galaxy_halo.dark_fraction, 0.25),
    "magnitude_offset": (-0.3, 0.0, 0.3),
}
_COLOUR_OFFSET = 0.03  # the standard deviation of each band's own offset
_MOST_LOST = 0.35


def draw_sky(base: SightlineSettings, rng: np.random.Generator) -> SightlineSettings:
    """One member of the family, with the redshifts, survey and tracing of `base`."""
    drawn = {name: rng.triangular(*bounds) for name, bounds in RANGES.items()}
    omega_m, fiducial = drawn["omega_m"], base.cosmology
    # The microwave background fixes Ωm h³ and Ωb h² far better than either factor.
    h = fiducial.h * (fiducial.omega_m / omega_m) ** (1 / 3)
    offsets = drawn["magnitude_offset"] + rng.normal(0, _COLOUR_OFFSET, len(BANDS))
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
            "lost_fraction": _MOST_LOST * rng.random() ** 3,  # most catalogs lose few rows
        },
    }
    given = base.model_dump()
    return SightlineSettings(**given | {name: given[name] | changes[name] for name in changes})
