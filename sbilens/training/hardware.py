"""Where training runs: the device, its precision, and any peers under torchrun."""

import ctypes
import logging
import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    """`dtype` is that of the network's layers while training. Densities are always float32."""

    device: torch.device
    dtype: torch.dtype = torch.float32
    rank: int = 0
    processes: int = 1

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype != torch.float32)

    def seed(self, seed: int) -> None:
        """`torch.manual_seed` takes a millisecond, to note the call for unused devices."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def add_across_processes(self, tensors: Sequence[Tensor]) -> None:
        if self.processes > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view(tensor.shape))


def _reuse_freed_memory() -> None:
    """glibc hands each step's tensors back to the kernel, and faults them in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def choose_device(name: str | None) -> torch.device:
    """`cpu`, `cuda` or `cuda:N`; by default a GPU if there is one.

    Processes under torchrun take the GPUs in turn, and share them if there are too few.
    """
    # The driver also counts GPUs that this build of torch cannot use.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    known = ["cpu", *["cuda"] * bool(count), *(f"cuda:{index}" for index in range(count))]
    name = name or ("cuda" if count else "cpu")
    if name not in known:
        raise ValueError(f"device: there is no {name} here. Choose {', '.join(known)}.")
    if name.startswith("cuda:") and distributed.is_torchelastic_launched():
        raise ValueError("device: under torchrun give cuda, and set CUDA_VISIBLE_DEVICES.")
    if name == "cuda":
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % count)
    return torch.device(name)


def _backend(device: torch.device) -> str:
    """NCCL refuses two processes on one GPU."""
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return "nccl" if device.type == "cuda" and processes <= torch.cuda.device_count() else "gloo"


@contextmanager
def training_hardware(precision: str, name: str | None = None) -> Iterator[Hardware]:
    """The device of that name, with bfloat16 where the processor has it and `precision` allows."""
    _reuse_freed_memory()
    device = choose_device(name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        has_half = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_half = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    dtype = torch.bfloat16 if has_half and precision == "auto" else torch.float32
    log.info("Training on %s, in %s.", device, str(dtype).removeprefix("torch."))
    if not distributed.is_torchelastic_launched():
        yield Hardware(device, dtype)
        return
    distributed.init_process_group(_backend(device))
    try:
        yield Hardware(device, dtype, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
