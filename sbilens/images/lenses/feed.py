"""Objects as a chain takes them, read only as they are needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sbilens.data.feeds import Feed
from sbilens.images.lenses.steering import Steering
from sbilens.observations.native import ObservedObject


@dataclass(frozen=True, kw_only=True)
class LensFeed(Feed):
    """`read` gives a row. It is called in the command's process, so workers need no files.

    Attributes:
        version: Changes when the files do.
        fit: Whether the pixels are fitted.
        steering: For each row, if any is steered.
        records: Whether each fit gives a `page.record`.
        pictures, figures: Whether that has small pictures, and the files for print.
    """

    read: Callable[[int], ObservedObject]
    version: str = ""
    fit: bool = True
    steering: Sequence[Steering] = ()
    records: bool = False
    pictures: bool = False
    figures: bool = False

    def inputs(self, rows: np.ndarray) -> list[ObservedObject]:
        return list(map(self.read, rows.tolist()))

    def _taken(self, rows: np.ndarray) -> dict[str, Any]:
        steering = [self.steering[row] for row in rows] if self.steering else ()
        return {"read": self.inputs(rows).__getitem__, "steering": steering}
