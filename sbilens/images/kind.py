"""What each command does with images. Its heavy modules load only when they are used."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from sbilens.data.kinds import Inference, Request, SimulationRequest, TrainingRequest
from sbilens.data.posteriors import Posteriors
from sbilens.data.training_set import TrainingSet
from sbilens.images.feed import ImageFeed
from sbilens.images.inputs import ImageInputs, is_image_set
from sbilens.images.part import ImagePart
from sbilens.images.prior_flags import flag_missing_arcs, flag_prior_edge
from sbilens.observations.options import ReadOptions


class ImageKind(ImageInputs):
    kind: Literal["images"] = "images"
    part: ClassVar = ImagePart

    @classmethod
    def holds(cls, path: Path) -> bool:
        return is_image_set(path)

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

        return image_training_set(cls, part, source, target, options, seed)

    def adapted(self, data: TrainingSet, settings: Any, request: TrainingRequest) -> TrainingSet:
        from sbilens.images.adapted_set import adapted_images

        return adapted_images(data, settings, request)

    def read_observed(self, paths: Sequence[Path], options: ReadOptions) -> ImageFeed:
        from sbilens.images.observed import observed_feed

        return observed_feed(self, paths, options)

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
