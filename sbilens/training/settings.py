"""Training settings, and the part of an experiment that one kind of observation has."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator

from sbilens.runtime.settings import Settings

MAX_ROWS = 100_000_000

Size = Annotated[int, Field(ge=1, le=MAX_ROWS)]
Name = Annotated[str, Field(pattern=r"^[\w][\w .+-]*$")]
Domain = Literal["source", "target"]

AS_PUBLISHED: dict[str, Any] = {
    "network": "paper",
    "optimiser": "adam",
    "match_conditions": False,
    "symmetries": False,
    "recalibrate": False,
}
"""What both papers' recipes share."""


class Training(Settings):
    """The default recipe's values stand here; docs/settings.md explains each."""

    recipe: str = "default"
    network: Literal["default", "paper"] = "default"
    estimator: Literal["autoregressive", "mixture", "spline", "maf", "gaussian"] = "mixture"
    width: int = Field(default=24, ge=4, le=512)
    dropout: float = Field(default=0.0, ge=0.0, le=0.5)
    epochs: int = Field(default=6, ge=1, le=10_000)
    patience: int = Field(default=10, ge=1)
    batch_size: int = Field(default=128, ge=8, le=16_384)
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: float = Field(default=3e-3, gt=0.0)
    weight_decay: float = Field(default=0.05, ge=0.0)
    schedule: Literal["decay", "plateau", "constant"] = "decay"
    validation_fraction: float = Field(default=0.1, gt=0.0, le=0.5)
    alignment: Literal["none", "mmd", "gaussian_mmd", "coral", "kl"] = "none"
    alignment_weight: float = Field(default=1.0, ge=0.0)
    match_conditions: bool = True
    instrument_error: float = Field(default=0.1, ge=0.0, le=1.0)
    symmetries: bool = True
    contrast: bool = False
    blemishes: bool = False
    context: bool = False
    recalibrate: bool = True
    interim_prior: Literal["measured", "nominal"] = "measured"
    sigma_prior: Literal["uniform", "log_uniform"] = "uniform"
    precision: Literal["auto", "single"] = "auto"


def autoregressive_settings(rows: int, values: int) -> dict[str, Any]:
    """Those that suit that density, on rows of so many noisy values.

    The more values there are for each row, the sooner a perceptron learns their noise.
    """
    return {
        "estimator": "autoregressive",
        "epochs": 50 if values <= 16 else 30,
        "patience": 8,
        "batch_size": min(max(round(2.5 * math.sqrt(rows)), 16), 2048),
        "learning_rate": 0.015,
        "weight_decay": min(0.6 * (values + 4) / math.sqrt(rows), 1.5),
    }


def sketch_settings(rows: int, epochs: int) -> Training:
    """For the sketch of a density that is to have so many `epochs`."""
    own = {"epochs": min(epochs, 20), "weight_decay": min(30 / math.sqrt(rows), 1.5)}
    return Training.model_validate(autoregressive_settings(rows, 0) | own)


class Baseline(Settings):
    """A model that `run` trains beside the main one, and judges on the same test sets.

    `training` changes the main model's settings or, if it names another recipe, starts from that.
    `data` is what it learns from: `both` domains, the `source` alone, or the `target`'s own labels.
    """

    data: Literal["both", "source", "target"] = "both"
    training: Training = Training()

    def settings(self, main: Training) -> Training:
        own = self.training.model_dump(exclude_unset=True)
        inherited = main.model_dump(exclude_unset=True)
        return Training(**own if own.get("recipe", main.recipe) != main.recipe else inherited | own)


class Part(Settings):
    """`size` is that of the source set, and of the target set if `target_size` is not given.

    A kind's subclass adds its simulator's settings, and its `recipes`: the values that each gives
    to the training settings that are left out.
    """

    recipes: ClassVar[dict[str, dict[str, Any]]] = {"default": {}}
    size: Size | None = None
    target_size: Size | None = None
    test_size: Size = 1000
    training: Training = Training()
    baselines: dict[Name, Baseline] = Field(default_factory=dict)

    @field_validator("baselines", "mismatches", mode="before", check_fields=False)
    @classmethod
    def _none_is_empty(cls, named: Any) -> Any:
        return named or {}

    def rows(self, domain: Domain, test: bool) -> int | None:
        if test:
            return self.test_size
        return self.target_size or self.size if domain == "target" else self.size

    @classmethod
    def resolved(cls, training: Training) -> Training:
        """These settings, with the recipe's value for each that was not given."""
        if training.recipe not in cls.recipes:
            raise ValueError(
                f"recipe: {training.recipe} is not one for these observations. "
                f"Choose {', '.join(cls.recipes)}."
            )
        given = training.model_dump(exclude_unset=True)
        return Training(**cls._implied(given) | given)

    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        recipe = given.get("recipe", "default")
        implied = {"dropout": 0.005} if given.get("estimator") == "gaussian" else {}
        if given.get("optimiser") == "adam" and recipe == "default":
            # Adam's decay is a term of the loss, and Muon's default would swamp the rest.
            implied["weight_decay"] = 0.0
        return cls.recipes[recipe] | implied

    def sized_for(self, rows: int, shape: tuple[int, ...] | None) -> Self:
        """With any settings that depend on the number of rows, or on one observation's shape.

        There is no shape if it varies, or if a network of the user's own takes the observations.
        """
        return self

    def network_options(self) -> dict[str, Any]:
        """The kind's own settings that its network is built from."""
        return {}
