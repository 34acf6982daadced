"""What an experiment's YAML holds: a seed, and a part for each kind of observation."""

from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from sbilens.arrays.part import ArrayPart
from sbilens.data.kinds import known_kind
from sbilens.images.part import ImagePart
from sbilens.runtime.settings import Settings
from sbilens.sightlines.part import SightlinePart
from sbilens.training.settings import Part

EXAMPLES = {"images": "images-des", "sightlines": "kappa-lsst", "arrays": "arrays"}


class Experiment(Settings):
    """Any other key is the part of a kind of the user's own."""

    model_config = ConfigDict(extra="allow")

    seed: int = Field(default=0, ge=0, lt=2**63)
    images: ImagePart | None = None
    sightlines: SightlinePart | None = None
    arrays: ArrayPart | None = None

    @model_validator(mode="after")
    def _has_a_part(self) -> Self:
        own: dict[str, Any] = self.model_extra or {}
        for name, given in own.items():
            own[name] = part_class(name).model_validate(given)
        if not self.parts:
            raise ValueError(
                "an experiment needs `images`, `sightlines` or `arrays`; see `sbilens init demo`"
            )
        return self

    @property
    def parts(self) -> dict[str, Part]:
        """By the name of their kind."""
        return {name: part for name, part in self if isinstance(part, Part)}

    def part(self, kind: str) -> Part:
        if kind not in self.parts:
            fix = f"Choose one that has, such as {EXAMPLES[kind]}" if kind in EXAMPLES else "Add it"
            raise ValueError(
                f"the experiment has no `{kind}` part, only `{'`, `'.join(self.parts)}`. {fix}."
            )
        return self.parts[kind]


def part_class(name: str) -> Any:
    """The settings under a top-level key of an experiment."""
    try:
        return known_kind(name).part or Part
    except LookupError:
        known = ", ".join(Experiment.model_fields)
        raise ValueError(f"{name} is not a setting. Choose among {known}") from None
