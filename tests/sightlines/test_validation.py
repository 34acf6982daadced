"""The checks of the built-in model, at a size that only shows that they work."""

import pytest
from validation import lenses, skies
from validation.pools import Pool

pytestmark = pytest.mark.slow


def test_relative_counts_are_biased_where_the_model_is_not(kappa_model):
    default, clustered = (
        Pool.simulate(kappa_model, skies.SKIES[name], patches=16, fields=200, seed=0)
        for name in ("default", "twice the clustering, Planck")
    )
    counts = skies.RelativeCounts(default)
    dense = skies.check_sky(kappa_model, clustered, counts, lenses=400, seed=0)[2]
    assert abs(dense["controls"]["bias"]) < 0.7 * dense["relative_counts"]["count"]


def test_a_survey_of_lenses_is_checked_in_every_way(kappa_model):
    counts = lenses.relative_counts(kappa_model, patches=8, seed=0)
    found = lenses.check_survey(kappa_model, counts, "default", side=5, seed=0)
    ways = {way: own["log M★ > 11.2"]["bias"] for way, own in found["ways"].items()}
    assert ways["as random directions"] > abs(ways["default"])
    assert abs(found["h0"]) < 0.02
