"""The numbers by whose means a target is compared with a source."""

import numpy as np
from scipy import special

from sbilens.adaptation.instrument import Instrument
from sbilens.adaptation.regression import Compression, Emulator, Regression

MOST_WAVES, ALL_WAVES = 10, 50  # that describe one estimate's distribution, and all of them
PATTERNS = 12
POWER_FLOOR = 0.05  # of the mean, so that a band with no noise does not magnify rounding


class Features:
    """Each row's rough parameters, and what those leave unexplained.

    The first show the population, and the second the instrument. They need not be exact, since
    both domains get the same ones: a rougher regression only gives larger errors.

    Args:
        rows: Of the source, as the `reference` instrument observes them.
        causes: Their standardised parameters, and then their `given` columns of context.
    """

    def __init__(
        self,
        rows: np.ndarray,
        causes: np.ndarray,
        given: int,
        emulator: Emulator,
        reference: Instrument,
        seed: int,
    ) -> None:
        self.emulator, self.reference, self.grid = emulator, reference, reference.grid
        theta, context = np.hsplit(causes, [causes.shape[1] - given])
        self.compression = Compression(rows, rows - reference.signal(emulator(causes)))
        self.reader = Regression(np.hstack([self.compression(rows), context]), theta, seed)
        residuals = rows - reference.signal(emulator(self.estimates(rows, context)))
        spectrum = self.grid.spectrum(residuals)
        self.weights = ((spectrum + POWER_FLOOR * spectrum.mean()) ** -0.5).astype(np.float32)
        self.patterns = Compression(residuals, residuals, PATTERNS)
        self.waves = np.pi * np.arange(1, 1 + np.clip(ALL_WAVES // causes.shape[1], 3, MOST_WAVES))

    def estimates(self, rows: np.ndarray, context: np.ndarray) -> np.ndarray:
        return np.hstack([self.reader(np.hstack([self.compression(rows), context])), context])

    def __call__(self, rows: np.ndarray, context: np.ndarray) -> np.ndarray:
        """(N, F), beginning with the `estimates`."""
        grid, estimates = self.grid, self.estimates(rows, context)
        expected = self.emulator(estimates.clip(-5, 5))
        residuals = rows - self.reference.signal(expected)
        modes = grid.transform(residuals) * self.weights
        # How much of the residual looks like a change of gain, of offset and of blur.
        signal = grid.transform(expected) * (self.reference.filter * self.weights)
        looks = [signal, grid.transform(np.ones_like(rows[:1])) * self.weights]
        looks += [signal * np.square(grid.wavenumbers, dtype=np.float32)] * bool(grid.axes)
        scores = np.arcsinh(np.column_stack([_along(modes, look) for look in looks]))
        powers = np.log1p(grid.band_powers(modes))
        loudness = np.log(_along(modes, modes) ** 2 / modes[0].size + POWER_FLOOR)
        patterns = np.arcsinh(self.patterns(residuals))
        phases = special.ndtr(estimates)[..., None] * self.waves.astype(np.float32)
        return np.column_stack(
            [
                estimates,
                np.cos(phases).reshape(len(rows), -1),
                scores,
                scores**2,
                powers,
                loudness,
                loudness**2,
                patterns,
                *[patterns**2] * (not grid.axes),  # in place of a spectrum
            ]
        )


def _along(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    rows, directions = (part.reshape(len(part), -1) for part in (rows, directions))
    return np.vecdot(rows, directions) / np.sqrt(np.vecdot(directions, directions) + 1e-30)
