"""One ordered parallel map for this process, local processes and Dask clusters."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

from sbilens.progress import progress_bar

Task = TypeVar("Task")
Result = TypeVar("Result")

Workers = int | str
"""A number of local processes, or the address of a Dask scheduler."""

MAX_WORKERS = 1024
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def available_cores() -> int:
    from loky import cpu_count

    return cpu_count()


def map_shards(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    workers: Workers,
    description: str,
) -> Iterator[Result]:
    """Yield `function(task)` in order, holding only a few results at a time.

    `function` is pickled with each task, so bind only small things to it. Local processes stay
    warm between calls. Each task gets one thread, so its result is the same wherever it runs.
    """
    if isinstance(workers, int) and not 1 <= workers <= MAX_WORKERS:
        raise ValueError(f"workers: must be from 1 to {MAX_WORKERS}, not {workers}.")
    with progress_bar(description, len(tasks)) as advance:
        serial = workers == 1 or (isinstance(workers, int) and len(tasks) == 1)
        results = _in_process(function, tasks) if serial else _pooled(function, tasks, workers)
        for result in results:
            advance()
            yield result


def _in_process(function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    for task in tasks:
        with threadpool_limits(1):
            result = function(task)
        yield result


def _pooled(
    function: Callable[[Task], Result], tasks: Sequence[Task], workers: Workers
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    with _executor(workers) as (executor, slots):
        try:
            for task in tasks:
                pending.append(executor.submit(function, task))
                if len(pending) > 2 * slots:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


@contextmanager
def _executor(workers: Workers) -> Iterator[tuple[Executor, int]]:
    """An executor, and how many tasks it runs at once."""
    if isinstance(workers, int):
        from loky import get_reusable_executor

        one_thread = dict.fromkeys(THREAD_VARIABLES, "1")
        yield get_reusable_executor(workers, timeout=60, env=one_thread), workers
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("workers: a scheduler needs Dask. Install `dask[distributed]`.") from None
    with Client(workers, set_as_default=False) as client:
        yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))
