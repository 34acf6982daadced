"""Sorting galaxies into classes of redshift and stellar mass, whatever bands a survey has.

A galaxy is shared among the classes by its probability of being in each. Counts of classes then
mean the same in every survey, and are all that the rest of the model sees of the photometry.
"""

import numpy as np

# A galaxy between two knots belongs to both in part, so a sum over classes interpolates.
REDSHIFT_KNOTS = (0.08, 0.22, 0.42, 0.65, 0.95, 1.35, 2.0)
# In log10 stellar mass. Red galaxies at the first two knots are a type of their own, since they
# are satellites and so mark a heavy halo.
MASS_KNOTS = (9.0, 9.9, 10.5, 10.9, 11.2, 11.55)
SLICES, TYPES = len(REDSHIFT_KNOTS), len(MASS_KNOTS) + 1
CLASSES = SLICES * TYPES
LIGHT_RED, FIRST_MASSIVE = 2, 3


def true_classes(
    redshift: np.ndarray, log_stellar_mass: np.ndarray, red: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(G,) classes of simulated galaxies, numbered slice by slice. The nearer knot is likelier."""

    def knot(values: np.ndarray, knots: tuple[float, ...]) -> np.ndarray:
        return (np.interp(values, knots, range(len(knots))) + rng.random(len(values))).astype(int)

    mass = knot(log_stellar_mass, MASS_KNOTS)
    kind = np.where(mass >= LIGHT_RED, mass + 1, np.where(red, LIGHT_RED, mass))
    return TYPES * knot(redshift, REDSHIFT_KNOTS) + kind
