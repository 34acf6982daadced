"""A model's card, `model.json`: its inputs, its architecture, its checks and its provenance."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, SerializeAsAny, field_validator

from sbilens.data.architecture import Architecture
from sbilens.data.kinds import Kind, known_kind
from sbilens.runtime import files

SHIFT_FALSE_ALARMS = 0.01


class Card(BaseModel):
    """Only `inputs`, `parameters` and `architecture` are needed to rebuild the model.

    Attributes:
        bounds: Each parameter's prior range, None where it is open.
        aligned: Whether an alignment loss pulled a target's summaries onto the source's.
        calibration_verdict: On held-out simulations that nothing was fitted to but the checkpoint.
        calibration_summary: The reason for that verdict.
        shift_p_value: The chance of so large a gap between held-out source and target summaries.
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
        if self.calibration_verdict in ("fail", "uninformative"):
            why = f" ({self.calibration_summary})" if self.calibration_summary else ""
            yield f"its verdict on held-out simulations was `{self.calibration_verdict}`{why}."
        if self.shift_p_value is not None and self.shift_p_value < SHIFT_FALSE_ALARMS:
            yield (
                f"it can tell its target from its source (p = {self.shift_p_value:.3f}). "
                "Their conditions or their populations differ."
            )
