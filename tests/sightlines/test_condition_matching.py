import numpy as np
import pytest

import sbilens
from sbilens.sightlines.condition_matching import match_survey
from sbilens.simulators.sightlines.photometry import limiting_magnitudes
from sbilens.simulators.sightlines.settings import Survey


@pytest.mark.parametrize(("depth", "loss"), [(25.3, 0.0), (24.3, 1.2)])
def test_a_targets_depth_and_errors_are_measured(few_sightlines, depth, loss):
    data = sbilens.SightlineData.read(few_sightlines)
    limits = {band: limit - loss for band, limit in limiting_magnitudes(Survey()).items()}
    target = data.observe(
        np.arange(len(data)), seed=1, survey=Survey(depth=depth, limiting_magnitudes=limits)
    )
    found = match_survey(data, Survey(), target, seed=2)
    assert found.depth == depth
    assert found.limiting_magnitudes == pytest.approx(limits, abs=0.25)
