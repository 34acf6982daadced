"""The state after each epoch, from which a killed training resumes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor, nn
from torch.optim import Optimizer

from sbilens.runtime import files

History = list[dict[str, float]]


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """A copy on the CPU, in the form that safetensors stores."""
    return {name: value.cpu().contiguous().clone() for name, value in module.state_dict().items()}


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


@dataclass(frozen=True)
class Checkpoint:
    """`fingerprint` stands for the settings and data; a file with another is ignored."""

    path: Path
    fingerprint: str

    def save(
        self,
        net: nn.Module,
        best: dict[str, Tensor],
        optimisers: Sequence[Optimizer],
        history: History,
    ) -> None:
        tensors = {f"now/{name}": value for name, value in weights_of(net).items()}
        tensors |= {f"best/{name}": value for name, value in best.items()}
        for number, optimiser in enumerate(optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                for name, value in state.items():
                    tensors[f"optimiser{number}/{index}/{name}"] = value.cpu().contiguous()
        metadata = {"fingerprint": self.fingerprint, "history": json.dumps(history)}
        with files.atomic_path(self.path) as draft:
            draft.write_bytes(safetensors.torch.save(tensors, metadata))

    def restore(
        self, net: nn.Module, optimisers: Sequence[Optimizer]
    ) -> tuple[dict[str, Tensor], History]:
        """Load the last state into net and optimisers; return the best weights and the history."""
        if not self.path.exists():
            return {}, []
        with safetensors.safe_open(self.path, "pt") as stored:
            metadata = stored.metadata()
        if metadata["fingerprint"] != self.fingerprint:
            return {}, []
        tensors = safetensors.torch.load_file(self.path)
        net.load_state_dict(under("now/", tensors))
        for number, optimiser in enumerate(optimisers):
            state: dict[int, Any] = {}
            for key, value in under(f"optimiser{number}/", tensors).items():
                index, name = key.split("/")
                state.setdefault(int(index), {})[name] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return under("best/", tensors), json.loads(metadata["history"])
