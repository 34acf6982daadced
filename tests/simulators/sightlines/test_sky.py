from itertools import pairwise

import h5py
import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from lenstronomy.LensModel.Profiles.nfw import NFW
from scipy.stats import skew

from sbilens.simulators.sightlines.galaxies import populate
from sbilens.simulators.sightlines.lightcone import Halos, lensing
from sbilens.simulators.sightlines.photometry import observe
from sbilens.simulators.sightlines.settings import BANDS, GalaxyHalo, SightlineSettings, Survey
from sbilens.simulators.sightlines.sky import BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE

DEFAULT = SightlineSettings()


@pytest.fixture(scope="module")
def lensed(trace_sky):
    return trace_sky(SightlineSettings(lens_redshift=1.0), patches=800)


@pytest.fixture(scope="module")
def natural(cut_sky):
    return cut_sky(DEFAULT, patches=150)


@pytest.fixture(scope="module")
def observed(natural):
    truth = natural[0]
    return observe(truth, np.arange(len(truth)), stored_bands=BANDS, survey=Survey(), seed=0)


@pytest.fixture
def dc2(reference_data):
    with h5py.File(reference_data / "dc2/test_dc2_validation_9816.hdf5") as file:
        table = file["photometry"]
        return table["redshift"][:], np.column_stack([table[f"mag_{b}_lsst"] for b in BANDS])


@pytest.mark.parametrize("name", ["kappa_s", "kappa_d", "kappa_ds", "gamma1", "gamma2"])
def test_mean_over_a_large_sky_vanishes(lensed, name):
    assert abs(lensed[name].mean()) < 0.002


@pytest.mark.parametrize(
    "change",
    [
        {"halo_aperture": 45, "min_halo_mass": 1e13, "source_redshift": 3.0},
        {"source_redshift": 0.2, "min_halo_mass": 1e10, "cosmology": {"sigma_8": 0.9}},
    ],
)
def test_mean_vanishes_at_other_settings(trace_sky, change):
    kappa = trace_sky(SightlineSettings(**change), patches=300, role="train")["kappa_s"]
    assert abs(kappa.mean()) < 3.5 * kappa.mean(axis=1).std() / np.sqrt(len(kappa))


def test_convergence_has_the_width_and_skew_of_simulations(lensed):
    assert 0.028 < lensed["kappa_s"].std() < 0.040
    assert skew(lensed["kappa_s"], axis=None) > 1
    assert 0.42 < lensed["kappa_d"].std() / lensed["kappa_s"].std() < 0.58


def test_shear_has_the_power_of_the_convergence(lensed):
    # The two are equal in weak lensing, which leaves out the cores of clusters.
    shear = np.hypot(lensed["gamma1"], lensed["gamma2"])
    assert np.sqrt(np.mean(shear**2)) == pytest.approx(lensed["kappa_s"].std(), rel=0.12)


def test_external_convergence_follows_equation_8(lensed):
    kappa_s, kappa_d, kappa_ds = (lensed[name] for name in ("kappa_s", "kappa_d", "kappa_ds"))
    expected = (1 - kappa_d) * (1 - kappa_s) / (1 - kappa_ds)
    np.testing.assert_allclose(1 - lensed["kappa_ext"], expected)


def test_patches_differ_in_mean_density(lensed):
    kappa = lensed["kappa_s"]
    shot_noise = kappa.std() / np.sqrt(kappa.shape[1])
    assert kappa.mean(axis=1).std() > 1.5 * shot_noise


def test_stacked_convergence_follows_the_halos_profiles():
    sky, rng = BuiltInSky(DEFAULT, seed=0), np.random.default_rng(0)
    cosmology, radii = FlatLambdaCDM(H0=71, Om0=0.2648), np.array([15.0, 25.0, 40.0])
    measured, expected = ([[], []] for _ in range(2))
    for index in range(60):
        patch = sky.open(index)
        x, y, z, mass, concentration = patch.halos
        central = np.maximum(abs(x - PATCH_SIDE / 2), abs(y - PATCH_SIDE / 2)) < 400
        for k, low in enumerate((3e12, 3e13)):
            alike = central & (abs(z - 0.4) < 0.15) & (mass > low) & (mass < 3 * low)
            for halo in np.flatnonzero(alike)[:4]:
                ring = radii[:, None] * np.exp(2j * np.pi * (rng.random() + np.arange(6) / 6))
                sites = patch.sites_at(x[halo] + ring.real.ravel(), y[halo] + ring.imag.ravel())
                measured[k].append(lensing(sky, patch, sites)["kappa_s"].reshape(3, 6).mean(axis=1))
                lens = LensCosmo(z[halo], 2.0, cosmo=cosmology)
                shape = lens.nfw_physical2angle(mass[halo], concentration[halo])
                xx, _, _, yy = NFW().hessian(radii, 0 * radii, *shape)
                expected[k].append((xx + yy) / 2)
    (light, heavy), (light_nfw, heavy_nfw) = (
        [np.mean(stack, axis=0) for stack in stacks] for stacks in (measured, expected)
    )
    assert np.all(heavy > 2 * light)
    # Neighbouring matter adds about 0.01 at every radius.
    for stack, nfw in ((light, light_nfw), (heavy, heavy_nfw)):
        np.testing.assert_allclose(stack - stack[-1], nfw - nfw[-1], rtol=0.2, atol=0.003)
        assert 0 < stack[-1] - nfw[-1] < 0.02


def test_counts_trace_the_convergence_with_a_real_skys_scatter(natural, observed):
    counts = np.diff(observed.offsets)
    assert 0.3 < np.corrcoef(counts, natural[1])[0, 1] < 0.7
    assert 1.8 < counts.std() / np.sqrt(counts.mean()) < 3


def test_a_catalog_is_the_same_whether_its_patch_is_sparsely_or_densely_used(cut_sky):
    sparse, dense = (cut_sky(DEFAULT, patches=60, sites=n)[0] for n in (2, 36))
    first_two = (36 * np.arange(60)[:, None] + np.arange(2)).ravel()
    assert len(sparse.x) == pytest.approx(len(dense.take(first_two).x), rel=0.025)


def test_galaxy_halo_settings_change_the_galaxies_and_not_kappa(cut_sky):
    truth, kappa = cut_sky(DEFAULT, patches=6)
    for change in ({"stellar_mass_shift": 0.3}, {"satellite_abundance": 2}):
        other, other_kappa = cut_sky(SightlineSettings(galaxy_halo=change), patches=6)
        np.testing.assert_allclose(other_kappa, kappa, atol=1e-5)
        assert len(other.x) > 1.15 * len(truth.x)


def test_halos_of_one_mass_hold_varied_galaxies_or_none(background):
    same = np.ones(20_000)
    galaxies = populate(
        Halos(same, same, 0.3 * same, 5e11 * same, 5 * same),
        12 * same,
        depth=27,
        connection=GalaxyHalo(),
        background=background,
        rng=np.random.default_rng(0),
    )
    assert galaxies.log_stellar_mass.std() > 0.2
    assert len(galaxies.x) == pytest.approx(0.9 * len(same), rel=0.01)


def test_counts_match_hsc(observed, reference_data):
    table = np.loadtxt(reference_data / "counts/hsc_i_n.dat", skiprows=1)
    for limit in (22, 23, 24, 25, 25.3):
        per_square_arcmin = np.sum(observed.magnitudes[:, 3] < limit) / (np.pi * len(observed))
        hsc = np.interp(limit, table[:, 0], table[:, 1]) / 3600
        assert per_square_arcmin == pytest.approx(hsc, rel=0.15)


def test_redshifts_match_dc2(observed, dc2):
    ours, theirs = (np.percentile(z, [16, 50, 84]) for z in (observed.redshift, dc2[0]))
    np.testing.assert_allclose(ours, theirs, atol=0.1)


def test_colours_match_dc2(observed, dc2):
    def percentiles(redshift, magnitudes, low, high):
        # A non-detection is faint, not missing; the two catalogs differ in what they call one.
        colours = -np.diff(np.minimum(magnitudes[(redshift > low) & (redshift <= high)], 30))
        return np.percentile(colours, [25, 50, 75], axis=0)

    edges = (0, 0.3, 0.6, 0.9, 1.2, 1.5, 2, 3)
    for bounds in pairwise(edges):
        ours = percentiles(observed.redshift, observed.magnitudes, *bounds)
        theirs = percentiles(*dc2, *bounds)
        np.testing.assert_allclose(ours[1], theirs[1], atol=0.15)
        assert np.all(np.abs(np.log((ours[2] - ours[0]) / (theirs[2] - theirs[0]))) < np.log(1.5))
