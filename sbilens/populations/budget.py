"""The errors that all rows share, as errors on a population, and what control fields would buy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations.distributions import centres
from sbilens.populations.hyperposterior import Hyperposterior
from sbilens.populations.likelihood import CellLikelihood

AREAS = (1.0, 10.0, 100.0, 1000.0)

_POINTS = 128


def split_errors(
    posteriors: Posteriors, column: int, rows: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The shared errors (N,) of the rows of a mask: those in the data, and those of amplitude."""
    parts: tuple[dict[str, np.ndarray], dict[str, np.ndarray]] = ({}, {})
    for name, values in posteriors.shared_errors.items():
        if not np.isfinite(values[rows, column]).all():
            raise ValueError(f"`shared_errors/{name}` is NaN for a row that has an estimate.")
        parts[posteriors.config.errors[name].kind == "scale"][name] = values[rows, column]
    return parts


def stretches(
    likelihood: CellLikelihood, errors: Mapping[str, np.ndarray], point: np.ndarray
) -> dict[str, np.ndarray]:
    """How far errors of amplitude (N,) move μ and σ from `point`, by their trend with the rows."""
    if not errors:
        return {}
    means = likelihood.cells.masses @ centres(likelihood.cells.edges)
    design = np.column_stack([np.ones(len(means)), means - point[0]])
    return {
        name: np.linalg.lstsq(design, values)[0] * [1, point[1]] for name, values in errors.items()
    }


def shared_shifts(
    likelihood: CellLikelihood,
    errors: Mapping[str, np.ndarray],
    grid: Hyperposterior,
    weights: np.ndarray,
    xi: float | None = None,
) -> dict[str, np.ndarray]:
    """How far each error (N,), at +1σ, moves the hyperparameters' posterior mean (axes,).

    To first order that is their posterior covariance times the slope that it adds to ln L.
    `weights` (N,) are the rows' powers in `grid`, and `xi` any fixed shape that it was fitted with.
    """
    if not errors:
        return {}
    points = grid.spread_points(_POINTS)
    response = likelihood.response(
        likelihood.populations(points, xi), weights * list(errors.values())
    )
    slopes = np.linalg.lstsq(points - points.mean(axis=0), response.T - response.mean(axis=1))[0]
    covariance = np.cov(grid.points.T, aweights=grid.probability.ravel(), bias=True)
    return dict(zip(errors, (covariance @ slopes).T, strict=True))


def control_forecast(posteriors: Posteriors, metrics: Mapping[str, Any]) -> dict[str, Any] | None:
    """The error on μ from the control fields, now and for other areas in deg²."""
    config = posteriors.config
    area, power = config.control_area, config.control_error_power
    parts = [
        metrics["shared_errors"][name]["mu"] for name, e in config.errors.items() if e.from_controls
    ]
    now = float(np.linalg.norm(parts))
    at_one = now * area**power if area else config.control_error_1deg2
    if not at_one:
        return None
    return {
        "area": area or 0.0,
        "error": now if area else None,
        "area_to_match_statistical": (at_one / metrics["mu"]["statistical_std"]) ** (1 / power),
        "forecast": [
            {"area": other, "error": at_one / other**power}
            for other in AREAS
            if other > (area or 0)
        ],
    }
