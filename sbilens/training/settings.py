"""Training settings, and the recipes that fill in those left unset."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Kind = Literal["images", "sightlines"]
Recipe = Literal["default", "paper", "count", "inverse_distance", "joint"]
MATCHING_RECIPES = ("count", "inverse_distance", "joint")
# The best tried for each loss, on a DES pair kept for tuning. By 300, MMD leaves only the prior.
IMAGE_ALIGNMENT_WEIGHT = 100.0


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Training(Settings):
    """The default recipe's values stand here; docs/settings.md explains each."""

    recipe: Recipe = "default"
    network: Literal["default", "paper"] = "default"
    estimator: Literal["mixture", "spline", "maf", "gaussian"] = "mixture"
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
    symmetries: bool = True
    contrast: bool = False
    blemishes: bool = False
    refine: bool = False
    recalibrate: bool = True
    interim_prior: Literal["measured", "nominal"] = "measured"
    precision: Literal["auto", "single"] = "auto"

    def resolved(self, kind: Kind) -> "Training":
        """These settings, with the recipe's value for each that was not given."""
        if kind == "images" and self.recipe in MATCHING_RECIPES:
            raise ValueError(
                f"recipe: {self.recipe} matches galaxy counts, so it is for sightlines."
            )
        given = self.model_dump(exclude_unset=True)
        implied = _PAIRINGS.get((kind, given.get("network", "default")), {})
        if given.get("estimator") == "gaussian":
            implied = implied | {"dropout": 0.005}
        if given.get("optimiser") == "adam":
            # Adam's decay is a term of the loss, and Muon's default would swamp the rest.
            implied = implied | {"weight_decay": 0.0}
        if kind == "images" and self.alignment in ("mmd", "coral", "kl"):
            given = {"alignment_weight": IMAGE_ALIGNMENT_WEIGHT} | given
        return Training(**implied | _RECIPES.get((kind, self.recipe), {}) | given)


_AS_PUBLISHED: dict[str, Any] = {
    "network": "paper",
    "optimiser": "adam",
    "match_conditions": False,
    "symmetries": False,
    "recalibrate": False,
}
_RECIPES: dict[tuple[str, str], dict[str, Any]] = {
    ("images", "default"): {"refine": True},
    # Held-out sightlines share their patches' large-scale κ, which recalibration takes for a bias.
    ("sightlines", "default"): {"epochs": 8, "recalibrate": False},
    # Tamargo-Arizmendi 2023 adds 0.02 MMD² to a loss summed over the batch; ours is a mean.
    # The optimiser's settings, which it leaves out, are sbi's defaults.
    ("images", "paper"): _AS_PUBLISHED
    | {
        "estimator": "maf",
        "alignment": "gaussian_mmd",
        "alignment_weight": 0.02 / 200,
        "batch_size": 200,
        "learning_rate": 5e-4,
        "weight_decay": 0.0,
        "schedule": "constant",
        "epochs": 100,
        "patience": 20,
    },
    # Park et al. 2022, Section 3.2.2.
    ("sightlines", "paper"): _AS_PUBLISHED
    | {
        "estimator": "gaussian",
        "width": 50,
        "dropout": 0.005,
        "epochs": 118,
        "batch_size": 1000,
        "learning_rate": 1e-3,
        "weight_decay": 1e-4,
        "schedule": "plateau",
        "interim_prior": "nominal",
    },
}
_PAIRINGS: dict[tuple[str, Any], dict[str, Any]] = {
    ("sightlines", "default"): {"width": 64},
    ("sightlines", "paper"): {"width": 50, "dropout": 0.005},
}
