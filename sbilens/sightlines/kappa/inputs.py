"""The network's input: one vector for each field, from its rings, its survey and its lens."""

import numpy as np
from torch import Tensor

from sbilens.sightlines.kappa import geometry
from sbilens.sightlines.kappa.classes import (
    CLASSES,
    SLICES,
    TYPES,
)
from sbilens.sightlines.kappa.lenses import LIKE_A_LENS, RANDOM, KnownLenses
from sbilens.sightlines.kappa.rings import (
    GROUPS,
    MODELLED_RINGS,
    RING_AREAS,
    RINGS,
    ExpectedCounts,
    RingBaseline,
    RingCounts,
)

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
    "centre": SLICES + 9,  # 0 for a random direction
    "surroundings": 2 * GROUPS,
}
_ENDS = np.cumsum(list(_WIDTHS.values())).tolist()
PARTS = {name: slice(end - _WIDTHS[name], end) for name, end in zip(_WIDTHS, _ENDS, strict=True)}
PARTS["controlled"] = slice(PARTS["lens"].stop - 3, PARTS["lens"].stop - 2)
PARTS["own slice"] = slice(PARTS["centre"].start, PARTS["centre"].start + SLICES)
PARTS["centred"] = slice(PARTS["own slice"].stop, PARTS["own slice"].stop + 1)
PARTS["like a lens"] = slice(PARTS["centred"].stop, PARTS["centred"].stop + 1)
PARTS["lens mass"] = slice(PARTS["centre"].stop - 5, PARTS["centre"].stop)
INPUTS = _ENDS[-1]


def scale_of(inputs: Tensor) -> Tensor:
    """(B,) the scale of κ at the redshifts of (B, INPUTS)."""
    return _USUAL_SCALE * inputs[:, PARTS["lens"].start + SLICES].float().exp()


def heaviness(inputs: Tensor) -> Tensor:
    """(B,) each lens's brightness, or else that which its dispersion suggests, or else 0."""
    has_row, light, _, _, dispersion = inputs[:, PARTS["lens mass"]].T
    return (light / 1.5).where(has_row > 0, dispersion / 2).clamp(-1, 1.2)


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
    rings: RingCounts,
    lenses: KnownLenses,
    expected: ExpectedCounts,
    controls: RingBaseline | None,
    surroundings: np.ndarray | float = 0.0,
) -> np.ndarray:
    """(N, INPUTS), with counts measured against the controls, or else against the simulation.

    `surroundings` are those of the controls that are centred on galaxies like lenses.
    """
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
        ).reshape(count, _WIDTHS["modelled"]),
        "contrasts": (controls or expected.baseline)
        .contrasts(rings)
        .reshape(count, RINGS * CLASSES),
        "centre": _centre(lenses),
        "surroundings": 2 * (lenses.centre != RANDOM)[:, None] * surroundings,
    }
    inputs = np.empty((count, INPUTS), np.float32)
    for name, values in parts.items():
        inputs[:, PARTS[name]] = values
    # Softened, so that a cluster does not swamp the rest.
    counts = inputs[:, PARTS["modelled"].start : PARTS["contrasts"].stop]
    counts /= np.sqrt(np.sqrt(1 + (counts / 4) ** 2))
    return inputs


def _centre(lenses: KnownLenses) -> np.ndarray:
    brightness, dispersion = np.maximum(lenses.brightness, -1.5), np.log10(lenses.dispersion / 220)
    redshift = [np.isfinite(lenses.z_centre), np.log(lenses.z_centre / 0.5)]
    kind = [lenses.centre != RANDOM, lenses.centre == LIKE_A_LENS]
    light = [np.isfinite(brightness), 1.5 * brightness, brightness**2 / 2]
    mass = [np.isfinite(dispersion), np.clip(12 * dispersion, -3, 3)]
    own_slice = 2 * geometry.slice_shares(lenses.z_centre)
    return np.nan_to_num(np.column_stack([own_slice, *kind, *redshift, *light, *mass]))
