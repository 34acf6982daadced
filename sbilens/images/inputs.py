"""The images that a model takes: their grid and bands, and the network that reads them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor

from sbilens.data.architecture import Architecture
from sbilens.data.feeds import as_array, numbered, shaped
from sbilens.data.kinds import Kind
from sbilens.embeddings.base import Embedding
from sbilens.embeddings.cnn import MIN_PIXELS, PaperCNN, ResidualCNN
from sbilens.images import spectra
from sbilens.images.adaptation.degradation import Degradation
from sbilens.images.context import named_columns
from sbilens.images.dataset import ImageData
from sbilens.images.feed import ASSUMED, ImageFeed
from sbilens.images.trained_scene import TrainedScene
from sbilens.runtime import hdf5


def is_image_set(path: Path) -> bool:
    return any(path.glob("CONFIGURATION_*_images.*")) or hdf5.kind_of(path) == "images"


class ImageInputs(Kind):
    """`preparation` degrades observations that are cleaner than the training set was."""

    bands: tuple[str, ...]
    num_pix: int
    pixel_scale: float
    preparation: tuple[Degradation, ...] = ()
    scene: TrainedScene = TrainedScene()

    @classmethod
    def of(cls, data: ImageData) -> Self:
        grid = {"num_pix": data.images.shape[-1], "pixel_scale": data.pixel_scale}
        return cls.model_validate(grid | {"bands": data.bands})

    def __str__(self) -> str:
        return f"{self.num_pix} pixels of {self.pixel_scale:g}″ in {','.join(self.bands)}"

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.bands), self.num_pix, self.num_pix

    def describe(self) -> dict[str, Any]:
        return {"table_columns": ASSUMED}

    def build_network(self, architecture: Architecture) -> Embedding:
        if self.num_pix < MIN_PIXELS:
            raise ValueError(
                f"numPix: the networks need at least {MIN_PIXELS}, not {self.num_pix}."
            )
        if architecture.network == "paper":
            return PaperCNN(len(self.bands), self.num_pix, dropout=architecture.dropout)
        return ResidualCNN(
            len(self.bands),
            self.num_pix,
            width=architecture.width,
            dropout=architecture.dropout,
            contrast=architecture.options.get("contrast", False),
            context=len(self.context_names),
        )

    def feed(self, observations: np.ndarray | Tensor) -> ImageFeed:
        """(N, bands, y, x) nanomaggies on this instrument's grid."""
        images = shaped("images:", as_array(observations), self.shape)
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
                return replace(self.simulated(data), theta=None, parameters=())
        return self.simulated(data)

    def simulated(self, data: ImageData) -> ImageFeed:
        conditions = named_columns(data.conditions, self.bands)
        if lacking := set(self.context_names) - conditions.keys():
            raise ValueError(f"{data.path}: records no {min(lacking)}, which the model is given.")
        context = [conditions.pop(name) for name in self.context_names]
        return replace(
            self.feed(data.images),
            context=np.column_stack(context) if context else None,
            theta=data.theta,
            parameters=tuple(data.parameters),
            conditions=conditions,
        )

    def statistics(self, data: Tensor) -> dict[str, Tensor]:
        variance, signal = spectra.pixel_noise(data)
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
