"""What is assumed of a population's μ, σ and ξ before the data."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sbilens.populations.hyperposterior import Range

KAPPA_MU, KAPPA_SIGMA = (0.01, 0.02), (0.0, 0.04)
"""The centres and scales of κ's hyperpriors. Published lenses have a mean κ of 0 to 0.05, and a
scatter like the sky's. The tails reach the paper's test sets, from −0.04 to 0.08."""

_FREEDOM = 4  # of each Student's t
_XI_RANGE = (-0.4, 0.4)
_ALLOWED = {"mu": (-np.inf, np.inf), "sigma": (0, np.inf), "xi": (-0.49, 1)}


@dataclass(frozen=True)
class Hyperprior:
    """Flat within its limits, unless `sigma_prior` or `students` say otherwise.

    Attributes:
        limits: The ranges of `mu`, `sigma` and `xi`: those given, and after `within` all.
        students: The centre and scale of a Student's t, for `mu` or `sigma`.
    """

    family: str | None
    sigma_prior: str | None
    limits: dict[str, Range]
    students: dict[str, tuple[float, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.family not in (None, "gaussian", "gev", "natural"):
            raise ValueError(f"`family` is {self.family!r}. Choose natural, gaussian or gev.")
        if self.sigma_prior not in (None, "uniform", "log_uniform"):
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

    def for_kappa(self) -> "Hyperprior":
        """With what is known of real lenses, wherever nothing else was asked for."""
        students = {"mu": KAPPA_MU} | ({} if self.sigma_prior else {"sigma": KAPPA_SIGMA})
        kept = {name: own for name, own in students.items() if name not in self.limits}
        return replace(self, students=kept)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """(H,) at points (H, axes)."""
        return self.log_marginal("mu", points[:, 0]) + self.log_marginal("sigma", points[:, 1])

    def log_marginal(self, name: str, values: np.ndarray) -> np.ndarray:
        if name in self.students:
            centre, scale = self.students[name]
            return -(_FREEDOM + 1) / 2 * np.log1p(((values - centre) / scale) ** 2 / _FREEDOM)
        if name == "sigma" and self.sigma_prior == "log_uniform":
            return -np.log(values)
        return np.zeros(len(values))

    def allows(self, mu: np.ndarray, sigma: np.ndarray) -> dict[str, np.ndarray]:
        """For each limit on μ and σ, the mask of the values within it."""
        values = {"mu": mu, "sigma": sigma}
        return {
            name: (values[name] >= low) & (values[name] <= high)
            for name, (low, high) in self.limits.items()
        }

    def described(self) -> dict[str, Any]:
        shapes = {"mu_prior": "uniform", "sigma_prior": self.sigma_prior or "uniform"}
        for name, (centre, scale) in self.students.items():
            shapes[f"{name}_prior"] = (
                f"Student's t({_FREEDOM}) about {centre:g}, of scale {scale:g}"
            )
        return {**self.limits, **shapes}
