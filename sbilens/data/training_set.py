"""Everything that a model is trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sbilens.data.feeds import Feed

MIN_ROWS = 50
LEAST_RELATIVE_SPREAD = 1e-4  # single precision then resolves a thousandth of the prior


@dataclass(frozen=True)
class TrainingSet:
    """A labelled source, and perhaps an unlabelled target.

    Attributes:
        kind: The `Kind` that says what the model will take.
        bounds: (D, 2) the prior's support, infinite where it is open.
        natural_samples: (M, 1) the label before any subsampling.
        nominal_prior: The mean and deviation of the Gaussian that subsampling aimed at.
    """

    kind: Any
    source: Feed
    bounds: np.ndarray
    target: Feed | None = None
    natural_samples: np.ndarray | None = None
    nominal_prior: tuple[float, float] | None = None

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
