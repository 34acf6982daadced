"""A change of instrument: x′ = gain × blur(x) + offset, under stationary noise of any spectrum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

ORDERED_LENGTH = 8  # a shorter axis holds channels or unrelated values, which no blur mixes
KNOTS = np.pi * np.array([0, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1])  # radians per sample
SHARPENED_UP_TO = 1.5  # radians per sample; beyond it only noise is left to amplify
MOST_PADDING = 64  # samples

EFFECTS = {
    "gain": slice(0, 1),  # its logarithm
    "blur": slice(1, 2),  # a Gaussian's variance in samples², negative to sharpen
    "offset": slice(2, 3),
    "noise": slice(3, 4),  # ln of the target's variance over the source's
    "spread": slice(4, 5),  # the variance between rows of the added noise's log variance
    "correlation": slice(5, 13),  # added to `noise` at each of KNOTS
    "kernel": slice(13, 20),  # added to the blur's transfer at each of KNOTS but the first
}
"""Where each effect lies in a change's vector. Zeros change nothing."""

NO_CHANGE = np.zeros(EFFECTS["kernel"].stop)


@dataclass(frozen=True)
class Grid:
    """The shape of one observation, and its cosine transform along the axes that have an order."""

    shape: tuple[int, ...]

    @cached_property
    def axes(self) -> tuple[int, ...]:
        """Counted from the end, so that they suit a batch too."""
        return tuple(a for a in range(-len(self.shape), 0) if self.shape[a] >= ORDERED_LENGTH)

    @cached_property
    def wavenumbers(self) -> np.ndarray:
        waves = {a: np.arange(self.shape[a]) * np.pi / self.shape[a] for a in self.axes}
        return np.broadcast_to(_radii(waves), self.shape)

    @cached_property
    def bands(self) -> np.ndarray:
        """(values, bands): the weights that average a flattened transform about each knot."""
        nearest = abs(self.wavenumbers.reshape(-1, 1) - KNOTS).argmin(axis=1)
        members = nearest[:, None] == np.unique(nearest)
        return (members / members.sum(axis=0)).astype(np.float32)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        """Orthonormal, and mirrored at the edges, so that a blur does not wrap around."""
        return fft.dctn(rows, axes=self.axes, norm="ortho")

    def invert(self, modes: np.ndarray) -> np.ndarray:
        return fft.idctn(modes, axes=self.axes, norm="ortho")

    def band_powers(self, modes: np.ndarray) -> np.ndarray:
        return np.square(modes).reshape(len(modes), -1) @ self.bands

    def spectrum(self, rows: np.ndarray) -> np.ndarray:
        """The rows' mean power in each mode's band."""
        powers = self.band_powers(self.transform(rows)).mean(axis=0)
        return ((self.bands > 0) @ powers).reshape(self.shape)


class Instrument:
    """What turns a source's rows into a target's.

    Noise is added at wavenumbers where the target has more than is left of the source's. Where it
    has less, each row is drawn towards its expected value, so nothing need be done to the target.

    Args:
        change: A vector of EFFECTS.
        scatter: The source's `Grid.spectrum` about its expected values. Its least is the noise.
        least_kept: The least share of that scatter's amplitude to keep.
    """

    def __init__(
        self, change: np.ndarray, grid: Grid, scatter: np.ndarray, least_kept: float = 0.0
    ) -> None:
        self.grid, self.own_noise = grid, float(scatter.min())
        self.effects = {name: change[place] for name, place in EFFECTS.items()}
        self.filter = self._transfer(grid.wavenumbers).astype(np.float32)
        left = self.own_noise * self._transfer(grid.wavenumbers) ** 2
        wanted = self.noise_power(grid.wavenumbers)
        # What a blur takes from the source's noise is put back in the same modes.
        self.restored = np.sqrt((wanted.clip(max=self.own_noise) - left).clip(0), dtype=np.float32)
        surplus = (left - wanted) / (self.filter**2 * scatter + 1e-30)
        kept = np.sqrt(1 - surplus.clip(0, 1))
        self.least_wanted = float(kept.min())
        self.removed = (self.filter * (1 - kept.clip(least_kept))).astype(np.float32)
        # Any more is made on a longer, periodic grid, since mirrored noise is louder at the edges.
        self.padded = list(grid.shape)
        for axis in grid.axes:
            length = grid.shape[axis] + min(grid.shape[axis], MOST_PADDING)
            self.padded[axis] = fft.next_fast_len(length, real=True)
        waves = {
            axis: 2 * np.pi * (fft.rfftfreq if axis == grid.axes[-1] else fft.fftfreq)(length)
            for axis, length in ((axis, self.padded[axis]) for axis in grid.axes)
        }
        there = self.own_noise * (self._transfer(_radii(waves)) ** 2).clip(1)
        self.added = np.sqrt((self.noise_power(_radii(waves)) - there).clip(0), dtype=np.float32)

    def _transfer(self, wavenumbers: np.ndarray) -> np.ndarray:
        blur = self.effects["blur"][0]
        reach = wavenumbers if blur >= 0 else np.minimum(wavenumbers, SHARPENED_UP_TO)
        departure = np.interp(wavenumbers, KNOTS, [0, *self.effects["kernel"]])
        return np.exp(self.effects["gain"][0]) * (np.exp(-blur * reach**2 / 2) + departure)

    def noise_power(self, wavenumbers: np.ndarray) -> np.ndarray:
        shape = np.interp(wavenumbers, KNOTS, self.effects["correlation"])
        return self.own_noise * np.exp(self.effects["noise"][0] + shape)

    def signal(self, rows: np.ndarray) -> np.ndarray:
        """Noise-free rows, as the target would show them."""
        modes = self.grid.transform(rows) * self.filter
        return self.grid.invert(modes) + np.float32(self.effects["offset"][0])

    def degraded(self, rows: np.ndarray, expected: np.ndarray | None) -> np.ndarray:
        """Single-precision (N, ...) rows of the source as the target's, but for the added noise."""
        made = self.signal(rows)
        if expected is not None and self.least_wanted < 1:
            made -= self.grid.invert(self.grid.transform(rows - expected) * self.removed)
        return made

    def noise(self, count: int, rng: np.random.Generator) -> np.ndarray:
        grid, spread = self.grid, max(float(self.effects["spread"][0]), 0.0)
        noise = rng.standard_normal((count, *self.padded), np.float32)
        if axes := grid.axes:
            lengths = [self.padded[axis] for axis in axes]
            noise = fft.irfftn(fft.rfftn(noise, axes=axes) * self.added, lengths, axes=axes)
        else:
            noise *= self.added
        draws = rng.standard_normal((count, *[1] * len(grid.shape)), np.float32)
        inside = tuple(slice(length) for length in (count, *grid.shape))
        noise = np.exp(spread**0.5 * draws / 2 - spread / 4) * noise[inside]
        if self.restored.any():
            noise += grid.invert(self.restored * rng.standard_normal(noise.shape, np.float32))
        return noise


def _radii(waves: dict[int, np.ndarray]) -> np.ndarray:
    """The lengths of wave vectors, from their components along axes counted from the end."""
    squares = (np.square(k).reshape(-1, *[1] * (-1 - axis)) for axis, k in waves.items())
    return np.sqrt(sum(squares, np.zeros(1)))
