"""A family of skies around the default one, wide enough to hold the real one."""

import numpy as np

from .settings import BANDS, SightlineSettings

# Each is drawn uniformly, and independently of the rest. docs/sightlines.md gives their origins.
RANGES = {
    "omega_m": (0.26, 0.34),
    "S_8": (0.74, 0.86),
    "feedback": (0.05, 0.35),
    "infall_power": (0.0, 0.6),
    "stellar_mass_shift": (-0.28, 0.28),
    "stellar_mass_scatter": (0.13, 0.37),
    "ln_satellite_abundance": (-0.8, 0.6),
    "ln_satellite_concentration": (-0.6, 0.6),
    "ln_red_odds": (-0.7, 0.7),
    "dark_fraction": (0.0, 0.2),
    "magnitude_offset": (-0.22, 0.22),
}
_COLOUR_OFFSET = 0.03  # the standard deviation of each band's own offset
_MOST_LOST = 0.35


def draw_sky(base: SightlineSettings, rng: np.random.Generator) -> SightlineSettings:
    """One member of the family, with the redshifts, survey and tracing of `base`."""
    drawn = {name: rng.uniform(*bounds) for name, bounds in RANGES.items()}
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
        "matter": {name: drawn[name] for name in ("feedback", "infall_power")},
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


def describe(settings: SightlineSettings) -> dict[str, float]:
    """The numbers in which members of the family differ, by name."""
    errors = settings.catalog_errors
    return {
        "omega_m": settings.cosmology.omega_m,
        "sigma_8": settings.cosmology.sigma_8,
        **settings.matter.model_dump(),
        "satellite_concentration": settings.relation.satellite_concentration,
        **settings.galaxy_halo.model_dump(),
        **{f"offset_{band}": errors.magnitude_offsets.get(band, 0.0) for band in BANDS},
        "lost_fraction": errors.lost_fraction,
    }
