"""Many objects, shared among workers, with what is finished kept through a kill."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sbilens.data.kinds import Request
from sbilens.images.fitting.result import LensFit
from sbilens.images.lenses.page import record
from sbilens.models.passes import WORKER_STARTUP_SECONDS
from sbilens.observations.native import Entry
from sbilens.runtime import files
from sbilens.runtime.journal import open_journal

Task = TypeVar("Task")
Record = dict[str, np.ndarray]

OBJECTS_PER_SHARD = 4


def map_objects(
    function: Callable[[Task], Record], tasks: Sequence[Task], request: Request, identity: Any
) -> list[Record]:
    """`function` of each task. A rerun with the same `identity` and request does what is left."""
    asked = [identity, request.draws, request.seed, request.pictures, repr(request.options)]
    starts = range(0, len(tasks), OBJECTS_PER_SHARD)
    shards = [tasks[start : start + OBJECTS_PER_SHARD] for start in starts]
    records: list[Record] = [{} for _ in tasks]
    with open_journal(request.output, asked) as journal:
        work = partial(_shard_records, function)
        results = journal.map_shards(
            "objects",
            work,
            shards,
            workers=request.workers,
            description="Fitting",
            startup_seconds=WORKER_STARTUP_SECONDS,
        )
        for start, arrays in zip(starts, results, strict=True):
            for key, values in arrays.items():
                place, _, name = key.partition(":")
                records[start + int(place)][name] = values
    return records


def _shard_records(function: Callable[[Task], Record], tasks: Sequence[Task]) -> Record:
    records = enumerate(map(function, tasks))
    return {f"{place}:{name}": value for place, own in records for name, value in own.items()}


def entries_identity(entries: Sequence[Entry]) -> str:
    """Changes with the objects' files, and with what a manifest says of them."""
    groups = [group for entry in entries if entry.row == 0 for group in entry.files.groups]
    paths: list[Path] = [file.path for group in groups for file in group.files]
    return files.fingerprint([[entry.name for entry in entries], repr(groups)], paths)


def fit_record(fit: LensFit) -> Record:
    """A fit's pictures and exports, as arrays that a journal can keep."""
    return {f"page/{name}": np.frombuffer(data, np.uint8) for name, data in record(fit).items()}


def page_record(kept: Record) -> dict[str, bytes]:
    """The inverse of `fit_record`, which leaves out a record's other parts."""
    return {k[5:]: value.tobytes() for k, value in kept.items() if k.startswith("page/")}
