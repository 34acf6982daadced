"""Files written by version 0.1.0. They are never written again: later versions must open them."""

from pathlib import Path

import numpy as np
import pytest

import sbilens

FOLDER = Path(__file__).parent / "format_1"


# The `degrading` model is a MAF that blurs and adds noise to the images that it is given.
@pytest.mark.parametrize(
    ("name", "kind"), [("images", "images"), ("degrading", "images"), ("sightlines", "sightlines")]
)
def test_a_stored_model_gives_its_stored_posteriors(tmp_path, name, kind):
    stored = sbilens.Posteriors.read(FOLDER / f"{name}_posteriors.h5")
    found = sbilens.infer(
        FOLDER / f"{name}_model", FOLDER / f"{kind}.h5", tmp_path / "p.h5", draws=2000
    )
    assert (found.parameters, found.names, found.flags) == (
        stored.parameters,
        stored.names,
        stored.flags,
    )
    assert np.array_equal(found.truth, stored.truth)
    assert np.array_equal(found.prior_samples, stored.prior_samples)
    spread = stored.samples.std(axis=1)
    assert (np.abs(found.samples.mean(axis=1) - stored.samples.mean(axis=1)) < 0.3 * spread).all()
    assert found.samples.std(axis=1) == pytest.approx(spread, rel=0.25)
    if kind == "sightlines":
        assert found.density == pytest.approx(stored.density, rel=1e-2, abs=1e-3)
