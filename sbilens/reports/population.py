"""Report sections for populations: Figures 6 to 8 and Table 4 of Park et al. (2022)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.interpolate import RegularGridInterpolator

from sbilens.populations.distributions import Distribution, centres, quantiles
from sbilens.populations.inference import Population, h0_bias
from sbilens.reports.page import Block, Plot, Section, Table, Verdict

Truth = tuple[float, float] | None


def population_sections(
    populations: Mapping[str, Population], *, truth: Truth = None, prefix: str = ""
) -> list[Section]:
    """One parameter's population by each named method, against the true (μ, σ) if known.

    `prefix` starts the title and the figure's name, and keeps several such sections apart.
    """
    first = next(iter(populations.values()))
    name = "κ" if first.is_kappa else first.metrics["parameter"]
    blocks: list[Block] = [_verdict(populations)]
    if labels := {str(p.metrics["label"]) for p in populations.values() if p.metrics["label"]}:
        blocks.append(f"The quantity is: {'; '.join(sorted(labels))}.")
    blocks += [
        _results(populations, truth, with_h0=first.is_kappa),
        Plot(
            f"{prefix} population".strip(),
            _figure(populations, truth, name),
            "Left: 68% and 95% credible regions of the population's mean and standard deviation. "
            "Right: the population averaged over that posterior, and the prior divided out.",
        ),
        _inputs(populations),
    ]
    title = f"{prefix.strip(' _-:')}: population" if prefix else "Population"
    return [Section(f"{title} of {name}", blocks)]


def _verdict(populations: Mapping[str, Population]) -> Verdict:
    details = [
        f"{method}: {warning}" if len(populations) > 1 else warning
        for method, population in populations.items()
        for warning in population.metrics["warnings"]
    ]
    if details:
        return Verdict("caution", "Read these before quoting the result.", details)
    if all(p.metrics["calibration_verdict"] == "pass" for p in populations.values()):
        return Verdict("pass", "Calibrated posteriors, and nothing to warn of.")
    return Verdict("unchecked", "Nothing to warn of, but no passed calibration is on record.")


def _results(populations: Mapping[str, Population], truth: Truth, *, with_h0: bool) -> Table:
    rows = []
    for method, population in populations.items():
        mu, sigma = population.metrics["mu"], population.metrics["sigma"]
        limit = f"< {_rounded(sigma['p95'], sigma)} (95%)"
        row = {
            "Method": method,
            "μ": _estimate(mu),
            "95% interval of μ": _interval(mu),
            "σ": limit if sigma["upper_limit"] else _estimate(sigma),
            "95% interval of σ": _interval(sigma),
        }
        if truth:
            row["Bias on μ"] = _rounded(mu["median"] - truth[0], mu)
        if with_h0:
            h0 = population.metrics["h0"]
            row["H0 error, Eq. 11"] = f"{h0['error_from_mean']:.3%}"
            row["H0 error, Eq. 12"] = f"{h0['error_from_scatter']:.3%}"
            if truth:
                row["H0 bias, Eq. 13"] = f"{h0_bias(mu['median'], truth[0]):+.3%}"
        rows.append(row)
    caption = "Medians and standard deviations."
    if truth:
        caption += f" The truth is μ = {truth[0]:.4g}, σ = {truth[1]:.4g}."
    if with_h0:
        caption += (
            " The H0 errors are fractional and 1σ: from the uncertainty of μ (Park et al. 2022, "
            "Eq. 11), and from the scatter over this many lenses (the root of Eq. 12)."
        )
    return Table(list(rows[0]), [list(row.values()) for row in rows], caption)


def _inputs(populations: Mapping[str, Population]) -> Table:
    rows = []
    for method, population in populations.items():
        metrics = population.metrics
        counts, errors = metrics["observations"], metrics["errors"]
        shape = f"GEV, ξ = {_estimate(metrics['xi'])}" if "xi" in metrics else "Gaussian"
        rows.append(
            {
                "Method": method,
                "Family": shape,
                "Calibration": metrics["calibration_verdict"] or "unknown",
                "Used": counts["used"],
                "Flagged, kept": counts["flagged_kept"],
                "Left out": counts["without_estimate"] + counts["flagged_dropped"],
                "Integral": metrics["method"],
                "Divided by": metrics["divided_by"],
                "Variance of ln L": f"{errors['log_likelihood_variance']:.2g}",
                "Widening": f"{errors['widening']:.2f}",
            }
        )
    return Table(
        list(rows[0]),
        [list(row.values()) for row in rows],
        "Flagged observations with an estimate are kept by default, since dropping them selects "
        "on the data. The widening is the factor by which finite draws and prior samples enlarge "
        "the intervals.",
    )


def _rounded(value: float, summary: Mapping[str, Any]) -> str:
    """To two significant figures of the standard deviation."""
    return f"{value:.{max(0, 1 - int(np.floor(np.log10(summary['std']))))}f}"


def _estimate(summary: Mapping[str, Any]) -> str:
    return f"{_rounded(summary['median'], summary)} ± {_rounded(summary['std'], summary)}"


def _interval(summary: Mapping[str, Any]) -> str:
    return f"{_rounded(summary['p2_5'], summary)} to {_rounded(summary['p97_5'], summary)}"


def _figure(populations: Mapping[str, Population], truth: Truth, name: str) -> Figure:
    figure = Figure(figsize=(9.5, 3.8))
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.14, top=0.96, wspace=0.25)
    left, right = figure.subplots(1, 2)
    prior = next(iter(populations.values())).prior
    _draw_density(right, prior, color="0.6", linestyle="--", label="Interim prior")
    corners = [truth] if truth else []
    for index, (method, population) in enumerate(populations.items()):
        corners += _draw_contours(left, population, f"C{index}")
        _draw_density(right, population.distribution, color=f"C{index}", label=_literal(method))
    if truth:
        left.plot(*truth, "k+", markersize=12)
        right.axvline(truth[0], color="k", linewidth=0.8, label="True mean")
    low, high = np.min(corners, axis=0), np.max(corners, axis=0)
    low, high = low - 0.15 * (high - low), high + 0.15 * (high - low)
    left.set(xlim=(low[0], high[0]), ylim=(max(low[1], 0), high[1]))
    left.set(xlabel=f"Mean μ of {_literal(name)}", ylabel="Standard deviation σ")
    left.locator_params(nbins=5)
    shown = [prior, *(population.distribution for population in populations.values())]
    ends = [quantiles(each.edges, each.masses, [0.001, 0.999]) for each in shown]
    right.set(xlabel=_literal(name), ylabel="Density", xlim=(np.min(ends), np.max(ends)))
    right.set_ylim(bottom=0)
    right.legend(frameon=False, fontsize="small")
    return figure


def _literal(text: str) -> str:
    """Users' names are not mathtext."""
    return text.replace("$", r"\$")


def _draw_density(axes: Axes, distribution: Distribution, **style: Any) -> None:
    edges = distribution.edges
    axes.plot(centres(edges), distribution.masses / np.diff(edges), **style)


def _draw_contours(axes: Axes, population: Population, colour: str) -> list[tuple[float, float]]:
    """Draw the credible regions, and return two corners of the box around them."""
    grid = population.hyperposterior
    edges = grid.edges["mu"], grid.edges["sigma"]
    density = grid.marginal("mu", "sigma") / np.outer(*map(np.diff, edges))
    log_density = np.log(np.maximum(density / density.max(), 1e-30))
    # Four points to a cell, so that contours are smooth and reach the edge of the grid.
    fine = [np.interp(np.arange(4 * len(e) - 3) / 4, np.arange(len(e)), e) for e in edges]
    mu, sigma = np.meshgrid(*fine, indexing="ij")
    nodes = [np.concatenate([e[:1], centres(e), e[-1:]]) for e in edges]
    values = RegularGridInterpolator(nodes, np.pad(log_density, 1, mode="edge"))((mu, sigma))
    order = np.argsort(-values, axis=None)
    enclosed = np.cumsum((np.exp(values) * np.outer(*map(np.gradient, fine))).ravel()[order])
    outer, inner = values.ravel()[order][np.searchsorted(enclosed / enclosed[-1], [0.95, 0.68])]
    levels = [outer, max(inner, outer + 1e-9), values.max() + 1]
    axes.contourf(mu, sigma, values, levels, colors=[(colour, 0.12), (colour, 0.3)])
    axes.contour(mu, sigma, values, levels[:2], colors=colour, linewidths=0.8, linestyles="-")
    inside = values >= outer
    return [(mu[inside].min(), sigma[inside].min()), (mu[inside].max(), sigma[inside].max())]
