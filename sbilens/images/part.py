"""The `images` part of an experiment, and its recipes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from sbilens.training.settings import AS_PUBLISHED, Domain, Part

if TYPE_CHECKING:
    from sbilens.simulators.images.config import ImageConfig

ImageSource = str | dict[str, Any]

ALIGNMENT_WEIGHT = 100.0  # ten times as much changes little
# For alignment alone. A density fitted to the source's summaries would be sharper, and the source
# is not like the target. Dropout's members disagree on light that it lacks, and so add width.
UNMATCHED = {"estimator": "mixture", "dropout": 0.05}
RECIPES: dict[str, dict[str, Any]] = {
    "default": {"estimator": "autoregressive"},
    # Tamargo-Arizmendi 2023 adds 0.02 MMD² to a loss summed over the batch; ours is a mean.
    # The optimiser's settings, which it leaves out, are sbi's defaults.
    "paper": AS_PUBLISHED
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
        "precision": "single",  # with so few channels, half precision is the slower
    },
}


class ImagePart(Part):
    """`source` and `target` are deeplenstronomy configs, as paths or written out in place."""

    recipes: ClassVar = RECIPES
    source: ImageSource | None = None
    target: ImageSource | None = None
    parameters: tuple[str, ...] | None = None

    def config(self, domain: Domain) -> "ImageConfig":
        from sbilens.simulators.images.config import load_config

        if (given := getattr(self, domain)) is None:
            raise ValueError(f"images.{domain}: is not set. Give a deeplenstronomy YAML.")
        return load_config(Path(given) if isinstance(given, str) else given)

    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        implied = super()._implied(given)
        if (
            given.get("alignment") not in ("mmd", "coral", "kl")
            or given.get("alignment_weight") == 0
        ):
            return implied
        implied["alignment_weight"] = ALIGNMENT_WEIGHT
        if given.get("match_conditions", True):
            return implied
        # Dropout's gain was measured on the mixture, and it makes a flow many times slower.
        flow = given.get("estimator", "mixture") != "mixture" or given.get("recipe") == "paper"
        return implied if flow else implied | UNMATCHED

    def network_options(self) -> dict[str, Any]:
        return {"contrast": self.training.contrast}
