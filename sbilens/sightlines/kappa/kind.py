"""Catalogs of any survey at any redshifts, as the `kappa` recipe takes them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from sbilens.data.architecture import Architecture
from sbilens.data.feeds import Feed
from sbilens.data.kinds import Request, SimulationRequest, TrainingRequest, named_by_file
from sbilens.data.posteriors import Posteriors
from sbilens.observations.options import ReadOptions
from sbilens.observations.survey import Accepted, SurveyFields
from sbilens.runtime import hdf5
from sbilens.sightlines.controls import Sampling
from sbilens.sightlines.inference import (
    FieldKind,
    FieldResults,
    posteriors_of,
    read_request,
)
from sbilens.sightlines.kappa import surveys
from sbilens.sightlines.kappa.dataset import KappaData, write_set
from sbilens.sightlines.kappa.part import KappaPart, KappaPrior
from sbilens.sightlines.kappa.rings import RING_EDGES

if TYPE_CHECKING:  # simulating needs no torch
    from sbilens.embeddings.base import Embedding

_MOST_CONTROL_GALAXIES = 2_000_000  # more would take longer, and sample the same structures


class KappaKind(FieldKind):
    """`prior` is what the model was trained on, and so what it takes."""

    kind: Literal["kappa"] = "kappa"
    prior: KappaPrior = KappaPrior()

    part: ClassVar = KappaPart
    trusted_density: ClassVar = (0.55, 2.0)  # beyond these, no sky of the family is a match

    @classmethod
    def simulate(cls, part: KappaPart, request: SimulationRequest) -> Path:
        return write_set(part, request)

    @classmethod
    def fit(cls, part: KappaPart, request: TrainingRequest) -> Any:
        from sbilens.sightlines.kappa.training import prepared, train

        if request.target is not None or request.labelled is not None:
            raise ValueError("kappa: takes no target or labels, since controls tie it to a survey.")
        if not isinstance(request.source, Path | None):
            raise ValueError("source: give the file that `simulate kappa` wrote.")
        data = KappaData.read(request.source) if request.source else None
        if data and part.prior not in (data.prior, KappaPrior()):
            raise ValueError(f"{data.path}: has another prior. Simulate again with this one.")
        kind, (census, feed) = cls(prior=(data or part).prior), prepared(part, data, request)
        return train(kind, census, feed, part.training, seed=request.seed, device=request.device)

    def build_network(self, architecture: Architecture) -> "Embedding":
        from sbilens.sightlines.kappa.network import RingNetwork

        return RingNetwork(architecture.width, self.prior.lenses is not None)

    def own_model(self, method: str) -> Any:
        from sbilens.sightlines.kappa.model import KappaModel

        return KappaModel

    def feed(self, observations: Any) -> Feed:
        raise ValueError("context: give a dict with at least `survey` and `z_source`.")

    def read_simulated(self, path: Path, parameters: Sequence[str] = ()) -> Feed:
        raise ValueError(f"{path}: only a model can count its galaxies. Use `sbilens.infer`.")

    def data_sets(self, paths: Sequence[Path], options: ReadOptions) -> list[Path]:
        """Sets of one sky's sightlines will do too."""
        if all(hdf5.kind_of(path) == "sightlines" for path in paths):
            options.refuse_others((), "a data set")
            return list(paths)
        return super().data_sets(paths, options)

    def infer_sets(self, model: Any, request: Request) -> tuple[Posteriors, Sampling | None]:
        feeds, controls = [], None
        for path in request.paths:
            if self.holds(path):
                parts = list(map(model.prepare, model.counter.skies(path)))
                feeds.append(parts[0].joined(parts))
            else:
                fields = model.counter.sightlines(path, request.seed)
                feeds.append(model.prepare(fields))
                controls = controls or fields.controls
        posteriors = posteriors_of(model, named_by_file(feeds, request.paths), request)
        return posteriors, controls.sampling if controls else None

    def read_survey(self, request: Request) -> SurveyFields:
        if request.options.center is not None and request.options.z_source is None:
            raise ValueError("--z-source: is needed, with --z-lens for the external convergence.")
        accepted = Accepted(
            ring_edges=tuple(RING_EDGES.tolist()),
            inner_mask=0.0 if self.prior.lenses else self.prior.inner_mask,
            depths=self.prior.depths,
            apertures=self.prior.apertures,
            least_covered=surveys.LEAST_COVERED,
            most_control_galaxies=_MOST_CONTROL_GALAXIES,
        )
        return read_request(request, accepted)

    def infer_survey(
        self, model: Any, found: SurveyFields, sampling: Sampling | None, request: Request
    ) -> FieldResults:
        from sbilens.sightlines.kappa.inference import infer_real_fields

        return infer_real_fields(model, found, sampling, request)
