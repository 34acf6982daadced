"""Galaxy catalogs as torch-geometric batches, and what the graph networks share.

A graph is one sightline, with no edges. Its nodes are galaxies, with `pos` (G, 2) in arcsec east
and north, `x` (G, bands) magnitudes, +inf for a non-detection, and optionally `y` (G, 2), the true
redshift and log stellar mass, NaN if unknown. Only losses read `y`.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import Batch
from torch_geometric.nn import global_add_pool

from .base import DropoutLinear, Embedding, Standardise

NODE_BLOCK = 512
GALAXY_LOSS_WEIGHT = 0.1
POOLING_SCALE = 1 / 32  # brings a sum over a sightline's galaxies to order one
PADDING = {"pos": 30.0, "x": 24.0, "y": np.nan}


def galaxy_batch(offsets: np.ndarray | Tensor, **nodes: np.ndarray | Tensor) -> Batch:
    """The batch in which sightline k has the nodes from `offsets[k]` to `offsets[k + 1]`."""
    ptr = torch.as_tensor(offsets)
    columns = {name: torch.as_tensor(values).float() for name, values in nodes.items()}
    graph = np.repeat(np.arange(len(ptr) - 1), ptr.diff().cpu().numpy())  # faster than torch's
    return Batch(batch=torch.from_numpy(graph).to(ptr.device), ptr=ptr, **columns)


def padded(graphs: Batch) -> Batch:
    """With a spare last graph, since matrix kernels are compiled once for each number of nodes."""
    spare = NODE_BLOCK - len(graphs.pos) % NODE_BLOCK
    nodes = {
        name: functional.pad(graphs[name], (0, 0, 0, spare), value=fill)
        for name, fill in PADDING.items()
        if name in graphs
    }
    return galaxy_batch(torch.cat([graphs.ptr, graphs.ptr[-1:] + spare]), **nodes)


def radii(graphs: Batch) -> Tensor:
    """(G, 1) arcsec from the sightline."""
    return torch.hypot(graphs.pos[:, :1], graphs.pos[:, 1:])


def pool(values: Tensor, graphs: Batch) -> Tensor:
    """Sum (G, F) node values into (B, F), in single precision whatever they are in."""
    return global_add_pool(values.float(), graphs.batch, len(graphs.ptr) - 1)


def log_counts(graphs: Batch) -> Tensor:
    """(B, 2): ln(1 + N) and ln(1 + Σ 1/r) (Park et al. 2022, Eq. 20)."""
    inverse = pool(1 / (radii(graphs) + 1e-5), graphs)
    return torch.cat([graphs.ptr.diff()[:, None], inverse], dim=1).log1p()


class JointLinear(DropoutLinear):
    """A linear layer on [node, its graph] that multiplies the graph's part once per graph."""

    def joint(self, nodes: Tensor, context: Tensor, graphs: Batch) -> Tensor:
        for_nodes, for_graphs = self.dropped_weight().split([nodes.shape[1], context.shape[1]], 1)
        shared = functional.linear(context, for_graphs, self.bias).index_select(0, graphs.batch)
        return functional.linear(nodes, for_nodes).add_(shared)


class GraphEmbedding(Embedding):
    """A network on a batch of catalogs, with standardised inputs and per-galaxy labels."""

    rows_per_pass = 32
    galaxy_head: torch.nn.Module

    def __init__(self, features: int, *, node_inputs: int) -> None:
        super().__init__(features)
        self.node_scale = Standardise(node_inputs)
        self.count_scale = Standardise(2)
        self.label_scale = Standardise(2)

    def node_inputs(self, graphs: Batch) -> Tensor:
        raise NotImplementedError

    def join(self, first: Batch, second: Batch) -> Batch:
        nodes = {name: torch.cat([first[name], second[name]]) for name in ("pos", "x")}
        nodes["y"] = torch.cat([_labels(first), _labels(second)])
        return galaxy_batch(torch.cat([first.ptr[:-1], first.ptr[-1] + second.ptr]), **nodes)

    def fit_scales(self, inputs: Batch) -> None:
        self.node_scale.fit(self.node_inputs(inputs))
        self.count_scale.fit(log_counts(inputs))
        self.label_scale.fit(_labels(inputs))

    def galaxy_loss(self, nodes: Tensor, graphs: Batch) -> tuple[Tensor, Tensor]:
        """The summed Gaussian loss of the galaxies' redshifts and stellar masses (Eq. 14), and
        how many have those labels. The loss is zero outside training.
        """
        if not self.training:
            return nodes.new_zeros(()), nodes.new_ones(())
        mean, log_std = self.galaxy_head(nodes).float().chunk(2, dim=1)
        log_std, labels = log_std.clamp(-5, 5), _labels(graphs)
        known = labels.isfinite()
        residual = (self.label_scale(labels).nan_to_num() - mean) * (-log_std).exp()
        loss = (known * (residual.square() / 2 + log_std)).sum()
        return GALAXY_LOSS_WEIGHT * loss, known[:, 0].sum().clamp_min(1)


def _labels(graphs: Batch) -> Tensor:
    return graphs.y if "y" in graphs else torch.full_like(graphs.pos, torch.nan)
