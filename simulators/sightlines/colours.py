"""The ugrizy colours of red and blue galaxies, measured from 20,449 DC2 galaxies at i < 25.3.

The sample is LSST DESC's rail_base test catalog. At each redshift its galaxies were ranked by
overall colour, and as many as the built-in sky has red ones were set apart as the red sequence.
Colours are u-g, g-r, r-i, i-z and z-y.
"""

import numpy as np

from .settings import MAX_REDSHIFT

# Redshift, the five median colours, then their change for one sigma along the blue cloud.
# DC2 ends at z = 3. The rows beyond are assumed, with the Lyman break passing through u and g.
_BLUE = np.array([
    (0.05, 1.13, 0.46, 0.22, 0.12, 0.07, 0.07, 0.13, 0.05, 0.04, 0.02),
    (0.20, 1.12, 0.66, 0.27, 0.16, 0.11, 0.19, 0.19, 0.06, 0.05, 0.03),
    (0.30, 1.02, 0.86, 0.30, 0.18, 0.13, 0.41, 0.23, 0.09, 0.05, 0.03),
    (0.40, 0.92, 1.11, 0.35, 0.20, 0.15, 0.47, 0.29, 0.16, 0.08, 0.03),
    (0.50, 0.75, 1.14, 0.46, 0.19, 0.14, 0.43, 0.26, 0.16, 0.06, 0.03),
    (0.60, 0.61, 1.05, 0.63, 0.18, 0.16, 0.43, 0.30, 0.17, 0.07, 0.04),
    (0.70, 0.48, 0.86, 0.80, 0.17, 0.16, 0.30, 0.33, 0.17, 0.08, 0.04),
    (0.80, 0.28, 0.65, 0.96, 0.23, 0.09, 0.25, 0.31, 0.15, 0.11, 0.03),
    (0.90, 0.13, 0.53, 0.89, 0.35, 0.08, 0.22, 0.36, 0.19, 0.13, 0.05),
    (1.00, 0.01, 0.41, 0.66, 0.54, 0.12, 0.22, 0.30, 0.25, 0.14, 0.07),
    (1.10, -0.09, 0.30, 0.36, 0.66, 0.17, 0.12, 0.19, 0.17, 0.14, 0.05),
    (1.20, -0.12, 0.22, 0.22, 0.62, 0.25, 0.05, 0.19, 0.19, 0.14, 0.11),
    (1.30, -0.09, 0.11, 0.20, 0.40, 0.43, -0.01, 0.15, 0.13, 0.14, 0.05),
    (1.40, -0.03, 0.01, 0.19, 0.20, 0.58, 0.15, 0.15, 0.24, 0.16, 0.16),
    (1.60, 0.04, -0.06, 0.20, 0.15, 0.35, 0.11, 0.11, 0.15, 0.17, 0.08),
    (1.80, 0.11, -0.07, 0.08, 0.12, 0.10, 0.11, 0.08, 0.15, 0.13, 0.07),
    (2.10, 0.26, -0.02, -0.04, 0.08, 0.10, 0.15, 0.11, 0.07, 0.15, 0.10),
    (2.50, 0.31, 0.06, -0.05, -0.05, 0.07, 0.21, 0.12, 0.09, 0.08, 0.06),
    (3.00, 0.66, 0.16, 0.01, -0.07, -0.01, 0.10, 0.08, 0.10, 0.06, 0.01),
    (3.50, 2.00, 0.65, 0.05, -0.05, -0.01, 0.10, 0.08, 0.10, 0.06, 0.01),
    (4.00, 3.00, 1.50, 0.25, -0.03, -0.01, 0.10, 0.08, 0.10, 0.06, 0.01),
])  # fmt: skip

# Redshift and the five median colours. From z = 0.8 few are detected in u, and u-g is assumed.
_RED = np.array([
    (0.05, 1.52, 0.79, 0.38, 0.25, 0.16),
    (0.20, 1.71, 1.14, 0.48, 0.27, 0.21),
    (0.30, 1.91, 1.37, 0.57, 0.28, 0.22),
    (0.40, 2.15, 1.55, 0.65, 0.37, 0.22),
    (0.50, 2.23, 1.51, 0.85, 0.40, 0.21),
    (0.60, 2.06, 1.49, 1.05, 0.38, 0.28),
    (0.70, 1.89, 1.53, 1.15, 0.42, 0.31),
    (0.80, 1.90, 1.55, 1.11, 0.59, 0.24),
    (0.90, 1.90, 1.65, 1.05, 0.76, 0.25),
    (1.00, 1.90, 1.61, 1.00, 0.83, 0.40),
    (1.10, 1.90, 1.63, 1.00, 0.87, 0.55),
    (1.20, 1.50, 1.33, 1.06, 0.80, 0.63),
    (1.30, 1.50, 1.42, 1.31, 0.66, 0.76),
    (1.40, 1.50, 0.88, 1.36, 0.59, 0.73),
    (1.60, 1.50, 0.60, 1.10, 0.74, 0.53),
])  # fmt: skip

_BLUE_SCATTER = np.array([0.15, 0.09, 0.06, 0.06, 0.06])
_RED_SCATTER = np.array([0.20, 0.07, 0.04, 0.03, 0.03])
# The blue cloud ends at the youngest stars on one side and at the red sequence on the other.
_BLUE_EXTENT = (-2.2, 1.7)

_STEP = 0.002
_REDSHIFTS = np.arange(0.0, MAX_REDSHIFT + 2 * _STEP, _STEP)


def _resample(table: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(_REDSHIFTS, table[:, 0], column) for column in table.T[1:]])


_BLUE_FINE, _RED_FINE = _resample(_BLUE), _resample(_RED)
# Each band's magnitude is i plus or minus the colours that lie between them.
_TO_BANDS = np.array([[(band <= k < 3) - (3 <= k < band) for band in range(6)] for k in range(5)])


def red_sequence(redshift: np.ndarray) -> np.ndarray:
    """(..., 6) the ugrizy magnitudes of a red galaxy, less its i."""
    return _RED_FINE[np.rint(redshift / _STEP).astype(np.intp)] @ _TO_BANDS


def draw_magnitudes(
    i: np.ndarray, redshift: np.ndarray, red: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The (G, 6) ugrizy magnitudes of galaxies with these i magnitudes."""
    row = np.rint(redshift / _STEP).astype(np.intp)
    # Nearby, the brighter blue galaxies are the redder ones.
    tilt = np.interp(redshift, (0.4, 0.9), (0.22, 0.0)) * (23.8 - i)
    redness = np.clip(tilt + rng.standard_normal(len(i)), *_BLUE_EXTENT)[:, None]
    scatter = rng.standard_normal((len(i), 5))
    locus = _BLUE_FINE[row]
    colours = locus[:, :5] + redness * locus[:, 5:] + _BLUE_SCATTER * scatter
    colours[red] = _RED_FINE[row[red]] + _RED_SCATTER * scatter[red]
    return i[:, None] + colours @ _TO_BANDS.astype(float)
