"""Controls that show how rich a lens's group is: fields on galaxies like lenses.

They are cut from the random controls, so they need no more of the survey than those do.
"""

from dataclasses import replace

import numpy as np

from sbilens.sightlines.kappa.census import pairs_of
from sbilens.sightlines.kappa.centres import like_lenses
from sbilens.sightlines.kappa.lenses import LIKE_A_LENS, KnownLenses
from sbilens.sightlines.kappa.part import LENS_RADIUS, KappaPrior
from sbilens.sightlines.kappa.rings import RING_EDGES, ring_areas, shared_areas
from sbilens.sightlines.kappa.surveys import SurveyBands
from sbilens.simulators.sightlines.photometry import Catalogs

_REACH = 0.75  # of the aperture. Over half of a field that is centred there lies in its control
_MOST_GALAXIES = 2_000_000
_MOST_FIELDS = 6000


def around_like_lenses(
    controls: Catalogs,
    areas: np.ndarray,
    survey: SurveyBands,
    cuts: tuple[float, float],
    prior: KappaPrior,
) -> tuple[Catalogs, np.ndarray, KnownLenses]:
    """The controls' galaxies about each such galaxy, the areas of its rings, and it as a lens.

    `areas` (N, RINGS) are the controls' own, between the inner mask and aperture of `cuts`.
    """
    (field, radius, _), (inner_mask, aperture) = pairs_of(controls), cuts
    covered = areas.sum(axis=1) / ring_areas(*cuts).sum()
    # Where a control's holes lie is not known, so the most holed are left out.
    whole = covered >= min(np.median(covered), 0.9)
    candidates = np.flatnonzero((radius < _REACH * aperture) & whole[field])
    rows, redshift, brightness = like_lenses(controls.magnitudes[candidates], survey)
    most = min(_MOST_FIELDS, _MOST_GALAXIES * len(controls) // max(len(field), 1))
    kept = np.sort(np.random.default_rng(0).permutation(len(rows))[:most])
    rows, redshift, brightness = candidates[rows[kept]], redshift[kept], brightness[kept]

    fields = controls.take(field[rows])
    x, y = (np.repeat(own[rows], np.diff(fields.offsets)) for own in (controls.x, controls.y))
    edges = np.clip(RING_EDGES, LENS_RADIUS, aperture)
    within = shared_areas(radius[rows], edges, aperture) - shared_areas(
        radius[rows], edges, inner_mask
    )
    z_source = np.clip(1 + 2 * redshift, *prior.source_redshifts)  # as lenses have
    like = replace(
        KnownLenses.at(len(rows), np.minimum(redshift, z_source - 0.05), z_source),
        centre=np.full(len(rows), LIKE_A_LENS),
        z_centre=redshift,
        brightness=brightness,
    )
    fields = replace(fields, x=fields.x - x, y=fields.y - y)
    return fields, np.diff(within) * covered[field[rows], None], like
