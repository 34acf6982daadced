"""What a user tells the readers that the files themselves do not say."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

MASK_MEANINGS = ("bad", "good", "ignore")
CENTRES = ("lens", "random")
CATALOG_OPTIONS = (
    *("center", "pointings", "z_lens", "z_source", "columns", "drop"),
    *("controls", "footprint", "modelled", "depth", "aperture", "zero_point", "bands"),
    *("save_controls", "centred_on"),
)
SURVEY_FROM_OPTIONS = ("columns", "drop", "zero_point", "depth", "bands")
IMAGE_OPTIONS = (
    *("manifest", "center", "pixel_scale", "zero_point"),
    *("orientation", "bands", "mask", "fit"),
)
COLUMN_KEYS = ("ra", "dec", *"ugrizy", *(f"{band}_err" for band in "ugrizy"), "extinction", "star")
_SPELLINGS = {"columns": "--column", "fit": "--no-fit"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is the command-line option of the same name; `columns` is `--column`.

    Catalogs:
        center: one field's position, in degrees or sexagesimal.
        pointings: a table of name, ra, dec, z_lens and z_source, in place of `center`.
        z_lens, z_source: the redshifts of every field.
        centred_on: whether fields are on a `lens` or in a `random` direction. By default they are
            on a lens where z_lens is known.
        controls: a table of ra and dec: random places in the same catalogs. Or saved controls.
        save_controls: an HDF5 file to write the control fields to, for other runs' `controls`.
        footprint: the covered sky, as a HEALPix or HealSparse map, a MOC or a table of randoms.
        modelled: a comparison such as `in_model==1`, met by the galaxies of the lens model.
        depth: the AB magnitude to which the catalog is complete.
        aperture: the radius of a field, in arcsec.
        zero_point: the AB magnitude of a flux of 1.
        bands: the bands to use, where not all that are present.
        columns: the user's column for `ra`, `dec`, a band (`g`) or its error (`g_err`).
        drop: comparisons such as `class<0`; a row that meets any of them is left out.

    Images, where an option outranks a header:
        manifest: a table of each object's name, image, noise, psf, mask and band.
        pixel_scale: arcsec.
        zero_point: the AB magnitude of a pixel value of 1.
        orientation: degrees east of north of the +y axis, with east to the left of north.
        bands: the bands of a file's planes or HDUs, in order, as `g,r,i`.
        mask: whether a mask file's nonzero pixels are `bad` or `good`, or `ignore`.
        center: where to cut an image that has a WCS, in place of its middle.
        fit: whether to refine each lens by a fit to its pixels; false is `--no-fit`.
        lenses: a table of name, z_lens and z_source, and whatever else is known of each lens.
        fix: the parameters to hold in every lens, as `{"slope": 2}`.
    """

    center: str | None = None
    pointings: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    drop: Sequence[str] = ()
    pixel_scale: float | None = None
    zero_point: float | None = None
    orientation: float | None = None
    bands: str | None = None
    mask: str | None = None
    manifest: Path | None = None
    fit: bool = True
    lenses: Path | None = None
    fix: Mapping[str, float] = field(default_factory=dict)
    z_lens: float | None = None
    z_source: float | None = None
    centred_on: str | None = None
    controls: Path | None = None
    save_controls: Path | None = None
    footprint: Path | None = None
    modelled: str | None = None
    depth: float | None = None
    aperture: float | None = None

    def __post_init__(self) -> None:
        if self.center is not None and self.pointings is not None:
            raise ValueError("--center and --pointings: give one of them, not both.")
        if unknown := [key for key in self.columns if key.lower() not in COLUMN_KEYS]:
            raise ValueError(f"--column {unknown[0]}=...: must be one of {', '.join(COLUMN_KEYS)}.")
        if self.pixel_scale is not None and not 1e-3 <= self.pixel_scale <= 60:
            raise ValueError(
                f"--pixel-scale: must be in arcsec, from 0.001 to 60, not {self.pixel_scale}."
            )
        if self.zero_point is not None and not -10 <= self.zero_point <= 50:
            raise ValueError(
                f"--zero-point: must be an AB magnitude, from -10 to 50, not {self.zero_point}."
            )
        if self.orientation is not None and not math.isfinite(self.orientation):
            raise ValueError(f"--orientation: must be in degrees, not {self.orientation}.")
        if self.mask is not None and self.mask not in MASK_MEANINGS:
            raise ValueError(f"--mask: must be one of {MASK_MEANINGS}, not {self.mask!r}.")
        if self.centred_on is not None and self.centred_on not in CENTRES:
            raise ValueError(f"--centred-on: must be lens or random, not {self.centred_on!r}.")
        for name, what, low, high in (
            ("z_lens", "a redshift", 0.001, 20),
            ("z_source", "a redshift", 0.001, 20),
            ("depth", "an AB magnitude", 10, 35),
            ("aperture", "a radius in arcsec", 5, 3600),
        ):
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise ValueError(f"{_spelled(name)}: must be {what}, not {value}.")
        if self.z_lens and self.z_source and self.z_source <= self.z_lens:
            raise ValueError("--z-source: must be greater than --z-lens.")
        names = self.band_names
        if self.bands is not None and (not names or len(set(names)) < len(names)):
            raise ValueError(f"--bands: name each band once, as in g,r,i, not {self.bands!r}.")

    @property
    def mapping(self) -> dict[str, str]:
        """`columns`, with its keys in lower case."""
        return {key.lower(): column for key, column in self.columns.items()}

    @property
    def band_names(self) -> list[str]:
        return (self.bands or "").replace(",", " ").split()

    @property
    def catalog_bands(self) -> list[str]:
        """`bands` as letters, whether written `g,r,i` or `gri`."""
        return list("".join(self.band_names).lower())

    def refuse_others(self, honoured: Collection[str], reader: str) -> None:
        """Raise if an option outside `honoured` is set. `reader` reads as in "for catalogs"."""
        unset = ReadOptions()
        for name in (entry.name for entry in fields(self)):
            value, default = getattr(self, name), getattr(unset, name)
            if name not in honoured and value != default and value not in ([], (), {}):
                raise ValueError(f"{_spelled(name)}: has no effect for {reader}. Leave it out.")


def _spelled(name: str) -> str:
    return _SPELLINGS.get(name, "--" + name.replace("_", "-"))
