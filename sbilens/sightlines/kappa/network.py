"""The network of the `kappa` model."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sbilens.embeddings.base import Embedding
from sbilens.sightlines.kappa.classes import CLASSES, SLICES, TYPES
from sbilens.sightlines.kappa.inputs import PARTS, scale_of
from sbilens.sightlines.kappa.rings import RINGS

_CHANNELS = 24
_CONTEXT = 96
_BLOCKS = 2
_FEATURES = 48
_SKY_FEATURES = 2  # so few that the prior cannot learn each training sky by heart

_KNOWN = slice(PARTS["lens"].start, PARTS["shear"].stop)
_DIRECT = slice(PARTS["lens"].start, PARTS["modelled"].stop)
_CENTRE = slice(PARTS["centre"].start, PARTS["surroundings"].stop)
_SKY = slice(PARTS["survey"].start, PARTS["departures"].stop)


def _from(part: slice, width: int, bias: bool = True) -> nn.Linear:
    return nn.Linear(part.stop - part.start, width, bias)


class CentreTerms(nn.Module):
    """What a galaxy at the centre adds to each layer. All are zero for a random direction."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.context, self.direct = _from(_CENTRE, _CONTEXT, False), _from(_CENTRE, width, False)
        self.own_slice = nn.Linear(RINGS * TYPES, width, bias=False)
        self.gains = nn.Linear(_CONTEXT, width)
        self.prior = _from(PARTS["centre"], _CONTEXT, False)
        self.sky = _from(_SKY, _SKY_FEATURES, False)
        self.surroundings = _from(PARTS["surroundings"], _SKY_FEATURES, False)
        self.of_sky = nn.Linear(_SKY_FEATURES, _CONTEXT, bias=False)

    def to_hidden(self, inputs: Tensor, contrasts: Tensor, context: Tensor) -> Tensor:
        """The galaxies at the lens's own redshift are its group."""
        shares = inputs[:, PARTS["own slice"]].to(context.dtype)[:, None, :, None] / 2
        group = (contrasts.unflatten(2, (SLICES, TYPES)) * shares).sum(dim=2).flatten(1)
        return self.own_slice(group) * (1 + self.gains(context)) + self.direct(inputs[:, _CENTRE])

    def to_prior(self, inputs: Tensor) -> Tensor:
        """A sky with richer groups has more satellites among its lenses."""
        sky = self.sky(inputs[:, _SKY] * inputs[:, PARTS["centred"]])
        sky = sky + self.surroundings(inputs[:, PARTS["surroundings"]])
        return self.prior(inputs[:, PARTS["centre"]]) + self.of_sky(sky)


class RingNetwork(Embedding):
    """A perceptron over the rings, whose weights are scaled by the lens's and the survey's context.

    κ is a sum of masses times efficiencies that depend on the redshifts, so the context multiplies.
    A blind row's summary owes nothing to its rings or its shear, and so gives the prior. A
    summary's last column is the scale of κ.
    """

    rows_per_pass = 1024

    def __init__(self, width: int, knows_lenses: bool) -> None:
        super().__init__(_FEATURES + 1)
        self.context = _from(_KNOWN, _CONTEXT)
        self.class_gains = nn.Linear(_CONTEXT, CLASSES)
        self.gains = nn.Linear(_CONTEXT, width)
        self.channels = nn.Linear(CLASSES, _CHANNELS, bias=False)
        self.rings = nn.Linear(RINGS * _CHANNELS, width)
        self.direct = _from(_DIRECT, width, False)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
            for _ in range(_BLOCKS)
        )
        self.summary = nn.Linear(width, _FEATURES)
        self.prior = nn.Sequential(
            _from(PARTS["lens"], _CONTEXT), nn.SiLU(), nn.Linear(_CONTEXT, _FEATURES)
        )
        self.centre = CentreTerms(width) if knows_lenses else None

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        blind = inputs[:, PARTS["blind"].start] > 0
        summary = inputs.new_empty(len(inputs), _FEATURES)
        summary[blind] = self._prior(inputs[blind]).float()
        summary[~blind] = self._posterior(inputs[~blind]).float()
        return torch.cat([summary, scale_of(inputs)[:, None]], dim=1), torch.zeros(())

    def _prior(self, inputs: Tensor) -> Tensor:
        hidden = self.prior[0](inputs[:, PARTS["lens"]])
        return self.prior[1:](hidden + self.centre.to_prior(inputs) if self.centre else hidden)

    def _posterior(self, inputs: Tensor) -> Tensor:
        context = self.context(inputs[:, _KNOWN])
        if self.centre:
            context = context + self.centre.context(inputs[:, _CENTRE])
        context = functional.silu(context)
        contrasts = inputs[:, PARTS["contrasts"]].to(context.dtype).unflatten(1, (RINGS, CLASSES))
        channels = self.channels(contrasts * (1 + self.class_gains(context))[:, None])
        hidden = self.rings(channels.flatten(1)) * (1 + self.gains(context))
        hidden = hidden + self.direct(inputs[:, _DIRECT])
        if self.centre:
            hidden = hidden + self.centre.to_hidden(inputs, contrasts, context)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.summary(hidden)
