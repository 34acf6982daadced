import h5py
import healpy
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from scipy.spatial import KDTree

from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.export import export_sky
from sbilens.sightlines.simulate import simulate_sightlines
from sbilens.simulators.sightlines.lightcone import cut_catalogs, lensing
from sbilens.simulators.sightlines.settings import WMAP7, SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky
from sbilens.simulators.sightlines.structure import PATCH_SIDE
from sbilens.simulators.sightlines.tangent import TangentPlane

BUILT_IN = SightlineSettings(kappa=None, cosmology=WMAP7)
SOURCES = 2000


def simulate(cone, output, *, n, role="train", seed=1):
    settings = SightlineSettings(kappa=None, light_cone={"files": cone})
    simulate_sightlines(settings, output, n=n, seed=seed, role=role)
    with h5py.File(output) as file:
        columns = {name: file[name][:] for name in ("ra", "dec", "kappa_s", "gamma1", "gamma2")}
    return columns, SightlineData.read(output).truth


def directions(columns):
    return healpy.ang2vec(columns["ra"], columns["dec"], lonlat=True)


# At the pole the tiles' axes are turned against the patch's, and the square of four rays with them.
@pytest.mark.parametrize(
    ("centre", "tolerance"), [((0.0, 0.0), 2e-5), ((45.0, -41.81), 2e-5), ((130.0, 89.98), 1e-3)]
)
def test_the_built_in_sky_read_back_gives_the_same_sightlines(tmp_path, centre, tolerance):
    # The second patch takes up the areas of the other roles.
    centres = [centre, (315.0, -70.0)]
    cone = export_sky(BUILT_IN, tmp_path / "cone", centres=centres, sources=SOURCES, seed=5)
    assert len(list(cone.glob("*patch_0*"))) > 1
    columns, catalogs = simulate(cone, tmp_path / "out.h5", n=60)

    sky, plane = BuiltInSky(BUILT_IN, seed=5), TangentPlane(*centre)
    patch = sky.open(0)
    sites = patch.sites(0, SOURCES)
    position = np.column_stack(plane.project(columns["ra"], columns["dec"])) + PATCH_SIDE / 2
    gap, site = KDTree(np.column_stack(sites[:2])).query(position)
    rows = np.flatnonzero(gap < 1e-3)
    assert len(rows) > 40
    assert np.abs(position[rows] - PATCH_SIDE / 2).max() < PATCH_SIDE / 2 - 90

    # Astropy says where north is: the position angle of the patch's y axis gives it.
    x, y = sites.x[site[rows]], sites.y[site[rows]]
    here, up = (
        SkyCoord(*plane.to_sky(x - PATCH_SIDE / 2, y + dy - PATCH_SIDE / 2), unit="deg")
        for dy in (0, 1)
    )
    north = -here.position_angle(up).radian
    expected = lensing(sky, patch, patch.sites_at(x, y)._replace(north=north))
    for name, values in expected.items():
        # A halo or galaxy on the very rim may fall on the other side of it in another projection.
        assert np.percentile(np.abs(columns[name][rows] - values), 90) < tolerance
    direct = cut_catalogs(patch.all_galaxies(), x, y, north, BUILT_IN)
    same = np.flatnonzero(np.diff(direct.offsets) == np.diff(catalogs.offsets)[rows])
    assert len(same) >= 0.95 * len(rows)
    direct, read_back = direct.take(same), catalogs.take(rows[same])
    for name in ("x", "y", "magnitudes", "redshift", "log_stellar_mass"):
        # Galaxies whose magnitudes tie in single precision may swap places.
        close = np.isclose(getattr(read_back, name), getattr(direct, name), rtol=0, atol=0.005)
        assert close.mean() > 0.995


@pytest.fixture(scope="module")
def square(tmp_path_factory):
    """A square degree across RA = 0 with a round hole, in a file for each slice of redshift."""
    rng, folder, count = np.random.default_rng(0), tmp_path_factory.mktemp("square"), 60_000
    ra, dec = rng.uniform(-0.5, 0.5, (2, count))
    table = pd.DataFrame({"ra_true": ra % 360, "dec_true": dec}).assign(
        redshift_true=rng.uniform(0.05, 2.5, count),
        halo_mass=2e11,
        is_central=True,
        stellar_mass=1e9,
        convergence=rng.normal(0, 0.02, count),
        shear_1=0.0,
        shear_2=0.0,
        **{f"mag_{band}_lsst": rng.uniform(20, 25.5, count) for band in "ugrizY"},
    )[np.hypot(ra - 0.2, dec - 0.2) > 0.05]
    for low, part in table.groupby(table["redshift_true"].astype(int)):
        part.to_parquet(folder / f"z_{low}.parquet")
    return folder


def test_roles_get_separate_whole_cones_and_test_cones_do_not_overlap(square, tmp_path):
    train, catalogs = simulate(square, tmp_path / "train.h5", n=500)
    test, _ = simulate(square, tmp_path / "test.h5", n=6, role="test", seed=2)
    diameter = np.radians(0.05)
    assert KDTree(directions(train)).query(directions(test))[0].min() > diameter
    assert KDTree(directions(test)).query(directions(test), k=2)[0][:, 1].min() > diameter
    ra, dec = (train["ra"] + 180) % 360 - 180, train["dec"]
    assert ra.min() < 0 < ra.max()
    assert max(np.abs(ra).max(), np.abs(dec).max()) < 0.5 - 0.025
    assert np.hypot(ra - 0.2, dec - 0.2).min() > 0.05 + 0.025
    assert np.diff(catalogs.offsets).mean() == pytest.approx(np.pi * 60_000 / 3600, rel=0.04)
    assert np.hypot(catalogs.x, catalogs.y).min() > 0
    with pytest.raises(ValueError, match="test area has room for"):
        simulate(square, tmp_path / "many.h5", n=500, role="test")
    assert not (tmp_path / "many.h5").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"mag_i_lsst": 24.0}, "stop at i = 24.00"), ({"mag_u_lsst": 99.0}, "mag_u_lsst is empty")],
)
def test_a_cone_without_the_surveys_galaxies_is_refused(square, tmp_path, change, message):
    pd.read_parquet(square).assign(**change).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=message):
        simulate(tmp_path / "a.parquet", tmp_path / "out.h5", n=5)


def test_row_order_and_file_layout_do_not_matter(square, tmp_path):
    pd.read_parquet(square).sample(frac=1, random_state=0).to_parquet(tmp_path / "one.parquet")
    first = simulate(square, tmp_path / "a.h5", n=50)
    second = simulate(tmp_path / "one.parquet", tmp_path / "b.h5", n=50)
    np.testing.assert_allclose(first[0]["kappa_s"], second[0]["kappa_s"], atol=1e-9)
    np.testing.assert_array_equal(first[1].x, second[1].x)


def test_sky_that_lacks_a_slice_of_redshift_is_left_out(square, tmp_path):
    table = pd.read_parquet(square)
    table.to_parquet(tmp_path / "a.pq")
    table[table["redshift_true"] > 1].assign(ra_true=lambda t: (t["ra_true"] + 3) % 360).to_parquet(
        tmp_path / "b.pq"
    )
    columns, _ = simulate(tmp_path / "*.pq", tmp_path / "out.h5", n=200)
    assert np.abs((columns["ra"] + 180) % 360 - 180).max() < 0.5
