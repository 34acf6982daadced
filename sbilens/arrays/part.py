"""The `arrays` part of an experiment, and its recipe."""

from typing import ClassVar, Self

from sbilens.training.settings import Part

STEPS_PER_EPOCH = 80


class ArrayPart(Part):
    """It has no simulator, and so only `training` matters."""

    # Each epoch sees the same rows under the same noise, so the weights need a firm decay,
    # and twice the epochs would only overfit.
    recipes: ClassVar = {
        "default": {
            "width": 32,
            "epochs": 20,
            "patience": 20,
            "learning_rate": 0.005,
            "weight_decay": 0.6,
            "match_conditions": False,
        }
    }

    def sized_for(self, rows: int) -> Self:
        """The batch grows with the set, so that one decay and one count of epochs suit any size."""
        if "batch_size" in self.training.model_fields_set:
            return self
        size = min(max(rows // STEPS_PER_EPOCH, 32), 2048)
        training = self.training.model_copy(update={"batch_size": size})
        return self.model_copy(update={"training": training})
