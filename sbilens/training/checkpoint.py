"""The state after each epoch, from which a killed training resumes."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sbilens.runtime import files

History = list[dict[str, float]]


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """A copy on the CPU, in the form that safetensors stores."""
    return {name: value.cpu().contiguous().clone() for name, value in module.state_dict().items()}


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


@dataclass(frozen=True)
class Checkpoint:
    """`fingerprint` stands for the settings and data; a file with another is ignored.

    torch's own format keeps strides, and fused Adam needs its moments to have their weights'.
    """

    path: Path
    fingerprint: str

    def save(self, state: dict[str, Any]) -> None:
        torch.save({self.fingerprint: state}, stored := io.BytesIO())
        with files.atomic_path(self.path) as draft:
            draft.write_bytes(stored.getbuffer())  # torch would hide the cause of a failed write

    def load(self) -> dict[str, Any] | None:
        if not zipfile.is_zipfile(self.path):
            return None
        return torch.load(self.path, "cpu", weights_only=True).get(self.fingerprint)
