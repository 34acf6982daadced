"""A network and an estimator, as one model."""

import copy
import zlib
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.data.feeds import Feed, batches
from sbilens.embeddings.arrays import VectorNetwork
from sbilens.embeddings.base import Embedding
from sbilens.embeddings.context import WithContext, data_and_context
from sbilens.embeddings.plain import FromModule
from sbilens.estimators.estimator import Estimator
from sbilens.models.card import Card
from sbilens.models.correction import LEAST_DRAWS
from sbilens.models.model import ROWS_PER_PASS, Context, Model
from sbilens.models.outliers import flag_outliers
from sbilens.models.passes import Rows
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import under

if TYPE_CHECKING:
    from sbi.inference import DirectPosterior

DENSITY_WIDTH = 32  # behind a network, whose own width is the setting
PRIOR_WIDTH = 16
LEAST_PRIOR_DRAWS, MOST_PRIOR_DRAWS = 200, 4000


class RowPrior(nn.Module):
    """p(θ | context), as a small model of its own that sees the context alone."""

    def __init__(self, columns: int, dimensions: int) -> None:
        super().__init__()
        self.network = VectorNetwork(columns, width=PRIOR_WIDTH)
        self.estimator = Estimator("mixture", dimensions, self.network.features)


class NeuralModel(Model):
    """`seed` decides the weights before training, and `network` replaces the kind's own."""

    estimator: Estimator

    def __init__(
        self,
        card: Card,
        arrays: dict[str, Tensor],
        network: nn.Module | None = None,
        *,
        seed: int = 0,
    ) -> None:
        super().__init__(card, arrays)
        built = card.architecture
        with torch.random.fork_rng([]):
            torch.manual_seed(derive_seed(seed, "weights"))
            self.net["network"] = self.network = self._embedding(network)
            self._add_heads(seed)
            if built.adjustment:
                self.estimator.add_adjustment()
        self.estimator.recalibration = built.recalibration
        self.net.eval()

    def _embedding(self, network: nn.Module | None) -> Embedding:
        if network is None:
            network = self.card.inputs.build_network(self.card.architecture)
        elif not isinstance(network, Embedding):
            network = FromModule(network, self.card.architecture.features or 0)
        return WithContext(network, len(self.context_names)) if self.context_names else network

    def _add_heads(self, seed: int) -> None:
        """Make the estimator, and put it into `net` with whatever else goes beside the network."""
        built, dimensions = self.card.architecture, len(self.parameters)
        learns = built.network == "own" or bool(list(self.network.parameters()))
        width = DENSITY_WIDTH if learns else built.width
        self.net["estimator"] = self.estimator = Estimator(
            built.estimator,
            dimensions,
            self.network.features,
            built.components,
            width,
            sketched=not learns,
        )
        if built.estimator == "autoregressive" and learns:
            self.net["guide"] = Estimator("mixture", dimensions, self.network.features)
        if built.row_prior:
            self.net["prior"] = RowPrior(len(self.context_names), dimensions)

    @property
    def guide(self) -> Estimator:
        """The estimator that the network is trained with.

        A network learns more from a plain mixture than from an autoregressive density, which is
        then fitted to its finished summaries.
        """
        return cast(Estimator, self.net["guide"]) if "guide" in self.net else self.estimator

    def keep_better_estimator(self, theta: Tensor, summaries: Tensor) -> None:
        """Go back to the guide, if it gives held-out labels the higher density.

        It does behind a network that has trained for long, and it is then the better calibrated.
        """
        fitted, guide = (
            own.log_prob(theta[:, None], summaries).mean() for own in (self.estimator, self.guide)
        )
        if guide > fitted:
            self.net["estimator"] = self.estimator = self.guide
            del self.net["guide"]
            self.amend(estimator="mixture")

    @classmethod
    def load(cls, card: Card, tensors: dict[str, Tensor], network: nn.Module | None) -> Self:
        model = cls(card, {k: v for k, v in tensors.items() if not k.startswith("net/")}, network)
        model.net.load_state_dict(under("net/", tensors))
        return model

    def continued(self, card: Card, arrays: dict[str, Tensor]) -> Self:
        """A copy of the weights under a new card, less all that is measured after training."""
        model = copy.deepcopy(self)
        # Models of formats 1 and 2 kept only a sample of their labels.
        labels = _fingerprints(self.arrays["prior_samples"].numpy())
        model.arrays = arrays | {"trained_rows": self.arrays.get("trained_rows", labels)}
        model.card, card.architecture = card, self.card.architecture
        model.estimator.undo_recalibration()
        if "prior" in model.net:
            del model.net["prior"]
        model.amend(recalibration=None, row_prior=False)
        return model

    def note_trained(self, theta: np.ndarray) -> None:
        """Remember rows by their (N, D) labels, so that no later training holds them out."""
        earlier = self.arrays.get("trained_rows", torch.empty(0, dtype=torch.int32))
        self.arrays["trained_rows"] = torch.cat([earlier, _fingerprints(theta)]).unique()

    def was_trained_on(self, theta: np.ndarray) -> np.ndarray:
        return np.isin(_fingerprints(theta), self.arrays.get("trained_rows", ()))

    def amend(self, **changes: Any) -> None:
        """Record in the card what training has added to the architecture."""
        self.card.architecture = self.card.architecture.model_copy(update=changes)

    @torch.no_grad()
    def embed(self, observations: Any, *, context: Context = None) -> Tensor:
        """(N, K, E) summaries of what `sample` takes, one for each of K dropout members."""
        feed = self.feed(observations, context)
        parts = batches(np.arange(len(feed)), ROWS_PER_PASS)
        return torch.cat([self.network.members(feed.inputs(rows)) for rows in parts])

    @torch.no_grad()
    def log_prob(self, theta: Any, observations: Any, *, context: Context = None) -> np.ndarray:
        embeddings = self.embed(observations, context=context)
        values, expected = torch.as_tensor(theta).float(), (len(embeddings), len(self.parameters))
        if len(embeddings) == 1 and values.shape[-1:] == expected[1:]:
            points = values.reshape(1, -1, len(self.parameters))
        elif values.ndim in (2, 3) and (len(values), values.shape[-1]) == expected:
            points = values.reshape(len(values), -1, len(self.parameters))
        else:
            raise ValueError(
                f"theta: has shape {tuple(values.shape)}. Give a row of {self.parameters} for each "
                "observation, (observations, points, parameters), or any rows for one observation."
            )
        factor: Any = 0.0
        if correction := self.card.correction:
            noise = self.noise([b""], 4 * LEAST_DRAWS).expand(ROWS_PER_PASS, -1, -1)
            parts = embeddings.split(ROWS_PER_PASS)
            draws = torch.cat([self.estimator.from_noise(noise[: len(own)], own) for own in parts])
            before, factor = correction.undo(points.numpy(), draws.numpy())
            points = torch.from_numpy(before).float()
        found = self.estimator.log_prob(points, embeddings).numpy() + factor
        return found.reshape(values.shape[:-1])

    def to_sbi(self) -> "DirectPosterior":
        from sbilens.estimators.interop import direct_posterior

        if self.card.correction:
            raise ValueError("sbi cannot take a model that labelled rows corrected. Use `sample`.")
        shape, labels = self.card.inputs.shape, self.arrays["prior_samples"]
        if shape is not None and not self.context_names:
            return direct_posterior(self.estimator, self.embed, shape, labels)
        shape = (self.network.count_members(), self.network.features)
        return direct_posterior(self.estimator, nn.Identity(), shape, labels)

    def grid_density(self, embeddings: Tensor, estimator: Estimator | None = None) -> Tensor:
        """(B, G) densities of the one parameter; by default its posteriors."""
        grid = self.arrays["grid"].float()[None, :, None].expand(len(embeddings), -1, -1)
        return (estimator or self.estimator).log_prob(grid, embeddings).exp()

    def statistics(self, inputs: Any) -> dict[str, Tensor]:
        """Plain measures of each row, whose ranges in training bound what the model knows."""
        data, context = data_and_context(inputs)
        columns = () if context is None else context.T
        named = {
            f"the given {name}": own for name, own in zip(self.context_names, columns, strict=True)
        }
        return self.card.inputs.statistics(data) | named

    def noise(self, keys: list[bytes], draws: int, *purpose: object) -> Tensor:
        """Standard normal noise for the estimator's draws, each row's seeded by its own key."""
        noise = np.empty((len(keys), draws, self.estimator.noise_columns), np.float32)
        for key, own in zip(keys, noise, strict=True):
            stream = np.random.default_rng(derive_seed(*purpose, key))
            stream.standard_normal(dtype=np.float32, out=own)
        return torch.from_numpy(noise)

    @torch.no_grad()
    def infer_rows(self, feed: Feed, *, draws: int, seed: int) -> Rows:
        inputs = feed.inputs(np.arange(len(feed)))
        data, context = data_and_context(inputs)
        embeddings = self.network.members(inputs)
        broken = ~embeddings.flatten(1).isfinite().all(dim=1)
        embeddings[broken] = 0
        keys = self.card.inputs.seed_bytes(data)
        if context is not None:
            keys = [key + own.tobytes() for key, own in zip(keys, context.numpy(), strict=True)]
        found = {"samples": self.estimator.from_noise(self.noise(keys, draws, seed), embeddings)}
        if "grid" in self.arrays:
            found["density"] = self.grid_density(embeddings)
        if embeddings.shape[1] > 1:
            parts = self.estimator.uncertainties(embeddings)
            for part, values in zip(("aleatoric", "epistemic"), parts, strict=True):
                columns = zip(self.parameters, values.T, strict=True)
                found |= {f"conditions/{name}_{part}": own for name, own in columns}
        if context is not None and "prior" in self.net:
            found |= self._row_priors(context.where(~broken[:, None], 0), keys, draws, seed)
        detector = under("outliers/", self.arrays)
        flags = flag_outliers(detector, embeddings.mean(dim=1), self.statistics(inputs))
        for row in broken.nonzero()[:, 0].tolist():
            flags[row] = "its values are not finite, or far too large"
        for values in found.values():
            values[broken] = torch.nan
        return Rows(flags, {name: values.numpy() for name, values in found.items()})

    def _row_priors(
        self, context: Tensor, keys: list[bytes], draws: int, seed: int
    ) -> dict[str, Tensor]:
        prior: Any = self.net["prior"]
        summaries, exact = prior.network.members(context), "grid" in self.arrays
        count = LEAST_PRIOR_DRAWS if exact else np.clip(draws, LEAST_PRIOR_DRAWS, MOST_PRIOR_DRAWS)
        noise = self.noise(keys, int(count), seed, "prior")[..., : prior.estimator.noise_columns]
        found = {"row_prior_samples": prior.estimator.from_noise(noise, summaries)}
        if exact:
            found["row_prior_density"] = self.grid_density(summaries, prior.estimator)
        return found


def _fingerprints(theta: np.ndarray) -> Tensor:
    rows = np.ascontiguousarray(theta, np.float32)
    return torch.from_numpy(np.fromiter(map(zlib.crc32, rows), np.uint32).view(np.int32))
