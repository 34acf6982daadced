"""The `kappa` model: posteriors for any redshifts and survey, tied to control fields."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.data.feeds import Feed, batches, numbered
from sbilens.data.posteriors import Posteriors
from sbilens.embeddings.base import Embedding
from sbilens.models.model import ROWS_PER_PASS, Context, Rows
from sbilens.models.neural import NeuralModel
from sbilens.models.outliers import flag_ranges
from sbilens.runtime.seeds import derive_seed
from sbilens.sightlines.kappa import geometry
from sbilens.sightlines.kappa.census import Census
from sbilens.sightlines.kappa.estimator import LEVELS, ScaledEstimator, from_level
from sbilens.sightlines.kappa.feed import RingFeed
from sbilens.sightlines.kappa.inputs import (
    PARTS,
    field_inputs,
    scale_of,
    statistics,
)
from sbilens.sightlines.kappa.lenses import KnownLenses
from sbilens.sightlines.kappa.reading import Controls, CountedFields, FieldCounter
from sbilens.sightlines.kappa.rings import ExpectedCounts
from sbilens.sightlines.ranks import ERRORS, SkyErrors, Tie
from sbilens.training.checkpoint import under

if TYPE_CHECKING:
    from sbi.inference import DirectPosterior

CONTEXT = ("z_lens", "z_source", "gamma_ext", "gamma_ext_err", "covered", "relative_count")
# Ranks are found for kappa_s to these redshifts. A lens takes those that weigh the same slices.
NODES = np.array([0.4, 0.8, 1.4, 2.4, 4.0])
_PRIOR_DRAWS = 200


def _node_weights(lenses: KnownLenses) -> np.ndarray:
    """(N, NODES) interpolation, by the mean redshift of the galaxies that lens."""

    def mean_slice(z_lens: np.ndarray, z_source: np.ndarray) -> np.ndarray:
        weights = geometry.slice_weights(z_lens, z_source)
        return weights @ np.arange(weights.shape[1]) / weights.sum(axis=1)

    own, nodes = mean_slice(lenses.z_lens, lenses.z_source), mean_slice(0 * NODES, NODES)
    return np.column_stack([np.interp(own, nodes, unit) for unit in np.eye(len(NODES))])


class KappaModel(NeuralModel):
    """The architecture's `options` are its `SkyErrors`."""

    estimator: ScaledEstimator

    @property
    def context_names(self) -> tuple[str, ...]:
        return CONTEXT

    def _embedding(self, network: nn.Module | None) -> Embedding:
        return self.card.inputs.build_network(self.card.architecture)

    def _add_heads(self, seed: int) -> None:
        torch.manual_seed(derive_seed(seed, "density"))
        components = self.card.architecture.components
        self.estimator = ScaledEstimator("mixture", 1, self.network.features - 1, components)
        self.census = Census()
        self.net.update({"estimator": self.estimator, "census": self.census})

    @property
    def counter(self) -> FieldCounter:
        kind: Any = self.card.inputs
        return FieldCounter(self.census, kind.prior)

    def feed(self, observations: Any, context: Context = None) -> Feed:
        """`context` has `survey` and `z_source`, and may have `z_lens`, `gamma_ext`,
        `gamma_ext_err` and `controls`, which are `Catalogs`.
        """
        if isinstance(observations, RingFeed):
            return observations
        if not isinstance(context, Mapping):
            return self.card.inputs.feed(observations)
        return self.prepare(self.counter.given(observations, **context))

    def prepare(self, fields: CountedFields) -> RingFeed:
        """The network's inputs for these fields, with their ranks among any controls."""
        rings, lenses, expected, controls, covered, truth = vars(fields).values()
        baseline = controls.baseline if controls else None
        z_lens = np.where(lenses.z_lens > 0, lenses.z_lens, np.nan)
        known = np.column_stack([z_lens, lenses.z_source, lenses.shear, lenses.shear_error])
        relative = rings.density() / (baseline or expected.baseline).galaxies
        # Whole counts, which rounding errors cannot change.
        whole = np.column_stack([rings.counts.sum(axis=2), 1e4 * known])
        feed = RingFeed(
            names=numbered(len(rings)),
            x=field_inputs(rings, lenses, expected, baseline),
            context=np.column_stack([known, np.broadcast_to(covered, len(rings)), relative]),
            keys=np.rint(np.nan_to_num(whole)).astype(np.int64),
            theta=None if truth is None else truth[:, None].astype(np.float32),
        )
        if controls is None:
            return feed
        weights = _node_weights(lenses)
        origins, spread = np.zeros((len(rings), len(LEVELS))), np.zeros(len(rings))
        for node in np.flatnonzero(weights.any(axis=0)):
            tie = self.tie(controls, expected, NODES[node])
            origins += weights[:, node, None] * tie.origins
            spread += weights[:, node] * tie.spread
        return replace(
            feed,
            origins=origins.astype(np.float32),
            spread=spread * lenses.scale,
            independent=controls.sampling.independent_fields(lenses.z_source),
        )

    @torch.no_grad()
    def tie(self, controls: Controls, expected: ExpectedCounts, z_source: float) -> Tie:
        """In levels, for a source at this redshift and no lens."""
        densities = []
        for rows in batches(np.arange(len(controls.rings)), 2 * ROWS_PER_PASS):
            rings, lenses = controls.rings.take(rows), KnownLenses.at(len(rows), 0.0, z_source)
            inputs = torch.from_numpy(field_inputs(rings, lenses, expected, controls.baseline))
            densities.append(self.estimator.level_density(LEVELS, self.network.members(inputs)))
        natural = self.estimator.level_density(LEVELS, self.blind(inputs[:1]))[0]
        parts = LEVELS, from_level(LEVELS, 1.0), torch.cat(densities), natural
        return Tie.of(*(part.double().numpy() for part in parts))

    def blind(self, inputs: Tensor) -> Tensor:
        """The embeddings under which the estimator gives each row's prior."""
        inputs = inputs.clone()
        inputs[:, PARTS["blind"]] = 1
        return self.network.members(inputs)

    @torch.no_grad()
    def embed(self, observations: Any, *, context: Context = None) -> Tensor:
        feed: Any = self.feed(observations, context)
        summaries = self.network.members(feed.inputs(np.arange(len(feed))))
        if feed.origins is None:
            return summaries
        return torch.cat([summaries, torch.from_numpy(feed.origins)[:, None]], dim=2)

    def to_sbi(self, *, controls: bool = False) -> "DirectPosterior":
        """An sbi posterior of κ, whose x is `embed`'s result. Say if that had `controls`."""
        from sbilens.estimators.interop import direct_posterior

        shape = (1, self.network.features + controls * len(LEVELS))
        return direct_posterior(
            self.estimator, nn.Identity(), shape, self.arrays["grid"][:, None].float()
        )

    @torch.no_grad()
    def infer_rows(self, feed: Any, *, draws: int, seed: int) -> Rows:
        inputs, embeddings = feed.inputs(np.arange(len(feed))), self.embed(feed)
        priors, keys = self.blind(inputs), [key.tobytes() for key in feed.keys]
        prior_noise = self.noise(keys, _PRIOR_DRAWS, seed, "prior")
        found = {
            "samples": self.estimator.from_noise(self.noise(keys, draws, seed), embeddings),
            "row_prior_samples": self.estimator.from_noise(prior_noise, priors),
            "density": self.grid_density(embeddings),
            "row_prior_density": self.grid_density(priors),
        }
        flags = flag_ranges(under("outliers/", self.arrays), statistics(inputs), len(feed))
        grid = self.arrays["grid"].float()
        beyond = found["density"].sum(dim=1) * (grid[1] - grid[0]) < 0.9
        for row in beyond.nonzero()[:, 0].tolist():
            flags[row] = f"outlier: κ may lie outside {grid[0]:.1f} to {grid[-1]:.1f}"
        mean, prior_mean = (
            found[name] @ grid / found[name].sum(dim=1) for name in ("density", "row_prior_density")
        )
        sizes, excess = SkyErrors(**self.card.architecture.options), (mean - prior_mean).numpy()
        if feed.origins is None:
            errors = sizes.untied(excess, scale_of(inputs).numpy())
        else:
            errors = sizes.tied(excess, feed.spread, feed.independent)
        arrays = {name: values.numpy() for name, values in found.items()}
        return Rows(flags, arrays | {f"shared_errors/{n}": e[:, None] for n, e in errors.items()})

    def posteriors(self, feeds: Sequence[Feed], **settings: Any) -> Posteriors:
        """The model was trained on the natural sky, so that is its prior."""
        found = super().posteriors(feeds, **settings)
        label = "kappa_ext" if np.isfinite(found.context["z_lens"]).any() else "kappa_s"
        errors = {
            name: error.model_copy(update={"in_rows": not error.from_controls})
            for name, error in ERRORS.items()
        }
        config = found.config.updated(label=label, errors=errors)
        return replace(found, row_natural_density=found.row_prior_density, config=config)
