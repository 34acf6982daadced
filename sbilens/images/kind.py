"""The images that a model takes, and what each command does with them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from torch import Tensor

from sbilens.data.architecture import Architecture
from sbilens.data.feeds import numbered
from sbilens.data.kinds import Inference, Kind, Request, SimulationRequest
from sbilens.data.posteriors import Posteriors
from sbilens.data.training_set import TrainingSet
from sbilens.embeddings.base import Embedding
from sbilens.embeddings.cnn import MIN_PIXELS, PaperCNN, ResidualCNN
from sbilens.images import spectra
from sbilens.images.adaptation.degradation import Degradation
from sbilens.images.context import named_columns, varying_context
from sbilens.images.dataset import ImageData
from sbilens.images.feed import ImageFeed
from sbilens.images.part import ImagePart
from sbilens.images.prior_flags import flag_missing_arcs, flag_prior_edge
from sbilens.images.trained_scene import TrainedScene
from sbilens.observations.options import ReadOptions


class ImageKind(Kind):
    """`preparation` degrades observations that are cleaner than the training set was."""

    kind: Literal["images"] = "images"
    bands: tuple[str, ...]
    num_pix: int
    pixel_scale: float
    preparation: tuple[Degradation, ...] = ()
    scene: TrainedScene = TrainedScene()

    part: ClassVar = ImagePart

    @classmethod
    def holds(cls, path: Path) -> bool:
        return any(path.glob("CONFIGURATION_*_images.*")) if path.is_dir() else super().holds(path)

    @classmethod
    def simulate(cls, part: ImagePart, request: SimulationRequest) -> Path:
        from sbilens.images.simulate import simulate_images

        return simulate_images(
            part.config(request.domain),
            request.output,
            n=request.n,
            seed=request.seed,
            workers=request.workers,
            parameters=part.parameters,
            role=f"{request.domain} test" if request.test else request.domain,
        )

    @classmethod
    def training_set(
        cls, part: ImagePart, source: Path, target: Path | None, options: ReadOptions, seed: int
    ) -> TrainingSet:
        from sbilens.images.training_set import image_training_set

        data = ImageData.read(source, parameters=part.parameters)
        kind = cls.of(data).model_copy(update={"scene": TrainedScene.of(data)})
        if part.training.context:
            if target is not None:
                raise ValueError(
                    "context: is for a source that spans the survey's own conditions, so it takes "
                    "no --target. Leave out one of them."
                )
            kind = kind.model_copy(update={"context_names": varying_context(data)})
        return image_training_set(kind, data, part.training, target, options, seed)

    @classmethod
    def of(cls, data: ImageData) -> "ImageKind":
        return cls(
            bands=tuple(data.bands), num_pix=data.images.shape[-1], pixel_scale=data.pixel_scale
        )

    def __str__(self) -> str:
        return f"{self.num_pix} pixels of {self.pixel_scale:g}″ in {','.join(self.bands)}"

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.bands), self.num_pix, self.num_pix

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
        given = observations.detach().cpu() if isinstance(observations, Tensor) else observations
        images, shape = np.asarray(given), self.shape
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

    def read_observed(self, paths: Sequence[Path], options: ReadOptions) -> ImageFeed:
        from sbilens.images.observed import observed_feed

        return observed_feed(self, paths, options)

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

    def reviewed(self, posteriors: Posteriors, feed: ImageFeed, request: Request) -> Inference:
        if "theta_E" not in posteriors.parameters:
            return Inference(posteriors)
        from sbilens.images.lenses.checking import checked
        from sbilens.reports.objects import lens_picture
        from sbilens.reports.pictures import picture_files

        def draw(row: int, title: str) -> Any:
            medians = np.median(posteriors.samples[row], axis=0)
            summary = dict(zip(posteriors.parameters, medians, strict=True))
            return lens_picture(feed.images[row], self.pixel_scale, summary, title=title)

        assert feed.cutouts is not None
        found = checked(
            flag_prior_edge(flag_missing_arcs(posteriors)),
            feed.cutouts,
            request,
            scene=self.scene,
        )
        pictures = picture_files(found.posteriors, request, draw)
        return replace(found, files=chain(found.files, pictures))
