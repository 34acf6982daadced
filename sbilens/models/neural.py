"""A network and an estimator, as one model."""

from typing import TYPE_CHECKING, Any, Self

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
from sbilens.models.model import ROWS_PER_PASS, Context, Model, Rows
from sbilens.models.outliers import flag_outliers
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import under

if TYPE_CHECKING:
    from sbi.inference import DirectPosterior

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
            self.estimator.add_adjustment(seed)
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
        self.net["estimator"] = self.estimator = Estimator(
            built.estimator, dimensions, self.network.features, built.components
        )
        if built.row_prior:
            self.net["prior"] = RowPrior(len(self.context_names), dimensions)

    @classmethod
    def load(cls, card: Card, tensors: dict[str, Tensor], network: nn.Module | None) -> Self:
        model = cls(card, {k: v for k, v in tensors.items() if not k.startswith("net/")}, network)
        model.net.load_state_dict(under("net/", tensors))
        return model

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
        if values.ndim not in (2, 3) or (len(values), values.shape[-1]) != expected:
            raise ValueError(f"theta: give one row of {self.parameters} per observation.")
        points = values.reshape(len(values), -1, values.shape[-1])
        return self.estimator.log_prob(points, embeddings).reshape(values.shape[:-1]).numpy()

    def to_sbi(self) -> "DirectPosterior":
        from sbilens.estimators.interop import direct_posterior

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
        """(B, draws, D + 2) standard normal noise, each row's seeded by its own key."""
        noise = np.empty((len(keys), draws, len(self.parameters) + 2), np.float32)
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
        noise = self.noise(keys, int(count), seed, "prior")
        found = {"row_prior_samples": prior.estimator.from_noise(noise, summaries)}
        if exact:
            found["row_prior_density"] = self.grid_density(summaries, prior.estimator)
        return found
