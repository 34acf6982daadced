"""The catalogs that a model takes, and reading simulated or real ones into that form."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from sbilens.data.architecture import Architecture
from sbilens.data.feeds import numbered
from sbilens.data.kinds import Inference, Kind, Request, SimulationRequest
from sbilens.data.training_set import TrainingSet
from sbilens.observations.options import ReadOptions
from sbilens.runtime.seeds import derive_seed
from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.feed import SightlineFeed, already_observed
from sbilens.sightlines.part import SightlinePart
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import StoredSettings, Survey

if TYPE_CHECKING:  # simulating needs no torch
    from torch import Tensor
    from torch_geometric.data import Batch

    from sbilens.embeddings.base import Embedding

CONDITIONED = "conditioned"  # the method of the built-in model
LABEL_SETTINGS = ("source_redshift", "lens_redshift", "label_name")


class SightlineKind(Kind):
    """`simulation` holds the survey that the model was trained for, and what its κ means."""

    kind: Literal["sightlines"] = "sightlines"
    simulation: StoredSettings

    part: ClassVar = SightlinePart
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

        return sightline_training_set(part, source, target, options, seed)

    def own_model(self, method: str) -> Any:
        if method == CONDITIONED:
            from sbilens.sightlines.kappa.model import KappaModel

            return KappaModel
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
        from sbilens.observations.catalogs import read_fields
        from sbilens.sightlines.inference import observed_feed

        return observed_feed(read_fields(paths, self.survey, options), self.simulation)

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
            "z_source": sky.source_redshift,
            "z_lens": sky.lens_redshift,
        }

    def infer(self, model: Any, request: Request) -> Inference:
        if model.card.architecture.method == CONDITIONED:
            from sbilens.sightlines.kappa.inference import infer_conditioned

            return infer_conditioned(model, request)
        from sbilens.sightlines.inference import infer_on_one_sky

        return infer_on_one_sky(model, request)


def simulated_feed(data: SightlineData, survey: Survey) -> SightlineFeed:
    return SightlineFeed(
        names=numbered(len(data)),
        theta=data.theta,
        parameters=("kappa",),
        groups=data.patch,
        seed=data.seed,
        observe=lambda rows, seed: data.observe(rows, seed=seed, survey=survey),
    )


def feed_with_own_errors(data: SightlineData, cuts: Survey) -> SightlineFeed:
    """The file's own photometric errors, under another survey's bands, depth and aperture."""
    limits = data.settings.survey.limiting_magnitudes
    survey = cuts.model_copy(update={"limiting_magnitudes": limits})
    data.check_survey(survey)
    return simulated_feed(data, survey)
