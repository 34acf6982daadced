"""The sections of a calibration report, for one run or several side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sbilens.calibration.checks import with_error
from sbilens.populations.convergence import describe_kappa
from sbilens.reports.assessment import Assessment
from sbilens.reports.page import Block, Plot, Section, Table, Verdict

Runs = Mapping[str, Assessment]
Column = Callable[[Mapping[str, Any]], str]

MOST_EXAMPLES = 2
CORNER_PARAMETERS = 8


def calibration_sections(runs: Runs, *, prefix: str = "") -> list[Section]:
    """Verdicts, tables and figures. `prefix` starts each section title and figure name."""
    # Imported here, since `assess` alone should not wait for matplotlib.
    from sbilens.calibration import accuracy_plots, rank_plots

    judgements = {name: run.judgement for name, run in runs.items()}
    recovery = [
        [scores["recovery"] for scores in run.metrics["parameters"].values()]
        for run in runs.values()
    ]
    calibration: list[Block] = [
        _table(runs, CALIBRATION_COLUMNS, CALIBRATION_CAPTION),
        Plot("coverage", rank_plots.coverage_curves(judgements), COVERAGE_CAPTION),
    ]
    if any(run.bins for run in judgements.values()):
        calibration.append(
            Plot("binned", rank_plots.binned_calibration(judgements), BINNED_CAPTION)
        )
    ranks: list[Block] = [
        _table(runs, RANK_COLUMNS, RANK_CAPTION),
        Plot("rank_histograms", rank_plots.rank_histograms(judgements), HISTOGRAM_CAPTION),
        Plot("rank_ecdf_differences", rank_plots.rank_ecdf_differences(judgements), ECDF_CAPTION),
        Plot("rank_cdfs", rank_plots.rank_cdfs(judgements), "Rank CDFs, with the same band."),
    ]
    accuracy: list[Block] = [
        _table(runs, ACCURACY_COLUMNS, ACCURACY_CAPTION),
        Plot(
            "predictions", accuracy_plots.truth_against_prediction(judgements), PREDICTION_CAPTION
        ),
        Plot("recovery", accuracy_plots.binned_recovery(judgements, recovery), RECOVERY_CAPTION),
    ]
    accuracy += _corners(runs)
    parts = {
        "Verdict": _verdicts(runs),
        "Calibration": calibration,
        "Ranks": ranks,
        "Accuracy": accuracy,
    }
    return [_section(title, blocks, prefix) for title, blocks in parts.items()]


def _corners(runs: Runs) -> list[Plot]:
    """The first observation's posterior. Many parameters are shared among several plots."""
    from sbilens.calibration.accuracy_plots import corner

    plots: list[Plot] = []
    for group in _same_example(runs)[:MOST_EXAMPLES]:
        first = runs[group[0]]
        names = np.array(first.judgement.names)
        caption = (
            f"The posterior of the first observation ({first.example_name}), with the truth in "
            "black. Any contours hold 68% and 95% of the draws."
        )
        for part in np.array_split(np.arange(len(names)), -(-len(names) // CORNER_PARAMETERS)):
            figure = corner(
                {list(runs).index(name): runs[name].example[:, part] for name in group},
                group if len(runs) > 1 else (),
                first.judgement.truth[0, part],
                names[part].tolist(),
            )
            plots.append(Plot(f"corner_{len(plots) + 1}" if plots else "corner", figure, caption))
    return plots


def _section(title: str, blocks: Sequence[Block], prefix: str) -> Section:
    prefix = prefix.strip(" :_-")
    if not prefix:
        return Section(title, blocks)
    renamed = [
        replace(block, name=f"{prefix.lower()}_{block.name}") if isinstance(block, Plot) else block
        for block in blocks
    ]
    return Section(f"{prefix}: {title.lower()}", renamed)


def _verdicts(runs: Runs) -> list[Block]:
    verdicts = [
        Verdict(
            run.verdict,
            f"{name}: " * (len(runs) > 1) + f"{run.judgement.summary} {ADVICE[run.verdict]}",
            [f"{sentence}." for sentence in (*run.faults, *run.metrics["notes"])],
        )
        for name, run in runs.items()
    ]
    sizes = dict.fromkeys(
        f"{run.metrics['observations']:,} observations with {run.metrics['draws']:,} draws each"
        for run in runs.values()
    )
    kinds = dict.fromkeys(
        describe_kappa(run.metrics["label"], run.metrics["redshifts"])
        for run in runs.values()
        if "redshifts" in run.metrics
    )
    return [*verdicts, *kinds, f"Tested on {'; '.join(sizes)}. {VERDICT_NOTE}"]


def _same_example(runs: Runs) -> list[list[str]]:
    """Names of the runs, grouped by the observation that their example shows."""
    groups: dict[tuple[Any, ...], list[str]] = {}
    for name, run in runs.items():
        key = (*run.judgement.names, *run.judgement.truth[0].astype(np.float32))
        groups.setdefault(key, []).append(name)
    return list(groups.values())


def _table(runs: Runs, columns: Mapping[str, Column], caption: str) -> Table:
    """A row per parameter and run, with the runs of one parameter together."""
    names = dict.fromkeys(name for run in runs.values() for name in run.judgement.names)
    several = len(runs) > 1
    rows = [
        [name, *[label] * several, *(cell(scores) for cell in columns.values())]
        for name in names
        for label, run in runs.items()
        if (scores := run.metrics["parameters"].get(name))
    ]
    return Table(["Parameter", *["Run"] * several, *columns], rows, caption)


def _number(key: str, style: str) -> Column:
    def cell(scores: Mapping[str, Any]) -> str:
        value = scores[key]
        return "–" if value is None else format(value, style if abs(value) < 1e4 else ".2g")

    return cell


def _measured(key: str) -> Column:
    return lambda scores: with_error(scores[key], scores[f"{key}_error"])


def _classifier(key: str) -> Column:
    def cell(scores: Mapping[str, Any]) -> str:
        low, high = scores[f"{key}_null"]
        return "–" if low is None else f"{scores[key]:.3f} ({low:.3f} to {high:.3f})"

    return cell


CALIBRATION_COLUMNS = {
    "Bias / σ": _measured("bias"),
    "Width": _measured("width"),
    "68% coverage": _number("coverage_68", ".3f"),
    "95% coverage": _number("coverage_95", ".3f"),
    "χ²": _number("chi2", ".2f"),
    "Contraction": _number("contraction", "z.3f"),
}
RANK_COLUMNS = {
    "KS p-value": _number("ks_p", ".2g"),
    "C2ST, ranks": _classifier("c2st_ranks"),
    "C2ST, data-averaged posterior": _classifier("c2st_dap"),
}
ACCURACY_COLUMNS = {
    "R²": _number("r2", "z.3f"),
    "MSE": _number("mse", ".3g"),
    "log p": _number("log_p", "z.2f"),
    "MAE": _number("mae", ".3g"),
    "MAD": _number("mad", ".3g"),
    "Mean log posterior": _number("log_posterior", "z.2f"),
}

ADVICE = {
    "pass": "The error bars can be used on data like these.",
    "uninformative": "They can be used, but add nothing to it.",
    "inconclusive": "Do not rely on the error bars yet.",
    "fail": "Do not quote their error bars.",
}
VERDICT_NOTE = (
    "An exact posterior fails less than 5% of the time, over all tests together. A bias of 0.05σ "
    "or a width error of 3% is tolerated. The verdict holds for data like those tested."
)
CALIBRATION_CAPTION = (
    "Bias is the estimate less the truth, in units of the stated σ. Width is the stated error bar "
    "over the right one. Both are fitted to the ranks. χ² is per observation, and should be near "
    "1. Contraction is 1 − posterior variance / prior variance, and is 0 if nothing was learnt."
)
COVERAGE_CAPTION = (
    "The share of truths inside each central credible interval. A parameter's curve falls below "
    "the diagonal if its error bars are too narrow. An exact posterior's curve stays wholly "
    "inside the grey band 95% of the time."
)
BINNED_CAPTION = (
    "Bias and width in up to four bins, from low to high, of the prediction, of its error bar and "
    "of each observing condition. Faults that cancel over the whole sample show here."
)
RANK_CAPTION = (
    "The statistics of sbi's check_sbc. These p-values are not corrected for the number of tests. "
    "In brackets is the range in which C2ST falls by chance 95% of the time."
)
HISTOGRAM_CAPTION = (
    "Ranks of the truth among the draws. A ∪ means error bars too narrow, a ∩ too wide, and a "
    "slope a bias. Grey holds 99% of an exact posterior's bars, for the smallest run."
)
ECDF_CAPTION = (
    "The ranks' cumulative distribution less a uniform one. An exact posterior's curve stays "
    "wholly inside the grey band 95% of the time (for the smallest run), so one of several may "
    "leave it by chance."
)
ACCURACY_CAPTION = (
    "R² and MSE are of the posterior mean. log p, MAE and MAD are medians over the observations, "
    "for the posterior divided by the prior (Park et al. 2022, Eq. 24 and 28 to 30)."
)
PREDICTION_CAPTION = "Truth against prediction, for up to 300 evenly spaced observations."
RECOVERY_CAPTION = (
    "Recovery in bins of the truth, with the prior divided out: the weighted mean, its standard "
    "error (thick) and the spread (thin), by Eq. 25 to 27 of Park et al. Near the prior's edges "
    "even an exact posterior bends towards the centre."
)
