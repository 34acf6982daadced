"""Measuring, from unlabelled catalogs, how shallow a target survey is."""

import numpy as np
from scipy.stats import wasserstein_distance

from sbilens.sightlines.dataset import SightlineData
from sbilens.simulators.sightlines.photometry import Catalogs, limiting_magnitudes, observe
from sbilens.simulators.sightlines.settings import Survey

MEASURED_ROWS = 300
DEPTH_STEPS = np.arange(-1.0, 3.01, 0.1)  # magnitudes shallower than the source
MAX_COLOUR = 4.0  # where non-detections are counted


def match_survey(source: SightlineData, survey: Survey, target: Catalogs, seed: int) -> Survey:
    """`survey`, with the target's depth cut and the errors that give its spread of colours.

    Each band's depth is fitted to the colour against i. The depth of i itself shows in no colour
    alone, so it moves by the median of the others' moves.
    """
    selection = survey.bands.index(survey.selection_band)
    depth = min(survey.depth, round(float(target.magnitudes[:, selection].max()), 2))
    limits = limiting_magnitudes(survey)
    rows = np.linspace(0, len(source) - 1, MEASURED_ROWS).astype(int)

    def shallower(steps: np.ndarray) -> Survey:
        moved = {
            band: round(limits[band] - float(step), 2)
            for band, step in zip(limits, steps, strict=True)
        }
        return survey.model_copy(update={"depth": depth, "limiting_magnitudes": moved})

    def colours(catalogs: Catalogs) -> np.ndarray:
        return (catalogs.magnitudes - catalogs.magnitudes[:, [selection]]).clip(max=MAX_COLOUR).T

    seen = colours(target)
    distances, truth, bands = [], source.galaxies.take(rows), source.settings.survey.bands
    for step in DEPTH_STEPS:
        trial = shallower(np.full(len(limits), step))
        made = colours(observe(truth, rows, stored_bands=bands, survey=trial, seed=seed))
        distances.append([wasserstein_distance(*pair) for pair in zip(made, seen, strict=True)])
    steps = DEPTH_STEPS[np.argmin(distances, axis=0)]
    steps[selection] = np.median(np.delete(steps, selection)) if len(steps) > 1 else 0.0
    # A single step is within the fit's error, and would ask for galaxies that the source lacks.
    return shallower(np.where(np.abs(steps) < 0.15, 0.0, steps))
