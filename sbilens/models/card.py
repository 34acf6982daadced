"""A model's card, `model.json`: its inputs, its architecture, its checks and its provenance."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import BaseModel, SerializeAsAny, field_validator

from sbilens.data.architecture import Architecture
from sbilens.data.description import Response
from sbilens.data.kinds import Kind, known_kind
from sbilens.data.training_set import Adaptation
from sbilens.models.correction import Correction
from sbilens.runtime import files

SHIFT_FALSE_ALARMS = 0.01


class Card(BaseModel):
    """Only `inputs`, `parameters` and `architecture` are needed to rebuild the model.

    Attributes:
        bounds: Each parameter's prior range, None where it is open.
        aligned: Whether an alignment loss pulled a target's summaries onto the source's.
        calibration_verdict: On held-out simulations that nothing was fitted to but the checkpoint.
            With a target, it is no better than `target_verdict`, and no `pass` beside a doubt.
        calibration_summary: The reason for that verdict.
        shift_p_value: The chance of so large a gap between held-out source and target summaries.
        response: How each parameter's estimates follow the truth, on held-out simulations.
        adaptation: How the source was made like the target.
        correction: Of every posterior, from labelled rows of the target.
        target_verdict: On those rows, by cross-validation.
        target_doubt: Why, without such rows, the simulations' verdict may not hold for the target.
        provenance: For people, in any form: the `version` of sbilens, `seed`, `training` settings
            and each epoch's losses in `history`. Dropping a setting therefore breaks no model.
    """

    format_version: int = files.FORMAT_VERSION
    inputs: SerializeAsAny[Kind]
    parameters: tuple[str, ...]
    bounds: list[tuple[float | None, float | None]]
    architecture: Architecture
    aligned: bool = False
    calibration_verdict: str | None = None
    calibration_summary: str | None = None
    shift_p_value: float | None = None
    response: dict[str, Response] = {}
    adaptation: Adaptation | None = None
    correction: Correction | None = None
    target_verdict: str | None = None
    target_doubt: str | None = None
    provenance: dict[str, Any] = {}

    @field_validator("inputs", mode="before")
    @classmethod
    def _of_its_kind(cls, inputs: Any) -> Any:
        stored = isinstance(inputs, dict)
        return known_kind(inputs["kind"]).model_validate(inputs) if stored else inputs

    @property
    def history(self) -> list[dict[str, float]]:
        return self.provenance.get("history", [])

    def doubts(self) -> Iterator[str]:
        """What training found against the model, for whoever makes or uses it."""
        if self.calibration_verdict not in (None, "pass"):
            why = f": {self.calibration_summary}" if self.calibration_summary else ""
            yield f"its verdict was `{self.calibration_verdict}`{why.rstrip('.')}."
        judged = self.target_verdict or self.adaptation
        if self.target_doubt:
            yield self.target_doubt
        elif not judged and (self.shift_p_value or 1) < SHIFT_FALSE_ALARMS:
            yield f"it can tell its target from its source (p = {self.shift_p_value:.3f})."

    def shared_errors_of(self, samples: np.ndarray) -> dict[str, np.ndarray]:
        """(N, D) errors that adaptation leaves, for (N, S, D) draws, by their names in a file."""
        errors = self.adaptation.shared_errors if self.adaptation else {}
        return {
            f"shared_errors/{name}": np.array(first + samples.mean(axis=1) @ slopes, np.float32)
            for name, (first, *slopes) in errors.items()
        }
