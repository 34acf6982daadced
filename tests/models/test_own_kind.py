"""A kind of observation that sbilens knows nothing of."""

from typing import Literal

import numpy as np
import pytest

import sbilens
from sbilens.data.feeds import ArrayFeed, numbered
from sbilens.data.training_set import TrainingSet
from sbilens.embeddings.arrays import VectorNetwork


class LightCurves(sbilens.Kind):
    """Text files in which each line is a delay and then its fluxes."""

    kind: Literal["curves"] = "curves"
    epochs: int

    @classmethod
    def holds(cls, path):
        return path.suffix == ".curves"

    @classmethod
    def training_set(cls, part, source, target, options, seed):
        kind = cls(epochs=np.loadtxt(source).shape[1] - 1)
        return TrainingSet(kind, kind.read_simulated(source), np.array([[0.0, 1.0]]))

    def build_network(self, architecture):
        return VectorNetwork(self.epochs, width=architecture.width)

    def feed(self, observations, **labels):
        return ArrayFeed(names=numbered(len(observations)), x=observations, **labels)

    def read_simulated(self, path, parameters=()):
        table = np.loadtxt(path)
        return self.feed(table[:, 1:], theta=table[:, :1], parameters=("delay",))


def test_it_trains_and_infers_with_no_change_to_sbilens(tmp_path):
    rng = np.random.default_rng(0)
    delay = rng.random((1500, 1))
    fluxes = np.sin(np.arange(8) - 3 * delay) + rng.normal(0, 0.2, (1500, 8))
    data, experiment = tmp_path / "a.curves", tmp_path / "mine.yaml"
    np.savetxt(data, np.hstack([delay, fluxes]))
    experiment.write_text("curves: {training: {width: 8}}")
    model = sbilens.train(experiment, source=data, output=tmp_path / "m", overrides=["epochs=12"])
    assert len(model.card.history) == 12
    found = sbilens.infer(tmp_path / "m", data, tmp_path / "p.h5", draws=50, workers=1)
    assert np.std(found.samples.mean(axis=1) - delay) < 0.06
    card = tmp_path / "m/model.json"
    card.write_text(card.read_text().replace('"curves"', '"spectra"'))
    with pytest.raises(ValueError, match="is for `spectra`, which is no known kind"):
        sbilens.load_model(tmp_path / "m")
