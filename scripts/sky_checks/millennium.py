"""κ given counts, and given shear, beside published tables from the Millennium simulation.

No fit reads these tables, so they test the sky.
"""

from pathlib import Path

import numpy as np

from sbilens.simulators.sightlines.lightcone import cut_catalogs, lensing
from sbilens.simulators.sightlines.settings import SightlineSettings, Survey
from sbilens.simulators.sightlines.sky import BuiltInSky

_SL2S = Survey(depth=24, aperture=120, inner_mask=5)
_COUNT_WINDOW = 0.05  # the width of the Gaussian that matches relative counts
_WGD2038_SOURCE = 0.777
_WIDEST_SHEAR = 0.08  # rarer ones need far more sightlines
_PERCENTILES = (16, 50, 84)


def _table(reference: Path, name: str) -> np.ndarray:
    return np.genfromtxt(reference / "kappa" / name, delimiter=",", names=True)


def _published(table: np.ndarray) -> np.ndarray:
    return np.column_stack([table[f"p{q}"] for q in _PERCENTILES])


def by_counts(
    settings: SightlineSettings, reference: Path, *, patches: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """SL2S lenses' relative counts, then our κ_s percentiles and Millennium's, (lenses, 3).

    As in Wells et al. (2024), counts are of galaxies in front of the source, over their median.
    """
    table = _table(reference, "sl2s_wells2024.csv")
    changes = {"source_redshift": table["z_source"].max(), "survey": _SL2S}
    sky, counts, kappa = BuiltInSky(settings.model_copy(update=changes), seed=seed), [], []
    for patch in map(sky.open, range(patches)):
        x, y, north, *_ = patch.sites(0, 25)
        found = cut_catalogs(patch.galaxies(x, y), x, y, north, sky.settings).within(_SL2S)
        in_front = np.asarray(found.redshift) < table["z_source"][:, None]
        counts.append(np.add.reduceat(in_front, found.offsets[:-1], axis=1, dtype=int))
        x, y, z = (a.ravel() for a in np.broadcast_arrays(x, y, table["z_source"][:, None]))
        sites = patch.sites_at(x, y, z_lens=0.0, z_source=z)
        kappa.append(lensing(sky, patch, sites)["kappa_s"].reshape(len(table), -1))
    relative = np.hstack(counts) / np.median(np.hstack(counts), axis=1, keepdims=True)
    weights = np.exp(-(((relative - table["zeta_N"][:, None]) / _COUNT_WINDOW) ** 2) / 2)
    ours = np.percentile(np.hstack(kappa), _PERCENTILES, 1, weights=weights, method="inverted_cdf")
    return table["zeta_N"], ours.T, _published(table)


def by_shear(
    settings: SightlineSettings, reference: Path, *, patches: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shears, then our κ_s percentiles and Millennium's for WGD 2038-4008, (shears, 3).

    Millennium's sightlines also match that field's counts, which the table does not give.
    """
    table = _table(reference, "wgd2038_by_shear.csv")
    table = table[table["shear"] <= _WIDEST_SHEAR]
    sky = BuiltInSky(settings.model_copy(update={"source_redshift": _WGD2038_SOURCE}), seed=seed)
    parts = [lensing(sky, patch, patch.sites(0, 500)) for patch in map(sky.open, range(patches))]
    kappa, gamma1, gamma2 = np.hstack([list(part.values()) for part in parts])
    near = np.abs(np.hypot(gamma1, gamma2) - table["shear"][:, None]) < 0.005
    ours = [np.percentile(kappa[row], _PERCENTILES) if row.any() else [np.nan] * 3 for row in near]
    return table["shear"], np.array(ours), _published(table)
