"""Files of format 2. They are never written again: later versions must open them."""

from pathlib import Path

import numpy as np
import pytest

import sbilens

FOLDER = Path(__file__).parent / "format_2"


# `arrays` has a prior that depends on its context, and `images` is given its seeing and noise.
@pytest.mark.parametrize("data", ["arrays.npz", "images.h5", "sightlines.h5"])
def test_a_stored_model_gives_its_stored_posteriors(tmp_path, data):
    name = Path(data).stem
    stored = sbilens.Posteriors.read(FOLDER / f"{name}_posteriors.h5")
    found = sbilens.infer(FOLDER / f"{name}_model", FOLDER / data, tmp_path / "p.h5", draws=20)
    assert (found.parameters, found.flags) == (stored.parameters, stored.flags)
    assert np.array_equal(found.truth, stored.truth)
    assert found.samples == pytest.approx(stored.samples, abs=1e-4)
    assert found.context.keys() == stored.context.keys()
    if name == "arrays":
        assert found.row_prior_density == pytest.approx(stored.row_prior_density, abs=1e-4)
