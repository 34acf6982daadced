"""The lenses that H0 is fitted to, gathered from their models, delays and fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import compress

import numpy as np

from sbilens.cosmography import matching
from sbilens.cosmography.delays import Delays
from sbilens.cosmography.distance import DistanceLikelihood, distance_likelihood
from sbilens.cosmography.grid import H0_LIMITS
from sbilens.cosmography.matching import LeftOut
from sbilens.data.posteriors import Posteriors
from sbilens.populations import convergence
from sbilens.simulators.lensing.distances import lens_distances


@dataclass(frozen=True)
class Lens:
    """A lens whose delays fit its model, which is `row` of the posteriors.

    Attributes:
        images: Which of the model's images each of the table's is, in words.
        distance: The likelihood of the model's time-delay distance.
        origin: ln of its true time-delay distance in Mpc, for an H0 of 1 km/s/Mpc.
    """

    name: str
    row: int
    z_lens: float
    z_source: float
    images: str
    distance: DistanceLikelihood
    origin: float


@dataclass(frozen=True)
class Sample:
    """`lenses` have a distance. `left_out` says by name why one is not used, even some of those."""

    lenses: list[Lens]
    left_out: dict[str, str]

    @property
    def used(self) -> list[Lens]:
        return [lens for lens in self.lenses if lens.name not in self.left_out]


def gather(
    models: Posteriors,
    delays: Mapping[str, Delays],
    fields: Posteriors | None,
    omega_m: float,
    *,
    keep_flagged: bool,
) -> Sample:
    rows = {name: row for row, name in enumerate(models.names)}
    of_models = matching.stated_redshifts(models)
    of_fields = matching.stated_redshifts(fields) if fields else {}
    in_clusters = set(compress(fields.names, convergence.out_of_range(fields))) if fields else set()
    lenses, left_out = [], {}
    for name, own in delays.items():
        try:
            if name not in rows:
                like = "".join(f", only {own}" for own in get_close_matches(name, rows, 1, 0.7))
                raise LeftOut(f"there is no model of that name{like}")
            matched = matching.match_delays(own, models, row := rows[name])
            z = matching.agreed_redshifts(
                name, of_models[name], own.redshifts, of_fields.get(name, {})
            )
            origin = float(np.log(lens_distances(*z, h0=1, omega_m=omega_m).time_delay))
            distance = distance_likelihood(matched)
            most, least = np.exp(origin - distance.quantiles[[0, -1]])
            if most < H0_LIMITS[0] or least > H0_LIMITS[1]:
                raise LeftOut(
                    "no model fits its delays with an H0 from {:g} to {:g}. Check its redshifts, "
                    "and that the delays are in days".format(*H0_LIMITS)
                )
            lenses.append(Lens(name, row, *z, matched.images, distance, origin))
            if name in in_clusters:
                raise LeftOut(f"its {convergence.OUT_OF_RANGE}, as in a cluster's core")
            if models.flags[row] and not keep_flagged:
                raise LeftOut(f"its model is flagged: {models.flags[row].removesuffix('.')}")
        except LeftOut as reason:
            left_out[name] = str(reason)
    if len(left_out) == len(delays):
        reasons = [f"{name}: {reason}." for name, reason in left_out.items()]
        way_out = ["To use flagged models, set `keep_flagged`."] * any(models.flags)
        raise ValueError(" ".join(["No lens can be used.", *reasons[:5], *way_out]))
    for row in np.flatnonzero(matching.image_counts(models) > 1).tolist():
        if models.names[row] not in delays:
            left_out[models.names[row]] = "it has no delays"
    return Sample(lenses, left_out)
