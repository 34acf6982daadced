"""The `sightlines` part of an experiment, and its recipes."""

from collections.abc import Mapping
from typing import Any, ClassVar, get_args

from pydantic import Field, field_validator

from sbilens.sightlines.matching import Statistic
from sbilens.simulators.sightlines.settings import TEST_SETS, GalaxyHalo, SightlineSettings, Survey
from sbilens.training.settings import AS_PUBLISHED, Domain, Name, Part, Size

LENS_MASK = 5.0  # arcsec
NETWORKS: dict[str, dict[str, Any]] = {
    "default": {"width": 64},
    "paper": {"width": 50, "dropout": 0.005},
}
RECIPES: dict[str, dict[str, Any]] = {
    # Held-out sightlines share their patches' large-scale κ, which recalibration takes for a bias.
    "default": {"epochs": 8, "recalibrate": False},
    # Park et al. 2022, Section 3.2.2.
    "paper": AS_PUBLISHED
    | NETWORKS["paper"]
    | {
        "estimator": "gaussian",
        "epochs": 118,
        "batch_size": 1000,
        "learning_rate": 1e-3,
        "weight_decay": 1e-4,
        "schedule": "plateau",
        "interim_prior": "nominal",
        "sigma_prior": "log_uniform",
    },
    **{statistic: {} for statistic in get_args(Statistic)},
}


def changed_survey(survey: Survey, changes: Mapping[str, Any]) -> Survey:
    """A survey with some settings changed, and without the depths of bands that it has lost."""
    fields = dict(survey) | dict(changes)
    limits = fields["limiting_magnitudes"] or {}
    fields["limiting_magnitudes"] = {b: limits[b] for b in limits if b in fields["bands"]} or None
    return Survey(**fields)


class SightlinePart(Part):
    """Sightlines, and the populations that a model is tested on.

    Attributes:
        survey_from: A catalog from which to take the survey's bands, depth and errors.
        target: Another survey of the same sky, to adapt to.
        test_sets: Populations of Park et al. 2022, Table 2, each drawn `repeats` times.
        mismatches: Other galaxy–halo connections, on which test set A is drawn again.
    """

    recipes: ClassVar = RECIPES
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

    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        return NETWORKS[given.get("network", "default")] | super()._implied(given)
