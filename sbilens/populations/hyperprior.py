"""The limits within which a population's μ, σ and ξ are sought."""

import numpy as np

from sbilens.populations.families import FAMILIES
from sbilens.populations.hyperposterior import Range
from sbilens.populations.likelihood import Likelihood

SIGMA_PRIORS = ("uniform", "log_uniform")
XI_RANGE = (-0.4, 0.4)


def check_options(family: str, sigma_prior: str, ranges: dict[str, Range | None]) -> None:
    """Refuse options that no posteriors could make right."""
    for name, value, choices in (
        ("family", family, FAMILIES),
        ("sigma_prior", sigma_prior, SIGMA_PRIORS),
    ):
        if value not in choices:
            raise ValueError(f"`{name}` is {value!r}. Choose {' or '.join(choices)}.")
    allowed = {"mu": (-np.inf, np.inf), "sigma": (0, np.inf), "xi": (-0.49, 1)}
    for name, limits in ranges.items():
        least, most = allowed[name]
        if limits is not None and not (len(limits) == 2 and least <= limits[0] < limits[1] <= most):
            raise ValueError(
                f"`{name}_range` is {tuple(limits)}. "
                f"Give a lower and then a higher limit, between {least} and {most}."
            )
    if ranges["xi"] is not None and family != "gev":
        raise ValueError("`xi_range` belongs to the GEV. Set `family` to gev, or leave it out.")


def limits_of(
    likelihood: Likelihood, family: str | None, sigma_prior: str, ranges: dict[str, Range | None]
) -> dict[str, Range]:
    """The given ranges, within what the interim prior can support."""
    low, high = likelihood.edges[[0, -1]].tolist()
    widest = {"mu": (low, high), "sigma": (0.0, (high - low) / 3)}
    limits = {}
    for name, (least, most) in widest.items():
        given = ranges[name] or (least, most)
        limits[name] = (max(given[0], least), min(given[1], most))
        if limits[name][0] >= limits[name][1]:
            raise ValueError(
                f"`{name}_range` is {tuple(given)}, but the prior of these posteriors allows only "
                f"{least:.4g} to {most:.4g}. Give a range that overlaps that."
            )
    if sigma_prior == "log_uniform" and limits["sigma"][0] == 0:
        limits["sigma"] = (min(likelihood.cells.step, limits["sigma"][1]) / 2, limits["sigma"][1])
    return {**limits, "xi": ranges["xi"] or XI_RANGE} if family == "gev" else limits
