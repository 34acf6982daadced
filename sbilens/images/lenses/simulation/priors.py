"""The priors of a recipe, as `sbilens init lens` explains them, and draws from them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.simulators.documents import read_yaml

Priors = Mapping[str, Mapping[str, Any]]
"""By section and name: a number, or a form with its arguments, which are priors again."""

BUILT_IN = read_yaml(Path(__file__).parents[3] / "experiments" / "lens.yaml")["lenses"]
"""The recipe that the shipped weights were trained under."""

FORMS: dict[str, Callable[..., Any]] = {
    "uniform": lambda dice, low, high: dice.uniform(low, high),
    "log_uniform": lambda dice, low, high: dice.log_uniform(low, high),
    "normal": lambda dice, mean, sigma: mean + dice.normal(sigma),
    "log_normal": lambda dice, median, sigma: median * np.exp(dice.normal(sigma)),
    "tanh_normal": lambda dice, middle, reach, sigma: middle + reach * np.tanh(dice.normal(sigma)),
    "power": lambda dice, low, high, power: low + (high - low) * dice.uniform(0, 1) ** power,
    "beta": lambda dice, a, b, high: high * dice.rng.beta(a, b, dice.count),
    "clipped": lambda dice, value, low, high: np.clip(value, low, high),
    "either": lambda dice, share, some, rest: np.where(dice.uniform(0, 1) < share, some, rest),
}
# What can be drawn, by the end of a prior's name. Any other must not be negative.
RANGES = dict.fromkeys(("colour", "level", "ness"), (-np.inf, np.inf))
RANGES |= dict.fromkeys(("radius", "snr", "depth", "largest_shear"), (1e-3, np.inf))
RANGES |= {"share": (0, 1), "axis_ratio": (0.05, 1), "slope": (1.1, 2.8), "index": (0.3, 8)}
RANGES |= {"theta_E": (0.01, 5), "pixel": (0.02, 1), "widest": (1, 8), "moffat_beta": (1, 100)}


class Dice:
    """Draws that are all (count,), or single numbers if `count` is None."""

    def __init__(self, priors: Priors, count: int | None, rng: np.random.Generator) -> None:
        self.priors, self.count, self.rng = priors, count, rng

    def __call__(self, name: str) -> Any:
        """From the prior of this name, such as `mass.slope`."""
        section, key = name.split(".")
        value = self._drawn(self.priors[section][key])
        return float(value) if self.count is None else np.full(self.count, value, float)

    def _drawn(self, prior: Any) -> Any:
        if not isinstance(prior, Mapping):
            return float(prior)
        ((form, arguments),) = prior.items()
        return FORMS[form](self, *map(self._drawn, arguments))

    def uniform(self, low: Any, high: Any) -> Any:
        return self.rng.uniform(low, high, self.count)

    def log_uniform(self, low: Any, high: Any) -> Any:
        return np.exp(self.uniform(np.log(low), np.log(high)))

    def normal(self, sigma: Any) -> Any:
        return sigma * self.rng.standard_normal(self.count)

    def chance(self, share: Any) -> Any:
        return self.uniform(0, 1) < share

    def either(self, name: str, some: Any, rest: Any) -> Any:
        return np.where(self.chance(self(name)), some, rest)

    def scatter(self, sigma: Any) -> Any:
        """A Gaussian vector, as x + iy."""
        return self.normal(sigma) + 1j * self.normal(sigma)

    def turned(self, length: Any) -> Any:
        return length * np.exp(1j * self.uniform(0, 2 * np.pi))

    def ellipticity(self, name: str) -> Any:
        q = self(name)
        return self.turned((1 - q) / (1 + q))


def completed(given: Priors) -> Priors:
    """These priors, checked, with the built-in one for each that is left out."""
    priors = {section: dict(own) for section, own in BUILT_IN["population"].items()}
    dice = Dice(priors, 10_000, np.random.default_rng(0))
    for section, key in [(own, key) for own in given for key in given[own]]:
        name = f"{section}.{key}"
        if key not in priors.get(section, ()):
            raise ValueError(f"{name} is not a prior. See `sbilens init lens`")
        priors[section][key] = given[section][key]
        try:
            with np.errstate(all="ignore"):
                values = dice(name)
        except (KeyError, TypeError, ValueError, OverflowError):
            raise ValueError(
                f"{name} must be a number, or a distribution such as {{uniform: [1, 2]}} with "
                "sound arguments. `sbilens init lens` lists them"
            ) from None
        low, high = next((ends for end, ends in RANGES.items() if key.endswith(end)), (0, np.inf))
        if not (np.isfinite(values) & (values >= low) & (values <= high)).all():
            raise ValueError(f"{name} must stay within {low:g} and {high:g}. `clipped` can do that")
    return priors
