import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import skew
from sky_checks import references, simulated
from sky_checks.comparisons import References
from sky_checks.halo_model import ELL, GalaxyModel, Z

from sbilens.simulators.sightlines.background import ARCSEC
from sbilens.simulators.sightlines.galaxies import populate
from sbilens.simulators.sightlines.lightcone import Halos
from sbilens.simulators.sightlines.settings import GalaxyHalo, Relation, SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky


def sky(role="test", **settings):
    return BuiltInSky(SightlineSettings(**settings), seed=0, role=role)


@pytest.fixture(scope="module")
def lensed():
    return simulated.trace_sky(sky(lens_redshift=1.0), patches=800)


@pytest.fixture(scope="module")
def natural():
    return simulated.observe_sky(sky(), patches=150)


@pytest.mark.parametrize("name", ["kappa_s", "kappa_d", "kappa_ds", "gamma1", "gamma2_ext"])
def test_mean_over_a_large_sky_vanishes(lensed, name):
    assert abs(lensed[name].mean()) < 0.002


@pytest.mark.parametrize(
    "change",
    [
        {"halo_aperture": 45, "min_halo_mass": 1e13, "source_redshift": 3.0},
        {"source_redshift": 0.2, "min_halo_mass": 1e10, "cosmology": {"sigma_8": 0.9}},
    ],
)
def test_mean_vanishes_at_other_settings(change):
    kappa = simulated.trace_sky(sky("train", **change), patches=300)["kappa_s"]
    assert abs(kappa.mean()) < 3.5 * kappa.mean(axis=1).std() / np.sqrt(len(kappa))


def test_convergence_is_skewed(lensed):
    assert skew(lensed["kappa_s"], axis=None) > 1


@pytest.mark.parametrize(("name", "redshift"), [("kappa_s", 2.0), ("kappa_d", 1.0)])
def test_convergence_has_the_variance_of_its_power_spectrum(lensed, name, redshift):
    matter = GalaxyModel(SightlineSettings()).matter
    share = np.interp(redshift, Z, np.arange(len(Z)))
    weight = matter.lensing_weight(np.maximum(1 - np.abs(np.arange(len(Z)) - share), 0))
    power = matter.project(matter.power(matter.matter, matter.matter), weight, weight)
    # Rays on a 1″ square smooth κ about as a Gaussian of 0.35″ does.
    power *= np.exp(-((0.35 * ARCSEC * ELL) ** 2))
    variance = np.trapezoid(ELL**2 * power, np.log(ELL)) / (2 * np.pi)
    assert lensed[name].std() == pytest.approx(np.sqrt(variance), rel=0.1)


def test_shear_has_the_power_of_the_convergence(lensed):
    # The two are equal in weak lensing, which leaves out the cores of clusters.
    shear = np.hypot(lensed["gamma1"], lensed["gamma2"])
    assert np.sqrt(np.mean(shear**2)) == pytest.approx(lensed["kappa_s"].std(), rel=0.12)


def test_patches_differ_in_mean_density(lensed):
    kappa = lensed["kappa_s"]
    shot_noise = kappa.std() / np.sqrt(kappa.shape[1])
    assert kappa.mean(axis=1).std() > 1.5 * shot_noise


@pytest.mark.slow
def test_stacked_convergence_follows_the_halos_profiles():
    radii = np.array([6.0, 15.0, 40.0])
    light, heavy = (simulated.stack_halos(sky(), mass, radii, patches=60) for mass in (3e12, 3e13))
    assert np.all(heavy[0] > 2 * light[0])
    for stack, error, nfw in (light, heavy):
        assert np.all(np.abs(stack - nfw) < 0.1 * nfw + 3 * error)
        assert error[0] < 0.05 * nfw[0]


@pytest.mark.parametrize("aperture", [60, 130])
def test_test_cones_never_overlap(aperture):
    wide = sky(survey={"aperture": aperture})
    sites = wide.open(0).sites(0, 1000)
    assert pdist(np.column_stack(sites[:2])).min() >= 2 * max(aperture, 90)


def test_counts_trace_the_convergence_with_a_real_skys_scatter(natural):
    counts = np.diff(natural[0].offsets)
    assert 0.3 < np.corrcoef(counts, natural[1])[0, 1] < 0.7
    assert 1.8 < counts.std() / np.sqrt(counts.mean()) < 3


@pytest.mark.slow
def test_catalogs_are_as_full_whether_a_patch_is_sparsely_or_densely_used():
    sparse, dense = (simulated.observe_sky(sky(), patches=60, sites=n)[0] for n in (2, 36))
    first_two = (36 * np.arange(60)[:, None] + np.arange(2)).ravel()
    assert len(sparse.x) == pytest.approx(len(dense.take(first_two).x), rel=0.025)


@pytest.mark.parametrize("change", [{"stellar_mass_shift": 0.3}, {"satellite_abundance": 2}])
def test_galaxy_halo_settings_change_the_galaxies_and_not_kappa(change):
    seen, kappa = simulated.observe_sky(sky(), patches=6)
    other, other_kappa = simulated.observe_sky(sky(galaxy_halo=change), patches=6)
    np.testing.assert_array_equal(other_kappa, kappa)
    assert len(other.x) > 1.15 * len(seen.x)


def test_halos_of_one_mass_hold_varied_galaxies_or_none(background):
    same = np.ones(20_000)
    galaxies = populate(
        Halos(same, same, 0.3 * same, 5e11 * same, 5 * same),
        12 * same,
        depth=27,
        relation=Relation(),
        connection=GalaxyHalo(stellar_mass_scatter=0.3),
        background=background,
        rng=np.random.default_rng(0),
    )
    assert galaxies.log_stellar_mass.std() == pytest.approx(0.3, rel=0.05)
    assert len(galaxies.x) == pytest.approx(0.9 * len(same), rel=0.01)


def test_the_halo_model_of_the_default_sky_matches_hsc_and_sdss(reference_data):
    data, settings = References(reference_data), SightlineSettings()
    found = data(settings)
    for kind, spectra in data.spectra.items():
        assert spectra.ratio(found[f"HSC {kind}"].predicted)[0] == pytest.approx(1, abs=0.15)
    np.testing.assert_allclose(found["SDSS w(θ)"].predicted, data.w, rtol=0.25)


@pytest.mark.slow
def test_bright_galaxies_cluster_as_in_sdss(reference_data):
    angles, w, _ = references.sdss_clustering(reference_data, 130)
    bright = sky(source_redshift=0.2, min_halo_mass=1e13, survey={"bands": "r", "depth": 21})
    edges = angles * np.sqrt(angles[0] / angles[1])
    ours = simulated.angular_correlation(bright, edges, patches=400)
    np.testing.assert_allclose(ours[0], w[0, :-1], rtol=0.25)


def test_counts_match_hsc(natural, reference_data):
    limits = (22, 23, 24, 25, 25.3)
    ours = simulated.cumulative_counts(natural[0], limits)
    hsc = references.hsc_counts(reference_data, "i", limits)
    np.testing.assert_allclose(ours, hsc, rtol=0.15)


def test_redshifts_match_dc2(natural, reference_data):
    samples = (natural[0].redshift, references.dc2_galaxies(reference_data)[0])
    np.testing.assert_allclose(*(np.percentile(z, [16, 50, 84]) for z in samples), atol=0.1)


def test_colours_match_dc2(natural, reference_data):
    ours = simulated.colour_quartiles(natural[0].redshift, natural[0].magnitudes)
    dc2 = simulated.colour_quartiles(*references.dc2_galaxies(reference_data))
    np.testing.assert_allclose(ours[:, 1], dc2[:, 1], atol=0.15)
    widths = (ours[:, 2] - ours[:, 0]) / (dc2[:, 2] - dc2[:, 0])
    assert np.all((widths > 1 / 1.5) & (widths < 1.5))
