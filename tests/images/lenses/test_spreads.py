import numpy as np
import pytest
import torch

from sbilens.images.fitting.measures import Measure
from sbilens.images.lenses.spreads import Spreads, packed


def test_errors_are_learnt_with_what_they_depend_on():
    """Formal errors are a third of the true ones, and a common one grows with a feature."""
    rng, formal = np.random.default_rng(0), np.diag([0.002, 0.004]) ** 2
    measure, signs = Measure(np.array([0.2, 0.5]), formal), rng.choice([-1.0, 1.0], 800)

    def covariance(sign):
        return 9 * formal + (0.04 * 2**sign) ** 2 * np.outer(measure.values, measure.values)

    truths = [rng.multivariate_normal(measure.values, covariance(sign)) for sign in signs]
    rows = [packed({"fermat": measure}, {"fermat": truth}) for truth in truths]
    spreads, features = Spreads(1), torch.tensor(signs[:, None]).float()
    spreads.learn({key: np.stack([row[key] for row in rows]) for key in rows[0]}, features)
    for sign in (-1.0, 1.0):
        both = {"fermat": measure, "lens_flux": Measure(np.ones(1), np.eye(1))}
        draws = spreads.draws(both, torch.tensor([[sign]]), 20_000, rng)
        assert list(draws) == ["fermat"]  # nothing taught the other's errors
        assert np.cov(draws["fermat"].T) == pytest.approx(covariance(sign), rel=0.3)
