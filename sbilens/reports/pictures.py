"""A picture of each real observation, for the folder beside its posteriors."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from sbilens.data.kinds import ExtraFile, Request
from sbilens.data.posteriors import Posteriors

MAX_PICTURES = 100


def file_stem(row: int, name: str) -> str:
    """A file name for one object that is safe, and its own whatever the others are called."""
    return f"{row:03d}_" + re.sub(r"[^\w+-]+", "_", name)[:100]


def wants_pictures(request: Request, count: int) -> bool:
    return count <= MAX_PICTURES if request.pictures is None else request.pictures


def picture_files(
    posteriors: Posteriors, request: Request, draw: Callable[[int, str], Figure]
) -> Iterator[ExtraFile]:
    """`draw(row, title)` for each row with an estimate, if pictures are wanted."""
    if not wants_pictures(request, len(posteriors)):
        return
    for row in np.flatnonzero(posteriors.estimated).tolist():
        name = posteriors.names[row]
        figure = draw(row, name + " (flagged)" * bool(posteriors.flags[row]))
        save = partial(figure.savefig, dpi=110, metadata={"Software": "sbilens"})
        yield f"_pictures/{file_stem(row, name)}.png", save
