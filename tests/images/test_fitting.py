"""The pixel fit, on images that lenstronomy draws."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from lenstronomy.Data.imaging_data import ImageData
from lenstronomy.Data.psf import PSF
from lenstronomy.ImSim.image_model import ImageModel
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LightModel.light_model import LightModel
from lenstronomy.PointSource.point_source import PointSource
from scipy.signal import fftconvolve

from sbilens.images.fitting import FIT_VERSION, priors
from sbilens.images.fitting.blur import Blur, binned_psf
from sbilens.images.fitting.exports import coolest_model, lenstronomy_model
from sbilens.images.fitting.fit import fit_lens
from sbilens.images.fitting.masses import Extra, MassModel
from sbilens.images.fitting.panels import SIDE, draw_panels, residual_caption
from sbilens.images.fitting.scene import Drawing, Ellipse, FitScene
from sbilens.images.fitting.stamps import cut_stamp
from sbilens.observations.exposures.band import Band
from sbilens.simulators.lensing.mass import Isothermal, Mass, Multipole

MASS = np.array([1.2, 0.12, -0.08, 0.3, -0.2, 0.03, 0.02, 2.05])
SOURCE = {"center_x": 0.42, "center_y": -0.1, "e1": 0.1, "e2": 0.0}
TURN = np.radians(25)
MIRRORED = 0.1 * np.array([[-np.cos(TURN), np.sin(TURN)], [np.sin(TURN), np.cos(TURN)]])


def kwargs_lens(mass):
    names = ("theta_E", "e1", "e2", "center_x", "center_y")
    shear = {"gamma1": mass[5], "gamma2": mass[6], "ra_0": 0, "dec_0": 0}
    return [dict(zip(names, mass[:5], strict=True), gamma=mass[7]), shear]


def lopsided_psf(sigma):
    y, x = np.mgrid[-7:8, -7:8]
    psf = np.exp(-(x**2 + y**2 + 0.3 * x * y) / (2 * sigma**2))
    psf += 0.03 * np.exp(-((x - 1) ** 2 + y**2) / (8 * sigma**2))
    return psf / psf.sum()


def observe(
    *,
    arcs=60,
    galaxy=25,
    points=0,
    neighbour=0,
    extra=None,
    sigma=0.9,
    matrix=MIRRORED,
    seed=0,
    side=72,
    texture=0,
    **more,
):
    """A square band with unit noise over a sky of 50. `more` changes the source."""
    steps = (np.arange(side * 5) + 0.5) / 5 - side / 2
    x, y = np.einsum("ab,bij->aij", matrix, np.meshgrid(steps, steps)).reshape(2, -1)
    beta = np.array(LensModel(["EPL", "SHEAR"]).ray_shooting(x, y, kwargs_lens(MASS)))
    if extra:
        beta -= LensModel([extra.profile]).alpha(x, y, [vars(extra)])

    def sersic(x, y, amp, radius, n, **shape):
        values = {"amp": amp, "R_sersic": radius, "n_sersic": n, "e1": 0, "e2": 0, **shape}
        return LightModel(["SERSIC_ELLIPSE"]).surface_brightness(x, y, [values])

    light = sersic(*beta, arcs, **{"radius": 0.15, "n": 1, **SOURCE, **more})
    light += sersic(*beta, points, 0.006, 0.5, **SOURCE)
    light += sersic(x, y, galaxy, 0.9, 3.5, center_x=0.3, center_y=-0.2, e1=0.14, e2=-0.1)
    light += sersic(x, y, neighbour, 0.15, 1, center_x=-0.9, center_y=1.3)
    light *= 1 + texture * np.sin(14 * x) * np.sin(11 * y)
    psf = lopsided_psf(sigma)
    image = fftconvolve(light.reshape(side, 5, side, 5).mean(axis=(1, 3)), psf, "same")
    noise = np.sqrt(1 + image / 30)
    image = image + 50 + noise * np.random.default_rng(seed).normal(size=image.shape)
    return Band(image, noise, psf, matrix, zero_point=25.0)


def draws(theta_e=1.35):
    scatter = np.array([0.1, 0.08, 0.08, 0.05, 0.05, 0.04, 0.04, 0.1])
    mean = np.array([theta_e, 0.05, 0, 0.27, -0.24, 0, 0, 2])
    return mean + scatter * np.random.default_rng(1).normal(size=(64, 8))


@cache
def fitted():
    band = observe(neighbour=80)
    return band, fit_lens([band], draws())


def test_derivatives_match_finite_differences():
    stamp = cut_stamp(observe(), MASS[3:5], 2.5, max_side=80, tolerance=1e-6)
    lights = (
        priors.lens_light(Ellipse(np.array([0.3, -0.2]), np.array([0.2, -0.1])), 0.1, 0.1, 2.5),
        priors.clump("source", np.zeros(2), 0.2, 1, 0.1).at(np.array([0.4, -0.1, 0.2, 0.1, -1.6])),
    )
    boxiness = Extra(Multipole(4, 0.0), {"a_m": 0.01, "phi_m": 1}, tied=("center_x", "center_y"))
    satellite = Extra(Isothermal(0.1, 1.2, 1.0), {"theta_E": 0.1, "center_x": 0.1})
    expected = priors.Expectation.of(None, True, MassModel({"m4": boxiness, "s": satellite}))
    values = np.array([*MASS, 0.03, 0.2, 0.1, 1.2])
    scene = FitScene(lights, priors.mass_part(values, lights[0].ellipse, expected))
    amplitudes = np.linspace(2, 1, sum(len(part.ladder) for part in lights))

    def image(vector):
        return amplitudes @ stamp.blur(Drawing(scene.at(vector), stamp.rays).gaussians())

    derivatives = stamp.blur(Drawing(scene, stamp.rays).derivatives(amplitudes))
    for index, step in enumerate(2e-3 * np.eye(len(derivatives))):
        expected = (image(scene.vector() + step) - image(scene.vector() - step)) / 4e-3
        error = np.linalg.norm(derivatives[index] - expected) / np.linalg.norm(expected)
        # A step of the satellite's centre is not a straight line for the rays that graze it.
        assert error < (0.03 if index == scene.mass.names.index("s.center_x") else 0.01), index


def test_blur_is_a_convolution_and_binning_keeps_the_psf_as_sharp():
    psf, image = lopsided_psf(1.5), np.random.default_rng(0).random((34, 44), np.float32)
    blurred = Blur(psf, (20, 30), 7, 1e-7)(image.reshape(1, -1)).reshape(20, 30)
    np.testing.assert_allclose(blurred, fftconvolve(image, psf, "valid"), atol=1e-5)

    def moments(kernel, pixel):
        x = pixel * (np.arange(len(kernel)) - len(kernel) // 2)
        return [kernel.sum(axis=0) @ x**power for power in range(3)]

    np.testing.assert_allclose(moments(binned_psf(psf, 3), 3), moments(psf, 1), atol=1e-3)


def test_a_lens_is_recovered_beside_a_neighbour():
    _, fit = fitted()
    assert np.all(np.abs(fit.mass - MASS) < [0.015, 0.03, 0.03, 0.02, 0.02, 0.025, 0.025, 0.12])
    np.testing.assert_allclose(fit.source_position, [0.42, -0.1], atol=0.04)
    assert fit.source_radius == pytest.approx(0.15, rel=0.25)
    assert fit.chi2 == pytest.approx(1, abs=0.12)
    assert fit.bands[0].sky == pytest.approx(50, abs=2.5)
    neighbour = max(fit.bands[0].lights, key=lambda g: (g.role == "neighbour") * g.fluxes.sum())
    np.testing.assert_allclose(neighbour.center, [-0.9, 1.3], atol=0.03)
    assert fit.evidence.arc_gain > 500 and fit.evidence.point_source == 0


@cache
def fitted_with_satellite():
    band = observe(neighbour=80, extra=Isothermal(0.18, -0.9, 1.3))
    widths = {"theta_E": 0.15, "center_x": 0.02, "center_y": 0.02}
    extras = {"satellite": Extra(Isothermal(0.08, -0.9, 1.3), widths)}
    return band, fit_lens([band], draws(), extras=extras)


def test_a_neighbour_gets_its_mass_unasked_or_as_it_is_given():
    band, given = fitted_with_satellite()
    for fit, name in ((given, "satellite"), (fit_lens([band], draws()), "neighbour1")):
        assert [own for own in fit.named if own.endswith(".theta_E")] == [f"{name}.theta_E"]
        assert fit.named[f"{name}.theta_E"] == pytest.approx(0.18, abs=0.04)
        assert fit.named["theta_E"] == pytest.approx(MASS[0], abs=0.025)
        effective = fit.measures["theta_E_effective"]
        radius = np.exp(effective.values[0]) * fit.named["theta_E"] ** effective.follows
        assert MASS[0] + 0.04 < radius < MASS[0] + 0.1


def test_a_galaxys_total_light_and_size_are_measured_beyond_the_stamp():
    fit = finely_fitted(0)[1]
    galaxy = {"amp": 25, "R_sersic": 0.9, "n_sersic": 3.5, "e1": 0.14, "e2": -0.1}
    (total,) = LightModel(["SERSIC_ELLIPSE"]).total_flux([galaxy | {"center_x": 0, "center_y": 0}])
    flux, radius = (np.exp(fit.measures[name].values[0]) for name in ("lens_flux", "lens_radius"))
    assert flux == pytest.approx(total / 0.05**2, rel=0.07) and radius == pytest.approx(
        0.9, rel=0.12
    )
    assert fit.measures["lens_shape"].values == pytest.approx([0.14, -0.1], abs=0.02)


def test_a_band_that_is_offset_is_aligned():
    first, second = observe(arcs=15), observe(arcs=15, seed=1)
    fit = fit_lens([first, replace(second, offset=(0.08, -0.05))], draws())
    assert [band.chi2 for band in fit.bands] == pytest.approx([1, 1], abs=0.15)
    assert fit.named["theta_E"] == pytest.approx(MASS[0], abs=0.015)


def test_a_multipole_is_recovered_about_the_lenss_centre():
    band = observe(arcs=200, extra=Multipole(4, 0.04, 0.3, *MASS[3:5]))
    boxiness = Extra(Multipole(4, 0.0, 0.3), {"a_m": 0.05}, tied=("center_x", "center_y"))
    fit = fit_lens([band], draws(), extras={"m4": boxiness})
    main, _, multipole, *_ = fit.components.components
    assert multipole.a_m == pytest.approx(0.04, abs=0.012)
    assert (multipole.center_x, multipole.center_y) == (main.center_x, main.center_y)
    with pytest.raises(ValueError, match="MULTIPOLE cannot vary m, theta_E"):
        Extra(multipole, {"m": 1, "theta_E": 1})


def test_magnification_matches_lenstronomy():
    _, fit = fitted()
    model = lenstronomy_model(fit)
    band = model["bands"][0]
    source = LightModel(band["kwargs_model"]["source_light_model_list"])
    x, y = np.mgrid[-4:4:400j, -4:4:400j].reshape(2, -1)
    beta = LensModel(["EPL", "SHEAR"]).ray_shooting(x, y, model["kwargs_lens"])
    lensed, plain = (source.surface_brightness(*at, band["kwargs_source"]) for at in (beta, (x, y)))
    assert fit.magnification == pytest.approx(lensed.sum() / plain.sum(), rel=0.03)


@pytest.mark.parametrize("guess", [None, draws(0.8), draws(2.0)])
def test_missing_or_wrong_draws_are_overcome(guess):
    assert fit_lens([fitted()[0]], guess).mass[0] == pytest.approx(MASS[0], rel=0.02)


def test_units_and_the_noise_maps_scale_do_not_matter():
    band, fit = fitted()
    other = fit_lens([replace(band, image=band.image * 1e-20, noise=band.noise * 3e-20)], draws())
    assert other.mass[0] == pytest.approx(fit.mass[0], rel=0.005)
    assert other.evidence.noise_scale == pytest.approx(fit.evidence.noise_scale / 3, rel=0.15)
    np.testing.assert_array_equal(fit_lens([band], draws()).mass, fit.mass)


def test_the_fit_is_the_one_that_its_version_names():
    """The fusion's weights were trained on these numbers.

    If a change moves them, raise FIT_VERSION, train `lens` again, and pin the new ones here.
    """
    fit = fit_lens([observe(arcs=15, galaxy=10)], draws())
    mass = [1.1989, 0.1066, -0.0641, 0.3042, -0.1942, 0.0284, 0.0235, 1.9999]
    errors = [0.002287, 0.008816, 0.009971, 0.004605, 0.004056, 0.005464, 0.006382, 0.084277]
    evidence = {"arc_snr": 162.7, "counter_snr": 125.3, "arc_gain": 11720, "galaxy_snr": 283.8}
    evidence |= {"noise_scale": 0.9845, "chi2": 0.9914, "misfit": 1, "fine": 1, "rival_gap": 30}
    assert FIT_VERSION == 2
    # The margins allow for another processor's rounding, which can move a step's end.
    assert {k: vars(fit.evidence)[k] for k in evidence} == pytest.approx(evidence, rel=0.05)
    assert [fit.magnification, *fit.mass_error] == pytest.approx([15.21, *errors], rel=0.1)
    assert (np.abs(fit.mass - mass) < 0.4 * np.array(errors)).all()


def test_a_noise_map_is_used_as_given_whatever_the_fit_was_handed():
    band, plain = fitted()
    fit = fit_lens([replace(band, noise=band.noise * 1.4, noise_factor=1.4)], draws())
    assert fit.noise_scale == plain.noise_scale == 1
    assert fit.chi2 == pytest.approx(plain.chi2, abs=0.03) and not fit.far_from_noise
    assert np.isin(fit.bands[0].noise.round(3), [*band.noise.round(3).flat, np.inf]).mean() > 0.99
    assert residual_caption(fit) == "±5σ of your noise map"


@pytest.mark.parametrize(("wrong_by", "scale"), [(0.5, 2.0), (0.9, 1.0), (3.0, 1 / 3)])
def test_only_a_clearly_wrong_map_is_rescaled_and_the_picture_says_so(wrong_by, scale):
    band, plain = fitted()
    fit = fit_lens([replace(band, noise_factor=1 / wrong_by)], draws())
    assert fit.noise_scale == pytest.approx(scale, rel=0.1)
    assert fit.chi2 * (fit.noise_scale * wrong_by) ** 2 == pytest.approx(plain.chi2)
    assert (f"× {fit.noise_scale:.2f}" in residual_caption(fit)) == (scale != 1)


def test_an_estimated_noise_is_not_called_the_users():
    band, _ = finely_fitted(0)
    fit = fit_lens([replace(band, noise=band.noise * 1.15, noise_known=False)], draws())
    assert np.isnan(fit.noise_scale) and "estimated" in residual_caption(fit)
    assert fit.chi2 == pytest.approx(1, abs=0.15)


@cache
def finely_fitted(texture):
    """With no texture the arcs are faint enough for Gaussians to reach the noise."""
    arcs = 60 if texture else 15
    band = observe(arcs=arcs, matrix=0.05 * np.eye(2), side=140, sigma=1.2, texture=texture)
    return band, fit_lens([band], draws())


@pytest.mark.parametrize("roughness", [0, pytest.param(0.2, marks=pytest.mark.slow)])
def test_chi2_does_not_change_with_the_crop_though_the_bins_do(roughness):
    band, whole = finely_fitted(roughness)
    window = np.s_[26:106, 36:116]
    crop = replace(band, image=band.image[window], noise=band.noise[window], offset=(0.3, -0.2))
    cropped = fit_lens([crop], draws())
    assert whole.bands[0].pixel == pytest.approx(0.05)
    assert whole.noise_scale == cropped.noise_scale == 1
    assert cropped.chi2 == pytest.approx(whole.chi2, rel=0.1)
    assert (1.5 if roughness else 0.95) < whole.chi2 < (5 if roughness else 1.05)


def test_a_poor_fit_is_far_from_the_noise_and_is_drawn_so():
    band = observe(arcs=300, galaxy=100)
    fit = fit_lens([replace(band, psf=lopsided_psf(2.2))], draws())
    assert fit.far_from_noise and fit.chi2 > 5 and fit.noise_scale == 1
    drawn = (draw_panels(fit)[3] / 255 - 0.5) * 10
    inner = np.hypot(*np.indices(drawn.shape) - SIDE / 2) < 0.4 * SIDE
    residual = fit.bands[0].residual[fit.bands[0].judged].clip(-5, 5)
    assert drawn[inner].std() == pytest.approx(residual.std(), rel=0.15)


def test_bands_on_different_grids_share_the_mass():
    red = observe(arcs=0, galaxy=60)
    blue = observe(arcs=8, galaxy=2, matrix=0.15 * np.eye(2), sigma=1.4, seed=1)
    fit = fit_lens([red, blue], draws())
    assert fit.leading == 1
    assert fit.mass[0] == pytest.approx(MASS[0], rel=0.03)


def test_a_large_source_with_no_lens_light():
    band = observe(galaxy=0, arcs=6, radius=0.7, n=3, sigma=1.7, matrix=0.26 * np.eye(2))
    fit = fit_lens([band], draws(), follows_light=False)
    assert fit.mass[0] == pytest.approx(MASS[0], rel=0.04)


@pytest.mark.parametrize("neighbour", [0, 80])
def test_a_galaxy_with_no_arcs_gains_nothing_from_a_source(neighbour):
    assert fit_lens([observe(arcs=0, neighbour=neighbour)], draws()).evidence.arc_gain < 25


def test_a_cosmic_ray_is_left_out_and_a_quasar_is_not():
    band = observe(arcs=10, points=1e5)
    image = band.image.copy()
    image[20, 30:36] += 1e6
    clean, hit = (
        cut_stamp(b, MASS[3:5], 3, max_side=80, tolerance=0.1)
        for b in (band, replace(band, image=image))
    )
    assert np.all(clean.weight[np.hypot(clean.x - 0.3, clean.y + 0.2) < 2.9] > 0)
    assert np.sum(hit.weight != 0) == np.sum(clean.weight != 0) - 6


def test_a_quasar_is_noticed():
    assert fit_lens([observe(arcs=10, points=1e5)], draws()).evidence.point_source > 20


def test_unusable_objects_fail_without_raising_and_bad_arguments_raise():
    band, _ = fitted()
    for changes in ({"noise": band.noise * np.inf}, {"psf": band.psf * 0}, {"offset": (40, 0)}):
        fit = fit_lens([replace(band, **changes)])
        assert not fit.ok and np.isnan([*fit.mass, fit.chi2, fit.noise_scale]).all()
    assert fit_lens([replace(band, image=band.image * 0)]).evidence.arc_gain < 1
    with pytest.raises(ValueError, match="draws must be"):
        fit_lens([band], draws()[:, :5])
    with pytest.raises(ValueError, match="noise and the PSF"):
        fit_lens([replace(band, psf=None)])
    with pytest.raises(ValueError, match="odd sides"):
        replace(band, psf=band.psf[1:])


def test_the_fit_imports_no_torch():
    code = "import sys, sbilens.images.fitting.fit; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def binned_fit():
    band = observe(neighbour=80, matrix=0.7 * MIRRORED, sigma=2.4)
    narrow = {"image": band.image[:, 8:], "noise": band.noise[:, 8:], "offset": (-0.25, 0.12)}
    fit = fit_lens([replace(band, **narrow)], draws())
    assert fit.bands[0].pixel == pytest.approx(0.14)
    return fit


@cache
def quasar_fit():
    return fit_lens([observe(arcs=10, points=1e5)], draws(), points=True)


def without_multipoles(fit):
    kept = [not name.endswith("a_m") for name in fit.model.names]
    return replace(fit, vector=fit.vector * kept)


@pytest.mark.filterwarnings("ignore:Input PSF model")
@pytest.mark.parametrize(
    "make",
    [lambda: fitted_with_satellite()[1], lambda: finely_fitted(0)[1], binned_fit, quasar_fit],
)
def test_lenstronomy_redraws_the_model(make):
    fit = make()
    model = json.loads(text := json.dumps(lenstronomy_model(fit)))
    band, ours = model["bands"][0], fit.bands[0]
    assert len(text) < 60_000 and min(light.fluxes.min() for light in ours.lights) < 0
    data = {key: np.array(value) for key, value in band["kwargs_data"].items()}
    psf = band["kwargs_psf"] | {"kernel_point_source": ours.psf}
    np.testing.assert_allclose(band["kwargs_psf"]["kernel_point_source"], ours.psf, atol=1e-7)
    lists = band["kwargs_model"]
    drawer = ImageModel(
        ImageData(np.zeros((band["side"],) * 2), **data),
        PSF(**psf),
        mass := LensModel(lists["lens_model_list"]),
        LightModel(lists["source_light_model_list"]),
        LightModel(lists["lens_light_model_list"]),
        PointSource(lists["point_source_model_list"], mass),
        kwargs_numerics=band["kwargs_numerics"],
    )
    values = [model["kwargs_lens"], *(band[f"kwargs_{k}"] for k in ("source", "lens_light", "ps"))]
    fitted = tuple(map(slice, band["fitted_shape"]))
    smooth = drawer.image(*values, point_source_add=False)[fitted]
    points = drawer.image(*values)[fitted] - smooth
    # lenstronomy lets no light in from beyond the image's edge, and shifts a PSF linearly.
    edge = min(len(ours.psf) // 2, len(ours.data) // 3)
    difference = (smooth + band["sky"] + ours.points - ours.model) / ours.noise
    assert np.abs(difference[edge:-edge, edge:-edge]).max() < (0.3 if points.any() else 0.01)
    assert np.abs(points - ours.points).max() <= 0.05 * ours.points.max()
    assert points.sum() == pytest.approx(ours.points.sum(), rel=0.01)
    assert points.any() == (make is quasar_fit)


def test_coolest_redraws_the_model(tmp_path):
    pytest.importorskip("coolest")
    from coolest.api.composable_models import ComposableLensModel, ComposableLightModel
    from coolest.api.util import get_coolest_object

    fit = fitted()[1]
    (tmp_path / "lens.json").write_text(json.dumps(coolest_model(fit)))
    template = get_coolest_object(str(tmp_path / "lens"), check_external_files=False)
    ours = fit.bands[0]
    lens = ComposableLensModel(
        template,
        kwargs_selection_source={"entity_selection": [2]},
        kwargs_selection_lens_mass={"entity_selection": [0, 1]},
    )
    unlensed = ComposableLightModel(template, entity_selection=[0, 3])
    rows, columns = ((np.arange(2 * side) + 0.5 - side) / 2 for side in ours.data.shape)
    x, y = np.einsum("ab,bij->aij", ours.matrix, np.meshgrid(columns, rows))
    x, y = x + ours.middle[0], y + ours.middle[1]
    # The multipoles that COOLEST lacks are added to its rays.
    assert "multipoles" in template.meta["left_out"]
    left_out = Mass(tuple(c for c in fit.components.components if isinstance(c, Multipole)))
    beta = lens.ray_shooting(x, y) - left_out.deflection(x, y)
    light = lens.source.evaluate_surface_brightness(*beta)
    light = light + unlensed.evaluate_surface_brightness(x, y)
    light = light.reshape(len(rows) // 2, 2, -1, 2).mean(axis=(1, 3))
    image = fftconvolve(light, ours.psf, "same")
    difference = ((image + template.meta["sky"] - ours.model) / ours.noise)[7:-7, 7:-7]
    assert np.abs(difference).max() < 0.01


@pytest.mark.parametrize("make", [lambda: fitted_with_satellite()[1], quasar_fit])
def test_lenstronomy_reads_the_coolest_file(make, tmp_path):
    pytest.importorskip("coolest")
    from lenstronomy.Util.coolest_interface import create_lenstronomy_from_coolest

    fit = without_multipoles(make())
    (tmp_path / "lens.json").write_text(json.dumps(template := coolest_model(fit)))
    read = create_lenstronomy_from_coolest(str(tmp_path / "lens"), check_external_files=False)
    assert template["observation"]["mag_zero_point"] == 25

    def light(lists, values, x, y):
        beta = LensModel(lists["lens_model_list"]).ray_shooting(x, y, values["kwargs_lens"])
        source, lens = (LightModel(lists[f"{k}_light_model_list"]) for k in ("source", "lens"))
        arcs = source.surface_brightness(*beta, values["kwargs_source"])
        return arcs + lens.surface_brightness(x, y, values["kwargs_lens_light"])

    direct = lenstronomy_model(fit)
    direct |= direct["bands"][0]
    x, y = np.random.default_rng(0).uniform(-2, 2, (2, 500))
    # That reader turns x to the east.
    found = light(read["kwargs_model"], read["kwargs_result"], -x, y)
    np.testing.assert_allclose(found, light(direct["kwargs_model"], direct, x, y), rtol=1e-3)
    for ours, theirs in zip(
        direct["kwargs_ps"], read["kwargs_result"].get("kwargs_ps", ()), strict=True
    ):
        np.testing.assert_allclose(theirs["ra_image"], np.negative(ours["ra_image"]))
        np.testing.assert_allclose(theirs["point_amp"], ours["point_amp"])


def test_panels_have_x_to_the_right_and_y_up():
    fit = fitted()[1]
    subtracted = draw_panels(fit)[1]
    pixel = max(fit.bands[0].data.shape) * 0.1 / SIDE
    column, row = (([-0.9, 1.3] - fit.bands[0].middle) * [1, -1] / pixel + SIDE / 2).astype(int)
    assert subtracted[row, column] > 230
    assert subtracted[SIDE - 1 - row, SIDE - 1 - column] < 150
