"""Source images made ready for training."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from sbilens.data.training_set import TrainingSet
from sbilens.images.context import varying_context
from sbilens.images.dataset import ImageData
from sbilens.images.inputs import ImageInputs
from sbilens.images.part import ImagePart
from sbilens.images.symmetries import allowed_symmetries
from sbilens.images.trained_scene import TrainedScene
from sbilens.observations.options import ReadOptions

log = logging.getLogger(__name__)


def image_training_set(
    cls: type[ImageInputs],
    part: ImagePart,
    source: Path,
    target: Path | None,
    options: ReadOptions,
    seed: int,
) -> TrainingSet:
    data, settings = ImageData.read(source, parameters=part.parameters), part.training
    if data.theta is None:
        raise ValueError(f"{source}: has no labels. Name drawn parameters in `parameters=[...]`.")
    if settings.context and target is not None:
        raise ValueError(
            "context: is for a source that spans the survey's own conditions, so it takes "
            "no --target or --labelled. Leave out one of them."
        )
    context = varying_context(data) if settings.context else ()
    kind = cls.of(data).model_copy(
        update={"scene": TrainedScene.of(data), "context_names": context}
    )
    lacking = np.isnan(data.theta).any(axis=1)
    if lacking.any():
        log.info("%d images have no such label, as non-lenses do, and are left out.", lacking.sum())
    feed = replace(kind.simulated(data), unusable=lacking, blemishes=settings.blemishes)
    if settings.symmetries and data.config is not None:
        feed = replace(feed, symmetries=allowed_symmetries(_lens_parameters(data), data.parameters))
    unlabelled = None if target is None else kind.read([target], options)[0].unlabelled()
    return TrainingSet(kind, feed, data.bounds, target=unlabelled)


def _lens_parameters(data: ImageData) -> dict[str, np.ndarray]:
    """Every parameter of some rows, with a column for each band where the bands differ."""
    rows = np.linspace(0, len(data) - 1, min(len(data), 5000)).astype(int)
    tables = data.values(rows)
    return {f"{name}-{k}": column for name, own in tables.items() for k, column in enumerate(own.T)}
