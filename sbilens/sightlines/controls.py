"""Control fields: how much sky they sample, and how to get them for a simulated set."""

import logging
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

from sbilens.observations.sky import unit_vectors
from sbilens.runtime.seeds import derive_seed
from sbilens.simulators.sightlines.photometry import Catalogs, observe
from sbilens.simulators.sightlines.settings import SightlineSettings, Survey

log = logging.getLogger(__name__)

LEAST_CONTROLS = 100
# Neighbouring fields are correlated, so the error falls more slowly than the root of the area.
AREA_POWER = 0.35
SIMULATED_PATCHES, SIMULATED_PER_PATCH = 400, 16

_LEAST_FIELDS = 10  # fewer cannot tell a survey's excess from clusters
_TYPICAL_CORRELATION = 0.8  # of a posterior mean with κ
_ARCMIN_PER_RADIAN = 10800 / np.pi
_SEPARATIONS = np.geomspace(0.1, 3000, 90)  # arcmin
_MOST_PAIRED = 1500
_CELL = 0.2  # degrees
_PATCH_AREA, _WITHIN_PATCH = 0.09, 7.0  # deg², and the typical separation in arcmin


@dataclass(frozen=True)
class Sampling:
    """Where `count` controls lie: the `area` that they span in deg², and their separations.

    `pairs` is the share of all pairs at each of a fixed set of separations.
    """

    count: int
    area: float
    pairs: np.ndarray

    @classmethod
    def on_sky(cls, ra: np.ndarray, dec: np.ndarray) -> "Sampling":
        order = np.lexsort((ra, dec))
        some = np.random.default_rng(0).permutation(order)[:_MOST_PAIRED]
        chords = _ARCMIN_PER_RADIAN * pdist(unit_vectors(ra[some], dec[some]))
        row = np.floor(dec / _CELL)
        column = np.floor(ra * np.cos(np.radians((row + 0.5) * _CELL)) / _CELL)
        area = len(np.unique(row + 1j * column)) * _CELL**2
        return cls(len(ra), area, _binned(chords) / len(chords))

    @classmethod
    def in_patches(cls, patches: int, count: int) -> "Sampling":
        """Controls that are shared evenly among independent patches of the built-in sky."""
        return cls(count, patches * _PATCH_AREA, _binned(np.array([_WITHIN_PATCH])) / patches)

    def independent_fields(self, z_source: np.ndarray | float) -> np.ndarray:
        """How many independent fields would give as good a mean as these correlated ones.

        The correlation of κ is a fit to Limber's equation under Planck's cosmology: within 40% of
        the linear one from 15′ to 2°, and above it at smaller angles, as halos make it.
        """
        angle = np.sqrt(np.asarray(z_source)[..., None] / 2) * _SEPARATIONS
        return 1 / (1 / self.count + (np.exp(-angle / 120) / (1 + angle)) @ self.pairs)


def _binned(separations: np.ndarray) -> np.ndarray:
    edges = np.sqrt(_SEPARATIONS[1:] * _SEPARATIONS[:-1])
    return np.bincount(np.searchsorted(edges, separations), minlength=len(_SEPARATIONS))


def check_enough(count: int, origin: object) -> None:
    if count < LEAST_CONTROLS:
        raise ValueError(
            f"{origin}: has {count} usable controls, and κ's zero point needs {LEAST_CONTROLS}. "
            "Give more, or leave them out."
        )


def check_random(centred_on: str | None, has_lens: bool) -> None:
    """For a model that was trained on random directions alone."""
    problem = "this model knows only random directions, and takes a lens's own group for more κ"
    if centred_on == "lens":
        raise ValueError(f"--centred-on lens: {problem}. Use the built-in kappa model.")
    if centred_on is None and has_lens:
        log.warning("z_lens: %s. Use the built-in kappa model for real lenses.", problem)


def unlike_any_sky(relative_count: np.ndarray, galaxies: int, trusted: tuple[float, float]) -> str:
    """Why fields with so many `galaxies` in all cannot do without controls, or ""."""
    ratio = float(relative_count.mean())
    least = trusted[0] * galaxies / max(ratio, 1e-9)
    too_few = galaxies < least - 3 * np.sqrt(least)
    if not too_few and (ratio <= trusted[1] or len(relative_count) < _LEAST_FIELDS):
        return ""
    cause = "lost rows or faint magnitudes" if ratio < 1 else "stars or bright magnitudes"
    return (
        f"its fields hold {ratio:.2f} times the average sky's galaxies, which {cause} can cause. "
        "Without controls that cannot be told from κ. Give --controls or a wider catalog."
    )


def one_square_degree_error(z_source: float, width: float) -> float:
    """The error on μ that 1 deg² of controls would leave, where κ scatters by `width`."""
    ra, dec = np.indices((20, 20)).reshape(2, -1) / 20
    return float(
        width
        / _TYPICAL_CORRELATION
        / np.sqrt(Sampling.on_sky(ra, dec).independent_fields(z_source))
    )


def simulated_controls(
    settings: SightlineSettings,
    survey: Survey,
    seed: int,
    *,
    patches: int = SIMULATED_PATCHES,
    per_patch: int = SIMULATED_PER_PATCH,
) -> tuple[Catalogs, Sampling]:
    """Random fields on new patches of the built-in sky that has these settings."""
    from sbilens.simulators.sightlines.lightcone import cut_catalogs
    from sbilens.simulators.sightlines.sky import BuiltInSky
    from sbilens.simulators.sightlines.structure import PATCH_SIDE

    seed = derive_seed(seed, "controls") % 2**63
    sky, rng, parts = BuiltInSky(settings, seed=seed), np.random.default_rng(seed), []
    for index in range(patches):
        x, y = rng.uniform(settings.cone_radius, PATCH_SIDE - settings.cone_radius, (2, per_patch))
        truth = cut_catalogs(sky.open(index).galaxies(x, y), x, y, np.zeros(per_patch), settings)
        rows, bands = per_patch * index + np.arange(per_patch), settings.survey.bands
        parts.append(observe(truth, rows, stored_bands=bands, survey=survey, seed=seed))
    return Catalogs.concatenate(parts), Sampling.in_patches(patches, patches * per_patch)
