"""A model's results for many rows, in passes that workers share and that outlast a kill."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.data.feeds import Feed
from sbilens.runtime.journal import open_journal
from sbilens.runtime.shards import Workers, map_shards

WORKER_STARTUP_SECONDS = 3.0  # about what importing torch and sbi takes

Pass = tuple[Feed, np.ndarray]
"""A feed, and some of its rows."""


@dataclass
class Rows:
    """The results for a batch of B rows.

    `arrays` holds the (B, ...) parts of `Posteriors` by their names in its file, such as `samples`,
    `density`, `row_prior_samples`, `conditions/NAME`, `quantities/NAME` and `shared_errors/NAME`.
    `attachments` has nothing, or for each row whatever its kind writes beside the posteriors.
    """

    flags: list[str]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    attachments: list[bytes] = field(default_factory=list)


def run_passes(
    infer_rows: Callable[[Feed], Rows],
    passes: Sequence[Pass],
    workers: Workers,
    output: Path | None,
    identity: Any,
) -> Generator[Rows, None, None]:
    """Each pass's results in order. With an `identity`, finished ones are kept beside `output`."""
    settings: dict[str, Any] = {
        "workers": workers,
        "description": "Inferring",
        "startup_seconds": WORKER_STARTUP_SECONDS,
    }
    if output is None or identity is None:
        yield from map_shards(infer_rows, map(_taken, passes), count=len(passes), **settings)
        return
    with open_journal(output, identity) as journal:
        work = partial(_as_record, infer_rows)
        records: Any = journal.map_shards("rows", work, passes, prepare=_taken, **settings)
        with closing(records):
            yield from map(_from_record, records)


def _taken(own: Pass) -> Feed:
    return own[0].take(own[1])


def _as_record(infer_rows: Callable[[Feed], Rows], feed: Feed) -> dict[str, np.ndarray]:
    rows = infer_rows(feed)
    attached = (np.frombuffer(data, np.uint8) for data in rows.attachments)
    return {
        "flags": np.array(rows.flags),
        **{f"attachments/{row}": data for row, data in enumerate(attached)},
        **rows.arrays,
    }


def _from_record(record: dict[str, np.ndarray]) -> Rows:
    flags = record.pop("flags").tolist()
    attached = [name for name in record if name.startswith("attachments/")]
    attachments = [record.pop(name).tobytes() for name in attached]
    return Rows(flags, record, attachments)
