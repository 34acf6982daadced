"""Everything that a model is trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sbilens.data.feeds import Feed
from sbilens.runtime.settings import Settings

MIN_ROWS = 50
LEAST_LABELLED = 20
POOR_FIT = 1e-4
LEAST_RELATIVE_SPREAD = 1e-4  # single precision then resolves a thousandth of the prior


class Adaptation(Settings):
    """That a source was observed as its target was, and what stays uncertain in that.

    Attributes:
        changes: What was found, in words.
        p_value: The chance of so poor a match, with any population allowed. Below POOR_FIT, the
            target differs in some other way.
        shared_errors: By name, (1 + D, D) such that [1, θ] @ it is how far estimates move at +1σ.
    """

    changes: str = ""
    p_value: float | None = None
    shared_errors: dict[str, list[list[float]]] = {}  # noqa: RUF012


@dataclass(frozen=True)
class TrainingSet:
    """A labelled source, and perhaps an unlabelled target.

    Attributes:
        kind: The `Kind` that says what the model will take.
        bounds: (D, 2) the prior's support, infinite where it is open.
        natural_samples: (M, 1) the label before any subsampling.
        nominal_prior: The mean and deviation of the Gaussian that subsampling aimed at.
        labelled: Rows of the target with their parameters. No network is trained on them.
        adaptation: Set by a kind that has made the source like the target.
    """

    kind: Any
    source: Feed
    bounds: np.ndarray
    target: Feed | None = None
    natural_samples: np.ndarray | None = None
    nominal_prior: tuple[float, float] | None = None
    labelled: Feed | None = None
    adaptation: Adaptation | None = None

    @property
    def theta(self) -> np.ndarray:
        if self.source.theta is None:
            raise ValueError("source: has no labels.")
        return self.source.theta

    @property
    def labels(self) -> np.ndarray:
        """`theta` of the rows that are trained on."""
        return self.theta[self.source.usable_rows()]

    def __post_init__(self) -> None:
        if (count := len(self.labels)) < MIN_ROWS:
            raise ValueError(
                f"source: has {count} labelled rows, and training needs {MIN_ROWS}. Simulate more."
            )
        for name, labels, (low, high) in zip(
            self.source.parameters, self.labels.T, self.bounds, strict=True
        ):
            slack = 1e-6 * np.abs(labels)  # labels are stored in single precision
            if outside := int(np.sum(~((labels + slack >= low) & (labels - slack <= high)))):
                raise ValueError(
                    f"source: {outside} labels of {name} are not numbers within its prior, "
                    f"{low:g} to {high:g}. Correct them, or simulate the set again."
                )
            if labels.min() == labels.max():
                raise ValueError(f"source: {name} never varies. Leave it out of `parameters`.")
            if labels.std() < LEAST_RELATIVE_SPREAD * abs(middle := labels.mean()):
                raise ValueError(
                    f"source: {name} varies too little beside its size for single precision. "
                    f"Subtract {middle:.6g} from it."
                )
