"""The network's input: one vector for each field, from its rings, its survey and its lens."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.sightlines.kappa import geometry
from sbilens.sightlines.kappa.classes import (
    CLASSES,
    FIRST_MASSIVE,
    SLICES,
    TYPES,
    GalaxyClassifier,
    Photometry,
)
from sbilens.sightlines.kappa.rings import (
    GROUPS,
    MODELLED_RINGS,
    RING_AREAS,
    RINGS,
    Baseline,
    Rings,
)
from sbilens.simulators.sightlines.settings import BANDS

SAMPLE_SIZE = 24_000
_USUAL_SCALE = 0.025
_WIDTHS = {
    "blind": 1,  # 1 asks for the prior, which sees the next part alone
    "lens": SLICES + 7,
    "survey": 3,
    "departures": 2 * GROUPS,
    "open": RINGS,
    "shear": 4,
    "modelled": MODELLED_RINGS * (TYPES + 1),
    "contrasts": RINGS * CLASSES,
}
_ENDS = np.cumsum(list(_WIDTHS.values())).tolist()
PARTS = {name: slice(end - _WIDTHS[name], end) for name, end in zip(_WIDTHS, _ENDS, strict=True)}
PARTS["controlled"] = slice(PARTS["lens"].stop - 3, PARTS["lens"].stop - 2)
INPUTS = _ENDS[-1]


@dataclass(frozen=True)
class Lenses:
    """What is known of N lenses, each (N,). `z_lens` 0 asks for kappa_s; NaN is no shear."""

    z_lens: np.ndarray
    z_source: np.ndarray
    shear: np.ndarray
    shear_error: np.ndarray

    @classmethod
    def at(cls, count: int, z_lens: float, z_source: float) -> "Lenses":
        """Lenses of one pair of redshifts, and no shear."""
        return cls(*(np.full(count, value) for value in (z_lens, z_source, np.nan, np.nan)))

    def take(self, rows: np.ndarray | slice) -> "Lenses":
        return Lenses(*(values[rows] for values in vars(self).values()))

    @property
    def scale(self) -> np.ndarray:
        return geometry.kappa_scale(self.z_lens, self.z_source)


@dataclass(frozen=True)
class Expectation:
    """What a survey would see of the simulated sky; `quality` (3,) describes the survey."""

    baseline: Baseline
    quality: np.ndarray


class TypicalSky(nn.Module):
    """A sample of the simulated sky's galaxies, each of which stands for `weights` per arcmin²."""

    magnitudes: Tensor
    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("magnitudes", torch.zeros(SAMPLE_SIZE, len(BANDS), dtype=torch.half))
        self.register_buffer("weights", torch.zeros(SAMPLE_SIZE))

    def fit(self, magnitudes: np.ndarray, area: float, rng: np.random.Generator) -> None:
        """Keep some of the (G, 6) galaxies of `area` arcmin², favouring the rare, bright ones."""
        chance = 10 ** (-0.28 * np.maximum(magnitudes[:, BANDS.index("i")], 19))
        chance /= chance.sum()
        order = np.argsort(magnitudes[:, BANDS.index("i")])
        # Evenly spaced quantiles of brightness leave the counts without sampling noise.
        marks = (np.arange(SAMPLE_SIZE) + rng.random()) / SAMPLE_SIZE
        rows = order[np.searchsorted(np.cumsum(chance[order]), marks)]
        self.magnitudes.copy_(torch.from_numpy(magnitudes[rows]))
        self.weights.copy_(torch.from_numpy(1 / (SAMPLE_SIZE * chance[rows] * area)))

    def expectation(self, photometry: Photometry, classifier: GalaxyClassifier) -> Expectation:
        rows, seen = photometry.observe(self.magnitudes.float().numpy(), np.random.default_rng(0))
        shares, weights = classifier(seen, photometry), self.weights.numpy()[rows]
        by_type = shares.reshape(-1, SLICES, TYPES)
        massive = by_type[..., FIRST_MASSIVE:].sum(axis=2)
        # How surely a galaxy, and a massive one, is put in its slice of redshift.
        sharpness = [
            weights @ (part**2).sum(axis=1) / (weights @ part.sum(axis=1))
            for part in (by_type.sum(axis=2), massive)
        ]
        quality = np.array([np.log(weights.sum() / 15), *(5 * (np.array(sharpness) - 0.4))])
        return Expectation(Baseline.typical(shares, weights), quality)


def scale_of(inputs: Tensor) -> Tensor:
    """(B,) the scale of κ at the redshifts of (B, INPUTS)."""
    return _USUAL_SCALE * inputs[:, PARTS["lens"].start + SLICES].float().exp()


def statistics(inputs: Tensor) -> dict[str, Tensor]:
    """Plain (B,) measures, whose ranges in training bound what the model knows."""
    contrasts = inputs[:, PARTS["contrasts"]].unflatten(1, (RINGS, SLICES, TYPES))
    by_slice, departures = contrasts.mean(dim=(1, 3)), inputs[:, PARTS["departures"]]
    return {
        "the count of galaxies": by_slice.mean(dim=1),
        "the unevenness of their colours": by_slice.std(dim=1),
        "the shear": inputs[:, PARTS["shear"].start + 2],
        "the controls' count of galaxies": departures[:, 0],
        "the controls' count of massive galaxies": departures[:, GROUPS - 1],
    }


def field_inputs(
    rings: Rings, lenses: Lenses, expected: Expectation, controls: Baseline | None
) -> np.ndarray:
    """(N, INPUTS), with counts measured against the controls, or else against the simulation."""
    count, scale = len(rings), lenses.scale
    weights = geometry.slice_weights(lenses.z_lens, lenses.z_source)
    modelled = rings.modelled.reshape(count, MODELLED_RINGS, SLICES, TYPES)
    number = modelled.sum(axis=(1, 2, 3)).round()
    shear, error = lenses.shear / scale, lenses.shear_error / scale
    parts = {
        "blind": np.zeros(1),
        "lens": np.column_stack(
            [
                2 * weights - 1,
                np.log(scale / _USUAL_SCALE),
                2 * np.log(lenses.z_source / 1.7),
                4 * lenses.z_lens / lenses.z_source - 1,
                lenses.z_lens > 0,
                np.full(count, controls is not None),
                number > 0,
                np.minimum(number, 8) / 2,
            ]
        ),
        "survey": expected.quality,
        "departures": 0.0 if controls is None else 4 * controls.departures(expected.baseline),
        "open": 2 * rings.areas / RING_AREAS - 1,
        "shear": np.nan_to_num(
            np.column_stack(
                [
                    np.arcsinh(shear),
                    np.log(error),
                    np.arcsinh(shear**2 / (1 + error**2)),
                    1 / (1 + error**2),
                ]
            )
        ),
        "modelled": np.dstack(
            [3 * np.einsum("nrst,ns->nrt", modelled, weights), modelled.sum(axis=(2, 3))]
        ).reshape(count, -1),
        "contrasts": (controls or expected.baseline).contrasts(rings).reshape(count, -1),
    }
    inputs = np.empty((count, INPUTS), np.float32)
    for name, values in parts.items():
        inputs[:, PARTS[name]] = values
    # Softened, so that a cluster does not swamp the rest.
    counts = inputs[:, PARTS["modelled"].start :]
    counts /= np.sqrt(np.sqrt(1 + (counts / 4) ** 2))
    return inputs
