"""`sbilens infer kappa`."""

import numpy as np
import torch

from sbilens.data.kinds import Inference, Request, named_by_file
from sbilens.sightlines.controls import unlike_any_sky
from sbilens.sightlines.kappa import geometry
from sbilens.sightlines.kappa.estimator import LEVELS, from_level
from sbilens.sightlines.kappa.model import KappaModel
from sbilens.sightlines.kappa.reading import Reading, read_catalogs, read_simulated
from sbilens.sightlines.results import COMPARED, Review, with_budget

# Beyond these multiples of the simulated sky's density, no sky of the family is a match.
TRUSTED_DENSITY = (0.55, 2.0)
_COMPARED_REDSHIFT, _COMPARED_DRAWS = 2.0, 2000


def infer_conditioned(model: KappaModel, request: Request) -> Inference:
    paths, settings = request.paths, {"draws": request.draws, "seed": request.seed}
    if sets := model.card.inputs.data_sets(paths, request.options):
        readings = [read_simulated(model, path, request.seed) for path in sets]
        feeds = named_by_file([own.feed for own in readings], sets)
        posteriors = model.posteriors(feeds, **settings)
        controls = readings[0].controls
        return Inference(with_budget(posteriors, controls.sampling if controls else None))

    reading, found = read_catalogs(model, paths, request.options, request.seed)
    posteriors = model.posteriors([reading.feed], **settings)
    relative, controls = posteriors.context["relative_count"], reading.controls
    remarks, comparisons = [], {}
    if controls is None:
        usable = reading.feed.usable_rows()
        galaxies = np.diff(found.lenses.catalogs.offsets)[usable].sum()
        if problem := unlike_any_sky(relative[usable], galaxies, TRUSTED_DENSITY):
            raise ValueError(f"{paths[0]}: {problem}")
    else:
        ratio = controls.baseline.galaxies / reading.expected.baseline.galaxies
        remarks = [f"The controls hold {ratio:.2f} times the simulated sky's galaxies."]
        comparisons = {f"{COMPARED}, at z = {_COMPARED_REDSHIFT:g}": _compared(model, reading)}
    sampling = controls.sampling if controls else None
    review = Review(
        posteriors, found.lenses, found.observing, sampling, relative, comparisons, remarks
    )
    return review.inference(request)


def _compared(model: KappaModel, reading: Reading) -> tuple[np.ndarray, ...]:
    """Evenly ranked κ of the controls' stacked posteriors, and of the natural sky."""
    assert reading.controls is not None
    stack = model.stack(reading.controls, reading.expected, _COMPARED_REDSHIFT)
    scale = geometry.kappa_scale(np.zeros(1), np.array([_COMPARED_REDSHIFT]))
    kappa = from_level(LEVELS, torch.from_numpy(scale)).numpy()
    ranks = (np.arange(_COMPARED_DRAWS) + 0.5) / _COMPARED_DRAWS
    return tuple(
        np.interp(ranks, (np.cumsum(own) - own / 2) / own.sum(), kappa)
        for own in (stack.stacked, stack.natural)
    )
