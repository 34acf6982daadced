"""The errors that all rows share, as errors on a population, and what control fields would buy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations.hyperposterior import Hyperposterior
from sbilens.populations.likelihood import Likelihood

CONTROLS = "controls"
"""How the names start of the errors that shrink as the control fields cover more sky."""
AREAS = (1.0, 10.0, 100.0, 1000.0)

_POINTS = 128


def shared_shifts(
    likelihood: Likelihood, errors: Mapping[str, np.ndarray], grid: Hyperposterior
) -> dict[str, np.ndarray]:
    """How far each error (N,), at +1σ, moves the hyperparameters' posterior mean (axes,).

    To first order that is their posterior covariance times the slope that it adds to ln L.
    """
    for name, values in errors.items():
        if not np.isfinite(values).all():
            raise ValueError(f"`shared_errors/{name}` is NaN for a row that has an estimate.")
    if not errors:
        return {}
    points = grid.spread_points(_POINTS)
    response = likelihood.response(likelihood.populations(points), np.array(list(errors.values())))
    slopes = np.linalg.lstsq(points - points.mean(axis=0), response.T - response.mean(axis=1))[0]
    covariance = np.cov(grid.points.T, aweights=grid.probability.ravel(), bias=True)
    return dict(zip(errors, (covariance @ slopes).T, strict=True))


def control_forecast(posteriors: Posteriors, metrics: Mapping[str, Any]) -> dict[str, Any] | None:
    """The error on μ from the control fields, now and for other areas in deg²."""
    config = posteriors.config
    area, power = config.get("control_area"), config.get("control_error_power", 0.5)
    parts = [e["mu"] for name, e in metrics["shared_errors"].items() if name.startswith(CONTROLS)]
    now = float(np.linalg.norm(parts))
    at_one = now * area**power if area else config.get("control_error_1deg2")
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
