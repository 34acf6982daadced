import numpy as np
import pytest

from sbilens.images.lenses.findings import EVIDENCE
from sbilens.images.lenses.labels import to_labels
from sbilens.images.lenses.training.stages import fused_draws, train_fusion

NETWORK_ERROR, FIT_ERROR, WRONG_FIT_ERROR = 0.05, 0.02, 0.3


def made_up_findings(count, rng):
    """A calibrated network, and a fit whose errors are thrice its claim, or useless with misfit."""
    labels, wrong = rng.normal(0, 0.5, (count, 11)), rng.random(count) < 0.3
    network = rng.normal(labels, NETWORK_ERROR)
    identity = np.tile(np.eye(11), (count, 1, 1))
    evidence = np.zeros((count, len(EVIDENCE)))
    evidence[:, list(EVIDENCE).index("misfit")] = wrong
    return {
        "log_weights": np.zeros((count, 1)),
        "means": network[:, None],
        "factors": identity[:, None] / NETWORK_ERROR,
        "core_mean": network,
        "core_covariance": identity * NETWORK_ERROR**2,
        "facts": np.zeros((count, 4)),
        "context": np.zeros((count, 7)),
        "fitted": np.ones(count),
        "fit_mean": rng.normal(labels, np.where(wrong, WRONG_FIT_ERROR, FIT_ERROR)[:, None]),
        "fit_covariance": identity * (FIT_ERROR / 3) ** 2,
        "evidence": evidence,
        "labels": labels,
        "truths": np.zeros((count, 2), np.float32),
        "centre": np.zeros((count, 2)),
    }


@pytest.mark.slow
def test_the_fusion_learns_the_exact_posterior_and_when_to_ignore_the_fit():
    rng = np.random.default_rng(0)
    fusion, fresh = train_fusion(made_up_findings(2000, rng), seed=0), made_up_findings(400, rng)
    fresh["fitted"][:100] = 0
    draws = to_labels(fused_draws(fusion, fresh, rng, 200), np.zeros(2))
    trusted = (fresh["evidence"].sum(axis=1) == 0) & (fresh["fitted"] == 1)
    both = (NETWORK_ERROR**-2 + FIT_ERROR**-2) ** -0.5
    for rows, exact in [(trusted, both), (~trusted, NETWORK_ERROR)]:
        low, middle, high = np.percentile(draws[rows], [15.87, 50, 84.13], axis=1)
        assert np.median(high - low) / 2 == pytest.approx(exact, rel=0.1)
        assert (middle - fresh["labels"][rows]).std() == pytest.approx(exact, rel=0.1)
