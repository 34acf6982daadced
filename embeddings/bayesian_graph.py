"""The Bayesian graph network of Park et al. 2022 (Section 3.2.3 and Figure 3)."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Batch
from torch_geometric.utils import softmax

from .base import DropoutLinear, perceptron
from .graphs import POOLING_SCALE, GraphEmbedding, JointLinear, log_counts, padded, pool

BLOCKS = 5
NON_DETECTION_MAGNITUDE = 30.0


class _JointPerceptron(nn.Module):
    """Three layers on [node, its graph]."""

    def __init__(self, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.first = JointLinear(2 * width, width, dropout)
        self.rest = perceptron(width, width, outputs, dropout=dropout)

    def forward(self, nodes: Tensor, context: Tensor, graphs: Batch) -> Tensor:
        return self.rest(self.first.joint(nodes, context, graphs))


def _perceptron(inputs: int, width: int, outputs: int, dropout: float) -> nn.Sequential:
    rest = perceptron(width, width, outputs, dropout=dropout)
    return nn.Sequential(DropoutLinear(inputs, width, dropout), *rest)


class _Block(nn.Module):
    """Updates each node from its graph, then the graph from the sum of its nodes' messages."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.node = _JointPerceptron(width, width, dropout)
        self.message = _JointPerceptron(width, width, dropout)
        self.graph = _perceptron(2 * width, width, width, dropout)
        self.node_norm, self.graph_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, nodes: Tensor, context: Tensor, graphs: Batch) -> tuple[Tensor, Tensor]:
        nodes = nodes + self.node_norm(self.node(nodes, context, graphs))
        pooled = self.pooled(nodes, context, graphs)
        return nodes, context + self.graph_norm(self.graph(torch.cat([pooled, context], dim=1)))

    def pooled(self, nodes: Tensor, context: Tensor, graphs: Batch) -> Tensor:
        messages = self.message(nodes, context, graphs)
        return POOLING_SCALE * pool(functional.layer_norm(messages, messages.shape[1:]), graphs)


class _AveragingBlock(_Block):
    """The block of models stored in format 1, which takes a weighted mean of the messages."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width, dropout)
        self.attention = _JointPerceptron(width, 1, dropout)

    def pooled(self, nodes: Tensor, context: Tensor, graphs: Batch) -> Tensor:
        scores = self.attention(nodes, context, graphs)
        weights = softmax(scores, graphs.batch, num_nodes=len(context))
        return pool(weights * self.message(nodes, context, graphs), graphs)


class BayesianGraphNetwork(GraphEmbedding):
    """Five residual node and global blocks with no edges, on positions and magnitudes.

    The first global encoding is made from the two number counts. A sightline's galaxies are summed,
    in the pooling and in the loss.
    """

    rows_per_pass = 100

    def __init__(
        self, bands: int, *, width: int = 50, dropout: float = 0.005, averaging: bool = False
    ) -> None:
        super().__init__(width, node_inputs=2 + bands)
        self.first_nodes = nn.Sequential(
            _perceptron(2 + bands, width, width, dropout), nn.LayerNorm(width)
        )
        self.first_context = nn.Linear(2, width)
        block = _AveragingBlock if averaging else _Block
        self.blocks = nn.ModuleList(block(width, dropout) for _ in range(BLOCKS))
        self.galaxy_head = _perceptron(width, width, 4, dropout)
        self.summary = _perceptron(width, width, width, dropout)

    def node_inputs(self, graphs: Batch) -> Tensor:
        magnitudes = graphs.x.clamp_max(NON_DETECTION_MAGNITUDE)
        return torch.cat([graphs.pos, magnitudes], dim=1)

    def forward(self, inputs: Batch) -> tuple[Tensor, Tensor]:
        graphs = padded(inputs)
        nodes = self.first_nodes(self.node_scale(self.node_inputs(graphs)))
        context = self.first_context(self.count_scale(log_counts(graphs))).float()
        for block in self.blocks:
            nodes, context = block(nodes, context, graphs)
        total, galaxies = self.galaxy_loss(nodes, graphs)
        # Those of a target domain have no labels, and do not count.
        sightlines = (len(context) - 1) * galaxies / max(len(inputs.pos), 1)
        return self.summary(context[:-1]), total / sightlines
