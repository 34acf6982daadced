"""The network's training examples: views of simulated lenses, with what it should say of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from sbilens.data.feeds import Feed
from sbilens.images.fitting.masses import SLOPE, THETA_E
from sbilens.images.fitting.measures import reduced
from sbilens.images.fitting.result import LensFit
from sbilens.images.lenses.frames import binned, with_measured_noise
from sbilens.images.lenses.labels import move_matrix, to_labels
from sbilens.images.lenses.network import polar
from sbilens.images.lenses.network.centres import candidate_centres
from sbilens.images.lenses.network.layers import REFERENCE_FWHM, Views
from sbilens.images.lenses.simulation.cutouts import SimulatedLens
from sbilens.images.lenses.simulation.truths import MEASURES

SAME_IMAGE = 0.2  # arcsec
DECOYS = 0.05  # of the views are centred on the wrong peak, so that the network learns to choose


def training_examples(
    lenses: Iterable[SimulatedLens], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The arrays of a `ViewFeed`. Cutouts that `infer` would refuse are left out."""
    examples = []
    for lens in lenses:
        try:
            frames = [binned(with_measured_noise(frame)) for frame in lens.frames[:2]]
        except ValueError:
            continue
        centres = candidate_centres(frames[-1])
        misses = np.hypot(*(centres - lens.light_centre).T)
        right = misses < max(0.25, 0.5 * lens.fwhm)
        choice = misses.argmin()
        if rng.random() < DECOYS and not right.all():
            choice = np.flatnonzero(~right)[0]
        centre = centres[choice]
        view, context = polar.view_of(frames, centre)
        lensed = binned(replace(lens.frames[0], image=lens.arcs)).image
        arcs, weight = polar.cells_of(frames[0], lensed, centre)
        arcs = (arcs * weight).reshape(polar.RINGS // 4, 4, -1, 4).mean(axis=(1, 3))
        examples.append(
            {
                "cells": view,
                "context": context,
                "arcs": polar.as_bytes(np.arcsinh(2 * arcs)),
                "facts": np.array(
                    [
                        right[choice],
                        lens.is_lens,
                        lens.is_quasar,
                        np.log(lens.fwhm / REFERENCE_FWHM),
                    ],
                    "f4",
                ),
                # A decoy is never chosen, so the way to the lens is not worth learning.
                "labels": to_labels(lens.theta, centre if right[choice] else lens.light_centre),
            }
        )
    return {name: np.stack([example[name] for example in examples]) for name in examples[0]}


def true_measures(lens: SimulatedLens, fit: LensFit) -> dict[str, np.ndarray]:
    """What each of a fit's measures should have been, where the simulation says."""
    if not (fit.ok and lens.is_lens):
        return {}
    known = {name: np.array([value]) for name, value in zip(MEASURES, lens.measures, strict=True)}
    known["lens_shape"] = np.append(known.pop("lens_e1"), known.pop("lens_e2"))
    if radius := fit.measures.get("theta_E_effective"):
        known["theta_E_effective"] /= lens.theta[THETA_E] ** radius.follows
    if fit.bands[fit.leading].name != lens.frames[0].name:
        del known["source_flux"]
    if len(fit.images) and lens.is_quasar and np.isfinite(lens.images).any():
        x, y, magnification, fermat = lens.images.T
        gaps = np.hypot(fit.images.x[:, None] - x, fit.images.y[:, None] - y)
        rows = np.nanargmin(gaps, axis=1)
        # `h0` refuses images that lie elsewhere than its user knows them to.
        if np.nanmin(gaps, axis=1).max() < SAME_IMAGE:
            known |= {
                "magnification": magnification[rows],
                "fermat": fermat[rows[1:]] - fermat[rows[0]],
            }
    return {name: reduced(name, values, lens.theta[SLOPE]) for name, values in known.items()}


@dataclass(frozen=True, kw_only=True)
class ViewFeed(Feed):
    """Training examples, which are turned and mirrored afresh each time."""

    arrays: Mapping[str, np.ndarray]

    def inputs(self, rows: np.ndarray) -> Views:
        names = ("cells", "context", "arcs", "facts")
        return Views(*(torch.from_numpy(self.arrays[name][rows]) for name in names))

    def examples(self, rows: np.ndarray, seed: int) -> tuple[Views, np.ndarray]:
        rng = np.random.default_rng(seed)
        turn, mirrored = int(rng.integers(polar.SPOKES)), bool(rng.integers(2))
        matrix = move_matrix(polar.ANGLES[turn], mirrored=mirrored)
        return self.inputs(rows).moved(turn, mirrored=mirrored), self.arrays["labels"][
            rows
        ] @ matrix.T
