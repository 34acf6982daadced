"""Report sections for populations: the result, its errors, and Table 4 of Park et al. (2022)."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from sbilens.populations.convergence import are_mixed
from sbilens.populations.inference import Population, h0_bias
from sbilens.reports.page import Block, Plot, Section, Table, Verdict
from sbilens.reports.population_figure import Truth, population_figure
from sbilens.reports.population_objects import object_plots

MIXED_REDSHIFTS = (
    "These lenses differ in redshift. μ is the plain mean and σ the scatter of κ over this mix, "
    "each lens to its own source. They hold for a sample with this mix, not for any one redshift."
)
H0_ERRORS = (
    " The H0 errors are fractional and 1σ: from the uncertainty of μ (Park et al. 2022, Eq. 11), "
    "and from the scatter over this many lenses (the root of Eq. 12)."
)
RESPONSE = (
    "On simulations, the model's estimates of {name} follow the truth with {gain:.2f} of the gain "
    "that their widths imply (± {gain_error:.0%}), with {width:.2f} of the scatter "
    "(± {width_error:.0%}), and with an offset of {offset:.2g} ± {offset_error:.2g}. All three are "
    "allowed for, and their errors are among the shared ones."
)
INPUTS = (
    "Flagged observations with an estimate are kept by default, since dropping them selects on the "
    "data. The widening is the factor by which finite draws and prior samples enlarge the errors."
)
SKEWED = (
    "κ is skewed, so a Gaussian fit would miss its tail. To allow for that, μ was moved by "
    "{mu:+.2g} and σ by {sigma:+.2g}, and half of each is counted as an error."
)


def population_sections(
    populations: Mapping[str, Population], *, truth: Truth = None, prefix: str = ""
) -> list[Section]:
    """One parameter's population by each named method, against the true (μ, σ) if known.

    The first method is the main one. `prefix` starts the title and the figure's name, and keeps
    several such sections apart.
    """
    (main, first), *others = populations.items()
    name = "κ" if first.is_kappa else first.metrics["parameter"]
    blocks: list[Block] = [_verdict(first.metrics, f"{main}: " * bool(others))]
    if first.is_kappa:
        ranges = first.metrics["redshifts"]
        blocks.append(first.metrics["quantity"])
        blocks += [MIXED_REDSHIFTS] * are_mixed(ranges)
    if not others and (allowance := first.metrics["skew_allowance"]):
        blocks.append(SKEWED.format(**allowance))
    caption = "Medians and standard deviations." + H0_ERRORS * first.is_kappa
    caption += f" The truth is μ = {truth[0]:.4g}, σ = {truth[1]:.4g}." if truth else ""
    blocks += [
        _by_method(populations, partial(_results, truth), caption),
        *_joint(first.metrics),
        Plot(
            f"{prefix} population".strip(),
            population_figure(populations, truth, name),
            "Left: 68% and 95% credible regions of the population's mean and standard deviation. "
            "Right: the population averaged over that posterior, beside the interim prior.",
        ),
        *(() if others or prefix else object_plots(first)),
        *(() if others else _budget(first.metrics)),
        _by_method(populations, _inputs, INPUTS),
    ]
    if warnings := [(method, text) for method, own in others for text in own.metrics["warnings"]]:
        blocks.append(Table(["Method", "Warning"], warnings, folded="The other methods' warnings"))
    title = f"{prefix.strip(' _-:')}: population" if prefix else "Population"
    return [Section(f"{title} of {name}", blocks)]


def _verdict(metrics: Mapping[str, Any], lead: str) -> Verdict:
    found, details = lead + finding(metrics), metrics["warnings"]
    if metrics["calibration_verdict"] == "fail":
        return Verdict("fail", f"{found} Do not use it.", details)
    if details:
        return Verdict("caution", f"{found} Read these before quoting it.", details)
    if metrics["calibration_verdict"] == "pass":
        return Verdict("pass", f"{found} It can be used: the model passed calibration.")
    return Verdict(
        "unchecked",
        f"{found} It can be used if the posteriors are calibrated, which is not on record. "
        "Test them with sbilens calibrate.",
    )


def finding(metrics: Mapping[str, Any]) -> str:
    """The result in one sentence."""
    start, circular = (
        f"From {metrics['observations']['used']:,} observations",
        metrics.get("circular"),
    )
    if circular and circular["isotropic"]:
        return f"{start}, no direction is preferred: the angles may be uniform, with no mean."
    parts, parameters = [], metrics.get("parameters", {"": metrics})
    asked = {name: own for name, own in parameters.items() if own.get("asked", True)}
    for name, own in asked.items():
        sigma, subject = _scatter(own["sigma"]), f" of {name}" * (len(asked) > 1)
        part = f"the mean{subject}{' direction' * bool(circular)} is μ = {_estimate(own['mu'])}"
        if trend := own.get("trend"):
            part += (
                f" at {trend['with']} = {trend['pivot']:.3g}, its trend {_estimate(trend)} a unit,"
            )
        parts.append(f"{part} and the scatter σ {'' if '<' in sigma else '= '}{sigma}")
    return f"{start}, {'; '.join(parts)}."


def _joint(metrics: Mapping[str, Any]) -> Iterator[Block]:
    """What a joint fit allowed for, and all that it fitted."""
    parameters = metrics.get("parameters", {})
    if selection := metrics.get("selection"):
        yield (
            f"This is the population before selection, of which {selection['share_found']:.0%} is "
            f"found. That depends on {', '.join(selection['depends_on']) or 'nothing'}."
        )
    for name, own in metrics.get("response", {}).items():
        yield RESPONSE.format(name=name, **own)
    if len(parameters) < 2:
        return
    rows = [
        {"Parameter": name, "μ": _estimate(own["mu"]), "σ": _scatter(own["sigma"])}
        | ({"Trend": _estimate(own["trend"])} if "trend" in own else {})
        | {"Why": "asked for" if own["asked"] else "needed for the others"}
        for name, own in parameters.items()
    ]
    yield Table(
        list(rows[0]), [list(row.values()) for row in rows], "All that was fitted together."
    )
    cells = [
        [name, *(_estimate(own[other]) if other in own else "" for other in parameters)]
        for name, own in metrics["correlations"].items()
    ]
    yield Table(["", *parameters], cells, "The correlations of the true values, over the objects.")


def _scatter(sigma: Mapping[str, Any]) -> str:
    return f"< {_rounded(sigma['p95'], sigma)} (95%)" if sigma["upper_limit"] else _estimate(sigma)


def _budget(metrics: Mapping[str, Any]) -> list[Block]:
    """The parts of the error, where rows share any, and what more control fields would buy."""
    if not metrics["shared_errors"]:
        return []
    mu, sigma = metrics["mu"], metrics["sigma"]
    parts = [
        ("Statistical", mu["statistical_std"], sigma["statistical_std"]),
        *((f"Shared: {name}", e["mu"], e["sigma"]) for name, e in metrics["shared_errors"].items()),
    ]
    variance = sum(on_mu**2 for _, on_mu, _ in parts)
    rows = [
        [name, f"{on_mu:.2g}", f"{on_mu**2 / variance:.0%}", f"{on_sigma:.2g}"]
        for name, on_mu, on_sigma in [*parts, ("Total", variance**0.5, sigma["std"])]
    ]
    blocks: list[Block] = [
        Table(
            ["Error", "On μ", "Share of μ's variance", "On σ"],
            rows,
            "The error budget. More observations shrink only the statistical error.",
        )
    ]
    if controls := metrics.get("controls"):
        areas = [controls] if controls["area"] else []
        enough = controls["area_to_match_statistical"]
        now = f"cover {controls['area']:.3g} deg²" if areas else "were not given"
        blocks.append(
            Table(
                ["Area of control fields (deg²)", "Their error on μ"],
                [[f"{a['area']:.4g}", f"{a['error']:.2g}"] for a in areas + controls["forecast"]],
                f"The control fields {now}. With {enough:.3g} deg², their error would equal the "
                "statistical one.",
            )
        )
    return blocks


def _by_method(populations: Mapping[str, Population], cells: Callable, caption: str) -> Table:
    rows = [{"Method": method} | cells(own.metrics) for method, own in populations.items()]
    return Table(list(rows[0]), [list(row.values()) for row in rows], caption)


def _results(truth: Truth, metrics: Mapping[str, Any]) -> dict[str, Any]:
    mu, sigma = metrics["mu"], metrics["sigma"]
    row = {
        "μ": _estimate(mu),
        "95% interval of μ": _interval(mu),
        "σ": _scatter(sigma),
        "95% interval of σ": _interval(sigma),
    }
    if truth:
        row["Bias on μ"] = _rounded(mu["median"] - truth[0], mu)
    if h0 := metrics.get("h0"):
        row["H0 error from μ"] = f"{h0['error_from_mean']:.2%}"
        row["H0 error from σ"] = f"{h0['error_from_scatter']:.2%}"
        if truth:
            row["H0 bias, Eq. 13"] = f"{h0_bias(mu['median'], truth[0]):+.3%}"
    return row


def _inputs(metrics: Mapping[str, Any]) -> dict[str, Any]:
    counts, errors = metrics["observations"], metrics.get("errors", {})
    return {
        "Family": metrics["family"]
        + (f", ξ = {_estimate(metrics['xi'])}" if "xi" in metrics else ""),
        "Calibration": metrics["calibration_verdict"] or "unknown",
        "Used": counts["used"],
        "Flagged, kept": counts["flagged_kept"],
        "Left out": counts["without_estimate"] + counts["flagged_dropped"],
        "Integral": metrics["method"],
        "Divided by": metrics["divided_by"],
        "Widening": f"{errors.get('widening', 1):.2f}",
    }


def _rounded(value: float, summary: Mapping[str, Any]) -> str:
    """To two significant figures of the standard deviation."""
    return f"{value:.{max(0, 1 - int(np.floor(np.log10(summary['std']))))}f}"


def _estimate(summary: Mapping[str, Any]) -> str:
    return f"{_rounded(summary['median'], summary)} ± {_rounded(summary['std'], summary)}"


def _interval(summary: Mapping[str, Any]) -> str:
    return f"{_rounded(summary['p2_5'], summary)} to {_rounded(summary['p97_5'], summary)}"
