"""One patch of the simulated sky, as the catalog and pointings that an observer would have."""

from pathlib import Path

import numpy as np
import pandas

from sbilens.simulators.sightlines.lightcone import cut_members, lensing
from sbilens.simulators.sightlines.photometry import observe
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE
from sbilens.simulators.sightlines.tangent import TangentPlane

SKY = SightlineSettings.model_validate({"survey": {"bands": "gri", "depth": 24, "aperture": 120}})
CENTRE = (150.0, 2.0)  # degrees
# Where each lens lies, as a share of the patch's side, and its two redshifts.
LENSES = np.array(
    [[0.2, 0.2, 0.3, 0.9], [0.2, 0.8, 0.5, 1.3], [0.8, 0.2, 0.6, 1.7], [0.8, 0.8, 0.7, 2.0]]
)


def write_example_fields(catalog: Path, pointings: Path, seed: int) -> dict[str, float]:
    """Write both as CSV, and return each lens's true κ_ext by name."""
    sky, plane, middle = BuiltInSky(SKY, seed=seed), TangentPlane(*CENTRE), PATCH_SIDE / 2
    patch = sky.open(0)
    whole, centre = SKY.survey.model_copy(update={"aperture": PATCH_SIDE}), np.array([middle])
    truth, _ = cut_members(patch.all_galaxies(), centre, centre, np.zeros(1), whole)
    seen = observe(truth, [0], stored_bands=whole.bands, survey=whole, seed=seed)
    ra, dec = plane.to_sky(seen.x.astype(float), seen.y.astype(float))
    magnitudes = np.where(np.isfinite(seen.magnitudes), seen.magnitudes, 99).round(3)
    columns = {
        "ra": ra.round(7),
        "dec": dec.round(7),
        **dict(zip("gri", magnitudes.T, strict=True)),
    }
    pandas.DataFrame(columns).to_csv(catalog, index=False)

    (x, y), (z_lens, z_source) = PATCH_SIDE * LENSES.T[:2], LENSES.T[2:]
    names = [f"field{number + 1}" for number in range(len(LENSES))]
    ra, dec = plane.to_sky(x - middle, y - middle)
    columns = {"ra": ra.round(7), "dec": dec.round(7), "z_lens": z_lens, "z_source": z_source}
    pandas.DataFrame({"name": names} | columns).to_csv(pointings, index=False)
    sites = patch.sites_at(x, y, z_lens=z_lens, z_source=z_source)
    return dict(zip(names, lensing(sky, patch, sites)["kappa_ext"].tolist(), strict=True))
