import h5py
import numpy as np
import pytest

from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.simulate import simulate_sightlines, simulate_test_sets
from sbilens.simulators.sightlines.settings import TEST_SETS, KappaDistribution, SightlineSettings

NATURAL = SightlineSettings(kappa=None)


def contents(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return {name: file[name][:] for name in names if name != "galaxies"} | dict(file.attrs)


def places(path):
    stored = contents(path)
    return set(zip(stored["patch"], stored["patch_x"], stored["patch_y"], strict=True))


@pytest.mark.slow
def test_the_file_holds_n_subsampled_sightlines_and_is_the_same_at_any_worker_count(tmp_path):
    settings = SightlineSettings(
        lens_redshift=0.745, source_redshift=1.789, survey={"bands": "gri"}
    )
    one, two = (
        contents(simulate_sightlines(settings, tmp_path / f"{k}.h5", n=200, seed=0, workers=k))
        for k in (1, 2)
    )
    np.testing.assert_equal(one, two)
    assert one["theta"].shape == (200, 1)
    assert len(set(one["kappa_ext"])) == 200
    np.testing.assert_allclose(one["theta"][:, 0], one["kappa_ext"], rtol=1e-6)
    assert (one["label"], list(one["parameters"])) == ("kappa_ext", ["kappa"])
    assert one["kappa_mean"] == pytest.approx(one["theta"].mean())
    assert one["kappa_mean"] == pytest.approx(0.012, abs=0.008)
    assert one["kappa_std"] == pytest.approx(0.037, abs=0.006)
    assert len(one["natural_kappa"]) == one["traced"] >= 850
    assert len(set(one["patch"])) > 64
    assert one["offsets"][-1] == len(one["galaxies/mag_g"])
    assert one["galaxies/mag_i"].max() > 25.5
    assert np.hypot(one["galaxies/x"], one["galaxies/y"]).max() <= 60.001
    assert "galaxies/mag_u" not in one


def test_roles_and_seeds_have_their_own_sky(tmp_path):
    labels = [
        contents(simulate_sightlines(NATURAL, tmp_path / "a.h5", n=3, seed=seed, role=role))[
            "theta"
        ]
        for seed, role in [(0, "train"), (0, "validation"), (0, "test"), (1, "test")]
    ]
    assert len(np.unique(labels)) == 12


@pytest.mark.slow
def test_many_test_sets_come_from_one_pool_with_their_own_catalogs(tmp_path):
    targets = {"low1": TEST_SETS["C1"], "low2": TEST_SETS["C1"], "high": TEST_SETS["C3"]}
    outputs = {tmp_path / name: target for name, target in targets.items()}
    low1, low2, high = map(SightlineData.read, simulate_test_sets(NATURAL, outputs, n=80, seed=0))
    for data, target in zip((low1, low2, high), targets.values(), strict=True):
        assert data.settings.kappa == target
        assert len(data) == len(places(data.path)) == 80
        assert data.theta.mean() == pytest.approx(target.mean, abs=0.002)
        assert data.theta.std() == pytest.approx(target.std, rel=0.25)
        assert len(set(data.patch)) > 25
    assert not places(low1.path) & places(low2.path)
    assert len(high.truth.x) > 1.2 * len(low1.truth.x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 0}, "n: must"),
        ({"n": 10**9}, "n: must"),
        ({"seed": -1}, "seed"),
        ({"role": "x"}, "role"),
    ],
)
def test_bad_requests_leave_nothing(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        simulate_sightlines(NATURAL, tmp_path / "a.h5", **({"n": 5, "seed": 0} | change))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_distribution_beyond_the_sky_is_refused(tmp_path):
    settings = SightlineSettings(source_redshift=0.5, kappa=KappaDistribution(-0.1, 0.005))
    with pytest.raises(ValueError, match="too few sightlines"):
        simulate_sightlines(settings, tmp_path / "a.h5", n=50, seed=0)
    assert not list(tmp_path.iterdir())
