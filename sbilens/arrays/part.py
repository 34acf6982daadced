"""The `arrays` part of an experiment, and its recipe."""

from typing import ClassVar

from sbilens.training.settings import Part


class ArrayPart(Part):
    """It has no simulator, and so only `training` matters."""

    recipes: ClassVar = {
        "default": {
            "width": 32,
            "epochs": 30,
            "batch_size": 256,
            "weight_decay": 1.0,
            "learning_rate": 0.005,
            "patience": 30,
            "match_conditions": False,
        }
    }
