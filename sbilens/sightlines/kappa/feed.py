"""Prepared inputs of the `kappa` model, as the trainer and the model see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sbilens.data.feeds import ArrayFeed, numbered
from sbilens.sightlines.kappa.inputs import PARTS

# All the fields of one sky have the same survey and departures, by which the network could
# recognise that sky and learn its κ by heart.
_JITTER = {"survey": 0.12, "departures": 0.08, "surroundings": 0.08}


@dataclass(frozen=True, kw_only=True)
class RingFeed(ArrayFeed):
    """`x` is (N, INPUTS). In training `blind_share` of the rows come again, for the prior.

    Attributes:
        centred: Whether any field is centred on a lens.
        keys: (N, K) integers that seed each field's draws.
        origins: (N, LEVELS) each field's map of ranks, if it has controls.
        spread: (N,) the scatter of the controls' posterior means, at its redshifts.
        independent: (N,) how many independent fields the controls are worth.
    """

    blind_share: float = 0.5
    centred: bool = False
    keys: np.ndarray | None = None
    origins: np.ndarray | None = None
    spread: np.ndarray | None = None
    independent: np.ndarray | None = None

    def inputs(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(self.x[rows]).float()

    def examples(self, rows: np.ndarray, seed: int) -> tuple[Tensor, np.ndarray]:
        count, rows = len(rows), np.append(rows, rows[: int(self.blind_share * len(rows))])
        inputs = torch.from_numpy(self.x[rows]).to(self.device).float()
        generator = torch.Generator(self.device).manual_seed(seed)
        for name, size in _JITTER.items():
            part = inputs[:, PARTS[name]]
            part += (
                size
                * (part != 0)
                * torch.randn(part.shape, generator=generator, device=self.device)
            )
        inputs[count:, PARTS["blind"]] = 1
        return inputs, self.labels(rows)

    @classmethod
    def joined(cls, feeds: Sequence["RingFeed"]) -> "RingFeed":
        """Labelled feeds that have no controls, end to end."""
        names = ("x", "keys", "context", "theta")
        own: Any = {name: np.concatenate([getattr(f, name) for f in feeds]) for name in names}
        return cls(names=numbered(len(own["x"])), centred=any(f.centred for f in feeds), **own)

    def _taken(self, rows: np.ndarray) -> dict[str, Any]:
        own = {
            name: getattr(self, name) for name in ("x", "keys", "origins", "spread", "independent")
        }
        return {name: None if values is None else values[rows] for name, values in own.items()}
