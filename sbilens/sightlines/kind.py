"""The catalogs that a model takes, and reading simulated or real ones into that form."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from sbilens.data.architecture import Architecture
from sbilens.data.feeds import numbered
from sbilens.data.kinds import Request, SimulationRequest
from sbilens.data.posteriors import Posteriors
from sbilens.data.training_set import TrainingSet
from sbilens.observations.catalogs import read_fields
from sbilens.observations.galaxies.completeness import sky_density
from sbilens.observations.options import ReadOptions
from sbilens.observations.survey import Accepted, SurveyFields
from sbilens.runtime.seeds import derive_seed
from sbilens.sightlines import one_sky
from sbilens.sightlines.controls import Sampling, check_random, simulated_controls
from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.feed import SightlineFeed, already_observed, feed_with_own_errors
from sbilens.sightlines.inference import (
    COMPARED,
    FieldKind,
    FieldResults,
    posteriors_of,
    read_request,
)
from sbilens.sightlines.part import SightlinePart
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import StoredSettings, Survey

if TYPE_CHECKING:  # simulating needs no torch
    from torch import Tensor
    from torch_geometric.data import Batch

    from sbilens.embeddings.base import Embedding

log = logging.getLogger(__name__)

LABEL_SETTINGS = ("source_redshift", "lens_redshift", "label_name")


class SightlineKind(FieldKind):
    """`simulation` holds the survey that the model was trained for, and what its κ means."""

    kind: Literal["sightlines"] = "sightlines"
    simulation: StoredSettings

    part: ClassVar = SightlinePart
    # Beyond these, the errors of a model of one sky would not cover the bias.
    trusted_density: ClassVar = (0.72, 2.0)
    # Sightlines share their patches' large-scale κ, which more of them would show as a bias.
    verdict_rows: ClassVar[int] = 1000
    marginal_rows: ClassVar[int] = 200_000

    @classmethod
    def simulate(cls, part: SightlinePart, request: SimulationRequest) -> Path:
        from sbilens.sightlines.simulate import simulate_sightlines

        domain, seed = request.domain, request.seed
        return simulate_sightlines(
            part.config(domain),
            request.output,
            n=part.size if request.n is None else request.n,
            seed=(seed or 0) if domain == "source" else derive_seed(seed, domain),
            workers=request.workers,
            role="test" if request.test else "train",
        )

    @classmethod
    def training_set(
        cls, part: SightlinePart, source: Path, target: Path | None, options: ReadOptions, seed: int
    ) -> TrainingSet:
        from sbilens.sightlines.training_set import sightline_training_set

        return sightline_training_set(cls, part, source, target, options, seed)

    def own_model(self, method: str) -> Any:
        from sbilens.sightlines.count_model import CountModel

        return CountModel

    @property
    def survey(self) -> Survey:
        return self.simulation.survey

    def build_network(self, architecture: Architecture) -> "Embedding":
        from sbilens.embeddings.bayesian_graph import BayesianGraphNetwork
        from sbilens.embeddings.deep_set import DeepSet

        bands = self.survey.bands
        if architecture.network == "paper":
            return BayesianGraphNetwork(
                len(bands),
                width=architecture.width,
                dropout=architecture.dropout,
                **architecture.options,
            )
        return DeepSet(
            len(bands),
            selection_band=bands.index(self.survey.selection_band),
            width=architecture.width,
            dropout=architecture.dropout,
        )

    def feed(self, observations: Catalogs) -> SightlineFeed:
        """Observed catalogs, which lose any galaxy outside the survey's depth and aperture."""
        if not isinstance(observations, Catalogs):
            raise ValueError("observations: this model takes sightlines. Give them as Catalogs.")
        observations.check(self.survey.bands)
        return SightlineFeed(
            names=numbered(len(observations)),
            observe=already_observed(observations.within(self.survey)),
        )

    def read_simulated(self, path: Path, parameters: Sequence[str] = ()) -> SightlineFeed:
        """A simulated set whose κ means what the model's does."""
        data = SightlineData.read(path)
        for name in LABEL_SETTINGS:
            theirs, ours = getattr(data.settings, name), getattr(self.simulation, name)
            if theirs != ours:
                raise ValueError(
                    f"{path}: has {name.removesuffix('_name')} {theirs}, and the model {ours}. "
                    "Simulate both with the same."
                )
        return feed_with_own_errors(data, self.survey)

    def read_observed(self, paths: Sequence[Path], options: ReadOptions) -> SightlineFeed:
        return one_sky.observed_feed(read_fields(paths, self.survey, options), self.simulation)

    def statistics(self, data: "Batch") -> dict[str, "Tensor"]:
        return {"galaxy count": data.ptr.diff().log1p()}

    def seed_bytes(self, data: "Batch") -> list[bytes]:
        """A field's magnitudes, in no particular order or precision."""
        magnitudes = data.x[:, self.survey.bands.index(self.survey.selection_band)].numpy().round(3)
        return [np.sort(own).tobytes() for own in np.split(magnitudes, data.ptr[1:-1].tolist())]

    def describe(self) -> dict[str, Any]:
        sky = self.simulation
        return {
            "label": sky.label_name,
            "centred_on": "random",
            "z_source": sky.source_redshift,
            "z_lens": sky.lens_redshift,
        }

    def infer_sets(self, model: Any, request: Request) -> tuple[Posteriors, Sampling | None]:
        """Sets from another built-in sky than the model's get controls, drawn from that sky."""
        feeds = self.read(request.paths, request.options, model.parameters)
        posteriors = posteriors_of(model, feeds, request)
        sky, *others = (SightlineData.read(path).settings for path in request.paths)
        if all(one_sky.is_same_sky(own, self.simulation) for own in (sky, *others)):
            return posteriors, None
        if sky.light_cone or any(
            own.model_copy(update={"kappa": sky.kappa}) != sky for own in others
        ):
            return one_sky.with_sky_error(posteriors, self.simulation), None
        log.info("%s: is of another sky than the model's, so controls are drawn.", request.paths[0])
        errors = {"limiting_magnitudes": sky.survey.limiting_magnitudes}
        survey = self.survey.model_copy(update=errors)
        controls, sampling = simulated_controls(sky, survey, request.seed)
        return one_sky.tied(model, posteriors, controls, sampling, request)[0], sampling

    def read_survey(self, request: Request) -> SurveyFields:
        if request.options.modelled:
            raise ValueError(
                "--modelled: this model's κ includes every halo. Use the built-in kappa."
            )
        found = read_request(request, Accepted(), self.survey)
        check_random(request.options.centred_on, self.simulation.lens_redshift is not None)
        if np.isfinite(found.lenses.gamma_ext).any():
            log.warning("gamma_ext: is not used by this model. The built-in kappa model takes it.")
        lenses = one_sky.at_trained_redshifts(found.lenses, self.simulation, request.options)
        return replace(found, lenses=lenses)

    def infer_survey(
        self, model: Any, found: SurveyFields, sampling: Sampling | None, request: Request
    ) -> FieldResults:
        feed, survey = one_sky.observed_feed(found.lenses, self.simulation), self.survey
        posteriors = posteriors_of(model, [feed], request)
        counts = np.diff(found.lenses.catalogs.offsets)
        if found.controls is None or sampling is None:
            area = np.pi * (survey.aperture**2 - survey.inner_mask**2)
            average = area * sky_density(survey.depth, survey.selection_band)
            return FieldResults(
                one_sky.with_sky_error(posteriors, self.simulation), counts / average, {}
            )
        controls = found.controls.catalogs
        posteriors, tie = one_sky.tied(model, posteriors, controls, sampling, request)
        relative = counts / np.diff(controls.offsets).mean()
        return FieldResults(posteriors, relative, {COMPARED: tie.compared()})
