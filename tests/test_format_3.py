"""Files of format 3. They are never written again: later versions must open them."""

from pathlib import Path

import numpy as np
import pytest

import sbilens

FOLDER = Path(__file__).parent / "format_3"


# `arrays` is adapted, with labelled rows. `kappa` and `chain` are small builds of the built-in two.
@pytest.mark.parametrize(
    "data", ["arrays.npz", "images.h5", "sightlines.h5", "kappa.h5", "chain.h5"]
)
def test_a_stored_model_gives_its_stored_posteriors(data):
    name = Path(data).stem
    stored = sbilens.Posteriors.read(FOLDER / f"{name}_posteriors.h5")
    options = sbilens.ReadOptions(fit=False) if name == "chain" else None
    model = FOLDER / f"{name}_model"
    found = sbilens.infer(model, FOLDER / data, draws=20, options=options, workers=1)
    assert (found.parameters, found.flags) == (stored.parameters, stored.flags)
    assert np.array_equal(found.truth, stored.truth, equal_nan=True)
    assert found.samples == pytest.approx(stored.samples, abs=1e-3)
    assert found.config.errors == stored.config.errors


def test_stored_quasars_keep_their_delays_and_give_h0(tmp_path):
    stored = sbilens.Posteriors.read(FOLDER / "quasar_posteriors.h5")
    delays = np.median(stored.quantities["image4_delay"], axis=1)
    assert delays == pytest.approx([174.06, 22.83], abs=0.01)
    found = sbilens.h0(stored, tmp_path / "h0", delays=FOLDER / "delays.csv")["h0_power_law"]
    assert found["p16"] < 70 < found["p84"] and found["std"] < 8
