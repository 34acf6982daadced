"""Pools of random fields on a test sky, from which populations and controls are drawn."""

from dataclasses import dataclass, replace

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations.inference import infer_population
from sbilens.sightlines.controls import Sampling
from sbilens.sightlines.kappa.lenses import KnownLenses
from sbilens.sightlines.kappa.model import KappaModel
from sbilens.sightlines.kappa.patches import PatchView, blank_sites, observe_patch
from sbilens.sightlines.kappa.reading import Controls, CountedFields, bands_of
from sbilens.sightlines.kappa.rings import ExpectedCounts, RingCounts
from sbilens.simulators.sightlines.selection import choose
from sbilens.simulators.sightlines.settings import KappaDistribution, SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE

CONTROLS_PER_PATCH = 36


@dataclass(frozen=True)
class Pool:
    """Fields in order of `patch`. The first few of each patch serve as the controls."""

    rings: RingCounts
    kappa: np.ndarray
    patch: np.ndarray
    lenses: KnownLenses
    expected: ExpectedCounts

    @classmethod
    def simulate(
        cls, model: KappaModel, settings: SightlineSettings, *, patches: int, fields: int, seed: int
    ) -> "Pool":
        """`fields` on each patch, of sky that no model was trained on."""
        survey, sites = settings.survey, blank_sites(fields)
        sites["z_lens"], sites["z_source"] = settings.lens_redshift or 0.0, settings.source_redshift
        sites["aperture"], sites["inner_mask"] = survey.aperture, survey.inner_mask
        sky, rng = BuiltInSky(settings, seed=seed, role="test"), np.random.default_rng(seed)
        rings, kappa, margin = [], [], settings.cone_radius
        for patch in map(sky.open, range(patches)):
            sites["x"], sites["y"] = rng.uniform(margin, PATCH_SIDE - margin, (2, fields))
            view = PatchView.of(patch.all_galaxies(), bands_of(survey), rng)
            found = observe_patch(sky, patch, view, sites, rng)
            rings.append(model.census.rings_of_patch(found))
            kappa.append(found.sites["kappa"])
        return cls(
            RingCounts.concatenate(rings),
            np.concatenate(kappa),
            np.repeat(np.arange(patches), fields),
            found.lenses.take(np.tile(np.arange(fields), patches)),
            model.census.expectation(found.survey),
        )

    def control_rows(self, rng: np.random.Generator | None = None) -> np.ndarray:
        """With `rng`, the patches are drawn with replacement, as another survey of this size."""
        starts = np.flatnonzero(np.diff(self.patch, prepend=-1))
        each = min(CONTROLS_PER_PATCH, np.bincount(self.patch).min())
        if rng is not None:
            starts = rng.choice(starts, len(starts))
        return (starts[:, None] + np.arange(each)).ravel()

    def controls(self, rows: np.ndarray) -> Controls:
        sampling = Sampling.in_patches(int(self.patch[-1]) + 1, len(rows))
        return Controls.of(self.rings.take(rows), sampling, self.expected)

    def population(self, aim: KappaDistribution, most: int, rng: np.random.Generator) -> np.ndarray:
        """The rows of up to `most` fields: as many as the pool can give in the shape of `aim`."""
        central = np.sum(np.abs(self.kappa - aim.mean) < aim.std / 2)
        return choose(self.kappa, aim, int(np.clip(1.3 * central, 2, most)), rng)

    def posteriors(
        self, model: KappaModel, rows: np.ndarray, controls: Controls | None, *, ranks: bool = True
    ) -> Posteriors:
        feed = model.prepare(
            CountedFields(self.rings.take(rows), self.lenses.take(rows), self.expected, controls)
        )
        feed = feed if ranks else replace(feed, origins=None)
        return model.posteriors([feed], draws=2, seed=0)


def recover(posteriors: Posteriors, truth: float) -> dict[str, float] | None:
    """The bias and the errors of a population's mean, or None if it is refused."""
    try:
        mu = infer_population(posteriors).metrics["mu"]
    except ValueError:
        return None
    return {
        "bias": mu["median"] - truth,
        "std": mu["std"],
        "statistical_std": mu["statistical_std"],
        "covered": bool(mu["p2_5"] <= truth <= mu["p97_5"]),
    }
