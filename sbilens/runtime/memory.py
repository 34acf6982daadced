"""The memory of this process: whether a job fits, and when garbage is collected."""

import atexit
import gc
import resource

import psutil


def check_memory(size: float, what: str, fix: str) -> None:
    """`size` is in bytes. A limit on the process's address space counts too."""
    free = psutil.virtual_memory().available
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        free = min(free, limit - psutil.Process().memory_info().vms)
    if size > free:
        raise ValueError(
            f"{what} need {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {fix}"
        )


def collect_garbage_rarely() -> None:
    """For our own processes: importing torch makes millions of objects, and each pass costs."""
    gc.set_threshold(200_000, 20, 100)
    atexit.register(gc.freeze)
