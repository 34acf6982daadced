from dataclasses import replace

import numpy as np
import pytest
import torch

import sbilens
from sbilens.images.symmetries import Symmetry, allowed_symmetries

MOVES = [Symmetry(swap, x, y) for swap in (False, True) for x in (1, -1) for y in (1, -1)]


@pytest.mark.parametrize("move", MOVES)
def test_moved_parameters_render_the_moved_image(few_images, move):
    data = sbilens.ImageData.read(few_images)
    values = {name: np.full(len(data), value) for name, value in data.fixed.items()} | data.drawn
    moved = np.stack(list(values.values()), axis=1) @ move.matrix(list(values))
    rendered = replace(data, fixed={}, drawn=dict(zip(values, moved.T, strict=True))).rerender(
        [0, 1]
    )
    expected = move.move_images(torch.tensor(data.rerender([0, 1]))).numpy()
    assert np.abs(rendered - expected).max() < 2e-3 * expected.max()


def test_only_the_symmetries_of_the_prior_are_used():
    x, y, e1, e2 = np.random.default_rng(0).uniform(-1, 1, (4, 5000))
    even = {"center_x": x, "center_y": y, "e1": e1, "e2": e2}
    names = list(even)
    assert allowed_symmetries(even, names) == MOVES
    tilted = even | {"light-e1": 0 * x, "light-e2": 0 * x + 0.5}
    assert allowed_symmetries(tilted, names) == [
        move for move in MOVES if move.sign_x == move.sign_y
    ]
    assert allowed_symmetries(even | {"center_x": x + 0.2}, names) == [
        MOVES[0],
        Symmetry(False, 1, -1),
    ]
    assert len(allowed_symmetries(even | {"center_y": x}, names)) == 4
    assert allowed_symmetries(even | {"phi_G": x}, names) == [Symmetry()]
    assert not any(move.swap for move in allowed_symmetries(even, ["center_x"]))
