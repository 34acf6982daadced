"""Cutouts of any survey, at their own pixels, as a kind of observation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

from sbilens.data.architecture import Architecture
from sbilens.data.feeds import Feed, numbered
from sbilens.data.kinds import Inference, Kind, Request
from sbilens.data.training_set import TrainingSet
from sbilens.embeddings.base import Embedding
from sbilens.observations.options import ReadOptions

PROMISED_RADII = (0.4, 3.0)  # arcsec


class LensKind(Kind):
    """What a chain of network and fit takes. Its heavy modules load only when it is used.

    Attributes:
        einstein_radii: Arcseconds. A lens outside them is flagged.
        any_survey: Whether it was trained on the built-in population, and not on a user's set.
    """

    kind: Literal["lenses"] = "lenses"
    einstein_radii: tuple[float, float] = PROMISED_RADII
    any_survey: bool = True

    data_set_options: ClassVar = ("fit",)

    @classmethod
    def holds(cls, path: Path) -> bool:
        from sbilens.images.kind import ImageKind

        return ImageKind.holds(path)

    @classmethod
    def training_set(
        cls, part: Any, source: Path, target: Path | None, options: ReadOptions, seed: int
    ) -> TrainingSet:
        raise ValueError("lenses: are trained by `python -m sbilens.images.lenses`.")

    def build_network(self, architecture: Architecture) -> Embedding:
        from sbilens.images.lenses.network.layers import PolarNetwork

        return PolarNetwork()

    def own_model(self, method: str) -> Any:
        from sbilens.images.lenses.model import LensModel

        return LensModel if method == "chain" else super().own_model(method)

    def feed(self, observations: Any) -> Feed:
        """A list of objects, each a `Band` or a list of them, one for each band."""
        from sbilens.images.fitting.bands import chosen_bands
        from sbilens.images.lenses.model import FrameFeed
        from sbilens.observations.exposures.band import Band

        objects = [[own] if isinstance(own, Band) else list(own) for own in observations]
        if not all(own and all(isinstance(frame, Band) for frame in own) for own in objects):
            raise ValueError(
                "observations: a lens model needs each image's pixel scale. Give a list of "
                "sbilens.observations.exposures.band.Band, or use sbilens.infer on files."
            )
        return FrameFeed(names=numbered(len(objects)), objects=list(map(chosen_bands, objects)))

    def read_simulated(self, path: Path, parameters: Sequence[str] = ()) -> Feed:
        from sbilens.images.dataset import ImageData
        from sbilens.images.lenses.simulation.sets import row_frames

        data = ImageData.read(path)
        return self.feed([row_frames(data, row) for row in range(len(data))])

    def infer(self, model: Any, request: Request) -> Inference:
        from sbilens.images.lenses.inference import infer_data_set, infer_objects

        sets = self.data_sets(request.paths, request.options)
        if len(sets) > 1:
            raise ValueError(f"{sets[0]}: a lens model takes one data set at a time.")
        return infer_data_set(model, request) if sets else infer_objects(model, request)
