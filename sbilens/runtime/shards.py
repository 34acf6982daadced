"""One ordered parallel map for this process, local processes and Dask clusters."""

import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from sbilens.runtime.memory import collect_garbage_rarely
from sbilens.runtime.progress import progress_bar

Task = TypeVar("Task")
Result = TypeVar("Result")

Workers = int | str
"""A number of local processes, or the address of a Dask scheduler."""

Pool = tuple[Callable[[Any], Any], Callable[[], int]]
"""What starts a task and gives its future, and how many tasks can run at once just now."""

WORKER_DIED = "workers: one died, perhaps for lack of memory. Run again with fewer workers."
MAX_WORKERS = 1024
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def resolve_workers(workers: Workers | None) -> Workers:
    """What the user asked for, checked; by default one process per core."""
    if workers is None:
        from loky import cpu_count

        return min(cpu_count(), MAX_WORKERS)
    if not (":" in workers if isinstance(workers, str) else 1 <= workers <= MAX_WORKERS):
        raise ValueError(
            f"workers: must be from 1 to {MAX_WORKERS}, or a Dask scheduler's address such as "
            f"tcp://host:8786, not {workers!r}."
        )
    return workers


def map_shards(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    workers: Workers,
    description: str,
    count: int | None = None,
    startup_seconds: float = 0,
) -> Generator[Result, None, None]:
    """Yield `function(task)` in order, holding only a few tasks and results at a time.

    `function` is sent to each of a cluster's workers once, so a model may be bound to it. Local
    processes stay warm between calls. Each task gets one thread, so its result is the same
    wherever it runs. Closing the generator early stops the work.

    Args:
        count: The number of tasks, if they are made as they are needed.
        startup_seconds: Tasks run in this process until local workers would save more than this.
    """
    workers, work = resolve_workers(workers), partial(_on_one_thread, function)
    if count is None:
        count = len(tasks := list(tasks))
    waiting, done, seconds = iter(tasks), 0, 0.0

    def stays_here() -> bool:
        if isinstance(workers, str):
            return False
        left = count - done
        slots = min(workers, left)
        return slots == 1 or seconds * left * (1 - 1 / slots) < startup_seconds

    with progress_bar(description, count) as advance:
        while done < count and stays_here():
            task, start = next(waiting), time.perf_counter()
            result = work(task)
            seconds = time.perf_counter() - start if done else 0  # the first one warms up
            done += 1
            advance()
            yield result
        if done < count:
            with closing(_pooled(work, waiting, workers)) as results:
                for result in results:
                    advance()
                    yield result


def _on_one_thread(function: Callable[[Task], Result], task: Task) -> Result:
    """Rounding depends on how a library divides work among threads."""
    with ExitStack() as restore:
        # torch goes first, while it still reports its own number. threadpoolctl misses its MKL.
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        with threadpool_limits(1):
            return function(task)


def _pooled(
    function: Callable[[Task], Result], tasks: Iterable[Task], workers: Workers
) -> Generator[Result, None, None]:
    pending: deque[Future[Result]] = deque()
    pool: Any = _cluster if isinstance(workers, str) else _local_processes
    with pool(workers, function) as (submit, slots):
        for task in tasks:
            pending.append(submit(task))
            if len(pending) > 2 * slots():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def _local_processes(count: int, function: Callable[..., Any]) -> Iterator[Pool]:
    from loky import get_reusable_executor

    executor = get_reusable_executor(
        count,
        timeout=60,
        env=dict.fromkeys(THREAD_VARIABLES, "1"),
        initializer=_serve,
        initargs=(os.getpid(),),
    )
    try:
        yield partial(executor.submit, function), lambda: count
    except BrokenExecutor as error:
        raise ChildProcessError(WORKER_DIED) from error
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and stop when it is gone, however it went."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_garbage_rarely()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str, function: Callable[..., Any]) -> Iterator[Pool]:
    """Dask repeats a lost worker's tasks, and drops those of a client that has left."""
    try:
        import cloudpickle
        from distributed import Client, KilledWorker
    except ImportError:
        raise ValueError("workers: a scheduler needs Dask. Install `dask[distributed]`.") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"workers: no Dask scheduler answers at {address} ({error}).") from None
    with client:
        try:
            # A task makes it, not `scatter`: Dask can then make it again if its holders die.
            shared = client.submit(pickle.loads, cloudpickle.dumps(function), pure=False)
            submit = partial(client.submit, _call, shared, pure=False)
            # Workers from a batch queue may arrive after the job has begun.
            yield (
                lambda task: submit(cloudpickle.dumps(task)),
                lambda: max(1, sum(client.nthreads().values())),
            )
        except KilledWorker as error:
            raise ChildProcessError(WORKER_DIED) from error


def _call(function: Callable[[Any], Result], task: bytes) -> Result:
    """The task comes pickled, since Dask would search its lists and tuples for tasks of its own."""
    return function(pickle.loads(task))
