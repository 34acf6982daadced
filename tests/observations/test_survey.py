import os

import healpy
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack
from scipy.spatial.distance import pdist

from sbilens.observations import columns, survey
from sbilens.observations.catalogs import read_fields
from sbilens.observations.fields.cutting import has_central_object
from sbilens.observations.galaxies import reading, zones
from sbilens.observations.options import ReadOptions
from sbilens.observations.survey import Accepted, read_survey
from sbilens.simulators.sightlines.settings import Survey

FEW = Accepted(least_controls=20)
CENTER = (150.0, 0.0)
REPEAT = "it is at the position of pointing 1"


@pytest.fixture
def read(tmp_path):
    def read(*tiles, seed=0, **options):
        for name, value in options.items():
            if isinstance(value, Table):
                value.write(path := tmp_path / f"{name}.fits", overwrite=True)
                options[name] = path
        paths = [tmp_path / f"tile{k}.parquet" for k in range(len(tiles))]
        for tile, path in zip(tiles, paths, strict=True):
            tile.write(path, overwrite=True)
        if "pointings" not in options:
            options.setdefault("center", "150 0")
        return read_survey(paths, ReadOptions(**options), FEW, seed=seed)

    return read


@pytest.fixture(scope="module")
def wide(make_catalog):
    return make_catalog(center=CENTER, half_width=1200, depth=23.5)


@pytest.fixture(scope="module")
def deep(make_catalog):
    return make_catalog(center=CENTER, half_width=200, depth=25.3)


def at(east, north):
    return Table({"ra": 150 + np.divide(east, 3600), "dec": np.divide(north, 3600)})


def assert_same(one, other):
    for name in ("offsets", "x", "y", "magnitudes"):
        np.testing.assert_array_equal(getattr(one.catalogs, name), getattr(other.catalogs, name))


@pytest.mark.parametrize("center", [(0.01, 0), (359.99, -45), (80, 89.98), (200, -90)])
def test_discs_hold_what_astropy_finds_in_them(make_catalog, center):
    table = make_catalog(center=center, half_width=300)
    table = table[np.argsort(zones.keys(table["ra"].value, table["dec"].value))]
    ra, dec = table["ra"].value, table["dec"].value
    everywhere = SkyCoord(ra, dec, unit="deg")
    (found,) = zones.Discs(ra[::99], dec[::99], 100).members(zones.keys(ra, dec), ra, dec)
    for disc, middle in enumerate(everywhere[::99]):
        own = slice(*found.offsets[disc : disc + 2])
        apart = middle.separation(everywhere).arcsec
        assert found.rows[own].tolist() == np.flatnonzero(apart < 100).tolist()
        np.testing.assert_allclose(np.hypot(found.x, found.y)[own], apart[apart < 100], atol=1e-3)
    pairs = zones.close_pairs(zones.keys(ra, dec), ra, dec, 2.0)[0]
    if abs(center[1]) < 80:
        assert pairs.shape[1] == np.sum(pdist(np.c_[table["east"], table["north"]]) < 2)


@pytest.mark.slow
def test_the_survey_is_taken_from_the_catalog_unless_it_is_given(read, deep):
    found = read(deep).observing
    assert (found.bands, found.band, found.depth, found.aperture) == (tuple("gri"), "i", 25.3, 120)
    found = read(deep, depth=24, aperture=50, bands="ri")
    assert found.observing.bands == ("r", "i")
    radius = np.hypot(deep["east"], deep["north"])
    assert len(found.lenses.catalogs.x) == np.sum((radius > 5) & (radius < 50) & (deep["i"] < 24))
    np.testing.assert_allclose(
        found.lenses.open_fraction, [[0, 0, *[1] * 6, (50**2 - 45**2) / (60**2 - 45**2), 0, 0, 0]]
    )
    without_i = Table({"ra": deep["ra"], "dec": deep["dec"], "g": deep["g"], "r": deep["i"]})
    found = read(without_i).observing
    assert (found.bands, found.band, found.depth) == (("g", "r"), "r", 25.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 26}, "too shallow.*--depth 25.3"),
        ({"depth": 21}, "from 22 to 26"),
        ({"centred_on": "galaxy"}, "lens or random"),
        ({"aperture": 30}, "from 45 to 120"),
        ({"pixel_scale": 0.2}, "--pixel-scale: has no effect"),
        ({"modelled": "east>999"}, "no galaxy"),
        ({"center": "150.07 0"}, "does not cover"),
        ({"pointings": Table({"ra": [150], "dec": [0], "zl": [2], "zs": [1]})}, "above z_lens"),
    ],
)
def test_refusals(read, deep, options, message):
    with pytest.raises(ValueError, match=message):
        read(deep, **options)


@pytest.mark.parametrize("option", [{"modelled": "a==1"}, {"controls": "c.csv"}, {"depth": 23}])
def test_a_trained_model_refuses_what_it_cannot_honour(option):
    with pytest.raises(ValueError, match=f"--{next(iter(option))}"):
        read_fields(["field.csv"], Survey(), ReadOptions(center="150 0", **option))


@pytest.mark.parametrize("concatenated", [False, True])
def test_tiles_are_joined_by_position(read, deep, concatenated):
    deep = vstack([deep, deep[(abs(deep["east"]) < 9) & (abs(deep["north"]) < 99)][:3]])
    deep["dec"][-3:] += 0.3 / 3600  # close neighbours, which are not repeats
    whole = read(deep).lenses
    west, east = deep[deep["east"] < 10], deep[deep["east"] > -10]
    east["ra"] += 0.02 / 3600
    east["dec"] -= 0.05 / 3600
    east["i"] -= 0.03 * (east["east"] < 10)
    joined = read(*[vstack([east, west])] if concatenated else (east, west)).lenses
    assert len(joined.catalogs.x) == len(whole.catalogs.x)


@pytest.mark.parametrize("scatter", [0, 0.07, 0.15])
def test_an_area_repeated_within_a_file_counts_once(read, deep, scatter):
    again, rng = deep[deep["east"] < 0], np.random.default_rng(0)
    for name, width in (("ra", scatter / 3600), ("dec", scatter / 3600), ("i", 0.03)):
        again[name] += rng.normal(0, width, len(again))
    once, twice = (read(own, depth=25).lenses.catalogs for own in (deep, vstack([deep, again])))
    assert len(twice.x) == pytest.approx(len(once.x), rel=0.012)


def test_a_field_counts_once_whatever_its_names(read, deep):
    places = at([0, 40, 0.5, 0], [0, 0, 0.5, 0])
    found = read(deep, pointings=places)
    assert [flag[:35] for flag in found.lenses.flags[1:]] == ["", *[REPEAT] * 2]


@pytest.mark.parametrize("bands", ["irg", "gir", "rgi"])
def test_swapped_bands_are_refused(read, deep, bands):
    with pytest.raises(ValueError, match="columns may be swapped"):
        read(deep, columns=dict(zip("gri", bands, strict=True)))


@pytest.mark.parametrize("values", [[-1, -1], [0, 1], [0.3, 0.7], [np.nan, np.nan]])
def test_a_redshift_is_not_taken_for_the_z_band(read, deep, values):
    table = deep.copy()
    table["spec"] = np.resize(values, len(deep))
    with pytest.raises(ValueError, match="--column z=spec"):
        read(table, columns={"z": "spec"})


@pytest.mark.parametrize(("key", "drop"), [("is_star", []), ("bad", ["bad==1"])])
def test_a_partitions_key_is_a_column(read, deep, make_catalog, tmp_path, key, drop):
    stars = make_catalog(center=CENTER, half_width=200, seed=5)
    both = vstack([deep, stars]).to_pandas().assign(**{key: [0] * len(deep) + [1] * len(stars)})
    both.to_parquet(tmp_path / "hive", partition_cols=[key])
    found = read_survey([tmp_path / "hive"], ReadOptions(center="150 0", drop=drop))
    assert_same(found.lenses, read(deep).lenses)


def test_a_hats_catalog_is_read_from_its_root(read, deep, tmp_path):
    (folder := tmp_path / "hats/dataset/Norder=0/Dir=0").mkdir(parents=True)
    deep.write(folder / "Npix=6.parquet")
    (tmp_path / "hats/partition_info.csv").write_text("Norder,Npix\n0,6\n")
    healpy.write_map(tmp_path / "hats/point_map.fits", np.ones(12), dtype=np.float32)
    found = read_survey([tmp_path / "hats"], ReadOptions(center="150 0"))
    assert_same(found.lenses, read(deep).lenses)


def test_modelled_galaxies_are_set_apart(read, deep):
    table = vstack([deep, Table({"ra": [150.0005], "dec": [0.0], "i": [27.9], "east": [-999.0]})])
    nearest = np.argsort(np.hypot(deep["east"], deep["north"]))[5]
    table["in_model"] = np.isin(np.arange(len(table)), [nearest, len(deep)])
    found = read(table, modelled="in_model==true").lenses
    assert sorted(found.modelled.magnitudes[:, 2]) == pytest.approx([deep["i"][nearest], 27.9])
    assert len(found.catalogs.x) == len(read(deep).lenses.catalogs.x) - 1
    found = read(
        table, modelled="in_model==1", pointings=at([0, 70], [0, 0]), controls=at([9], [0])
    )
    assert np.diff(found.lenses.modelled.offsets).tolist() == [2, 0]
    assert not len(found.controls.modelled.x)


def test_a_lens_beside_the_pointing_is_noticed(deep, tmp_path):
    lens = Table({"ra": [150 + 1.3 / 3600], "dec": [0.0], "g": [21.0], "r": [20.0], "i": [19.0]})
    clear = deep[np.hypot(deep["east"], deep["north"]) > 3]
    for table, noticed in [(clear, False), (vstack([clear, lens]), True)]:
        table.write(path := tmp_path / f"{noticed}.csv")
        found = read_fields([path], Survey(bands="gri"), ReadOptions(center="150 0"))
        assert has_central_object(found.catalogs, 2).tolist() == [noticed]


def test_controls_are_drawn_from_a_wide_catalog(read, wide, monkeypatch):
    lenses = at([0, 500], [0, -300])
    found = read(wide, pointings=lenses)
    controls = found.controls
    assert 80 < len(controls) < 110
    assert pdist(np.c_[controls.ra, controls.dec]).min() * 3600 > 239.9
    density = len(controls.catalogs.x) / (controls.covered.sum() * np.pi * (120**2 - 5**2))
    assert density == pytest.approx(len(wide) / 2400**2, rel=0.015)

    monkeypatch.setattr(survey, "READ_WHOLE", 0)
    shuffled = wide[np.random.default_rng(0).permutation(len(wide))]
    again = read(
        shuffled[shuffled["north"] > 7], shuffled[shuffled["north"] <= 7], pointings=lenses
    )
    assert_same(again.lenses, found.lenses)
    np.testing.assert_array_equal(again.controls.ra, controls.ra)
    assert len(again.controls.catalogs.x) == pytest.approx(len(controls.catalogs.x), abs=1)
    assert not np.isin(read(wide, pointings=lenses, seed=1).controls.ra, controls.ra).any()


def with_errors(table):
    table = table.copy()
    table["i_err"] = 0.2 * 10 ** (0.4 * (table["i"] - 25 - table["east"] / 1000))
    return table


@pytest.mark.parametrize("read_whole", [0, 10**6])
def test_other_pointings_change_nothing(read, wide, monkeypatch, read_whole):
    monkeypatch.setattr(survey, "READ_WHOLE", read_whole)
    wide, lenses = with_errors(wide), at(*np.random.default_rng(0).uniform(-1000, 0, (2, 30)))
    among, alone = read(wide, pointings=lenses), read(wide, pointings=lenses[:1])
    assert alone.observing == among.observing
    assert_same(alone.controls, among.controls)
    assert_same(alone.lenses, among.lenses.take([0]))


def test_saved_controls_give_a_part_the_whole_jobs_fields(read, wide, tmp_path, monkeypatch):
    wide, lenses, path = with_errors(wide), at([-900, 800], [0, 100]), tmp_path / "saved.h5"
    tiles = wide[wide["east"] < 400], wide[wide["east"] >= 400]
    footprint = at(*np.random.default_rng(2).uniform(-1200, 1200, (2, 50_000)))
    footprint = footprint[abs(footprint["dec"] * 3600 - 50) > 20]
    whole = read(*tiles, pointings=lenses, footprint=footprint, save_controls=path)
    opened, open_positions = [], columns.open_positions

    def noting(path, *args, **options):
        opened.append(path.name)
        return open_positions(path, *args, **options)

    monkeypatch.setattr(columns, "open_positions", noting)
    given = {"footprint": tmp_path / "footprint.fits", "controls": path}
    part = read(*tiles, pointings=lenses[:1], seed=5, **given)
    assert [name for name in opened if "tile" in name] == ["tile0.parquet"]
    assert part.observing == whole.observing and part.lenses.covered[0] < 0.9
    for found, wanted in [(part.lenses, whole.lenses.take([0])), (part.controls, whole.controls)]:
        assert_same(found, wanted)
        np.testing.assert_array_equal(found.open_fraction, wanted.open_fraction)
    with pytest.raises(ValueError, match="saved with another --depth"):
        read(*tiles, depth=23, **given)
    with pytest.raises(ValueError, match=r"another catalog than .*tile0"):
        read(wide, **given)


def test_the_centre_may_be_left_unmasked(wide, tmp_path):
    wide.write(path := tmp_path / "wide.fits")
    center, accepted = (
        f"{wide['ra'][0]} {wide['dec'][0]}",
        Accepted(least_controls=20, inner_mask=0),
    )
    for given in ("save_controls", "controls"):
        options = ReadOptions(center=center, **{given: tmp_path / "saved.h5"})
        found = read_survey([path], options, accepted)
        assert np.hypot(found.lenses.catalogs.x, found.lenses.catalogs.y).min() < 0.01
        assert np.median(found.controls.open_fraction[:, 0]) == 1


def test_there_must_be_controls_to_save(read, deep, tmp_path):
    with pytest.raises(ValueError, match="there are none"):
        read(deep, save_controls=tmp_path / "saved.h5")


@pytest.mark.slow
def test_tiles_are_read_by_dask_workers_in_another_folder(read, deep, wide, tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    wanted = read(wide[wide["east"] < 0], wide[wide["east"] >= 0], pointings=at([0], [0]))
    (tmp_path / "other").mkdir()
    deep.write(tmp_path / "other/tile0.parquet")
    monkeypatch.chdir(tmp_path)
    with LocalCluster(1, threads_per_worker=1, dashboard_address=None) as cluster:
        with Client(cluster) as client:
            client.run(os.chdir, tmp_path / "other")
        paths, options = ["tile0.parquet", "tile1.parquet"], ReadOptions(center="150 0")
        found = read_survey(paths, options, FEW, workers=cluster.scheduler_address)
    assert_same(found.lenses, wanted.lenses)
    assert_same(found.controls, wanted.controls)


def test_tiles_that_workers_cannot_see_are_read_by_the_command(read, deep, monkeypatch):
    def elsewhere(function, tasks, **_):
        return (function((path.with_name("absent"), *rest)) for path, *rest in tasks)

    wanted = read(deep).lenses
    monkeypatch.setattr(reading, "map_shards", elsewhere)
    assert_same(read(deep).lenses, wanted)


def test_cutouts_of_lenses_take_controls_from_a_survey_beside_them(read, wide, make_catalog):
    cutout = make_catalog(center=(160, 0), depth=23.5)
    found = read(wide, cutout, center="160 0")
    assert len(found.controls) > 80 and found.controls.ra.max() < 151


@pytest.mark.parametrize(("radius", "aperture"), [(65, 60), (125, 120)])
def test_a_catalog_of_discs(read, wide, radius, aperture):
    east, north = np.random.default_rng(1).uniform(-1050, 1050, (2, 60))
    apart = np.hypot(wide["east"][:, None] - east, wide["north"][:, None] - north)
    discs, places = wide[apart.min(axis=1) < radius], at(east, north)
    found = read(discs, pointings=places[:5], controls=vstack([places[5:], at([9e3], [0])]))
    assert (found.observing.aperture, len(found.controls)) == (aperture, 55)
    assert found.controls.covered.mean() > 0.995
    assert read(discs, pointings=places).controls is None
    if radius < 120:
        with pytest.raises(ValueError, match="--aperture 60"):
            read(discs, pointings=places, aperture=90)


def test_a_square_cutout_gets_the_aperture_that_fits_it(read, deep):
    square = deep[np.maximum(abs(deep["east"]), abs(deep["north"])) < 70]
    assert read(square).observing.aperture == 60


GAPS = {
    "chips": lambda x, y: abs(x - 10) < 7.5,
    "slanted": lambda x, y: abs(0.6 * x + 0.8 * y + 30) < 10,
    "edge": lambda x, y: y > 60,
    "star": lambda x, y: np.hypot(x - 50, y) < 40,
}


def true_shares(gap):
    x, y = np.mgrid[-120:120:0.5, -120:120:0.5] + 0.25
    ring, edges = np.hypot(x, y), FEW.ring_edges
    kept = ~GAPS[gap](x, y) & (ring > 5)
    return np.histogram(ring[kept], edges)[0] / np.histogram(ring, edges)[0], kept[
        ring < 120
    ].mean()


@pytest.mark.parametrize("gap", GAPS)
def test_a_gap_is_allowed_for_with_no_footprint(read, deep, tmp_path, gap):
    found = read(deep[~GAPS[gap](deep["east"], deep["north"])]).lenses
    assert found.covered[0] == pytest.approx(true_shares(gap)[1], abs=0.03)
    trained = Survey(bands="gri", aperture=120)
    with pytest.raises(ValueError, match="does not cover"):
        read_fields([tmp_path / "tile0.parquet"], trained, ReadOptions(center="150 0"))


def healpix(gap, nside=2**16, nest=True):
    pixels = healpy.query_disc(nside, healpy.ang2vec(*CENTER, lonlat=True), 0.0014, nest=nest)
    ra, dec = healpy.pix2ang(nside, pixels, nest=nest, lonlat=True)
    meta = {"NSIDE": nside, "ORDERING": "NESTED" if nest else "RING", "INDXSCHM": "EXPLICIT"}
    return Table({"PIXEL": pixels, "T": 1.0 * ~GAPS[gap]((ra - 150) * 3600, dec * 3600)}, meta=meta)


def randoms(gap, count=60_000):
    east, north = np.random.default_rng(2).uniform(-200, 200, (2, count))
    return at(east, north)[~GAPS[gap](east, north)]


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize("form", [healpix, lambda gap: healpix(gap, nest=False), randoms])
def test_a_footprint_gives_each_rings_share(read, deep, form, gap):
    found = read(deep[~GAPS[gap](deep["east"], deep["north"])], footprint=form(gap)).lenses
    rings, whole = true_shares(gap)
    noise = (60_000 / 400**2 * np.pi * np.diff(np.square(FEW.ring_edges))) ** -0.5
    assert np.all(abs(found.open_fraction[0] - rings) < (3 * noise if form is randoms else 0.07))
    assert found.covered[0] == pytest.approx(whole, abs=0.02)


@pytest.mark.parametrize("form", ["fits", "healpix", "moc", "records", "named"])
def test_other_projects_footprints(read, deep, tmp_path, form):
    from healsparse import HealSparseMap

    listed, path = healpix("star"), tmp_path / "sky.fits"
    pixels = listed["PIXEL"][listed["T"] > 0].value
    sparse = HealSparseMap.make_empty(256, 2**16, np.float32)
    sparse[pixels] = 1.0
    if form == "named":
        listed.rename_column("T", "FRACGOOD")
        listed["EBV"] = 0.6
        listed["EBV", "PIXEL", "FRACGOOD"].write(path)
    elif form == "records":
        kinds = [("ebv", "f4"), ("fracgood", "f4")]
        sparse = HealSparseMap.make_empty(256, 2**16, kinds, primary="ebv")
        sparse[pixels] = np.array([(0.6, 1)] * len(pixels), kinds)
        sparse.write(str(path))
    elif form == "moc":
        sparse.write_moc(str(path))
    else:
        sparse.write(str(path), format=form)
    found, wanted = (read(deep, footprint=own).lenses for own in (path, healpix("star")))
    assert_same(found, wanted)
    np.testing.assert_array_equal(found.open_fraction, wanted.open_fraction)


def test_a_footprint_and_its_catalog_are_made_to_agree(read, deep, tmp_path):
    found = read(deep, footprint=healpix("star")).lenses.catalogs
    assert np.hypot(found.x - 50, found.y).min() > 37
    healpy.write_map(tmp_path / "sky.fits", np.ones(12 * 16**2), dtype=np.float32)
    cut = read(deep[deep["north"] < 60], footprint=tmp_path / "sky.fits").lenses
    assert cut.covered[0] == pytest.approx(true_shares("edge")[1], abs=0.02)
    reverse = healpix("star")
    reverse["T"] = 1 - reverse["T"]
    for footprint, message in [
        (reverse, "reverse"),
        (Table(reverse, names=["PIXEL", "EBV"]), "could be EBV"),
        (randoms("star"), "where there are no randoms"),
        (randoms("star", 40), "too few"),
        (vstack([randoms("star", 900), at([np.nan] * 99, [0] * 99)]), "have no position"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(deep, footprint=footprint)
