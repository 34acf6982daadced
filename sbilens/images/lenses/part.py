"""The `lenses` part of an experiment, whose defaults are those of `sbilens init lens`."""

from typing import ClassVar

from pydantic import Field, field_validator

from sbilens.images.lenses.simulation.priors import BUILT_IN, Priors, completed
from sbilens.training.settings import MAX_ROWS, Part, Size, Training

LEAST_VIEWS, LEAST_FITS = 100, 40
HONOURED = {*BUILT_IN["training"], "optimiser", "schedule", "patience", "precision"}


class LensPart(Part):
    """The network learns from `views` lenses, and its fusion with the fit from `fits` others."""

    recipes: ClassVar = {"default": BUILT_IN["training"]}
    size: Size | None = BUILT_IN["size"]
    views: int = Field(default=BUILT_IN["views"], ge=LEAST_VIEWS, le=MAX_ROWS)
    fits: int = Field(default=BUILT_IN["fits"], ge=LEAST_FITS, le=MAX_ROWS)
    population: Priors = BUILT_IN["population"]

    _completed = field_validator("population")(completed)

    @field_validator("training")
    @classmethod
    def _honoured(cls, training: Training) -> Training:
        if others := training.model_fields_set - HONOURED:
            raise ValueError(f"{min(others)} has no effect on a lens chain. Leave it out")
        if training.width % 4:
            raise ValueError("width must be a multiple of 4")
        return training
