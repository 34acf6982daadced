"""The images that a model takes, and reading simulated or real ones into that form."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from sbilens.data.feeds import numbered
from sbilens.embeddings.base import Embedding
from sbilens.embeddings.cnn import PaperCNN, ResidualCNN
from sbilens.images import spectra
from sbilens.images.dataset import ImageData
from sbilens.images.degradation import Degradation
from sbilens.images.feed import ImageFeed
from sbilens.images.masking import fill_masked
from sbilens.observations.options import ReadOptions
from sbilens.runtime.seeds import derive_seed
from sbilens.training.settings import Settings, Training

MIN_PIXELS = 12
MAX_MASKED_FRACTION = 0.3
DETECTION_SIGMA = 7.0  # noise alone reaches about 5 in the corners, where smoothing is mirrored


class ImageKind(Settings):
    """`preparation` degrades observations that are cleaner than the training set was."""

    kind: Literal["images"] = "images"
    bands: tuple[str, ...]
    num_pix: int
    pixel_scale: float
    preparation: tuple[Degradation, ...] = ()

    @classmethod
    def of(cls, data: ImageData) -> "ImageKind":
        return cls(
            bands=tuple(data.bands), num_pix=data.images.shape[-1], pixel_scale=data.pixel_scale
        )

    def __str__(self) -> str:
        return f"{self.num_pix} pixels of {self.pixel_scale:g}″ in {','.join(self.bands)}"

    def build_network(self, settings: Training) -> Embedding:
        if self.num_pix < MIN_PIXELS:
            raise ValueError(
                f"numPix: the networks need at least {MIN_PIXELS}, not {self.num_pix}."
            )
        if settings.network == "paper":
            return PaperCNN(len(self.bands), self.num_pix, dropout=settings.dropout)
        return ResidualCNN(
            len(self.bands),
            self.num_pix,
            width=settings.width,
            dropout=settings.dropout,
            contrast=settings.contrast,
        )

    def feed(self, observations: np.ndarray | Tensor) -> ImageFeed:
        """(N, bands, y, x) nanomaggies on this instrument's grid."""
        images, shape = np.asarray(observations), (len(self.bands), self.num_pix, self.num_pix)
        if images.shape[1:] != shape:
            raise ValueError(
                f"images: have shape {images.shape}, and the model takes (N, *{shape})."
            )
        return ImageFeed(names=numbered(len(images)), images=images, preparation=self.preparation)

    def read_simulated(self, path: Path, parameters: Sequence[str] = ()) -> ImageFeed:
        """Labels are kept if the data set has all of `parameters`."""
        data = ImageData.read(path)
        if str(self.of(data)) != str(self):
            raise ValueError(
                f"{path}: has {self.of(data)}, and the model takes {self}. "
                "Simulate both with the same numPix, pixel_scale and BANDS."
            )
        if parameters and tuple(parameters) != tuple(data.parameters):
            try:
                data = ImageData.read(path, parameters=parameters)
            except ValueError:
                return self.simulated(data).unlabelled()
        return self.simulated(data)

    def simulated(self, data: ImageData) -> ImageFeed:
        conditions: dict[str, np.ndarray] = {}
        for name, values in data.conditions.items():
            columns = np.reshape(values, (len(data.images), -1)).T
            names = [name] if len(columns) == 1 else [f"{name}_{band}" for band in self.bands]
            conditions |= dict(zip(names, columns, strict=True))
        return replace(
            self.feed(data.images),
            theta=data.theta,
            parameters=tuple(data.parameters),
            conditions=conditions,
        )

    def read_observed(self, paths: Sequence[Path], options: ReadOptions) -> ImageFeed:
        from sbilens.observations.cutouts import read_cutouts

        cutouts = read_cutouts(
            paths, options, bands=self.bands, num_pix=self.num_pix, pixel_scale=self.pixel_scale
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
        return replace(
            self.feed(images),
            names=tuple(cutouts.names),
            flags=tuple(flags),
            unusable=masked == 1,
            observed=True,
            variances=variances,
            psf_transfers=_psf_transfers(cutouts.psfs),
        )

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        """Plain measures of each image, whose ranges in training bound what the model knows."""
        variance, signal = spectra.pixel_noise(images)
        noise = spectra.background_variance(variance, signal).sqrt() + 1e-12
        sky = signal.kthvalue(signal.shape[-1] // 10, dim=-1).values
        per_band = {
            "noise": noise.log(),
            "peak brightness": ((signal.amax(dim=-1) - sky) / noise + 1e-3).log(),
            "sky level": (sky / noise).asinh(),
        }
        return {
            f"{name} in {band}": values[:, index]
            for name, values in per_band.items()
            for index, band in enumerate(self.bands)
        }

    def contents(self, images: Tensor) -> list[bytes]:
        """What seeds each observation's draws."""
        return [image.tobytes() for image in images.numpy()]


def _psf_transfers(psfs: Sequence[Sequence[np.ndarray | None]]) -> np.ndarray:
    unknown = np.full(len(spectra.PSF_WAVENUMBERS), np.nan)
    return np.array(
        [[unknown if k is None else spectra.psf_transfer(k) for k in own] for own in psfs]
    )
