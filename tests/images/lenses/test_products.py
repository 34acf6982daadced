import csv
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from astropy import constants, units
from astropy.coordinates import SkyCoord
from astropy.cosmology import FlatLambdaCDM
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from lenstronomy.Util.param_util import phi_q2_ellipticity
from PIL import Image

import sbilens
from sbilens.images.fitting import panels
from sbilens.images.fitting.masses import Extra, MassModel, mass_vector
from sbilens.images.fitting.result import LensFit
from sbilens.images.lenses.products import corner, figure
from sbilens.images.lenses.products.physical import physical_quantities
from sbilens.images.lenses.products.sheet import DPI, png
from sbilens.images.lenses.steering import Steering
from sbilens.reports import estimates, pictures
from sbilens.simulators.images.points import point_image
from sbilens.simulators.lensing.mass import Isothermal

COSMOLOGY = FlatLambdaCDM(70, 0.3)
CENTRE = (0.6, -0.4)


def test_physical_quantities_are_lenstronomys():
    angular = {"theta_E_effective": [1.3], "lens_radius": [0.9], "image2_fermat": [0.4]}
    angular = {name: np.array(own) for name, own in angular.items()}
    theirs, kpc = LensCosmo(0.4, 1.8, COSMOLOGY), COSMOLOGY.kpc_proper_per_arcmin(0.4).value / 60
    found = physical_quantities(np.ones(1), angular, 0.4, 1.8)
    assert {name: own.item() for name, own in found.items()} == pytest.approx(
        {
            "einstein_mass": theirs.mass_in_theta_E(1.3),
            "sigma_sis": theirs.sis_theta_E2sigma_v(1.3),
            "theta_E_kpc": 1.3 * kpc,
            "lens_radius_kpc": 0.9 * kpc,
            "image2_delay": theirs.time_delay_units(0.4),
        },
        rel=1e-3,
    )
    assert physical_quantities(np.ones(1), {}, 0.4, np.nan) == {"theta_E_kpc": pytest.approx([kpc])}
    assert not physical_quantities(np.ones(1), angular, np.nan, np.nan)


def test_a_quads_delays_are_predicted_and_its_images_labelled(draw_lens):
    band, mass = draw_lens(arcs=0.3), LensModel(["SIE"], z_lens=0.5, z_source=2, cosmo=COSMOLOGY)
    e1, e2 = phi_q2_ellipticity(np.radians(120), 0.7)
    values = [{"theta_E": 1.2, "e1": e1, "e2": e2, "center_x": 0, "center_y": 0}]
    x, y = LensEquationSolver(mass).image_position_from_source(0.096, 0.06, values, search_window=4)
    steps = np.arange(70)[:, None] - 34.5
    points = sum(
        flux * point_image(band.psf, 1, steps - row, steps - column)
        for column, row, flux in zip(
            10 * x, 10 * y, 800 * abs(mass.magnification(x, y, values)), strict=True
        )
    )
    image = band.image + points + np.random.default_rng(1).normal(0, np.sqrt(abs(points) / 30))
    band = replace(band, image=image, noise=np.sqrt(band.noise**2 + abs(points) / 30))
    found = sbilens.load_model("lens").model_lens([band], steering=Steering(z_lens=0.5, z_source=2))
    first, *later = mass.arrival_time(x, y, values)
    assert len(later) == 3
    for k, time in enumerate(later, 2):
        delay = found.quantities[f"image{k}_delay"]
        assert abs(np.median(delay) - (time - first)) < 3 * delay.std() < 1.5 * (time - first)
    texts = {text.get_text() for text in figure.lens_figure(found.fit).axes[0].texts}
    assert {"1", "3", "N", "E"} < texts


@pytest.fixture(scope="module")
def folder(tmp_path_factory, draw_lens, save):
    """`infer lens` on an off-centre lens in two turned bands, another lens and a broken file."""
    folder = tmp_path_factory.mktemp("paper")
    for band, arcs, turn in (("g", 2, 25), ("i", 0.3, -40)):
        frame = draw_lens(centre=CENTRE, turn=turn, arcs=arcs, seed=ord(band))
        save(frame, folder / "in", f"A_{band}", dec=60)
    save(draw_lens(0.9), folder / "in", "B")
    (folder / "in/broken.fits").write_bytes(b"not a picture")
    (folder / "known.csv").write_text("name,z_lens,z_source\nA,0.4,1.8\n")
    options = sbilens.ReadOptions(lenses=folder / "known.csv", zero_point=25)
    sbilens.infer("lens", folder / "in", folder / "p.h5", options=options, workers=1)
    return folder


def place(x, y):
    return SkyCoord(150, 60, unit="deg").spherical_offsets_by(-x * units.arcsec, y * units.arcsec)


def test_the_table_has_masses_places_and_bands_with_units(folder):
    table = Table.read(folder / "p.ecsv")
    a, b, broken = table
    assert (a["lens_band"], a["source_band"], a["z_lens"], table.meta["H0"]) == ("i", "g", 0.4, 70)
    lens, source = COSMOLOGY.angular_diameter_distance([0.4, 1.8])
    ratio = source / (source - lens * 1.4 / 2.8)
    mass = (constants.c * np.radians(1.2 / 3600)) ** 2 / (4 * constants.G) * lens * ratio
    assert table["einstein_mass_median"].quantity[0].to_value(mass) == pytest.approx(1, abs=0.05)
    assert b["einstein_mass_median"] is broken["theta_E_median"] is np.ma.masked
    assert SkyCoord(a["ra"], a["dec"], unit="deg").separation(place(0, 0)).arcsec < 1e-3
    found = SkyCoord(table["lens_ra"].quantity[0], table["lens_dec"].quantity[0])
    assert found.separation(place(*CENTRE)).arcsec < 0.03
    assert [table[name].unit for name in ("theta_E_std", "slope_p16")] == [units.arcsec, None]
    with (folder / "p.csv").open(encoding="utf-8") as file:
        row = next(csv.DictReader(file))
    assert list(row) == table.colnames and float(row["lens_ra"]) == a["lens_ra"]
    stored = sbilens.Posteriors.read(folder / "p.h5")
    assert stored.conditions["ra"].dtype == np.float64
    np.testing.assert_array_equal(stored.context["z_source"], [1.8, np.nan, np.nan])
    assert stored.take([0]).to_dataframe()["lens_band"].tolist() == ["i"]


def test_the_light_is_in_the_table(folder):
    a = Table.read(folder / "p.ecsv")[0]
    assert a["lens_axis_ratio_median"] == pytest.approx(0.7, abs=0.05)
    assert a["lens_radius_kpc_median"] == pytest.approx(5.37 * a["lens_radius_median"], rel=0.01)
    assert a["source_magnitude_median"] > a["lens_magnitude_median"]


def test_astropy_turns_the_table_into_fits_and_latex(folder, tmp_path):
    names, flags = ("#1", "=a, b", "007"), ('theta_E is 1.2″, "odd"', "", "")
    found = replace(sbilens.Posteriors.read(folder / "p.h5"), names=names, flags=flags)
    estimates.write_ecsv(tmp_path / "p.ecsv", found, estimates.summarise(found))
    Table.read(tmp_path / "p.ecsv").write(tmp_path / "p.fits")
    table = Table.read(tmp_path / "p.fits")
    assert tuple(table["name"]) == names and table["flag"][0] == 'theta_E is 1.2 arcsec, "odd"'
    assert table["sigma_sis_median"].unit == "km/s"
    table["name", "einstein_mass_median"].write(text := io.StringIO(), format="latex")
    assert r"M_{\odot}" in text.getvalue()


def test_a_users_own_ecsv_is_not_replaced(folder, tmp_path):
    Table({"name": ["A"], "z_lens": [0.4]}).write(tmp_path / "p.ecsv")
    with pytest.raises(ValueError, match=r"p\.ecsv"):
        sbilens.infer("lens", folder / "in", tmp_path / "p.h5", workers=1)


def test_a_row_of_the_page_opens_its_files_and_exports_have_the_redshifts(folder):
    links = re.findall('href="(.*?)"', (folder / "p.html").read_text(encoding="utf-8"))
    assert {folder / link for link in links} == set(folder.glob("p_pictures/*")) and len(links) == 6
    template = json.loads((folder / "p_models/000_A.coolest.json").read_text())
    assert [each["redshift"] for each in template["lensing_entities"]] == [0.4, 0.4, 1.8, 0.4]


def test_a_large_sample_gets_figures_only_if_asked(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PICTURES", 0)
    for asked, count in ((True, 3), (None, 0)):
        sbilens.infer(
            "lens", folder / "in/B_sci.fits", tmp_path / "p.h5", pictures=asked, workers=1
        )
        assert len(list(tmp_path.glob("p_pictures/*"))) == count


def test_fits_images_lie_on_the_users_own_pixels(folder):
    with fits.open(folder / "p_pictures/000_A.fits") as hdus:
        for version, band in enumerate("gi", 1):
            model, residual = hdus["MODEL", version], hdus["RESIDUAL", version].data
            data, header = fits.getdata(folder / f"in/A_{band}_sci.fits", header=True)
            rows, columns = np.nonzero(np.isfinite(residual))
            own = WCS(header).world_to_pixel(WCS(model.header).pixel_to_world(columns, rows))
            np.testing.assert_allclose(own, steps := np.rint(own).astype(int), atol=0.1)
            total = (model.data + residual)[rows, columns]
            np.testing.assert_allclose(total, data[steps[1], steps[0]], atol=0.01)
            assert (model.header["FILTER"], model.header["MAGZERO"]) == (band, 25)
        source = hdus["SOURCE"]
        centroid = [np.average(own, weights=source.data) for own in np.indices(source.data.shape)]
        found = WCS(source.header).array_index_to_world(*centroid)
        assert found.separation(place(CENTRE[0] + 0.096, CENTRE[1] + 0.06)).arcsec < 0.05
        # That of the exponential disc that was drawn, in pixels of 0.1″.
        assert source.data.sum() == pytest.approx(24 * 11.95 * 1.2**2, rel=0.3)


def test_the_figure_shows_a_red_galaxy_in_a_blue_ring(folder):
    side = max(fits.getdata(folder / "p_pictures/000_A.fits", "MODEL").shape) * 0.1
    image = np.array(Image.open(folder / "p_pictures/000_A.png"), float)[::-1, :, :3]
    middle = WCS(header := fits.getheader(folder / "p_pictures/000_A.fits", "MODEL"))
    middle = middle.pixel_to_world((header["NAXIS1"] - 1) / 2, (header["NAXIS2"] - 1) / 2)
    east, north = (own.arcsec for own in place(0, 0).spherical_offsets_to(middle))
    panel = figure.Panel(None, complex(figure.GAP, figure.FOOT), complex(-east, north), side)

    def colour(z):
        at = panel.place(complex(*CENTRE) + z) * DPI
        return image[int(at.imag), int(at.real)]

    assert colour(0).max() > 240 and colour(0)[0] > colour(0)[2]
    ring = np.array([colour(1.2 * np.exp(1j * a)) for a in np.radians(np.arange(0, 360, 5))])
    assert (ring[:, 2] - ring[:, 0]).max() > 30


def test_a_panel_turns_a_grid_to_the_sky():
    sheet, pixels = figure.Sheet(2, 2), np.full((9, 21, 3), 255, np.uint8)
    pixels[6, 18], matrix = 0, np.array([[-0.06, 0.08], [0.08, 0.06]])
    (panel := figure.Panel(sheet, 0.1 + 0.1j, 1 + 2j, 3.0)).show(pixels, matrix, 1.2 + 2j)
    rows, columns = np.nonzero(np.array(Image.open(io.BytesIO(png(sheet.figure))))[::-1, :, 0] < 9)
    expected = panel.place(1.2 + 2j + complex(*matrix @ [8, 2])) * DPI
    assert abs(complex(columns.mean(), rows.mean()) - expected) < 2


@pytest.mark.parametrize(("slope", "count"), [(2.1, 2), (1.7, 3)])
def test_critical_curves_and_caustics_are_lenstronomys(slope, count):
    model = MassModel({"satellite": Extra(Isothermal(0.1, -1.8, 1.5))})
    fit = LensFit(model=model, vector=mass_vector(1.2, 0.1, 0.2, 0.03, slope))
    parts = fit.components.components
    theirs, values = LensModel([own.profile for own in parts]), list(map(vars, parts))
    curves, caustics = figure.critical_curves(fit, 0j, 5)
    assert len(curves) == count
    for curve, caustic in zip(curves, caustics, strict=True):
        assert np.abs(1 / theirs.magnification(curve.real, curve.imag, values)).max() < 0.06
        x, y = theirs.ray_shooting(curve.real, curve.imag, values)
        np.testing.assert_allclose(caustic, x + 1j * y, atol=2e-3)


def test_the_source_is_drawn_as_the_fit_has_it(draw_lens):
    fit = sbilens.load_model("lens").model_lens([draw_lens()]).fit
    band, image = fit.bands[0], panels.source_image(fit, 100)
    flux = image.sum() * (fit.source_field / 100) ** 2
    assert band.arcs.sum() / flux == pytest.approx(fit.magnification, rel=0.1)


def test_contours_hold_their_share_and_constants_are_left_out():
    x, y = 0.5 + 0.1 * np.random.default_rng(0).normal(size=(2, 20_000))
    for level, colour in corner.LEVELS.items():
        (loop,) = corner._regions(x, y)[colour]
        radius = 0.1 * np.sqrt(-2 * np.log(1 - level))
        np.testing.assert_allclose(np.hypot(*(loop - 0.5).T), radius, rtol=0.04)
    draws = {"theta_E": x, "slope": x * 0 + 2, "shear": y, "shear_angle": x * np.nan}
    texts = [text.get_text() for text in corner.corner_figure(draws, "$x_$").axes[0].texts]
    assert {"Shear", "$x_$"} < set(texts)
    assert "Slope" not in texts and "Shear angle (°)" not in texts
