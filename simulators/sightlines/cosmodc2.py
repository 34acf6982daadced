"""CosmoDC2's files as released, read as its own reader (GCRCatalogs) reads them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from .settings import BANDS

GROUP = "galaxyProperties"
MAGNIFICATION = "magnification"
NATIVE_NAMES = {
    "redshift_true": "redshiftHubble",
    "halo_mass": "hostHaloMass",
    "is_central": "isCentral",
    "stellar_mass": "totalMassStellar",
    "shear_1": "shear1",
    "shear_2": "shear2",
    **{f"mag_{band}_lsst": f"magnitude:LSST_{band}:observed:dustAtlas" for band in BANDS},
}

_HUBBLE = 0.71
_SLICES = ("z_0_1", "z_1_2", "z_2_3")


def folded(name: str) -> str:
    """A column's name without letter case, or the groups that CosmoDC2 keeps it in."""
    return re.sub(rf"^/?({GROUP.lower()}/)?(lsst_filters/)?", "", name.strip().lower())


def native_keys(chosen: Mapping[str, str]) -> list[str]:
    """The columns that were found under their native names, and so in their native units."""
    return [
        key for key, name in NATIVE_NAMES.items() if folded(chosen.get(key, "")) == name.lower()
    ]


def converted(batch: dict[str, np.ndarray], native: Sequence[str]) -> dict[str, np.ndarray]:
    """Native masses are in M☉/h, native magnitudes are unlensed, and `shear2` has x east."""
    magnification = batch.pop(MAGNIFICATION, np.ones(1))
    # The files hold 0 where the magnification is unknown.
    brightening = 2.5 * np.log10(np.where(magnification > 0, magnification, 1))
    for key in native:
        if key == "halo_mass":
            batch[key] = batch[key] / _HUBBLE
        elif key == "shear_2":
            batch[key] = -batch[key]
        elif key.startswith("mag_"):
            batch[key] = batch[key] - brightening
    return batch


def check_slices(files: Sequence[Path]) -> None:
    """Refuse released files of which a whole slice of redshift was forgotten."""
    matches = [re.match(r"(z_\d_\d)\.step_all\.healpix_\d+", file.name) for file in files]
    found = {match[1] for match in matches if match}
    if found and (missing := [name for name in _SLICES if name not in found]):
        raise ValueError(
            f"light_cone.files: has none of CosmoDC2's {missing[0]} files. Add them: galaxies "
            "behind the source are counted too."
        )
