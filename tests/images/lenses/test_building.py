import numpy as np
import pytest

import sbilens
from sbilens.images.lenses.simulation.sets import labelled_lenses
from sbilens.images.lenses.training.building import train_lens_model


@pytest.fixture(scope="module")
def own_set(tmp_path_factory):
    return sbilens.simulate("images-hst", tmp_path_factory.mktemp("own") / "s.h5", n=200, workers=1)


def test_a_data_sets_rows_keep_their_labels(own_set):
    data = sbilens.ImageData.read(own_set)
    lenses = list(labelled_lenses(data, np.arange(20), np.random.default_rng(0)))
    theta = np.stack([lens.theta for lens in lenses])
    assert theta[:, :5] == pytest.approx(data.theta[:20], abs=0.01)
    assert theta[:, 7] == pytest.approx(2, abs=0.01) and np.median(theta[:, 10]) > 3


def test_the_chain_trains_on_a_users_set_and_infers_one(own_set, tmp_path):
    train_lens_model(tmp_path / "model", source=own_set, epochs=1, workers=1)
    few = sbilens.simulate("images-hst", tmp_path / "few.h5", n=3, seed=5, workers=1)
    found = sbilens.infer(tmp_path / "model", few, tmp_path / "p.h5", workers=1)
    assert found.parameters == ("theta_E", "e1", "e2", "center_x", "center_y")
    assert np.array_equal(found.truth, sbilens.ImageData.read(few).theta)
    assert np.median(np.abs(found.conditions["theta_E_fit"] / found.truth[:, 0] - 1)) < 0.1
    assert found.config["inputs"]["einstein_radii"] == pytest.approx([0.5, 2.2], abs=0.2)


def test_too_few_lenses_are_refused(few_images, tmp_path):
    with pytest.raises(ValueError, match="too few"):
        train_lens_model(tmp_path / "model", source=few_images)
