import numpy as np
import pytest

from sbilens.sightlines.matching import CountMatcher, number_counts
from sbilens.simulators.sightlines.photometry import Catalogs


def match_counts(counts, *reference, statistic, **options):
    return CountMatcher(*reference, statistic=statistic).sample(counts, **options)


STATISTICS = ["count", "inverse_distance", "joint"]


@pytest.fixture(scope="module")
def sky():
    """Counts and κ, where each count holds something that the other lacks."""
    rng = np.random.default_rng(0)
    wide, near = rng.normal(0, 0.02, (2, 20_000))
    counts = np.column_stack([rng.poisson(170 + 1000 * wide), 60 + 100 * wide + 400 * near])
    return counts, wide + near


def test_number_counts_follow_equation_20():
    x, y = np.array([3.0, 0.0, 0.0]), np.array([4.0, -10.0, 0.0])
    catalogs = Catalogs(np.array([0, 0, 2, 3, 3]), x, y, np.zeros((3, 1)))
    expected = [[0, 0], [2, 0.3], [1, 1e5], [0, 0]]
    np.testing.assert_allclose(number_counts(catalogs), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("statistic", "first", "unit"), [("count", [0], 1), ("inverse_distance", [], 60)]
)
def test_the_smallest_threshold_with_over_100_matches_is_used(sky, statistic, first, unit):
    reference, kappa = sky
    axis = STATISTICS.index(statistic)
    counts = np.array([[170, 60.0], [215, 83.0], [0, 0.0], [9000, 3000.0]])
    samples = match_counts(counts, reference, kappa, statistic=statistic, draws=20_000, seed=0)
    for own, draws in zip(counts, samples, strict=True):
        distance = np.abs(reference[:, axis] - own[axis])
        threshold = next(
            t for t in [*first, *2 ** np.arange(24) / unit] if (distance <= t).sum() > 100
        )
        values, repeats = np.unique(draws, return_counts=True)
        np.testing.assert_array_equal(values, np.sort(kappa[distance <= threshold]))
        assert np.ptp(repeats) <= 1


def test_joint_matching_beats_either_count_and_all_are_calibrated(sky):
    counts, kappa = sky
    errors = {}
    for statistic in STATISTICS:
        samples = match_counts(
            counts[:500], counts[500:], kappa[500:], statistic=statistic, draws=200, seed=0
        )
        errors[statistic] = np.std(samples.mean(axis=1) - kappa[:500])
        low, high = np.percentile(samples, [16, 84], axis=1)
        assert np.mean((low < kappa[:500]) & (kappa[:500] < high)) == pytest.approx(0.68, abs=0.07)
    assert errors["joint"] < 0.8 * min(errors["count"], errors["inverse_distance"])


@pytest.mark.parametrize("statistic", STATISTICS)
def test_a_row_depends_on_itself_and_the_seed_alone(sky, statistic):
    def match(counts, seed=0):
        return match_counts(counts, *sky, statistic=statistic, draws=50, seed=seed)

    counts = np.array([[150, 55.5], [np.nan, np.nan], [9000, 0.0], [190, 70.1]])
    together = match(counts)
    assert np.isnan(together[1]).all()
    np.testing.assert_array_equal(match(counts[[3, 2, 0]]), together[[3, 2, 0]])
    assert (match(counts[:1], seed=1) != together[:1]).any()


def test_too_small_a_reference_is_refused(sky):
    counts, kappa = sky
    with pytest.raises(ValueError, match="over 100 reference sightlines"):
        match_counts(counts, counts[:100], kappa[:100], statistic="count", draws=5, seed=0)
