"""What a user tells the readers that the files themselves do not say."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

MASK_MEANINGS = ("bad", "good", "ignore")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is the command-line option of the same name; `columns` is `--column`.

    Catalogs:
        center: one field's position, in degrees or sexagesimal.
        pointings: a table of name, ra and dec, in place of `center`.
        columns: the user's column for `ra`, `dec`, a band (`g`) or its error (`g_err`).
        drop: comparisons such as `class<0`; a row that meets any of them is left out.

    Images, where the first three serve only files whose headers lack them:
        pixel_scale: arcsec.
        zero_point: the AB magnitude of a pixel value of 1.
        orientation: degrees east of north of the +y axis, with east to the left of north.
        bands: the bands of a file's planes or HDUs, in order, as `g,r,i`.
        mask: whether a mask file's nonzero pixels are `bad` or `good`, or `ignore`.
        center: where to cut an image that has a WCS, in place of its middle.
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

    def __post_init__(self) -> None:
        if self.center is not None and self.pointings is not None:
            raise ValueError("--center and --pointings: give one of them, not both.")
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
        names = self.band_names
        if self.bands is not None and (not names or len(set(names)) < len(names)):
            raise ValueError(f"--bands: name each band once, as in g,r,i, not {self.bands!r}.")

    @property
    def band_names(self) -> list[str]:
        return (self.bands or "").replace(",", " ").split()
