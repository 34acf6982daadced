"""Sorting galaxies into classes of redshift and stellar mass, whatever bands a survey has.

A galaxy is shared among the classes by its probability of being in each. Counts of classes then
mean the same in every survey, and are all that the rest of the model sees of the photometry.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.simulators.sightlines.settings import BANDS, selection_band

# A galaxy between two knots belongs to both in part, so a sum over classes interpolates.
REDSHIFT_KNOTS = (0.08, 0.22, 0.42, 0.65, 0.95, 1.35, 2.0)
# In log10 stellar mass. Red galaxies at the first two knots are a type of their own, since they
# are satellites and so mark a heavy halo.
MASS_KNOTS = (9.0, 9.9, 10.5, 10.9, 11.2, 11.55)
SLICES, TYPES = len(REDSHIFT_KNOTS), len(MASS_KNOTS) + 1
CLASSES = SLICES * TYPES
LIGHT_RED, FIRST_MASSIVE = 2, 3

_WIDTHS = (3 * len(BANDS) + 1, 64, 64, CLASSES)
_LN_FLUX_PER_MAG = np.float32(0.4 * np.log(10))
_GALAXIES_PER_PASS = 4096  # stays in the cache


@dataclass(frozen=True)
class Photometry:
    """A survey's bands, in ugrizy order, with the 5-sigma depth of each; `depth` is its cut."""

    limits: Mapping[str, float]
    depth: float

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(self.limits)

    @property
    def band(self) -> str:
        """The band in which the depth is cut."""
        return selection_band(self.limits)

    @property
    def true_depth(self) -> float:
        """Noise carries hardly any fainter galaxy through the cut."""
        return self.depth + 0.7 * min(10 ** (0.4 * (self.depth - self.limits[self.band])), 1.0)

    def observe(self, true: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The rows of (G, 6) true magnitudes that pass the cut, and their noisy magnitudes."""
        limits = np.array(list(self.limits.values()), np.float32)
        columns = [BANDS.index(band) for band in self.bands]
        within_reach = np.flatnonzero(true[:, BANDS.index(self.band)] < self.true_depth)
        true = true[within_reach][:, columns].astype(np.float32)
        # In units of the noise, which is 0.2 mag at the limit.
        flux = np.exp(_LN_FLUX_PER_MAG * (limits - true))
        flux = flux / (0.2 * _LN_FLUX_PER_MAG) + rng.standard_normal(flux.shape, np.float32)
        seen = limits - np.log(0.2 * _LN_FLUX_PER_MAG * np.maximum(flux, 1)) / _LN_FLUX_PER_MAG
        seen[flux < 1] = np.inf
        rows = np.flatnonzero(seen[:, self.bands.index(self.band)] < self.depth)
        return within_reach[rows], seen[rows]

    def inputs(self, magnitudes: np.ndarray) -> Tensor:
        """(G, 19): the magnitude, then for each band its colour, its noise and its presence."""
        seen = torch.as_tensor(magnitudes, dtype=torch.float32)
        limits = torch.tensor(list(self.limits.values()))
        own = seen[:, self.bands.index(self.band), None].clamp(14, 27)
        columns = torch.tensor([BANDS.index(band) for band in self.bands])
        # Fluxes below twice the noise look alike, since catalogs report them in different ways.
        colours = (torch.minimum(seen, limits + 1) - own).clamp(-2.5, 5)
        inputs = torch.zeros(len(seen), _WIDTHS[0])
        inputs[:, -1:] = (own - 22.5) / 1.5
        inputs[:, columns] = 2 * colours
        inputs[:, columns + len(BANDS)] = (limits + 1 - own).clamp(-1, 4) / 2
        inputs[:, columns + 2 * len(BANDS)] = 1
        return inputs


def true_classes(
    redshift: np.ndarray, log_stellar_mass: np.ndarray, red: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(G,) classes of simulated galaxies, numbered slice by slice. The nearer knot is likelier."""

    def knot(values: np.ndarray, knots: tuple[float, ...]) -> np.ndarray:
        return (np.interp(values, knots, range(len(knots))) + rng.random(len(values))).astype(int)

    mass = knot(log_stellar_mass, MASS_KNOTS)
    kind = np.where(mass >= LIGHT_RED, mass + 1, np.where(red, LIGHT_RED, mass))
    return TYPES * knot(redshift, REDSHIFT_KNOTS) + kind


class GalaxyClassifier(nn.Module):
    """A perceptron that is kept small, since every galaxy of a survey goes through it."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(_WIDTHS))

    @torch.no_grad()
    def forward(self, magnitudes: np.ndarray, photometry: Photometry) -> np.ndarray:
        """(G, CLASSES) probabilities, from (G, bands) observed magnitudes."""
        shares = torch.empty(len(magnitudes), CLASSES)
        for start in range(0, len(magnitudes), _GALAXIES_PER_PASS):
            rows = slice(start, start + _GALAXIES_PER_PASS)
            values = self.layers[0](photometry.inputs(magnitudes[rows]))
            for layer in self.layers[1:]:
                values = layer(values.relu_())
            # The floor keeps denormal numbers, which are slow, out of the sums.
            values = (values - values.amax(dim=1, keepdim=True)).clamp_min_(-20).exp_()
            shares[rows] = values / values.sum(dim=1, keepdim=True)
        return shares.numpy()

    @torch.no_grad()
    def fit(self, inputs: np.ndarray, classes: np.ndarray, *, epochs: int, seed: int) -> None:
        """Learn from (G, 19) `Photometry.inputs` and their `true_classes`."""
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
