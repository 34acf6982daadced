"""The network of the `kappa` model."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sbilens.embeddings.base import Embedding
from sbilens.sightlines.kappa.classes import CLASSES
from sbilens.sightlines.kappa.inputs import PARTS, scale_of
from sbilens.sightlines.kappa.rings import RINGS

_CHANNELS = 24
_CONTEXT = 96
_BLOCKS = 2
_FEATURES = 48


class RingNetwork(Embedding):
    """A perceptron over the rings, whose weights are scaled by the lens's and the survey's context.

    κ is a sum of masses times efficiencies that depend on the redshifts, so the context multiplies.
    A blind row's summary comes from its lens alone, and so gives the prior. A summary's last
    column is the scale of κ.
    """

    rows_per_pass = 1024

    def __init__(self, width: int) -> None:
        super().__init__(_FEATURES + 1)
        self._known = slice(PARTS["lens"].start, PARTS["shear"].stop)
        self._direct = slice(PARTS["lens"].start, PARTS["modelled"].stop)
        self.context = nn.Linear(self._known.stop - self._known.start, _CONTEXT)
        self.class_gains = nn.Linear(_CONTEXT, CLASSES)
        self.gains = nn.Linear(_CONTEXT, width)
        self.channels = nn.Linear(CLASSES, _CHANNELS, bias=False)
        self.rings = nn.Linear(RINGS * _CHANNELS, width)
        self.direct = nn.Linear(self._direct.stop - self._direct.start, width, bias=False)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(_BLOCKS)
        )
        self.summary = nn.Linear(width, _FEATURES)
        lens = PARTS["lens"].stop - PARTS["lens"].start
        self.prior = nn.Sequential(
            nn.Linear(lens, _CONTEXT), nn.SiLU(), nn.Linear(_CONTEXT, _FEATURES)
        )

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        context = functional.silu(self.context(inputs[:, self._known]))
        contrasts = inputs[:, PARTS["contrasts"]].to(context.dtype).unflatten(1, (RINGS, CLASSES))
        channels = self.channels(contrasts * (1 + self.class_gains(context))[:, None])
        hidden = self.rings(channels.flatten(1)) * (1 + self.gains(context))
        hidden = hidden + self.direct(inputs[:, self._direct])
        for block in self.blocks:
            hidden = hidden + block(hidden)
        blind = inputs[:, PARTS["blind"]] > 0
        summary = self.prior(inputs[:, PARTS["lens"]]).where(blind, self.summary(hidden))
        return torch.cat([summary.float(), scale_of(inputs)[:, None]], dim=1), torch.zeros(())
