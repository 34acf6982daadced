"""A network and an estimator, as one model."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from sbilens.data.feeds import Feed, batches
from sbilens.embeddings.base import Embedding
from sbilens.estimators.estimator import Estimator
from sbilens.models.model import ROWS_PER_PASS, Card, Model, Rows
from sbilens.models.outliers import flag_missing_arcs, flag_outliers
from sbilens.runtime.seeds import derive_seed
from sbilens.training.checkpoint import under, weights_of

if TYPE_CHECKING:
    from sbi.inference import DirectPosterior


class NeuralModel(Model):
    def __init__(
        self, card: Card, arrays: dict[str, Tensor], network: Embedding | None = None
    ) -> None:
        super().__init__(card, arrays)
        with torch.random.fork_rng([]):
            torch.manual_seed(derive_seed(card.seed, "weights"))
            self.network = network or card.instrument.build_network(card.training)
            self.estimator = Estimator(
                card.training.estimator, len(card.parameters), self.network.features
            )
        self.estimator.recalibration = card.recalibration
        self.net = nn.ModuleDict({"network": self.network, "estimator": self.estimator}).eval()

    def state(self) -> dict[str, Tensor]:
        return self.arrays | {f"net/{name}": value for name, value in weights_of(self.net).items()}

    @torch.no_grad()
    def embed(self, observations: Any) -> Tensor:
        """(N, K, E) summaries of (N, bands, y, x) nanomaggies or of Catalogs; K dropout members."""
        feed = self.card.instrument.feed(observations)
        parts = batches(np.arange(len(feed)), ROWS_PER_PASS)
        return torch.cat([self.network.members(feed.inputs(rows)) for rows in parts])

    @torch.no_grad()
    def log_prob(self, theta: np.ndarray, observations: Any) -> np.ndarray:
        embeddings, values = self.embed(observations), torch.as_tensor(theta).float()
        if values.ndim not in (2, 3) or (len(values), values.shape[-1]) != (
            len(embeddings),
            len(self.parameters),
        ):
            raise ValueError(f"theta: give one row of {self.parameters} per observation.")
        points = values.reshape(len(values), -1, values.shape[-1])
        return self.estimator.log_prob(points, embeddings).reshape(values.shape[:-1]).numpy()

    def to_sbi(self) -> "DirectPosterior":
        from sbilens.estimators.interop import direct_posterior

        instrument, labels = self.card.instrument, self.arrays["prior_samples"]
        if instrument.kind == "images":
            shape = (len(instrument.bands), instrument.num_pix, instrument.num_pix)
            return direct_posterior(self.estimator, self.embed, shape, labels)
        return direct_posterior(
            self.estimator,
            lambda x: x,
            (self.network.count_members(), self.network.features),
            labels,
        )

    def grid_density(self, embeddings: Tensor) -> Tensor:
        """(B, G) posteriors of the one parameter."""
        grid = self.arrays["grid"].float()[None, :, None].expand(len(embeddings), -1, -1)
        return self.estimator.log_prob(grid, embeddings).exp()

    def noise(self, inputs: Any, draws: int, seed: int) -> Tensor:
        """(B, draws, D + 2), seeded by each observation itself, and so independent between them."""
        shape = (draws, len(self.parameters) + 2)
        streams = (
            np.random.default_rng(derive_seed(seed, own))
            for own in self.card.instrument.contents(inputs)
        )
        return torch.from_numpy(
            np.stack([stream.standard_normal(shape, np.float32) for stream in streams])
        )

    @torch.no_grad()
    def _infer(self, feed: Feed, rows: np.ndarray, draws: int, seed: int) -> Rows:
        inputs = feed.inputs(rows)
        embeddings = self.network.members(inputs)
        broken = ~embeddings.flatten(1).isfinite().all(dim=1)
        embeddings[broken] = 0
        samples = self.estimator.from_noise(self.noise(inputs, draws, seed), embeddings)
        statistics = self.card.instrument.statistics(inputs)
        flags = flag_outliers(under("outliers/", self.arrays), embeddings.mean(dim=1), statistics)
        if feed.observed and "theta_E" in self.parameters:
            column = self.parameters.index("theta_E")
            flags = flag_missing_arcs(
                flags, samples[..., column], self.arrays["prior_samples"][:, column]
            )
        found = Rows(samples.numpy(), flags)
        if "grid" in self.arrays:
            found.density = self.grid_density(embeddings).numpy()
            found.density[broken.numpy()] = np.nan
        if embeddings.shape[1] > 1:
            for kind, values in zip(
                ("aleatoric", "epistemic"), self.estimator.uncertainties(embeddings), strict=True
            ):
                values[broken] = torch.nan
                found.conditions |= {
                    f"{name}_{kind}": values[:, d].numpy() for d, name in enumerate(self.parameters)
                }
        for row in broken.nonzero()[:, 0].tolist():
            samples[row], flags[row] = torch.nan, "its values are not finite, or far too large"
        return found
