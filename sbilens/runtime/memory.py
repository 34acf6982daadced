"""Refusing a job that would not fit in memory, before it starts."""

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
