"""The finished part of a simulation, kept beside its output until the output is whole."""

import logging
import shutil
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import h5py
import numpy as np

from sbilens.runtime import files
from sbilens.runtime.shards import Workers, map_shards

log = logging.getLogger(__name__)

Task = TypeVar("Task")
Arrays = dict[str, np.ndarray]

UNKEPT_SECONDS = 2.0
"""This much work is cheaper to repeat than to keep, so a short run keeps nothing."""


class Journal:
    """Named records of arrays. One that is cut short or damaged fails its checksum, and is lost."""

    def __init__(self, folder: Path, background: ThreadPoolExecutor) -> None:
        self.folder, self._background = folder, background
        self._noting: Future[None] | None = None
        self._started = self._noted = time.monotonic()

    def load(self, name: str) -> Arrays | None:
        try:
            with self._path(name).open("rb") as file:
                return dict(np.load(file, allow_pickle=False))
        except (OSError, BadZipFile, ValueError, EOFError):
            return None

    def save(self, name: str, arrays: dict[str, Any]) -> None:
        draft = self.folder / "record.partial"
        with draft.open("wb") as file:
            np.savez(file, **arrays)
        draft.replace(self._path(name))

    def map_shards(
        self,
        name: str,
        function: Callable[[Any], Arrays],
        tasks: Sequence[Task],
        *,
        workers: Workers,
        description: str,
        startup_seconds: float = 0,
        prepare: Callable[[Task], Any] = lambda task: task,
    ) -> Generator[Arrays, None, None]:
        """`shards.map_shards`, which keeps each result and runs only the tasks that have none.

        `prepare` makes what `function` is given, in this process and as it is needed.
        """
        records = [f"{name}-{index}" for index in range(len(tasks))]
        kept = [self._path(record).exists() for record in records]
        if any(kept):
            log.info("%s: resuming, with %d of %d shards done.", description, sum(kept), len(kept))
        missing = [task for task, done in zip(tasks, kept, strict=True) if not done]
        new = map_shards(
            function,
            map(prepare, missing),
            workers=workers,
            description=description,
            count=len(missing),
            startup_seconds=startup_seconds,
        )
        with closing(new):
            for task, record, done in zip(tasks, records, kept, strict=True):
                if done:
                    yield self.load(record) or function(prepare(task))
                    continue
                arrays = next(new)
                if time.monotonic() - self._started >= UNKEPT_SECONDS:
                    self.save(record, arrays)
                yield arrays
            next(new, None)  # so that the workers are released, not abandoned

    def note_progress(self, name: str, arrays: dict[str, Any], draft: h5py.File) -> None:
        """Now and then, save a record of how far an open HDF5 file has been filled.

        The record waits for the file to reach the disk, and the caller waits for neither.
        """
        if time.monotonic() - self._noted < UNKEPT_SECONDS:
            return
        if self._noting:
            self._noting.result()
        draft.flush()
        path = Path(draft.filename)

        def note() -> None:
            files.sync(path)
            self.save(name, arrays)

        self._noting, self._noted = self._background.submit(note), time.monotonic()

    def clear(self) -> None:
        for path in self.folder.iterdir():
            path.unlink()

    def bytes_held(self) -> int:
        """The disk that it takes; a draft's unwritten rows take none."""
        return sum(512 * path.stat().st_blocks for path in self.folder.iterdir())

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.npz"


@contextmanager
def open_journal(output: Path, identity: Any) -> Iterator[Journal]:
    """Lock the output's journal, which is deleted when the block succeeds.

    `identity` is everything but the code that decides the result. Work under another is dropped.
    """
    home = files.hidden_sibling(output, "resume")
    folder = home / files.fingerprint(identity)
    with files.explaining_full_disk(output), files.locked_folder(home, name=output):
        for stale in set(home.iterdir()) - {folder}:
            shutil.rmtree(stale)
        folder.mkdir(exist_ok=True)
        try:
            with ThreadPoolExecutor(1) as background:
                yield Journal(folder, background)
        except BaseException:
            if not any(folder.glob("*.npz")):
                shutil.rmtree(home)
            raise
        shutil.rmtree(home)
