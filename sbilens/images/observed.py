"""Real cutouts on a trained model's grid, with their masks filled and their faults flagged."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from sbilens.images import spectra
from sbilens.images.context import KNOWABLE, measure_context, named_columns
from sbilens.images.feed import ASSUMED, ImageFeed
from sbilens.images.inputs import ImageInputs
from sbilens.images.masking import fill_masked
from sbilens.observations.cutouts import Cutouts, read_cutouts
from sbilens.observations.options import ReadOptions
from sbilens.runtime.seeds import derive_seed

MAX_MASKED_FRACTION = 0.3
DETECTION_SIGMA = 7.0  # noise alone reaches about 5 in the corners, where smoothing is mirrored


def observed_feed(kind: ImageInputs, paths: Sequence[Path], options: ReadOptions) -> ImageFeed:
    cutouts = read_cutouts(
        paths, options, bands=kind.bands, num_pix=kind.num_pix, pixel_scale=kind.pixel_scale
    )
    images, flags = cutouts.images, list(cutouts.flags)
    masked = cutouts.mask.mean(axis=(2, 3)).max(axis=1)
    for row in np.flatnonzero((masked > 0) & (masked < 1)):
        generator = torch.Generator().manual_seed(derive_seed(images[row].tobytes()))
        image, mask = torch.from_numpy(images[row]), torch.from_numpy(cutouts.mask[row])
        images[row] = fill_masked(image, mask, generator).numpy()
        if masked[row] > MAX_MASKED_FRACTION and not flags[row]:
            flags[row] = f"{masked[row]:.0%} of the model's field is masked or missing"
    peaks = [spectra.peak_significance(part) for part in torch.from_numpy(images).split(256)]
    for row in np.flatnonzero(torch.cat(peaks).amax(dim=1) < DETECTION_SIGMA):
        flags[row] = flags[row] or "nothing is detected above the noise"
    variances = None
    if cutouts.noise is not None:
        maps = torch.from_numpy(np.where(cutouts.mask, np.nan, cutouts.noise)).flatten(2)
        variances = maps.square().nanquantile(0.25, dim=2).numpy()
    context, unusable = _context(kind, cutouts), masked == 1
    if context is not None:
        for row in np.flatnonzero(np.isnan(context).any(axis=1) & ~unusable):
            flags[row], unusable[row] = "this model needs each image's PSF and noise map", True
    return replace(
        kind.feed(images),
        names=tuple(cutouts.names),
        flags=tuple(flags),
        unusable=unusable,
        context=context,
        conditions=dict(zip(ASSUMED, cutouts.assumed.T.astype(float), strict=True)),
        observed=True,
        cutouts=cutouts,
        variances=variances,
        psf_transfers=_psf_transfers(cutouts.psfs),
    )


def _context(kind: ImageInputs, cutouts: Cutouts) -> np.ndarray | None:
    if not kind.context_names:
        return None
    noise = np.where(cutouts.mask, np.nan, np.nan if cutouts.noise is None else cutouts.noise)
    measured = np.array(
        [
            [measure_context(*band, kind.pixel_scale) for band in zip(*own, strict=True)]
            for own in zip(cutouts.images, noise, cutouts.psfs, strict=True)
        ]
    )
    tables = dict(zip(KNOWABLE, np.moveaxis(measured, -1, 0), strict=True))
    columns = named_columns(tables, kind.bands)
    return np.column_stack([columns[name] for name in kind.context_names])


def _psf_transfers(psfs: np.ndarray) -> np.ndarray:
    unknown = np.full(len(spectra.PSF_WAVENUMBERS), np.nan)
    return np.array(
        [[unknown if k is None else spectra.psf_transfer(k) for k in own] for own in psfs]
    )
