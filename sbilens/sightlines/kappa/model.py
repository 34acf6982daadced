"""The `kappa` model: posteriors for any redshifts and survey, tied to control fields."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.data.feeds import Feed, batches, numbered
from sbilens.data.posteriors import Posteriors, flag_of
from sbilens.embeddings.base import Embedding
from sbilens.models.model import ROWS_PER_PASS, Context
from sbilens.models.neural import NeuralModel
from sbilens.models.outliers import flag_ranges
from sbilens.models.passes import Rows
from sbilens.populations.convergence import OUT_OF_RANGE
from sbilens.runtime.seeds import derive_seed
from sbilens.sightlines.kappa import geometry
from sbilens.sightlines.kappa.census import Census
from sbilens.sightlines.kappa.estimator import LEVELS, ScaledEstimator, from_level
from sbilens.sightlines.kappa.feed import RingFeed
from sbilens.sightlines.kappa.inputs import (
    PARTS,
    field_inputs,
    heaviness,
    scale_of,
    statistics,
)
from sbilens.sightlines.kappa.lenses import KnownLenses
from sbilens.sightlines.kappa.part import KappaPrior
from sbilens.sightlines.kappa.reading import Controls, CountedFields, FieldCounter
from sbilens.sightlines.kappa.rings import ExpectedCounts
from sbilens.sightlines.ranks import ERRORS, SkyErrors, Tie
from sbilens.training.checkpoint import under

if TYPE_CHECKING:
    from sbi.inference import DirectPosterior

CONTEXT = ("z_lens", "z_source", "gamma_ext", "gamma_ext_err", "covered", "relative_count")
# Ranks are found for kappa_s to these redshifts. A lens takes those that weigh the same slices.
NODES = np.array([0.4, 0.8, 1.4, 2.4, 4.0])
# Around lenses they are found for controls of these brightnesses, whose groups differ.
BRIGHTNESSES = (0.2, 0.8)
# A rich group may be a heavy central's own, or a satellite's host. So a sample of satellites
# comes out low, and one of the heaviest galaxies high. By these sizes each is off by 1σ to 1.5σ.
SATELLITES = 0.3  # of the mean's excess over the prior's
LENS_MASSES = (0.05, 0.08)  # of κ's scale, where the lens's mass is known and where it is not
_GROUP_SLOPE = 0.6  # dex of a group's own convergence, for a magnitude of its central galaxy
_MOST_BEYOND = 0.05  # of a posterior, outside the grid
_FEWEST_BRIGHT = 50  # controls, for ranks of their own
_PRIOR_DRAWS = 200


def _node_weights(lenses: KnownLenses) -> np.ndarray:
    """(N, NODES) interpolation, by the mean redshift of the galaxies that lens."""

    def mean_slice(z_lens: np.ndarray, z_source: np.ndarray) -> np.ndarray:
        weights = geometry.slice_weights(z_lens, z_source)
        return weights @ np.arange(weights.shape[1]) / weights.sum(axis=1)

    own, nodes = mean_slice(lenses.z_lens, lenses.z_source), mean_slice(0 * NODES, NODES)
    return np.column_stack([np.interp(own, nodes, unit) for unit in np.eye(len(NODES))])


def _brightness_weights(like: np.ndarray, lenses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (3, C) weights of all, faint and bright controls, and the (N, 3) shares of each lens."""
    bright = np.interp(like, BRIGHTNESSES, (0, 1))
    if min(bright.sum(), (1 - bright).sum()) < _FEWEST_BRIGHT:
        return np.full((1, len(like)), 1 / len(like)), np.ones((len(lenses), 1))
    weights = np.array([np.ones(len(like)), 1 - bright, bright])
    weights /= weights.sum(axis=1, keepdims=True)
    share = np.interp(lenses, weights[1:] @ like, (0, 1))
    return weights, np.nan_to_num(np.column_stack([np.isnan(lenses), 1 - share, share]))


class KappaModel(NeuralModel):
    """The architecture's `options` are its `SkyErrors`, and two more in units of κ's scale.

    Around lenses, `sky_around_lenses` stands for `sky`, and `surroundings` is how far the prior's
    mean is off from one sky to another.
    """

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
        self.census = Census(self.prior.lenses is not None)
        self.net.update({"estimator": self.estimator, "census": self.census})

    @property
    def prior(self) -> KappaPrior:
        kind: Any = self.card.inputs
        return kind.prior

    @property
    def counter(self) -> FieldCounter:
        return FieldCounter(self.census, self.prior)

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
            x=field_inputs(rings, lenses, expected, *(controls.against if controls else (None,))),
            context=np.column_stack([known, np.broadcast_to(covered, len(rings)), relative]),
            keys=np.rint(np.nan_to_num(whole)).astype(np.int64),
            centred=lenses.centred,
            theta=None if truth is None else truth[:, None].astype(np.float32),
        )
        if controls is None:
            return feed
        if controls.like is None:
            weights, few = _node_weights(lenses), 0.0
            nodes = np.flatnonzero(weights.any(axis=0))
            weights, ties = (
                weights[:, nodes],
                [self.ties(controls, expected, NODES[k])[0] for k in nodes],
            )
        else:
            own, weights = _brightness_weights(controls.like.brightness, lenses.brightness)
            few, ties = np.vecdot(weights @ (own @ own.T), weights), self.ties(controls, expected)
        origins, spread = (
            weights @ [tie.origins for tie in ties],
            weights @ [tie.spread for tie in ties],
        )
        return replace(
            feed,
            origins=origins.astype(np.float32),
            spread=spread * lenses.scale,
            independent=1 / (1 / controls.sampling.independent_fields(lenses.z_source) + few),
        )

    @torch.no_grad()
    def ties(
        self, controls: Controls, expected: ExpectedCounts, z_source: float | None = None
    ) -> list[Tie]:
        """In levels: of the random controls with this source, or else of those like lenses.

        The first is of them all, and any others of the faint and the bright.
        """
        if z_source in controls.ties:
            return controls.ties[z_source]
        rings, lenses = controls.around, controls.like
        if z_source is not None or rings is None or lenses is None:
            rings, lenses = (
                controls.rings,
                KnownLenses.at(len(controls.rings), 0.0, z_source or 2.0),
            )
        densities, priors = [], []
        for rows in batches(np.arange(len(rings)), 2 * ROWS_PER_PASS):
            own = field_inputs(rings.take(rows), lenses.take(rows), expected, *controls.against)
            inputs = torch.from_numpy(own)
            densities.append(self.estimator.level_density(LEVELS, self.network.members(inputs)))
            blind = self.blind(inputs if lenses.centred else inputs[:1])
            priors.append(self.estimator.level_density(LEVELS, blind))
        parts = LEVELS, from_level(LEVELS, 1.0), torch.cat(densities), torch.cat(priors)
        levels, kappa, stack, prior = (own.double().numpy() for own in parts)
        if lenses.centred:
            weights = _brightness_weights(lenses.brightness, lenses.brightness)[0]
            found = [Tie.of(levels, kappa, stack, own @ prior, own) for own in weights]
        else:
            found = [Tie.of(levels, kappa, stack, prior.mean(axis=0))]
        return controls.ties.setdefault(z_source, found)

    @torch.no_grad()
    def quantiles(self, feed: RingFeed, ranks: Sequence[float]) -> np.ndarray:
        """(N, R) of each field's κ. This takes far less time than its posterior."""
        found = np.empty((len(feed), len(ranks)))
        for rows in batches(np.arange(len(feed)), 2 * ROWS_PER_PASS):
            inputs = feed.inputs(rows)
            density = self.estimator.level_density(LEVELS, self.network.members(inputs)).numpy()
            below = (density.cumsum(axis=1) - density / 2) / (density.sum(axis=1)[:, None] + 1e-30)
            levels = np.array([np.interp(ranks, own, LEVELS) for own in below])
            if feed.origins is not None:
                pairs = zip(levels, feed.origins[rows], strict=True)
                levels = np.array([np.interp(own, origins, LEVELS) for own, origins in pairs])
            found[rows] = from_level(torch.from_numpy(levels), scale_of(inputs)[:, None])
        return found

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
        beyond = 1 - found["density"].sum(dim=1) * (grid[1] - grid[0]) > _MOST_BEYOND
        for row in beyond.nonzero()[:, 0].tolist():
            flags[row] = flag_of(flags[row], f"outlier: {OUT_OF_RANGE}")
        mean, prior_mean = (
            found[name] @ grid / found[name].sum(dim=1) for name in ("density", "row_prior_density")
        )
        errors = self._shared_errors(feed, inputs, (mean - prior_mean).numpy())
        arrays = {name: values.numpy() for name, values in found.items()}
        return Rows(flags, arrays | {f"shared_errors/{n}": e[:, None] for n, e in errors.items()})

    def _shared_errors(
        self, feed: Any, inputs: Tensor, excess: np.ndarray
    ) -> dict[str, np.ndarray]:
        sizes, scale = self.card.architecture.options, scale_of(inputs).numpy()
        centred = inputs[:, PARTS["centred"].start].numpy() > 0
        sky = SkyErrors(*(sizes[name] for name in SkyErrors._fields))
        if feed.origins is not None:
            errors = sky.tied(excess, feed.spread, feed.independent)
        else:
            errors = sky.untied(excess, scale)
            errors["sky"][centred] = sizes.get("sky_around_lenses", 0) * scale[centred]
        if feed.centred:
            weighed = inputs[:, PARTS["lens mass"]].any(dim=1).numpy()
            errors["surroundings"] = sizes["surroundings"] * scale * centred
            errors["satellites"] = SATELLITES * excess * centred
            richness = 10 ** (_GROUP_SLOPE * heaviness(inputs).numpy())
            errors["lens masses"] = np.where(weighed, *LENS_MASSES) * richness * scale * centred
        return errors

    def posteriors(self, feeds: Sequence[Feed], **settings: Any) -> Posteriors:
        """The model was trained on the natural sky, so that is its prior."""
        found = super().posteriors(feeds, **settings)
        label = "kappa_ext" if np.isfinite(found.context["z_lens"]).any() else "kappa_s"
        errors = {
            name: error.model_copy(update={"in_rows": not error.from_controls})
            for name, error in ERRORS.items()
        }
        centred_on = "lens" if "surroundings" in found.shared_errors else "random"
        config = found.config.updated(label=label, errors=errors, centred_on=centred_on)
        return replace(found, row_natural_density=found.row_prior_density, config=config)
