"""The report of `h0`: the result, its budget, and each lens beside the others."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sbilens.calibration.panels import colour
from sbilens.cosmography.inference import H0Result
from sbilens.populations.distributions import centres
from sbilens.reports.estimates import write_columns
from sbilens.reports.page import Block, Plot, Section, Table, Verdict
from sbilens.reports.population_figure import literal
from sbilens.runtime.ownership import check_ours

COLUMNS = (
    *("ddt_median", "ddt_p16", "ddt_p84", "h0_median", "h0_p16", "h0_p84", "tension"),
    *("shift_without", "ratios_chi2", "kappa_mean", "kappa_std", "z_lens", "z_source"),
)
MOST_NAMED = 30  # lenses, in the figure

CAUSES = {
    "delays": ("Delays", "Longer monitoring, or more lenses"),
    "model": ("Lens models", "Deeper images of the hosts; the shared part stays"),
    "slope population": ("Slope population", "More lenses whose hosts give their slope"),
    "kappa": ("κ", "Each lens's own field, with more control fields"),
    "disagreement": ("Disagreement", "Finding what is wrong with the lenses that stand out"),
    "mass sheet": ("Internal mass sheet", "Stellar kinematics"),
}
BLINDED = (
    "Blinded: every H0 here is multiplied by a secret factor, and every distance divided by it. "
    "Fractional errors and tensions are the true ones. Run it again without --blind to see them."
)
SHEET = (
    "Imaging cannot measure an internal mass sheet, λ, and H0 is λ times what a power law gives. "
    "The headline takes λ = {median:g} with an error of {std:.0%}, shared by all lenses. The "
    "power-law figure takes every lens to be exactly a power law."
)
SLOPES = (
    "The slopes are fitted with H0, as a Gaussian population with a mean of {mu[median]:.3f} ± "
    "{mu[std]:.3f} and a scatter of {sigma[median]:.3f} ± {sigma[std]:.3f}, before the model's "
    "shared errors. The prior on that mean was {mean_prior[mean]:.2f} ± {mean_prior[std]:.2f}."
)
COUNTS = (
    "Lenses whose image measures their slope: {slope_measured} of {used}. Lenses with a κ from "
    "their own field: {own_kappa}; any others have the prior for lenses at their redshifts."
)
AGREEMENT = (
    "The lenses agree with χ² = {chi2:.1f} for {degrees_of_freedom} degrees of freedom "
    "(p = {p_value:.2g}). The farthest from the rest is {worst}, at {worst_tension:+.1f}σ."
)
LENSES = (
    "D is the model's own time-delay distance in Mpc, before κ. H0 is for a power law, with the "
    "lens's κ and the others' population of slopes. The tension is against the other lenses, and "
    "the last column is how far H0 moves if this one is left out. Images are numbered in order of "
    "arrival."
)


def finding(metrics: Mapping[str, Any]) -> str:
    """The result in one sentence."""
    count, blinded = metrics["lenses"]["used"], " (blinded)" * metrics["blinded"]
    return (
        f"From {count:,} lens{'es' * (count > 1)}, H0{blinded} = {_estimate(metrics['h0'])} "
        f"km/s/Mpc, or {_estimate(metrics['h0_power_law'])} if lenses are exact power laws."
    )


def check_table_path(path: Path) -> None:
    check_ours(path, rf"\Aname,{','.join(COLUMNS[:4])},.*,flag\r?\n", "a table of distances")


def write_lenses(path: Path, result: H0Result, names: Sequence[str]) -> None:
    """A row for each name, which is blank where the lens gave nothing."""
    rows, used = [result.lenses.get(name, {}) for name in names], _described(result)
    numbers = {column: [row.get(column, np.nan) for row in rows] for column in COLUMNS}
    texts = {
        column: [used[name][column] if name in used else "" for name in names]
        for column in ("images", "slope_from", "kappa_from")
    }
    flags = dict.fromkeys(result.metrics["lenses"]["discrepant"], "kept, but far from the others")
    flags |= {name: f"left out: {why}" for name, why in result.sample.left_out.items()}
    texts["flag"] = [flags.get(name, "") for name in names]
    write_columns(path, names, numbers, texts)


def h0_sections(result: H0Result) -> list[Section]:
    metrics = result.metrics
    rows = [
        [label, _estimate(own), f"{own['p2_5']:.1f} to {own['p97_5']:.1f}"]
        for label, own in (("Every error", metrics["h0"]), ("Power law", metrics["h0_power_law"]))
    ]
    caption = f"In km/s/Mpc, for flat ΛCDM with Ωm = {metrics['omega_m']:g}."
    opening: list[Block] = [
        _verdict(metrics),
        *[BLINDED] * metrics["blinded"],
        Table(["H0", "Median and 68%", "95% interval"], rows, caption),
        SHEET.format(**metrics["mass_sheet"]),
        Plot("h0", _figure(result), "Above: H0. Below: each lens's own, with its 68% interval."),
    ]
    return [
        Section("Result", opening),
        Section("Errors", _budget(metrics)),
        Section("Lenses", _lenses(result)),
    ]


def _verdict(metrics: Mapping[str, Any]) -> Verdict:
    found, details = finding(metrics), metrics["warnings"]
    if metrics["calibration_verdict"] == "fail":
        return Verdict("fail", f"{found} Do not use it.", details)
    if details:
        return Verdict("caution", f"{found} Read these before quoting it.", details)
    return Verdict("pass" if metrics["calibration_verdict"] == "pass" else "unchecked", found)


def _budget(metrics: Mapping[str, Any]) -> list[Block]:
    budget = metrics["budget"]
    total = sum(own**2 for own in budget.values())
    rows = [
        [CAUSES[name][0], f"{own:.1%}", f"{own**2 / total:.0%}", CAUSES[name][1]]
        for name, own in budget.items()
    ]
    return [
        Table(
            ["Error", "On H0", "Share of the variance", "What would shrink it"],
            [*rows, ["Total", f"{total**0.5:.1%}", "100%", ""]],
            "The error budget, at 1σ.",
        ),
        Table(
            ["Shared error", "On H0"],
            [[name, f"{own:.2%}"] for name, own in metrics["shared_errors"].items()],
            folded="The errors within those that all lenses share",
        ),
        SLOPES.format(**metrics["slope"]),
        COUNTS.format(**metrics["lenses"]),
    ]


def _lenses(result: H0Result) -> list[Block]:
    metrics, rows = result.metrics, []
    for name, words in _described(result).items():
        own = dict.fromkeys(COLUMNS, np.nan) | result.lenses[name]
        cells = {
            "Lens": name,
            "Images": words["images"],
            "D": _estimate(own, "ddt_", digits=0),
            "χ² of ratios": _number(own["ratios_chi2"], ".1f"),
            "Slope from": words["slope_from"],
            "κ": f"{own['kappa_mean']:.3f} ± {own['kappa_std']:.3f} ({words['kappa_from']})",
            "H0": _estimate(own, "h0_"),
            "Tension (σ)": _number(own["tension"], "+.1f"),
            "Without it": _number(own["shift_without"], "+.1%"),
        }
        rows.append(cells)
    blocks: list[Block] = [AGREEMENT.format(**own) for own in [metrics["agreement"]] if own]
    blocks.append(Table(list(rows[0]), [list(row.values()) for row in rows], LENSES, sortable=True))
    if left_out := metrics["lenses"]["left_out"]:
        blocks.append(Table(["Left out", "Why"], list(left_out.items())))
    return blocks


def _described(result: H0Result) -> dict[str, dict[str, str]]:
    return {
        own.lens.name: {
            "images": own.lens.images,
            "slope_from": "image" if own.slope_measured else "population",
            "kappa_from": own.sightline.origin,
        }
        for own in result.results
    }


def _figure(result: H0Result) -> Figure:
    names = [own.lens.name for own in result.results]
    names.sort(key=lambda name: result.lenses[name]["h0_median"])
    low, median, high = (
        np.array([result.lenses[name][f"h0_{level}"] for name in names])
        for level in ("p16", "median", "p84")
    )
    height = 0.6 + 0.2 * min(len(names), MOST_NAMED)
    figure = Figure(figsize=(7.5, 2.8 + height), layout="constrained")
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=[2.2, height])
    curves = {"Every error": result.h0, "Power law": result.power_law}
    for index, (label, own) in enumerate(curves.items()):
        edges = np.exp(own.edges)
        top.plot(centres(edges), own.masses / np.diff(edges), color=colour(index), label=label)
    top.set(ylabel="Posterior", yticks=[], ylim=(0, None))
    top.legend(frameon=False)

    whole, plain = result.metrics["h0"], result.metrics["h0_power_law"]
    rows, named = np.arange(len(names)), len(names) <= MOST_NAMED
    bottom.axvspan(plain["p16"], plain["p84"], color=colour(1), alpha=0.2, linewidth=0)
    bottom.hlines(rows, low, high, color="0.3", linewidth=1.2 if named else 0.5)
    bottom.plot(median, rows, "o", color="0.2", markersize=4 if named else 1.5)
    bottom.set_yticks(rows if named else [], [literal(name[:30]) for name in names] * named)
    ends = min(whole["p2_5"], low.min()), max(whole["p97_5"], high.max())
    bottom.set(
        xlabel="H0 (km/s/Mpc)" + ", blinded" * result.metrics["blinded"],
        xlim=(0.92 * ends[0], 1.08 * ends[1]),
        ylim=(-0.7, len(names) - 0.3),
    )
    return figure


def _estimate(levels: Mapping[str, float], prefix: str = "", digits: int = 1) -> str:
    low, median, high = (levels[prefix + level] for level in ("p16", "median", "p84"))
    return f"{median:.{digits}f} +{high - median:.{digits}f} −{median - low:.{digits}f}"


def _number(value: float, form: str) -> str:
    return "" if np.isnan(value) else format(value, form)
