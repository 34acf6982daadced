"""The errors that all rows share, as errors on a population, and what control fields would buy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.populations.cells import Cells
from sbilens.populations.distributions import centres
from sbilens.populations.hyperposterior import Hyperposterior
from sbilens.populations.likelihood import CellLikelihood
from sbilens.populations.results import Objects

AREAS = (1.0, 10.0, 100.0, 1000.0)

_POINTS = 128


def errors_of(objects: Objects, kind: str) -> dict[str, np.ndarray]:
    """The shared errors (N, columns) of one kind."""
    posteriors, found = objects.posteriors, {}
    for name, values in posteriors.shared_errors.items():
        if posteriors.config.errors[name].kind == kind:
            found[name] = values[objects.used][:, objects.columns].astype(float)
            if not np.isfinite(found[name]).all():
                raise ValueError(f"`shared_errors/{name}` is NaN for a row that has an estimate.")
    return found


def stretch(means: np.ndarray, error: np.ndarray, mu: float, sigma: float) -> np.ndarray:
    """How far an error of scale (N,) moves μ and σ, by its trend with the rows' means (N,)."""
    design = np.column_stack([np.ones(len(means)), means - mu])
    return np.linalg.lstsq(design, error)[0] * [1, sigma]


def stretches(objects: Objects, cells: Cells, point: np.ndarray) -> dict[str, np.ndarray]:
    """`stretch` for each error of scale."""
    errors, means = errors_of(objects, "scale"), cells.masses @ centres(cells.edges)
    return {name: stretch(means, own[:, 0], point[0], point[1]) for name, own in errors.items()}


def with_shared_errors(
    grid: Hyperposterior, shifts: Mapping[str, np.ndarray], *, upper_limit: bool
) -> tuple[Hyperposterior, dict[str, Any]]:
    """The posterior with the shared errors, and its summaries with the parts of each error."""
    whole, parts = grid, {}
    for axis, name in enumerate(("mu", "sigma")):
        total = float(np.linalg.norm([shift[axis] for shift in shifts.values()]))
        whole = whole.widened(name, total)
        parts[name] = {"statistical_std": grid.summary(name)["std"], "shared_std": total}
    parts["sigma"]["upper_limit"] = upper_limit
    summaries = {name: whole.summary(name) | parts.get(name, {}) for name in grid.edges}
    return whole, summaries | {"shared_errors": sizes(shifts)}


def sizes(shifts: Mapping[str, np.ndarray]) -> dict[str, dict[str, float]]:
    """Shifts of (μ, σ) as metrics.json has them."""
    return {
        name: {"mu": abs(float(shift[0])), "sigma": abs(float(shift[1]))}
        for name, shift in shifts.items()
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
