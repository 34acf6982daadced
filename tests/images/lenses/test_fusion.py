import numpy as np
import pytest
import torch

from sbilens.images.lenses.findings import EVIDENCE
from sbilens.images.lenses.fusion import Fusion
from sbilens.images.lenses.labels import to_labels, to_parameters
from sbilens.images.lenses.training import stages
from sbilens.images.lenses.training.stages import cross_validated, fused_draws, train_fusion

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


def test_errors_are_widened_apart_with_a_fit_and_without(monkeypatch):
    """An untrained fusion takes the network at its word, and here that is 1.5 times too sure."""
    torch.manual_seed(0)
    rng, untrained = np.random.default_rng(1), Fusion()
    monkeypatch.setattr(stages, "train_fusion", lambda *_, seed: untrained)
    findings = made_up_findings(600, rng)
    findings["factors"] = 1.5 * findings["factors"]
    findings["theta"] = to_parameters(findings["labels"], findings["centre"])
    widening, _ = cross_validated(findings, seed=0)
    assert widening[0].numpy() == pytest.approx(1.5, rel=0.15)
    assert not widening[0].allclose(widening[1], rtol=0.05)
    alone = fused_draws(untrained, findings | {"fitted": np.zeros(600)}, rng, 200)
    assert stages.widening_of(alone, findings["theta"]).max() < 1.15
