"""Files written by version 0.1.0. They are never written again: later versions must open them."""

from pathlib import Path

import numpy as np
import pytest

import sbilens

FOLDER = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("kind", ["images", "sightlines"])
def test_a_stored_model_gives_its_stored_posteriors(tmp_path, kind):
    stored = sbilens.Posteriors.read(FOLDER / f"{kind}_posteriors.h5")
    found = sbilens.infer(
        FOLDER / f"{kind}_model", FOLDER / f"{kind}.h5", tmp_path / "p.h5", draws=2000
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
