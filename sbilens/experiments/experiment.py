"""What an experiment's YAML holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from sbilens.simulators.sightlines.settings import TEST_SETS, GalaxyHalo, SightlineSettings, Survey
from sbilens.training.settings import Kind, Settings, Training

if TYPE_CHECKING:
    from sbilens.simulators.images.config import ImageConfig

MAX_ROWS = 100_000_000
LENS_MASK = 5.0  # arcsec

Size = Annotated[int, Field(ge=1, le=MAX_ROWS)]
Name = Annotated[str, Field(pattern=r"^[\w][\w .+-]*$")]
Domain = Literal["source", "target"]
ImageSource = str | dict[str, Any]


def changed_survey(survey: Survey, changes: Mapping[str, Any]) -> Survey:
    """A survey with some settings changed, and without the depths of bands that it has lost."""
    fields = dict(survey) | dict(changes)
    limits = fields["limiting_magnitudes"] or {}
    fields["limiting_magnitudes"] = {b: limits[b] for b in limits if b in fields["bands"]} or None
    return Survey(**fields)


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


class _Part(Settings):
    """`size` is that of the source set, and of the target set if `target_size` is not given."""

    kind: ClassVar[Kind]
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


class ImagePart(_Part):
    """`source` and `target` are deeplenstronomy configs, as paths or written out in place."""

    kind: ClassVar[Kind] = "images"
    source: ImageSource | None = None
    target: ImageSource | None = None
    parameters: tuple[str, ...] | None = None

    def config(self, domain: Domain) -> "ImageConfig":
        from sbilens.simulators.images.config import load_config

        if (given := getattr(self, domain)) is None:
            raise ValueError(f"images.{domain}: is not set. Give a deeplenstronomy YAML.")
        return load_config(Path(given) if isinstance(given, str) else given)


class SightlinePart(_Part):
    """Sightlines, and the populations that a model is tested on.

    Attributes:
        survey_from: A catalog from which to take the survey's bands, depth and errors.
        target: Another survey of the same sky, to adapt to.
        test_sets: Populations of Park et al. 2022, Table 2, each drawn `repeats` times.
        mismatches: Other galaxy–halo connections, on which test set A is drawn again.
    """

    kind: ClassVar[Kind] = "sightlines"
    size: Size = 200_000
    simulation: SightlineSettings = SightlineSettings()
    survey_from: str | None = None
    target: Survey | None = None
    test_sets: tuple[str, ...] = ()
    repeats: int = Field(default=1, ge=1, le=100)
    mismatches: dict[Name, GalaxyHalo] = Field(default_factory=dict)

    def config(self, domain: Domain) -> SightlineSettings:
        if domain == "source":
            return self.simulation
        if self.target is None:
            raise ValueError("sightlines.target: is not set. Give the target survey's settings.")
        survey = changed_survey(self.simulation.survey, self.target.model_dump(exclude_unset=True))
        return self.simulation.model_copy(update={"survey": survey})

    @field_validator("test_sets")
    @classmethod
    def _known_sets(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := set(names) - set(TEST_SETS):
            raise ValueError(f"there is no set {min(unknown)}; choose among {', '.join(TEST_SETS)}")
        return names

    @field_validator("simulation")
    @classmethod
    def _mask_the_lens(cls, simulation: SightlineSettings) -> SightlineSettings:
        """A real lens and its images would otherwise be counted as galaxies on the sightline."""
        if simulation.lens_redshift is None or "inner_mask" in simulation.survey.model_fields_set:
            return simulation
        survey = changed_survey(simulation.survey, {"inner_mask": LENS_MASK})
        return simulation.model_copy(update={"survey": survey})


Part = ImagePart | SightlinePart


class Experiment(Settings):
    seed: int = Field(default=0, ge=0, lt=2**63)
    images: ImagePart | None = None
    sightlines: SightlinePart | None = None

    @model_validator(mode="after")
    def _has_a_part(self) -> Self:
        if not self.parts:
            raise ValueError(
                "an experiment needs `images` or `sightlines`; see `sbilens init demo`"
            )
        return self

    @property
    def parts(self) -> list[Part]:
        return [part for part in (self.images, self.sightlines) if part is not None]

    def part(self, kind: str) -> Part:
        for part in self.parts:
            if part.kind == kind:
                return part
        raise ValueError(
            f"the experiment has no `{kind}` part, only `{self.parts[0].kind}`. "
            f"Choose one that has, such as {'images-des' if kind == 'images' else 'kappa-lsst'}."
        )
