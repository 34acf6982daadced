"""Transformations of a lens that must leave its image as it is, or move it as a whole."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sbilens.simulators.images.render import render
from sbilens.simulators.images.scene import Camera, Profile, Scene

CAMERA = Camera(num_pix=32, pixel_scale=0.25, bands=("g",), psf_type="GAUSSIAN")
ELLIPTICITY, OFFSET = st.floats(-0.3, 0.3), st.floats(-0.5, 0.5)
SHAPE = {"e1": ELLIPTICITY, "e2": ELLIPTICITY, "center_x": OFFSET, "center_y": OFFSET}
PARAMETERS = {
    "EPL": SHAPE | {"theta_E": st.floats(0.5, 2), "gamma": st.floats(1.6, 2.4)},
    "CONVERGENCE": {"kappa": st.floats(-0.1, 0.2), "ra_0": st.just(0.0), "dec_0": st.just(0.0)},
    "SERSIC_ELLIPSE": SHAPE
    | {"R_sersic": st.floats(0.2, 1), "n_sersic": st.floats(1, 4), "magnitude": st.floats(19, 24)},
}
*MASSES, SOURCE = (Profile(name, name, tuple(own)) for name, own in PARAMETERS.items())
LENSES = st.fixed_dictionaries(
    {f"{name}-{key}": value for name, own in PARAMETERS.items() for key, value in own.items()}
    | {"seeing": st.floats(0.5, 1.2), "exposure_time": st.just(1.0)}
)
quickly = settings(max_examples=20, deadline=None, derandomize=True, database=None)


def image(lens, camera=CAMERA):
    scene = Scene(masses=tuple(MASSES), source_lights=(SOURCE,))
    values = {name: np.array([[value]]) for name, value in lens.items()}
    return render(scene, camera, values)[0, 0].numpy()


def scaled(lens, endings, factor):
    return {name: value * (factor if name.endswith(endings) else 1) for name, value in lens.items()}


def assert_alike(found, wanted):
    """Within the renderer's accuracy, since rounding can change which pixels it splits."""
    assert np.abs(found - wanted).max() < 0.005 * wanted.max()


@quickly
@given(LENSES)
def test_a_mirrored_lens_gives_the_mirrored_image(lens):
    assert_alike(image(scaled(lens, ("center_x", "e2"), -1)), image(lens)[:, ::-1])


@quickly
@given(LENSES, st.floats(0.1, 10))
def test_lensing_has_no_angular_scale(lens, factor):
    angles = ("center_x", "center_y", "theta_E", "R_sersic", "seeing")
    camera = replace(CAMERA, pixel_scale=CAMERA.pixel_scale * factor)
    assert_alike(image(scaled(lens, angles, factor), camera), image(lens))


@quickly
@given(LENSES, st.floats(0.7, 1.3))
def test_a_mass_sheet_transformation_leaves_the_image_unchanged(lens, factor):
    """Falco, Gorenstein & Shapiro 1985: κ → λ κ + 1 − λ, with the source shrunk by λ."""
    source = tuple(f"SERSIC_ELLIPSE-{key}" for key in ("center_x", "center_y", "R_sersic"))
    other = scaled(lens, source, factor)
    other["SERSIC_ELLIPSE-magnitude"] -= 5 * np.log10(factor)
    other["EPL-theta_E"] *= factor ** (1 / (lens["EPL-gamma"] - 1))
    other["CONVERGENCE-kappa"] = 1 - factor * (1 - lens["CONVERGENCE-kappa"])
    # Adaptive sampling splits other pixels for another source, so both get the same rays.
    fixed = replace(CAMERA, supersampling=3)
    found, wanted = image(other, fixed), image(lens, fixed)
    assert np.abs(found - wanted).max() < 0.001 * wanted.max()
