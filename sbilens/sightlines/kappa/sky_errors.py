"""How far the `kappa` model is off from one held-out sky to another: its shared errors' sizes."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sbilens.sightlines.kappa.estimator import LEVELS, from_level, to_level
from sbilens.sightlines.kappa.feed import RingFeed
from sbilens.sightlines.kappa.inputs import PARTS, scale_of
from sbilens.sightlines.kappa.model import KappaModel

_FEWEST_ROWS = 3


@torch.no_grad()
def measure_errors(model: KappaModel, feed: RingFeed, rows: np.ndarray) -> dict[str, float]:
    """Root mean squares over the skies of these rows, which include each one's sampling noise."""
    assert feed.groups is not None
    found: dict[str, list[float]] = defaultdict(list)
    kinds = ("controlled", "centred", "like a lens")
    marks = np.column_stack([feed.groups[rows], *(feed.x[rows, PARTS[k].start] for k in kinds)])
    groups, group = np.unique(marks, axis=0, return_inverse=True)
    for index, (_, controlled, centred, like) in enumerate(groups):
        if like or len(own := rows[group == index]) < _FEWEST_ROWS:
            continue
        inputs = feed.inputs(own)
        kappa = torch.from_numpy(feed.labels(own))[:, 0] / scale_of(inputs)
        posterior, prior = _masses(model, inputs), _masses(model, inputs, blind=True)
        if not controlled:
            found["sky_around_lenses" if centred else "sky"].append(
                _offsets(posterior, kappa).mean().item()
            )
        if not centred:
            name = "amplitude" if controlled else "free_amplitude"
            found[name].append(_amplitude_error(posterior, prior, kappa, tied=bool(controlled)))
        elif controlled:
            found["surroundings"].append(_offsets(prior, kappa).mean().item())
    return {name: round(float(np.sqrt(np.mean(np.square(own)))), 4) for name, own in found.items()}


def _masses(model: KappaModel, inputs: Tensor, blind: bool = False) -> Tensor:
    embeddings = model.blind(inputs) if blind else model.network.members(inputs)
    return normalize(model.estimator.level_density(LEVELS, embeddings), p=1)


def _offsets(masses: Tensor, kappa: Tensor) -> Tensor:
    return masses @ from_level(LEVELS, 1.0) - kappa


def _amplitude_error(posterior: Tensor, prior: Tensor, kappa: Tensor, *, tied: bool) -> float:
    """In levels, since a few clusters would decide any moment of κ itself."""
    within, whole = ((p @ LEVELS**2 - (p @ LEVELS) ** 2).mean() for p in (posterior, prior))
    truth = to_level(kappa, torch.ones(()))
    moments = (torch.stack([posterior @ LEVELS, truth]) - prior @ LEVELS).cov()
    # A population's mean is the response of its posterior means, over what the model expects.
    response = moments[0, 1] / moments[1, 1]
    if not tied:
        return float(response / (1 - within / whole) - 1)
    stretch = (whole / (moments[0, 0] + within)).sqrt()  # as ranks would
    return float(response * whole / (stretch * moments[0, 0]) - 1)
