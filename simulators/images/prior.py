"""One configuration's joint prior, kept to values that make physical sense."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .cosmology import MAX_REDSHIFT
from .rules import Draws, Rule, Supports
from .scene import Values

SMALLEST = 1e-12
_ABOVE_ZERO = (SMALLEST, np.inf)
_ZERO_OR_MORE = (0.0, np.inf)
DOMAINS = {
    "theta_E": _ZERO_OR_MORE,
    "sigma_v": _ZERO_OR_MORE,
    "e1": (-1.0, 1.0),
    "e2": (-1.0, 1.0),
    "r_E": _ABOVE_ZERO,
    "R_sersic": _ABOVE_ZERO,
    "n_sersic": (0.1, 20.0),
    "magnitude": (-30.0, np.inf),
    "REDSHIFT": (0.0, MAX_REDSHIFT),
    "mean": (0.0, 1e15),
    "moffat_beta": (1.0, 1000.0),
    "psf_stretch": (0.25, 4.0),
    "exposure_time": _ABOVE_ZERO,
    "num_exposures": _ABOVE_ZERO,
    "ccd_gain": _ABOVE_ZERO,
    "read_noise": _ZERO_OR_MORE,
    "background_noise": _ZERO_OR_MORE,
    "sky_brightness": (0.0, np.inf),
    "magnitude_zero_point": (-30.0, 60.0),
}
POWER_LAW_SLOPES = (1.0, 2.999)
TRIAL_ROWS = 2000
MIN_VALID_SHARE = 0.05
MAX_ROUNDS = 1000


@dataclass(frozen=True)
class Prior:
    """Rules by parameter name.

    A row that breaks a limit, or has its planes out of order, is drawn again whole. The result
    is the stated prior conditioned on being valid, and no row is lost.
    """

    rules: dict[str, Rule]
    domains: dict[str, tuple[float, float]]
    origins: dict[str, str]  # where in the config each parameter is set

    def draw(self, turns: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Values for the rows that are this configuration's `turns`-th."""
        values = self._draw(len(turns), rng, turns)
        pending = np.flatnonzero(self._invalid(values))
        for _ in range(MAX_ROUNDS):
            if not len(pending):
                return values
            fresh = self._draw(len(pending), rng, None)
            for name, value in fresh.items():
                values[name][pending] = value
            pending = pending[self._invalid(fresh)]
        raise ValueError("too few draws are physical; narrow the config's distributions")

    def supports(self) -> dict[str, np.ndarray]:
        supports = Supports(self.rules)
        unlimited = (-np.inf, np.inf)
        return {n: supports[n].clip(*self.domains.get(n, unlimited)) for n in self.rules}

    def check(self) -> list[str]:
        """Refuse impossible ranges, and return a note on each cause of redrawn rows."""
        supports = Supports(self.rules)
        for name in self.rules:
            low, high = supports[name].min(), supports[name].max()
            least, most = self.domains.get(name, (-np.inf, np.inf))
            # Unbounded tails are cut. A range may start at a limit that it will never hit.
            if -np.inf < low < least - 1e-9 or most < high < np.inf:
                given = f"{low:g}" if low == high else f"{low:g} to {high:g}"
                raise ValueError(f"{self.origins[name]}: is {given}; keep it {_span(least, most)}")
        trial = self._draw(TRIAL_ROWS, np.random.default_rng(0), None)
        faults = sorted(
            ((broken.mean(), fault) for fault, broken in self._faults(trial) if broken.any()),
            reverse=True,
        )
        if 1 - self._invalid(trial).mean() < MIN_VALID_SHARE:
            share, fault = faults[0]
            raise ValueError(f"{fault}, and {share:.0%} of draws are not; change its range")
        return [f"{fault}; about {share:.1%} of rows are drawn again" for share, fault in faults]

    def _draw(
        self, rows: int, rng: np.random.Generator, turns: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        draws = Draws(self.rules, rows, rng, turns)
        return {name: draws[name].copy() for name in sorted(self.rules)}

    def _invalid(self, values: Values) -> np.ndarray:
        return np.any([broken for _, broken in self._faults(values)], axis=0)

    def _faults(self, values: Values) -> Iterator[tuple[str, Any]]:
        """Each requirement, and the rows that break it."""
        for name, (least, most) in self.domains.items():
            valid = (values[name] >= least) & (values[name] <= most)
            yield f"{self.origins[name]}: must be {_span(least, most)}", ~valid.all(axis=1)
            if name.endswith("-e1") and name[:-1] + "2" in values:
                modulus = np.hypot(values[name], values[name[:-1] + "2"])
                yield f"{self.origins[name]}: √(e1² + e2²) must be below 1", (modulus >= 1).any(1)
            if plane := re.fullmatch(r"PLANE_(\d+)-OBJECT_\d+-REDSHIFT", name):
                nearer = rf"PLANE_{int(plane[1]) - 1}-OBJECT_\d+-REDSHIFT"
                broken = [(values[name] <= values[n]).any(1) for n in values if re.match(nearer, n)]
                if broken:
                    yield f"{self.origins[name]}: must be above the last plane's", np.any(broken, 0)


def _span(least: float, most: float) -> str:
    start = "above 0" if least == SMALLEST else f"at least {least:g}"
    return start if most == np.inf else f"{start} and at most {most:g}"
