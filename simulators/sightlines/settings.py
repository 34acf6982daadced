"""What a set of sightlines is made from. Importing this loads only pydantic."""

from collections.abc import Container
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from .format_1 import FORMAT_1_SKY

BANDS = ("u", "g", "r", "i", "z", "y")
MAX_REDSHIFT = 4.0

Label = Literal["kappa_s", "kappa_d", "kappa_ds", "kappa_ext"]
Role = Literal["train", "validation", "test"]


def selection_band(bands: Container[str]) -> str:
    """The band in which the depth is cut: i, or r where there is no i."""
    return "i" if "i" in bands else "r"


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Survey(_Settings):
    """How the galaxies around a sightline are observed.

    `depth` is the cut on the observed magnitude in `selection_band`. `aperture` and `inner_mask`
    are radii in arcsec. `limiting_magnitudes` replaces LSST's five-year 5-sigma depths, by band.
    """

    bands: tuple[str, ...] = BANDS
    depth: float = Field(default=25.3, ge=18.0, le=27.0)
    aperture: float = Field(default=60.0, ge=5.0, le=180.0)
    inner_mask: float = Field(default=0.0, ge=0.0)
    limiting_magnitudes: dict[str, Annotated[float, Field(ge=18.0, le=32.0)]] | None = None

    @property
    def selection_band(self) -> str:
        return selection_band(self.bands)

    @field_validator("bands", mode="before")
    @classmethod
    def _split_letters(cls, bands: object) -> object:
        return tuple(bands) if isinstance(bands, str) else bands

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.bands)) != len(self.bands) or not set(self.bands) <= set(BANDS):
            raise ValueError(f"bands is {list(self.bands)}; list some of {list(BANDS)}, each once")
        if self.selection_band not in self.bands:
            raise ValueError("bands lacks i and r, on one of which the depth is cut; add either")
        if self.inner_mask >= self.aperture:
            raise ValueError("inner_mask hides the whole aperture; make it the smaller of the two")
        limits = self.limiting_magnitudes or {}
        if unknown := sorted(set(limits) - set(self.bands)):
            raise ValueError(f"limiting_magnitudes names {unknown}; give only those in bands")
        return self


class KappaDistribution(_Settings):
    """The Gaussian to which sightlines are subsampled."""

    mean: float = Field(default=0.01, ge=-0.2, le=0.5)
    std: float = Field(default=0.04, ge=0.001, le=0.5)

    def __init__(self, mean: float = 0.01, std: float = 0.04, **unknown: object) -> None:
        BaseModel.__init__(self, mean=mean, std=std, **unknown)


class SkyCosmology(_Settings):
    """Flat ΛCDM. The defaults are those of Planck 2018."""

    h: float = Field(default=0.6766, ge=0.5, le=0.9)
    omega_m: float = Field(default=0.3111, ge=0.15, le=0.5)
    omega_b: float = Field(default=0.049, ge=0.02, le=0.07)
    sigma_8: float = Field(default=0.8102, ge=0.5, le=1.1)
    n_s: float = Field(default=0.9665, ge=0.8, le=1.1)


WMAP7 = SkyCosmology(h=0.71, omega_m=0.2648, omega_b=0.0448, sigma_8=0.8, n_s=0.963)
"""The cosmology of CosmoDC2."""


class Matter(_Settings):
    """How the built-in sky's halos depart from gravity-only ones, as scripts/fit_sky.py fits it.

    Expelled gas takes the share `feedback` of a group's mass, and `puffing` of its concentration.
    Halos below 3e12 solar masses cluster more than their mass implies, by `assembly_bias` at z ≥ 1.
    """

    feedback: float = Field(default=0.03, ge=0.0, le=0.5)
    puffing: float = Field(default=0.11, ge=0.0, le=0.6)
    assembly_bias: float = Field(default=0.33, ge=-0.3, le=1.0)


_AtKnots = Annotated[
    tuple[Annotated[float, Field(ge=-24, le=-16)], ...], Field(min_length=8, max_length=8)
]
_MagnitudeSlope = Annotated[float, Field(ge=0.5, le=4.0)]


class Relation(_Settings):
    """The galaxy-halo connection as scripts/fit_sky.py fits it. `GalaxyHalo` departs from this.

    The offsets change the Moster relation's height and pivot mass (dex), and its slope for massive
    halos. A host has `subhalo_amplitude` (1 + z)^`subhalo_evolution` μ^-`subhalo_slope` subhalos
    above a share μ of its mass. They follow an NFW profile out to `satellite_reach` r200c.
    Halos above 10^`quenching_mass` turn the given shares of their satellites and centrals red.
    The magnitudes are i, less the distance modulus, of 1e10 solar masses of stars at the redshifts
    `galaxies.KNOTS`, with slopes in magnitudes per dex. Blue dwarfs, below 1e9 solar masses, have
    their own slopes at z = 0 and z ≥ 1.
    """

    height_offset: float = Field(default=-0.02, ge=-1.0, le=1.0)
    pivot_offset: float = Field(default=0.14, ge=-1.0, le=1.0)
    massive_slope_offset: float = Field(default=0.16, ge=-0.4, le=0.35)
    subhalo_amplitude: float = Field(default=0.06, ge=0.0, le=0.5)
    subhalo_evolution: float = Field(default=0.48, ge=-2.0, le=2.0)
    subhalo_slope: float = Field(default=1.0, ge=0.5, le=1.2)
    satellite_concentration: float = Field(default=4.99, ge=0.3, le=15.0)
    satellite_reach: float = Field(default=2.0, ge=0.5, le=3.0)
    quenching_mass: float = Field(default=13.0, ge=11.0, le=15.0)
    satellite_quenching: float = Field(default=0.76, ge=0.0, le=1.0)
    central_quenching: float = Field(default=0.53, ge=0.0, le=1.0)
    red_magnitudes: _AtKnots = (-20.46, -20.48, -20.62, -20.24, -19.32, -18.96, -18.9, -18.9)
    blue_magnitudes: _AtKnots = (-19.44, -20.14, -20.53, -21.32, -21.25, -20.94, -20.75, -20.79)
    red_slope: _MagnitudeSlope = 2.28
    blue_slope: _MagnitudeSlope = 1.56
    dwarf_slopes: tuple[_MagnitudeSlope, _MagnitudeSlope] = (2.32, 1.23)


class GalaxyHalo(_Settings):
    """How the built-in sky puts galaxies in its halos. None of these changes κ.

    The shift and scatter are in dex at fixed halo mass. `satellite_abundance` and `red_odds`
    multiply the fitted number of satellites and the odds that a galaxy is red. `dark_fraction` of
    the halos below 1e12 solar masses have no central galaxy.
    """

    stellar_mass_shift: float = Field(default=0.0, ge=-0.5, le=0.5)
    stellar_mass_scatter: float = Field(default=0.15, ge=0.0, le=0.6)
    satellite_abundance: float = Field(default=1.0, ge=0.0, le=3.0)
    red_odds: float = Field(default=1.0, ge=0.01, le=100.0)
    dark_fraction: float = Field(default=0.1, ge=0.0, le=1.0)


class CatalogErrors(_Settings):
    """Faults of a catalog that its user does not know of. Neither changes κ.

    `magnitude_offsets` are added to each band's magnitudes; one number stands for every band.
    `lost_fraction` of the galaxies are missing, at random.
    """

    magnitude_offsets: dict[str, Annotated[float, Field(ge=-1.0, le=1.0)]] = {}
    lost_fraction: float = Field(default=0.0, ge=0.0, le=0.9)

    def __hash__(self) -> int:
        return hash((frozenset(self.magnitude_offsets.items()), self.lost_fraction))

    @field_validator("magnitude_offsets", mode="before")
    @classmethod
    def _name_bands(cls, offsets: object) -> object:
        if not isinstance(offsets, dict):
            return dict.fromkeys(BANDS, offsets)
        if unknown := [band for band in offsets if band not in BANDS]:
            raise ValueError(f"names {unknown}; give only bands of {list(BANDS)}")
        return offsets


class ExternalCone(_Settings):
    """A light cone on disk, with one row per galaxy.

    `files` are paths, folders or glob patterns. `columns` maps CosmoDC2's column names to the
    files' own. `halo_mass` times `mass_factor` is M200c in solar masses. Sightlines end on the
    galaxies within `source_window` of the source redshift, and take their coarse convergence.
    """

    files: tuple[str, ...] = Field(min_length=1)
    columns: dict[str, str] = {}
    mass_factor: float = Field(default=0.85, gt=0.0)
    source_window: float = Field(default=0.05, gt=0.0, le=0.2)

    @field_validator("files", mode="before")
    @classmethod
    def _accept_one(cls, files: object) -> object:
        return [str(file) for file in (files if isinstance(files, list | tuple) else [files])]


class SightlineSettings(_Settings):
    """Everything but the seed that decides a set of sightlines.

    `kappa` is None for the sky's natural distribution, and `light_cone` None for the built-in sky.
    Halos above `min_halo_mass` (M200c, solar masses) within `halo_aperture` (arcsec) are traced.
    """

    source_redshift: float = Field(default=2.0, ge=0.2, le=MAX_REDSHIFT)
    lens_redshift: float | None = Field(default=None, ge=0.05)
    label: Label | None = None
    survey: Survey = Survey()
    kappa: KappaDistribution | None = KappaDistribution(0.01, 0.04)
    halo_aperture: float = Field(default=90.0, ge=30.0, le=180.0)
    min_halo_mass: float = Field(default=1e11, ge=1e10, le=1e13)
    cosmology: SkyCosmology = SkyCosmology()
    matter: Matter = Matter()
    relation: Relation = Relation()
    galaxy_halo: GalaxyHalo = GalaxyHalo()
    catalog_errors: CatalogErrors = CatalogErrors()
    light_cone: ExternalCone | None = None

    @property
    def label_name(self) -> str:
        """The convergence that is stored as `kappa`."""
        return self.label or ("kappa_s" if self.lens_redshift is None else "kappa_ext")

    @property
    def cone_radius(self) -> float:
        """The radius in arcsec of all the sky that one sightline uses."""
        return max(self.halo_aperture, self.survey.aperture)

    @model_validator(mode="before")
    @classmethod
    def _default_to_cosmodc2(cls, given: object) -> object:
        """An external cone's halos are those of CosmoDC2's cosmology, unless another is given."""
        if isinstance(given, dict) and given.get("light_cone") is not None:
            cosmology = given.get("cosmology", {})
            if isinstance(cosmology, dict):
                return given | {"cosmology": WMAP7.model_dump() | cosmology}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.lens_redshift is None:
            if self.label_name != "kappa_s":
                raise ValueError(f"label {self.label} needs a lens; set lens_redshift")
        elif self.lens_redshift > self.source_redshift - 0.05:
            raise ValueError("lens_redshift must be at least 0.05 below source_redshift")
        if self.light_cone is not None:
            if self.lens_redshift is not None:
                raise ValueError(
                    "an external light_cone holds no convergence from the lens to the source; "
                    "remove lens_redshift or use the built-in sky"
                )
            for name in ("matter", "relation", "galaxy_halo", "catalog_errors"):
                if getattr(self, name) != type(self).model_fields[name].default:
                    raise ValueError(f"an external light_cone has its own galaxies; remove {name}")
        return self


def _with_format_1_sky(stored: object) -> object:
    if not isinstance(stored, dict):
        return stored
    if stored.get("light_cone") is not None:  # its galaxy_halo held the defaults, and did nothing
        return stored | {"galaxy_halo": GalaxyHalo()}
    return FORMAT_1_SKY | stored


StoredSettings = Annotated[SightlineSettings, BeforeValidator(_with_format_1_sky)]
"""Settings read from a data set or a model card, where what is absent is not today's default."""

# Park et al. Table 2.
TEST_SETS: dict[str, KappaDistribution] = {
    "A": KappaDistribution(0.01, 0.04),
    "B1": KappaDistribution(-0.02, 0.02),
    "B2": KappaDistribution(0.0, 0.02),
    "B3": KappaDistribution(0.04, 0.02),
    "C1": KappaDistribution(-0.04, 0.005),
    "C2": KappaDistribution(0.0, 0.005),
    "C3": KappaDistribution(0.04, 0.005),
    "C4": KappaDistribution(0.08, 0.005),
}
