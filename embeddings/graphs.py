"""A batch of galaxy catalogs as one graph, and what the graph networks share."""

from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .base import DropoutLinear, Embedding

# Matrix kernels are compiled once per shape, so node counts are rounded up to a few sizes.
NODE_BLOCK = 512
GALAXY_LOSS_WEIGHT = 0.1


@dataclass(frozen=True)
class Graphs:
    """G galaxies around B sightlines. Nodes past the last galaxy pad a spare graph, number B.

    Attributes:
        position: (G, 2) arcsec east and north of the sightline.
        magnitudes: (G, bands), +inf for a non-detection.
        graph: (G,) the sightline of each galaxy, ascending.
        offsets: (B + 2,) where each graph starts, and where the last ends.
        labels: (G, 2) true redshift and log stellar mass, NaN if unknown. Only losses read them.
    """

    position: Tensor
    magnitudes: Tensor
    graph: Tensor
    offsets: Tensor
    labels: Tensor

    @classmethod
    def from_arrays(
        cls, offsets: np.ndarray, position: np.ndarray, magnitudes: np.ndarray, labels: np.ndarray
    ) -> "Graphs":
        spare = NODE_BLOCK - len(position) % NODE_BLOCK

        def padded(values: np.ndarray, fill: float) -> Tensor:
            return functional.pad(torch.from_numpy(values).float(), (0, 0, 0, spare), value=fill)

        bounds = np.append(offsets, offsets[-1] + spare)
        return cls(
            position=padded(position, 30.0),
            magnitudes=padded(magnitudes, 24.0),
            graph=torch.from_numpy(np.repeat(np.arange(len(offsets)), np.diff(bounds))),
            offsets=torch.from_numpy(bounds),
            labels=padded(labels, np.nan),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 2

    def to(self, device: torch.device) -> "Graphs":
        return replace(self, **{f.name: getattr(self, f.name).to(device) for f in fields(self)})

    @property
    def galaxies(self) -> int:
        return int(self.offsets[-2])

    def radius(self) -> Tensor:
        """(G, 1) arcsec from the sightline."""
        return torch.hypot(self.position[:, :1], self.position[:, 1:])

    def pool(self, values: Tensor) -> Tensor:
        """Sum (G, F) node values into (B + 1, F), in single precision whatever they are in."""
        sums = torch.zeros(len(self) + 1, values.shape[1], device=values.device)
        return sums.index_add_(0, self.graph, values.float())

    def number_counts(self) -> Tensor:
        """(B + 1, 2): ln(1 + N) and ln(1 + Σ 1/r) (Park et al. 2022, Eq. 20)."""
        inverse = 1 / (self.radius() + 1e-5)
        return self.pool(torch.cat([torch.ones_like(inverse), inverse], dim=1)).log1p()


class Standardise(nn.Module):
    """Shifts and scales columns to the mean 0 and deviation 1 of a sample."""

    mean: Tensor
    std: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("std", torch.ones(columns))

    def fit(self, sample: Tensor) -> None:
        self.mean = sample.nanmean(dim=0).nan_to_num()
        self.std = (sample - self.mean).square().nanmean(dim=0).sqrt().nan_to_num().clamp_min(1e-3)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.std


class JointLinear(DropoutLinear):
    """A linear layer on [node, its graph] that multiplies the graph's part once per graph."""

    def joint(self, nodes: Tensor, context: Tensor, graphs: Graphs) -> Tensor:
        for_nodes, for_graphs = self.dropped_weight().split([nodes.shape[1], context.shape[1]], 1)
        shared = functional.linear(context, for_graphs, self.bias).index_select(0, graphs.graph)
        return functional.linear(nodes, for_nodes).add_(shared)


class GraphEmbedding(Embedding):
    """A network on Graphs with standardised inputs and per-galaxy labels."""

    rows_per_pass = 32

    def __init__(self, features: int, *, node_inputs: int) -> None:
        super().__init__(features)
        self.node_scale = Standardise(node_inputs)
        self.count_scale = Standardise(2)
        self.label_scale = Standardise(2)

    def node_inputs(self, graphs: Graphs) -> Tensor:
        raise NotImplementedError

    def join(self, first: Graphs, second: Graphs) -> Graphs:
        nodes = [
            torch.cat([getattr(part, name)[: part.galaxies] for part in (first, second)]).numpy()
            for name in ("position", "magnitudes", "labels")
        ]
        offsets = torch.cat([first.offsets[:-2], first.galaxies + second.offsets[:-1]])
        return Graphs.from_arrays(offsets.numpy(), *nodes)

    def fit_scales(self, inputs: Graphs) -> None:
        self.node_scale.fit(self.node_inputs(inputs)[: inputs.galaxies])
        self.count_scale.fit(inputs.number_counts()[:-1])
        self.label_scale.fit(inputs.labels)

    def galaxy_loss(self, prediction: Tensor, graphs: Graphs) -> Tensor:
        """Gaussian loss of (G, 4) means and log widths of redshift and stellar mass (Eq. 14).

        It is averaged over galaxies, so that rich sightlines do not drown the loss on κ.
        """
        mean, log_std = prediction.float().chunk(2, dim=1)
        log_std = log_std.clamp(-5, 5)
        known = graphs.labels.isfinite()
        residual = (self.label_scale(graphs.labels).nan_to_num() - mean) * (-log_std).exp()
        loss = (known * (residual.square() / 2 + log_std)).sum()
        return GALAXY_LOSS_WEIGHT * loss / known[:, 0].sum().clamp_min(1)
