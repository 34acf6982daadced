"""Which parameter and which rows a population is inferred from, and when it must not be."""

import re

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations.convergence import is_kappa

MAX_FLAGGED_FRACTION = 0.25
MAX_WITH_ORDINARY_FLAGS = 2 / 3  # those that `config["ordinary_flags"]` says good data often get
MIN_FLAGGED_TO_REFUSE = 3
MAX_OBSERVATIONS = 1_000_000
UNNAMED = ("theta_1",)


def parameter_column(posteriors: Posteriors, parameter: str | None) -> int:
    """Where a parameter is. One that is alone and unnamed is κ only if it is asked for as κ."""
    names = posteriors.parameters
    if len(names) == 1 and (parameter is None or (names == UNNAMED and is_kappa(parameter))):
        return 0
    if parameter not in names:
        problem = "holds several parameters" if parameter is None else f"has no `{parameter}`"
        raise ValueError(f"{problem}. Set `parameter` to one of: {', '.join(names)}.")
    if parameter in posteriors.config.fixed:
        raise ValueError(f"`{parameter}` was held by --fix, so it has no population. Free it.")
    return names.index(parameter)


def period_of(posteriors: Posteriors, name: str, given: float | None) -> float:
    """A parameter's period, or 0 if it is linear. One that is named as an angle must say which."""
    period = posteriors.config.periods.get(name) if given is None else given
    if period is None and re.search(r"angle|^(phi|pa)(_|$)|_(phi|pa)$", name.lower()):
        raise ValueError(
            f"`{name}` may be circular, and would then have no linear mean. Set `period` to its "
            "period, such as 180 for a position angle in degrees, or to 0 if it is not circular."
        )
    if period is not None and not 0 <= period < np.inf:
        raise ValueError(f"`period` is {period}. Give a positive number, or 0.")
    return period or 0.0


def estimated_rows(posteriors: Posteriors, column: int) -> np.ndarray:
    """The mask (N,) of rows that have a posterior."""
    if posteriors.density is None:
        return np.isfinite(posteriors.samples[:, :, column]).all(axis=1)
    if (posteriors.density < 0).any():
        raise ValueError("`density` has negative values. Give the density, not its logarithm.")
    totals = posteriors.density.sum(axis=1)
    return np.isfinite(totals) & (totals > 0)


def screen(posteriors: Posteriors, *columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The masks (N,) of rows with a posterior, and of those among them that are flagged."""
    if posteriors.config.aligned:
        raise ValueError(
            "the model was trained with an alignment loss, which makes the target look like the "
            "training set and so can erase the very shift that a population measures. "
            "Retrain with `alignment=none`."
        )
    if len(posteriors) > MAX_OBSERVATIONS:
        raise ValueError(
            f"`samples` has {len(posteriors):,} observations, and the limit is "
            f"{MAX_OBSERVATIONS:,}. Give (observations, draws, parameters), with fewer of them."
        )
    estimated = np.all([estimated_rows(posteriors, column) for column in columns], axis=0)
    flagged = estimated & np.array([bool(flag) for flag in posteriors.flags])
    ordinary = set(posteriors.config.ordinary_flags)
    foreign = estimated & np.array([not ordinary.issuperset(own) for own in posteriors.reasons])
    for rows, most in ((foreign, MAX_FLAGGED_FRACTION), (flagged, MAX_WITH_ORDINARY_FLAGS)):
        if rows.sum() >= MIN_FLAGGED_TO_REFUSE and rows.sum() > most * estimated.sum():
            raise ValueError(
                f"`flags` marks {rows.sum()} of {estimated.sum()} observations (the first: "
                f"{posteriors.flags[rows.argmax()]}), so these data are not from the model's "
                "domain. Retrain on simulations that match them."
            )
    return estimated, flagged
