"""A lean graph network whose answer does not change when the field is rotated or mirrored."""

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from .base import DropoutLinear, perceptron
from .graphs import POOLING_SCALE, GraphEmbedding, log_counts, padded, pool, radii


class DeepSet(GraphEmbedding):
    """Sums a learnt mass of each galaxy, times learnt functions of its distance.

    This is the form of κ itself in the Born limit (Park et al. 2022, Eq. 40). A perceptron then
    turns the sums into the summary. It has no edges between neighbours, which add only 0.01 nats
    and take 2.7 times as long.
    """

    rows_per_pass = 128

    def __init__(
        self, bands: int, *, selection_band: int, width: int = 64, dropout: float = 0.0
    ) -> None:
        super().__init__(width, node_inputs=bands + 3)
        self.selection_band = selection_band
        self.first = DropoutLinear(bands + 3, width, dropout)
        self.galaxy = perceptron(width, width, width, dropout=dropout)
        self.galaxy_head = nn.Linear(width, 4)
        self.mix = DropoutLinear(width + 2, 2 * width, dropout)
        self.summary = perceptron(2 * width, 2 * width, width, dropout=dropout, smooth=True)

    def node_inputs(self, graphs: Batch) -> Tensor:
        """Three measures of radius, the selection magnitude, and the colours against it."""
        radius = radii(graphs)
        magnitude = graphs.x[:, self.selection_band, None]
        # A softened colour: logarithmic for good detections, and finite at zero flux.
        colours = (0.921 * (magnitude - graphs.x)).exp().add(0.05).log()
        colours[:, self.selection_band] = magnitude[:, 0]
        return torch.cat([(radius + 0.5).log(), radius, 1 / (radius + 2), colours], dim=1)

    def forward(self, inputs: Batch) -> tuple[Tensor, Tensor]:
        graphs = padded(inputs)
        nodes = self.galaxy(self.first(self.node_scale(self.node_inputs(graphs))))
        sums = POOLING_SCALE * pool(nodes.relu(), graphs)
        pooled = torch.cat([sums.log1p(), self.count_scale(log_counts(graphs))], dim=1)
        total, galaxies = self.galaxy_loss(nodes, graphs)
        # A mean over galaxies, so that rich sightlines do not drown the loss on κ.
        return self.summary(self.mix(pooled[:-1])), total / galaxies
