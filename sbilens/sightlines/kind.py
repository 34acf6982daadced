"""The catalogs that a model takes, and reading simulated or real ones into that form."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from torch import Tensor

from sbilens.data.feeds import numbered
from sbilens.embeddings.base import Embedding
from sbilens.embeddings.deep_set import DeepSet
from sbilens.embeddings.graphs import Graphs
from sbilens.observations.options import ReadOptions
from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.feed import SightlineFeed
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import SightlineSettings, Survey
from sbilens.training.settings import Settings, Training

LENS_RADIUS = 1.0  # arcsec
LABEL_SETTINGS = ("source_redshift", "lens_redshift", "label_name")


class SightlineKind(Settings):
    """`simulation` holds the survey that the model was trained for, and what its κ means."""

    kind: Literal["sightlines"] = "sightlines"
    simulation: SightlineSettings

    @property
    def survey(self) -> Survey:
        return self.simulation.survey

    def build_network(self, settings: Training) -> Embedding:
        bands = self.survey.bands
        if settings.network == "paper":
            from sbilens.embeddings.bayesian_graph import BayesianGraphNetwork

            return BayesianGraphNetwork(len(bands), width=settings.width, dropout=settings.dropout)
        return DeepSet(
            len(bands),
            selection_band=bands.index("i"),
            width=settings.width,
            dropout=settings.dropout,
        )

    def feed(self, observations: Catalogs) -> SightlineFeed:
        """Observed catalogs, which lose any galaxy outside the survey's depth and aperture."""
        if not isinstance(observations, Catalogs):
            raise ValueError("observations: this model takes sightlines. Give them as Catalogs.")
        observations.check()
        if observations.magnitudes.shape[1] != len(self.survey.bands):
            raise ValueError(
                f"magnitudes: the model takes one column for each of {self.survey.bands}."
            )
        return SightlineFeed(
            names=numbered(len(observations)),
            observe=lambda rows, _: observations.take(rows).within(self.survey),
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

        fields = read_fields(paths, self.survey, options)
        flags, catalogs = list(fields.flags), fields.catalogs
        central = np.flatnonzero(np.hypot(catalogs.x, catalogs.y) < LENS_RADIUS)
        for row in np.searchsorted(catalogs.offsets, central, side="right") - 1:
            flags[row] = flags[row] or (
                "an object lies at the centre, so κ is too high if it is the lens: "
                "remove it, or retrain with inner_mask=5"
            )
        return replace(
            self.feed(catalogs),
            names=tuple(fields.names),
            flags=tuple(flags),
            # An incomplete field would give a falsely low κ, which is worse than none.
            unusable=np.array([bool(flag) for flag in fields.flags]),
            observed=True,
        )

    def statistics(self, graphs: Graphs) -> dict[str, Tensor]:
        """Plain measures of each field, whose ranges in training bound what the model knows."""
        return {"galaxy count": graphs.number_counts()[:-1, 0]}

    def contents(self, graphs: Graphs) -> list[bytes]:
        """What seeds each field's draws: its magnitudes, in no particular order or precision."""
        magnitudes = graphs.magnitudes[:, self.survey.bands.index("i")].numpy().round(3)
        return [
            np.sort(own).tobytes()
            for own in np.split(magnitudes, graphs.offsets[1:-1].tolist())[:-1]
        ]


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
