"""A training set from a simulator function and a prior, as sbi's users have them."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import constraints

from sbilens.runtime.seeds import derive_seed
from sbilens.runtime.shards import Workers, map_shards

ROWS_PER_SHARD = 250


def simulate_arrays(
    simulator: Callable[..., Any], prior: Any, n: int, *, seed: int, workers: Workers
) -> dict[str, np.ndarray]:
    """`theta`, `x` and the prior's `bounds`. `prior` is anything that sbi takes as one."""
    from sbi.utils.user_input_checks import process_prior, process_simulator

    if n < 1:
        raise ValueError(f"n: must be at least 1, not {n}.")
    try:
        prior, dimensions, returns_numpy = _seeded(seed, process_prior, prior)
        batched = _seeded(seed, process_simulator, simulator, prior, returns_numpy)
    except AssertionError as error:
        raise ValueError(f"prior or simulator: {error}") from None
    theta = _seeded(derive_seed(seed, "prior"), prior.sample, (n,)).cpu()
    tasks = [
        (derive_seed(seed, "simulator", index), part)
        for index, part in enumerate(theta.split(ROWS_PER_SHARD))
    ]
    parts = map_shards(partial(_shard, batched), tasks, workers=workers, description="Simulating")
    x = np.concatenate(list(parts))
    return {"theta": theta.numpy(), "x": x, "bounds": _bounds(prior.support, dimensions)}


def _shard(simulator: Callable[[Tensor], Tensor], task: tuple[int, Tensor]) -> np.ndarray:
    seed, theta = task
    # The copy keeps the labels from a simulator that works in place.
    return _seeded(seed, simulator, theta.clone()).detach().cpu().numpy()


def _seeded(seed: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Users' simulators draw from the global generators, which are left as they were found."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([]):
        try:
            torch.default_generator.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed % 2**32)
            return function(*arguments)
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def _bounds(support: Any, dimensions: int) -> np.ndarray:
    """(D, 2), infinite where the prior is open."""
    if isinstance(support, constraints.independent):
        return _bounds(support.base_constraint, dimensions)
    if isinstance(support, constraints.cat):
        return np.concatenate(list(map(_bounds, support.cseq, support.lengths)))
    ends = (getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf))
    columns = (torch.as_tensor(end).cpu().double().ravel().expand(dimensions) for end in ends)
    return np.column_stack([column.numpy() for column in columns])
