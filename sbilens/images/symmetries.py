"""The flips and quarter turns that leave a data set's distribution of lenses unchanged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from torch import Tensor

VECTORS = (("center_x", "center_y"), ("ra_0", "dec_0"))
ELLIPTICITIES = (("e1", "e2"), ("gamma1", "gamma2"))
# Any parameter named in none of the three might hold a direction, and rules out every symmetry.
SCALARS = frozenset(
    [
        "theta_E",
        "sigma_v",
        "gamma",
        "kappa",
        "magnitude",
        "R_sersic",
        "n_sersic",
        "REDSHIFT",
        "H0",
        "Om0",
        "seeing",
        "sky_brightness",
        "magnitude_zero_point",
        "num_exposures",
        "exposure_time",
        "read_noise",
        "background_noise",
        "ccd_gain",
        "moffat_beta",
        "numPix",
        "pixel_scale",
    ]
)
SIGNIFICANCE = 5.0  # standard errors by which a moment must change to rule a symmetry out


@dataclass(frozen=True)
class Symmetry:
    """Swap x and y if asked, and then multiply each by its sign."""

    swap: bool = False
    sign_x: int = 1
    sign_y: int = 1

    def move_images(self, images: Tensor) -> Tensor:
        flips = [axis for axis, sign in [(-1, self.sign_x), (-2, self.sign_y)] if sign < 0]
        return (images.mT if self.swap else images).flip(flips)

    def matrix(self, names: Sequence[str]) -> np.ndarray | None:
        """M such that `values @ M` are the moved parameters; None if some are not at hand."""
        matrix = np.zeros((len(names), len(names)))
        for column, name in enumerate(names):
            parts = name.split("-")
            known = [part for part in parts if self._origin(part) is not None]
            if not known:
                return None
            origin, sign = self._origin(known[-1]) or ("", 0)
            other = "-".join(origin if part == known[-1] else part for part in parts)
            if other not in names:
                return None
            matrix[names.index(other), column] = sign
        return matrix

    def _origin(self, name: str) -> tuple[str, int] | None:
        """The parameter that this one's new value comes from, and its sign."""
        for x, y in VECTORS:
            if name in (x, y):
                sign = self.sign_x if name == x else self.sign_y
                return (x if (name == x) != self.swap else y), sign
        for plus, cross in ELLIPTICITIES:
            if name in (plus, cross):
                return name, (1 - 2 * self.swap) if name == plus else self.sign_x * self.sign_y
        return (name, 1) if name in SCALARS else None


SYMMETRIES = [Symmetry(*choice) for choice in product((False, True), (1, -1), (1, -1))]
"""All eight, from the identity on."""


def allowed_symmetries(values: Mapping[str, np.ndarray], targets: Sequence[str]) -> list[Symmetry]:
    """The identity, then every move that keeps the low moments of all (N,) parameters.

    Products of pairs are among the moments, so parameters that are tied together count too.
    """
    names = list(values)
    table = np.stack([values[name] for name in names], axis=1).astype(float)
    allowed = [Symmetry()]
    for move in SYMMETRIES[1:]:
        matrix = move.matrix(names)
        if matrix is None or move.matrix(targets) is None:
            continue
        if _alike(table, table @ matrix):
            allowed.append(move)
    return allowed


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    for column in np.flatnonzero((first != second).any(axis=0)):
        before, after = (
            table[:, [column]] * np.hstack([table, table[:, [column]] ** [0, 2, 3]])
            for table in (first, second)
        )
        gaps = before - after
        errors = gaps.std(axis=0) / np.sqrt(len(gaps))
        if not (np.abs(gaps.mean(axis=0)) <= SIGNIFICANCE * errors + 1e-9).all():
            return False
    return True
