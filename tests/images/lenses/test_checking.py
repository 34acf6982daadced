from contextlib import nullcontext

import numpy as np
import pytest

import sbilens
from sbilens.images.fitting.fit import fit_lens
from sbilens.images.lenses.checking import ORDINARY_FLAGS, check_flags
from sbilens.images.lenses.flags import NO_LENS
from sbilens.images.prior_flags import AT_AN_END, flag_prior_edge
from sbilens.images.trained_scene import TrainedScene
from sbilens.populations.screening import screen

WIDTHS = [0.02, 0.03, 0.03, 0.02, 0.02, 0, 0, 0]
ANYWHERE, CENTRED = TrainedScene(), TrainedScene(source_box=(0, 0, 0, 0))


@pytest.mark.parametrize(
    ("lens", "claimed_radius", "scene", "reason"),
    [
        ({}, 1.2, ANYWHERE, ""),
        ({}, 1.45, ANYWHERE, "fit and network disagree: theta_E"),
        ({"centre": (0.5, 0)}, 1.2, ANYWHERE, "lens centres are 0.5"),
        ({"centre": (0.5, 0)}, 1.2, CENTRED, "outside the prior: the source"),
        ({"arcs": 0}, 1.2, ANYWHERE, "no lens"),
    ],
)
def test_the_fit_finds_what_a_network_has_missed(draw_lens, lens, claimed_radius, scene, reason):
    claim = [claimed_radius, -0.09, -0.15, 0, 0, 0, 0, 2]
    draws = np.random.default_rng(0).normal(claim, WIDTHS, (64, 8))
    flag = "; ".join(check_flags(fit_lens([draw_lens(**lens)], draws), draws, scene))
    assert reason in flag and bool(flag) == bool(reason)


def test_a_posterior_against_an_end_of_its_prior_is_flagged():
    pressed = np.abs(np.random.default_rng(0).normal(0, 0.05, 500))
    posteriors = sbilens.Posteriors(
        np.stack([0.5 + pressed, 1.5 + pressed, 3 - pressed]),
        parameters=("theta_E",),
        prior_samples=np.linspace(0.5, 3, 100),
    )
    assert list(map(bool, flag_prior_edge(posteriors).flags)) == [True, False, True]


def test_a_training_set_says_what_it_takes_for_granted(few_images, tmp_path):
    des = TrainedScene.of(sbilens.ImageData.read(few_images))
    assert des.source_box == (0, 0, 0, 0) and not des.mass_follows_light
    path = sbilens.simulate("images-hst", tmp_path / "hst.h5", n=20, workers=1)
    hst = TrainedScene.of(sbilens.ImageData.read(path))
    assert hst.mass_follows_light and hst.source_box[1] > 0.3 and 0.07 < hst.seeing < 0.17


@pytest.mark.parametrize(
    ("flag", "count", "refused"),
    [
        (f"{AT_AN_END}; {NO_LENS}", 40, False),
        (NO_LENS, 70, True),
        (f"{AT_AN_END}; poor fit: the mass is unlike a galaxy's", 30, True),
    ],
)
def test_flags_that_faint_lenses_get_do_not_stop_a_population(flag, count, refused):
    posteriors = sbilens.Posteriors(
        np.ones((100, 5)),
        flags=(flag,) * count + ("",) * (100 - count),
        config={"ordinary_flags": ORDINARY_FLAGS},
    )
    with pytest.raises(ValueError, match=f"marks {count} of 100") if refused else nullcontext():
        assert screen(posteriors, 0)[1].sum() == count
