import numpy as np
import pytest
import torch

import sbilens
from sbilens.models import finishing


def two_modes(count, seed):
    """Only the size of the parameter is seen, so no Gaussian can follow its posterior."""
    rng = np.random.default_rng(seed)
    theta = rng.uniform(-1, 1, (count, 1))
    return {"theta": theta, "x": np.abs(theta) + 0.03 * rng.standard_normal((count, 3))}


@pytest.mark.parametrize(
    "epochs, fitted, kept", [(1, True, "autoregressive"), (10, False, "mixture")]
)
def test_a_model_keeps_the_density_that_scores_better(tmp_path, monkeypatch, epochs, fitted, kept):
    if not fitted:
        monkeypatch.setattr(finishing, "_fit_density", lambda *_: None)
    torch.manual_seed(0)
    network, new = torch.nn.Linear(3, 4), two_modes(300, 1)
    model = sbilens.train(
        "arrays",
        source=two_modes(3000, 0),
        network=network,
        output=tmp_path / "model",
        overrides=[f"epochs={epochs}"],
    )
    assert model.card.architecture.estimator == kept
    scores = model.log_prob(new["theta"], new["x"])
    assert scores.mean() > 0.5  # the prior gives −0.69
    stored = sbilens.load_model(tmp_path / "model", network=network)
    assert stored.log_prob(new["theta"], new["x"]) == pytest.approx(scores)
