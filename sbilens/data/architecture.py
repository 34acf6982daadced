"""All that decides the shapes and the meaning of a model's weights."""

from typing import Any

from sbilens.calibration.recalibration import Recalibration
from sbilens.runtime.settings import Settings


class Architecture(Settings):
    """A stored model is rebuilt from this and its kind, and never from how it was trained.

    Attributes:
        method: `network`, or the name of a model of the kind's own.
        network: Which of the kind's networks, or `own` for one that the user must pass again.
        features: The length of the summary of a plain module of the user's own.
        width: Of the network or, if that has no weights, of the density's perceptrons.
        options: Whatever else the kind's network or model is built from.
        adjustment: Whether the density has a hidden layer, as in some models of formats 1 and 2.
        row_prior: Whether the prior depends on the context, and so has a density of its own.
    """

    method: str = "network"
    network: str = "default"
    width: int = 24
    dropout: float = 0.0
    features: int | None = None
    options: dict[str, Any] = {}  # noqa: RUF012
    estimator: str = "mixture"
    components: int = 8
    adjustment: bool = False
    recalibration: Recalibration | None = None
    row_prior: bool = False
