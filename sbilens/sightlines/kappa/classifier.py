"""The perceptron that shares each galaxy among the classes."""

import warnings
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.sightlines.kappa.classes import CLASSES
from sbilens.sightlines.kappa.surveys import SurveyBands
from sbilens.simulators.sightlines.settings import BANDS

_WIDTHS = (3 * len(BANDS) + 1, 64, 64, CLASSES)
_GALAXIES_PER_PASS = 4096  # stays in the cache


def classifier_inputs(magnitudes: np.ndarray, survey: SurveyBands) -> Tensor:
    """(G, 19): the magnitude, then for each band its colour, its noise and its presence."""
    seen = torch.as_tensor(magnitudes, dtype=torch.float32)
    limits = torch.tensor(list(survey.limits.values()))
    own = seen[:, survey.bands.index(survey.band), None].clamp(14, 27)
    columns = torch.tensor([BANDS.index(band) for band in survey.bands])
    # Fluxes below twice the noise look alike, since catalogs report them in different ways.
    colours = (torch.minimum(seen, limits + 1) - own).clamp(-2.5, 5)
    inputs = torch.zeros(len(seen), _WIDTHS[0])
    inputs[:, -1:] = (own - 22.5) / 1.5
    inputs[:, columns] = 2 * colours
    inputs[:, columns + len(BANDS)] = (limits + 1 - own).clamp(-1, 4) / 2
    inputs[:, columns + 2 * len(BANDS)] = 1
    return inputs


class GalaxyClassifier(nn.Module):
    """A perceptron that is kept small, since every galaxy of a survey goes through it."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(_WIDTHS))

    @torch.no_grad()
    def forward(self, magnitudes: np.ndarray, survey: SurveyBands) -> np.ndarray:
        """(G, CLASSES) probabilities, from (G, bands) observed magnitudes."""
        shares = torch.empty(len(magnitudes), CLASSES)
        for start in range(0, len(magnitudes), _GALAXIES_PER_PASS):
            rows = slice(start, start + _GALAXIES_PER_PASS)
            values = self.layers[0](classifier_inputs(magnitudes[rows], survey))
            for layer in self.layers[1:]:
                values = layer(values.relu_())
            # The floor keeps denormal numbers, which are slow, out of the sums.
            values = (values - values.amax(dim=1, keepdim=True)).clamp_min_(-20).exp_()
            shares[rows] = values / values.sum(dim=1, keepdim=True)
        return shares.numpy()

    @torch.no_grad()
    def fit(self, inputs: np.ndarray, classes: np.ndarray, *, epochs: int, seed: int) -> None:
        """Learn from (G, 19) `classifier_inputs` and their `true_classes`."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        fitted = MLPClassifier(
            _WIDTHS[1:-1], batch_size=512, learning_rate_init=3e-3, random_state=seed
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for epoch in range(epochs):
                # Growing batches quieten the steps, as a falling learning rate would.
                fitted.batch_size = min(512 * 2 ** (5 * epoch // epochs), len(inputs))
                fitted.partial_fit(inputs, classes, classes=np.arange(CLASSES))
        for layer, weight, bias in zip(self.layers, fitted.coefs_, fitted.intercepts_, strict=True):
            layer.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)})
