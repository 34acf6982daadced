"""What is assumed of a population's μ, σ and ξ before the data."""

from dataclasses import dataclass, replace

import numpy as np

from sbilens.populations.hyperposterior import Range

_XI_RANGE = (-0.4, 0.4)
_ALLOWED = {"mu": (-np.inf, np.inf), "sigma": (0, np.inf), "xi": (-0.49, 1)}


@dataclass(frozen=True)
class Hyperprior:
    """`limits` has the ranges of `mu`, `sigma` and `xi`: those given, and after `within` all."""

    family: str
    sigma_prior: str
    limits: dict[str, Range]

    def __post_init__(self) -> None:
        if self.family not in ("gaussian", "gev"):
            raise ValueError(f"`family` is {self.family!r}. Choose gaussian or gev.")
        if self.sigma_prior not in ("uniform", "log_uniform"):
            raise ValueError(
                f"`sigma_prior` is {self.sigma_prior!r}. Choose uniform or log_uniform."
            )
        for name, limits in self.limits.items():
            least, most = _ALLOWED[name]
            if not (len(limits) == 2 and least <= limits[0] < limits[1] <= most):
                raise ValueError(
                    f"`{name}_range` is {tuple(limits)}. "
                    f"Give a lower and then a higher limit, between {least} and {most}."
                )
        if "xi" in self.limits and self.family != "gev":
            raise ValueError("`xi_range` belongs to the GEV. Set `family` to gev, or leave it out.")

    def within(self, low: float, high: float, step: float) -> "Hyperprior":
        """Limited to what an interim prior from `low` to `high`, in cells of `step`, supports."""
        limits = {}
        for name, (least, most) in {"mu": (low, high), "sigma": (0.0, (high - low) / 3)}.items():
            given = self.limits.get(name, (least, most))
            limits[name] = (max(given[0], least), min(given[1], most))
            if limits[name][0] >= limits[name][1]:
                raise ValueError(
                    f"`{name}_range` is {tuple(given)}, but the prior of these posteriors allows "
                    f"only {least:.4g} to {most:.4g}. Give a range that overlaps that."
                )
        if self.sigma_prior == "log_uniform" and limits["sigma"][0] == 0:
            limits["sigma"] = (min(step, limits["sigma"][1]) / 2, limits["sigma"][1])
        if self.family == "gev":
            limits["xi"] = self.limits.get("xi", _XI_RANGE)
        return replace(self, limits=limits)

    def log_sigma_density(self, sigma: np.ndarray) -> np.ndarray:
        return -np.log(sigma) * (self.sigma_prior == "log_uniform")
