"""The network that reads a log-polar view."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from sbilens.embeddings.base import Embedding
from sbilens.images.lenses.network import polar

FACTS = ("centred", "lens", "point source", "ln FWHM")  # three logits and an estimate
REFERENCE_FWHM = 0.35  # arcsec
SECTORS = polar.SPOKES // 4


@dataclass(frozen=True)
class Views:
    """(B, channels, rings, spokes) bytes and (B, C) context; for training, also the truth.

    Attributes:
        arcs: (B, rings / 4, sectors) bytes, the significance of the lensed light alone.
        facts: (B, 4), as in FACTS.
    """

    cells: Tensor
    context: Tensor
    arcs: Tensor | None = None
    facts: Tensor | None = None

    def to(self, device: torch.device) -> "Views":
        return Views(**{k: part.to(device) for k, part in vars(self).items() if part is not None})

    def moved(self, turn: int, *, mirrored: bool) -> Self:
        """With y negated, if `mirrored`, and then turned by so many spokes."""
        cells, arcs = self.cells, self.arcs
        cells = cells.flip(-1).roll(turn + 1, -1) if mirrored else cells.roll(turn, -1)
        if arcs is not None:
            whole, part = divmod(turn + mirrored, 4)
            arcs = (arcs.flip(-1) if mirrored else arcs).roll(whole, -1).float()
            arcs = arcs.lerp(arcs.roll(1, -1), part / 4)
        return replace(self, cells=cells, arcs=arcs)


class _RingConvolution(nn.Sequential):
    """A convolution that wraps round in angle, with its normalisation and ReLU."""

    def __init__(self, inputs: int, outputs: int, *, halving: bool = False) -> None:
        kernel, stride = (4, 2) if halving else (3, 1)
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, padding=(1, 0), bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        )

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(torch.cat([input[..., -1:], input, input[..., :1]], dim=-1))


class _SectorMixer(nn.Module):
    """Lets each (B, sectors, width) sector hear its neighbours, the far side and the whole ring."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.speak, self.whole = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width)
        self.hear, self.answer = nn.Linear(3 * width, 2 * width), nn.Linear(2 * width, width)
        steps = torch.tensor([1, -1, 3, -3, 6, -6, 8, 8])
        sectors = (torch.arange(SECTORS)[:, None] + steps) % SECTORS
        self.register_buffer("routes", (sectors * 8 + torch.arange(8)).flatten(), persistent=False)

    def forward(self, sectors: Tensor) -> Tensor:
        own = self.norm(sectors)
        spoken = self.speak(own).view(len(own), SECTORS * 8, -1)
        heard = spoken.index_select(1, self.routes).view(len(own), SECTORS, -1)
        hidden = self.hear(torch.cat([own, heard], dim=-1)) + self.whole(own.mean(1, keepdim=True))
        return sectors + self.answer(functional.silu(hidden))


class PolarNetwork(Embedding):
    """Convolutions find arcs, sectors compare them, and low harmonics in angle sum them up.

    Harmonics 0, 1 and 2 turn with the sky as a radius, a position and an ellipticity do. Besides
    its summary the network learns FACTS, and to pick out the arcs, which speeds its training.
    """

    rows_per_pass = 64
    harmonics: Tensor
    log_radii: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(features=2 * width)
        self.stem = _RingConvolution(len(polar.CHANNELS) + 1, 32, halving=True)
        self.conditions = nn.Sequential(
            nn.Linear(len(polar.CONTEXT) + 1, 32), nn.SiLU(), nn.Linear(32, 32)
        )
        self.fine = _RingConvolution(32, 32)
        self.halve = _RingConvolution(32, 64, halving=True)
        self.coarse = _RingConvolution(64, 64)
        self.arcs = nn.Linear(width, polar.RINGS // 4)
        self.gather = nn.Linear(64 * polar.RINGS // 4, width)
        self.mixers = nn.Sequential(*(_SectorMixer(width) for _ in range(3)))
        self.direct = nn.Linear(5 * width + len(polar.CONTEXT), 2 * width)
        self.head = nn.Sequential(
            nn.LayerNorm(2 * width),
            nn.Linear(2 * width, 3 * width),
            nn.SiLU(),
            nn.Linear(3 * width, 2 * width),
        )
        self.facts = nn.Linear(2 * width, len(FACTS))
        angles = torch.tensor(polar.ANGLES, dtype=torch.float32).view(SECTORS, 4).mean(dim=1)
        waves = [wave(order * angles) for order in (1, 2) for wave in (torch.cos, torch.sin)]
        harmonics = torch.stack([torch.full_like(angles, 0.5), *waves]) / SECTORS
        self.register_buffer("harmonics", harmonics, persistent=False)
        log_radii = torch.tensor(polar.RADII, dtype=torch.float32).log()
        self.register_buffer("log_radii", log_radii, persistent=False)

    def forward(self, inputs: Any) -> tuple[Tensor, Tensor]:
        count, context = len(inputs.cells), inputs.context
        radii = self.log_radii[:, None].expand(count, 1, -1, polar.SPOKES)
        cells = torch.cat([inputs.cells / polar.STEPS_PER_UNIT, radii], dim=1)
        maps = self.stem(cells.contiguous(memory_format=torch.channels_last))
        rings = self.log_radii[::2, None].expand(count, -1, 1)
        setting = torch.cat([context[:, None].expand(-1, rings.shape[1], -1), rings], dim=-1)
        maps = maps + self.conditions(setting).mT[..., None]
        maps = self.halve(maps + self.fine(maps))
        maps = maps + self.coarse(maps)
        sectors = self.mixers(self.gather(maps.permute(0, 3, 2, 1).flatten(2)))
        # Half precision is coarser than the posteriors of bright lenses.
        with torch.autocast(cells.device.type, enabled=False):
            sectors = sectors.float()
            summary = self.direct(torch.cat([(self.harmonics @ sectors).flatten(1), context], 1))
            summary = summary + self.head(summary)
            if inputs.facts is None:
                return summary, summary.new_zeros(())
            facts = self.facts(summary)
            arcs = functional.smooth_l1_loss(
                self.arcs(sectors).mT, inputs.arcs / polar.STEPS_PER_UNIT, beta=0.3
            )
            guesses = functional.binary_cross_entropy_with_logits(facts[:, :3], inputs.facts[:, :3])
            seeing = functional.smooth_l1_loss(facts[:, 3], inputs.facts[:, 3], beta=0.1)
            return summary, 10 * arcs + 6 * guesses + 2 * seeing
