"""The stages that a study of either kind goes through: data sets, models and their posteriors."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sbilens.commands.infer import infer
from sbilens.commands.simulate import simulate
from sbilens.commands.train import train
from sbilens.data.posteriors import Posteriors
from sbilens.experiments.experiment import Experiment
from sbilens.images.part import ImagePart
from sbilens.reports.assessment import Assessment, assess
from sbilens.runtime.shards import Workers
from sbilens.sightlines.part import SightlinePart, changed_survey
from sbilens.sightlines.simulate import light_cone_files
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.studies.stages import Stages
from sbilens.training.settings import Baseline, Domain, Training


@dataclass
class Study:
    """One part of an experiment. `models` maps names to folders, the main model's first."""

    kind: str
    part: ImagePart | SightlinePart
    seed: int
    stages: Stages
    model_folder: Path
    workers: Workers | None
    device: str | None = None
    models: dict[str, Path] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.domains: list[Domain] = (
            ["source"] if self.part.target is None else ["source", "target"]
        )
        self.main = self.part.training.recipe + (" adapted" if self.part.target is not None else "")
        if self.main in self.part.baselines:
            raise ValueError(f"baselines: {self.main!r} is the main model's name. Choose another.")
        # Mistakes in any config or recipe are found before the first stage starts.
        self._configs = {domain: self._described(domain) for domain in self.domains}
        for baseline in (Baseline(), *self.part.baselines.values()):
            self.part.resolved(baseline.settings(self.part.training))

    def _described(self, domain: Domain) -> Any:
        if isinstance(self.part, ImagePart):
            return [self.part.config(domain).resolved, self.part.parameters]
        return self.part.config(domain).model_dump(mode="json")

    def _alone(self, part: ImagePart | SightlinePart) -> Experiment:
        return Experiment.model_validate({"seed": self.seed, self.kind: part})

    def path(self, group: str, name: str) -> Path:
        return self.stages.folder / group / self.kind / name

    def external_files(self) -> list[Path]:
        """Light cones on disk, on which the data sets depend."""
        return [] if isinstance(self.part, ImagePart) else light_cone_files(self.part.simulation)

    def data(self, domain: Domain, *, test: bool = False) -> Path:
        name = f"{domain}_test" if test else domain
        path = self.path("data", f"{name}.h5")
        self.stages.do(
            f"Simulating {self.kind}, {name.replace('_', ' ')}",
            lambda: simulate(
                self._alone(self.part), path, workers=self.workers, domain=domain, test=test
            ),
            outputs=[path],
            inputs=self.external_files(),
            settings=[self._configs[domain], self.part.rows(domain, test), self.seed],
        )
        return path

    def train_all(self) -> None:
        """Without a target, baselines that need one or would repeat the main model are left out."""
        sets = {domain: self.data(domain) for domain in self.domains}
        for name, baseline in {self.main: Baseline(), **self.part.baselines}.items():
            settings = baseline.settings(self.part.training)
            if "target" not in sets and (
                baseline.data == "target" or (name != self.main and settings == self.part.training)
            ):
                continue
            self.models[name] = (
                self.model_folder if name == self.main else self.path("baselines", name)
            )
            source = sets["target" if baseline.data == "target" else "source"]
            target = sets.get("target") if baseline.data == "both" else None
            if baseline.data != "both":
                settings = settings.model_copy(update={"alignment": "none"})
            self._train(name, settings, source, target)

    def _train(self, name: str, settings: Training, source: Path, target: Path | None) -> None:
        part, described = self.part, [self.part.resolved(settings).model_dump(), self.seed]
        if not isinstance(part, ImagePart):
            part = _cut_as_target(part, matched=target is not None and settings.match_conditions)
            described.append(part.simulation.model_dump(mode="json"))
        experiment = self._alone(part.model_copy(update={"training": settings}))
        self.stages.do(
            f"Training on {self.kind}, {name}",
            lambda: train(
                experiment,
                source=source,
                target=target,
                output=self.models[name],
                device=self.device,
            ),
            outputs=[self.models[name]],
            inputs=[source, target] if target else [source],
            settings=described,
        )

    def assess_all(self, test: Path) -> dict[str, Assessment]:
        """Every model's calibration on one test set."""
        return {name: assess(self._posteriors(name, test), seed=self.seed) for name in self.models}

    def _posteriors(self, name: str, test: Path) -> Posteriors:
        path = self.path("posteriors", f"{name}, {test.stem}.h5")
        self.stages.do(
            f"Inferring {self.kind}, {name} on {test.stem.replace('_', ' ')}",
            lambda: infer(self.models[name], test, path, seed=self.seed, workers=self.workers),
            outputs=[path],
            inputs=[self.models[name], test],
            settings=self.seed,
        )
        return Posteriors.read(path)


def _cut_as_target(part: SightlinePart, *, matched: bool) -> SightlinePart:
    """The survey changes for one model. Without any, it is trained for its file's own survey.

    A model refuses a catalog shallower than its own, so one that does not measure the target is
    given the target's cuts, though not its errors.
    """
    if part.target is None or matched:
        return SightlinePart()
    cuts = changed_survey(part.config("target").survey, {"limiting_magnitudes": None})
    return SightlinePart(simulation=SightlineSettings(survey=cuts))
