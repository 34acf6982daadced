"""The `arrays` part of an experiment, and its recipe."""

import math
from typing import Any, ClassVar, Self

from sbilens.training.settings import Part, Training, autoregressive_settings

MOST_PLAIN_VALUES = 512


class ArrayPart(Part):
    """It has no simulator, and so only `training` and `summarise` matter.

    Attributes:
        summarise: Whether a network learns to summarise an observation for the density. By default
            only where that is needed: for images, long vectors, alignment, dropout, or an estimator
            other than `autoregressive`.
    """

    recipes: ClassVar = {"default": {"width": 32}}
    summarise: bool | None = None

    def sized_for(self, rows: int, shape: tuple[int, ...] | None) -> Self:
        given = self.training.model_dump(exclude_unset=True)
        if self.summarise is False and (self.training.alignment != "none" or self.training.dropout):
            raise ValueError("summarise: alignment and dropout act on a network. Leave it unset.")
        summarise = self._needs_network(shape) if self.summarise is None else self.summarise
        if summarise or shape is None:
            defaults = _with_network(rows, aligned=self.training.alignment != "none")
        else:
            defaults = autoregressive_settings(rows, math.prod(shape))
        changes = {"training": Training(**defaults | given), "summarise": summarise}
        return self.model_copy(update=changes)

    def network_options(self) -> dict[str, Any]:
        return {"summarise": self.summarise}

    def _needs_network(self, shape: tuple[int, ...] | None) -> bool:
        from sbilens.embeddings.arrays import is_image

        settings = self.training
        if shape is None or is_image(shape) or math.prod(shape) > MOST_PLAIN_VALUES:
            return True
        other = "estimator" in settings.model_fields_set and settings.estimator != "autoregressive"
        return other or settings.alignment != "none" or settings.dropout > 0


def _with_network(rows: int, *, aligned: bool) -> dict[str, Any]:
    """Each epoch may see the same rows under the same noise, so the weights need a firm decay.

    The batch grows with the set, so that one decay and one count of epochs suit any size.
    """
    return {
        # A density fitted to the source's summaries alone would be too sharp for the target's.
        "estimator": "mixture" if aligned else "autoregressive",
        "epochs": 20,
        "patience": 20,
        "batch_size": min(max(rows // 80, 32), 2048),
        "learning_rate": 0.005,
        "weight_decay": 0.6,
    }
