"""What a set of sightlines is made from. Importing this loads only pydantic."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

BANDS = ("u", "g", "r", "i", "z", "y")
MAX_REDSHIFT = 3.0

Label = Literal["kappa_s", "kappa_d", "kappa_ds", "kappa_ext"]
Role = Literal["train", "validation", "test"]


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Survey(_Settings):
    """How the galaxies around a sightline are observed.

    `depth` is the cut on the observed i magnitude. `aperture` and `inner_mask` are radii in arcsec.
    `limiting_magnitudes` replaces LSST's five-year 5-sigma depths, band by band.
    """

    bands: tuple[str, ...] = BANDS
    depth: float = Field(default=25.3, ge=18.0, le=27.0)
    aperture: float = Field(default=60.0, ge=5.0, le=180.0)
    inner_mask: float = Field(default=0.0, ge=0.0)
    limiting_magnitudes: dict[str, Annotated[float, Field(ge=18.0, le=32.0)]] | None = None

    @field_validator("bands", mode="before")
    @classmethod
    def _split_letters(cls, bands: object) -> object:
        return tuple(bands) if isinstance(bands, str) else bands

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.bands)) != len(self.bands) or not set(self.bands) <= set(BANDS):
            raise ValueError(f"bands is {list(self.bands)}; list some of {list(BANDS)}, each once")
        if "i" not in self.bands:
            raise ValueError("bands lacks i, on which the depth is cut; add it")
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


class Cosmology(_Settings):
    """Flat ΛCDM. The defaults are the WMAP7 values of CosmoDC2."""

    h: float = Field(default=0.71, ge=0.5, le=0.9)
    omega_m: float = Field(default=0.2648, ge=0.15, le=0.5)
    omega_b: float = Field(default=0.0448, ge=0.02, le=0.07)
    sigma_8: float = Field(default=0.8, ge=0.5, le=1.1)
    n_s: float = Field(default=0.963, ge=0.8, le=1.1)


class GalaxyHalo(_Settings):
    """How the built-in sky puts galaxies in its halos. None of these changes κ.

    The shift and scatter are in dex at fixed halo mass. `satellite_abundance` and `red_odds`
    multiply the default number of satellites and the odds that a galaxy is red. `dark_fraction` of
    the halos below 1e12 solar masses have no central galaxy.
    """

    stellar_mass_shift: float = Field(default=0.0, ge=-0.5, le=0.5)
    stellar_mass_scatter: float = Field(default=0.25, ge=0.0, le=0.6)
    satellite_abundance: float = Field(default=1.0, ge=0.0, le=3.0)
    red_odds: float = Field(default=1.0, ge=0.01, le=100.0)
    dark_fraction: float = Field(default=0.1, ge=0.0, le=1.0)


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
    cosmology: Cosmology = Cosmology()
    galaxy_halo: GalaxyHalo = GalaxyHalo()
    light_cone: ExternalCone | None = None

    @property
    def label_name(self) -> str:
        """The convergence that is stored as `kappa`."""
        return self.label or ("kappa_s" if self.lens_redshift is None else "kappa_ext")

    @property
    def cone_radius(self) -> float:
        """The radius in arcsec of all the sky that one sightline uses."""
        return max(self.halo_aperture, self.survey.aperture)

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
            if self.galaxy_halo != GalaxyHalo():
                raise ValueError("an external light_cone has its own galaxies; remove galaxy_halo")
        return self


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
