from dataclasses import replace

import numpy as np
import pytest
import torch
from lenstronomy.Util.param_util import phi_q2_ellipticity

from sbilens.images.fitting.bands import chosen_bands
from sbilens.images.lenses.frames import binned, with_measured_noise
from sbilens.images.lenses.labels import move_matrix, to_labels, to_parameters
from sbilens.images.lenses.network import polar
from sbilens.images.lenses.network.centres import candidate_centres
from sbilens.images.lenses.network.layers import Views
from sbilens.images.lenses.quantities import with_derived
from sbilens.observations.exposures.band import Band
from sbilens.simulators.images.psf import moffat


def view(frame, centre=(0, 0)):
    return polar.view_of([binned(with_measured_noise(frame))], np.array(centre, float))[0]


def blank(pixel=0.1, side=120, **known):
    image = np.random.default_rng(0).normal(5, 3, (side, side)).astype(np.float32)
    return Band(image, transform=pixel, **known)


@pytest.mark.parametrize("unit", [1e-24, 1e20])
def test_a_view_depends_on_neither_the_unit_nor_the_sky(draw_lens, unit):
    frame = draw_lens()
    other = replace(frame, image=unit * (frame.image + 50), noise=7 * unit * frame.noise)
    assert np.abs(view(frame).astype(int) - view(other)).max() <= 1


def test_the_residual_keeps_the_ring_and_loses_the_galaxy(draw_lens):
    profile = view(draw_lens(1.5, q=0.95))[1].mean(axis=1) / polar.STEPS_PER_UNIT
    assert polar.RADII[profile.argmax()] == pytest.approx(1.5, rel=0.06)
    assert np.abs(profile[polar.RADII < 0.8]).max() < 0.3 * profile.max()


@pytest.mark.parametrize(("turn", "mirrored"), [(5, False), (19, True)])
def test_moving_a_view_and_its_labels_is_moving_the_sky(draw_lens, turn, mirrored):
    frame, matrix = draw_lens(), move_matrix(polar.ANGLES[turn], mirrored=mirrored)
    sky = matrix[3:5, 3:5]
    moved = Views(torch.from_numpy(view(frame)), torch.zeros(1)).moved(turn, mirrored=mirrored)
    seen = view(replace(frame, transform=sky @ frame.matrix))
    assert np.abs(moved.cells.numpy()[0].astype(int) - seen[0]).max() <= 1
    x, y = sky @ [np.cos(0.4), np.sin(0.4)]
    expected = phi_q2_ellipticity(np.arctan2(y, x), 0.6)
    assert matrix[1:3, 1:3] @ phi_q2_ellipticity(0.4, 0.6) == pytest.approx(expected)


def test_labels_return_to_their_parameters():
    theta, centre = np.random.default_rng(0).uniform(0.5, 2, (4, 11)), np.array([0.3, -0.6])
    assert to_parameters(to_labels(theta, centre), centre) == pytest.approx(theta)


@pytest.mark.parametrize("angle", [2, 60, 135, 179])
def test_position_angles_run_east_of_north_and_do_not_wrap(angle):
    theta = np.ones((2001, 11))
    from_west = np.radians(90 + angle + np.linspace(-10, 10, len(theta)))
    theta[:, 1], theta[:, 2] = phi_q2_ellipticity(from_west, 0.6)
    derived = with_derived(theta)
    assert derived[:, 11] == pytest.approx(0.6)
    assert np.percentile(derived[:, 12], [0, 50, 100]) == pytest.approx(angle + np.r_[-10, 0, 10])


@pytest.mark.parametrize("pixel", [0.03, 0.1])
@pytest.mark.parametrize("given", [None, 0.5])
def test_noise_is_measured_whatever_a_map_says(pixel, given):
    noise = None if given is None else np.full((120, 120), given, np.float32)
    measured = with_measured_noise(blank(pixel, noise=noise))
    assert np.median(measured.noise) == pytest.approx(3, rel=0.08)
    assert measured.noise_known == (given is not None)


def test_an_image_with_nothing_to_measure_is_refused():
    with pytest.raises(ValueError, match="too few"):
        with_measured_noise(blank(side=8))
    with pytest.raises(ValueError, match="all alike"):
        with_measured_noise(replace(blank(), image=np.ones((120, 120), np.float32)))


def test_a_lens_off_centre_is_a_candidate_on_binned_and_turned_pixels(draw_lens):
    frame = draw_lens(centre=(0.7, -0.5), turn=40)
    fine = replace(
        frame,
        image=np.kron(frame.image, np.ones((2, 2), np.float32))[1:],
        transform=frame.matrix / 2,
        offset=tuple(frame.matrix @ [0, 0.25]),
        noise=None,
    )
    assert candidate_centres(binned(fine))[0] == pytest.approx([0.7, -0.5], abs=0.02)


@pytest.mark.parametrize(
    ("widths", "chosen"),
    [
        (dict.fromkeys("zugri", 4), "g i r z u"),
        ({"nir_h": 4, "des_g": 9, "vis": 1.6}, "vis nir_h"),
        ({"f160w": 2, "f814w": 1.5}, "f814w f160w"),
        ({"f444w": 2, "f277w": 1.5}, "f277w f444w"),
        (dict.fromkeys(["1", "2", "3"], 4), "1 3 2"),
    ],
)
def test_all_but_the_blurriest_bands_are_chosen_blue_first(widths, chosen):
    frames = [blank(side=9, psf=moffat(fwhm, 3, 20), name=band) for band, fwhm in widths.items()]
    assert [frame.name for frame in chosen_bands(frames)] == chosen.split()
