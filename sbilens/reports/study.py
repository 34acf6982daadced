"""The tables and figures that `sbilens run` adds to those of calibration and population."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, StrMethodFormatter

from sbilens.calibration.panels import colour
from sbilens.reports.calibration import ADVICE
from sbilens.reports.page import Table, Verdict

Scores = Mapping[str, Mapping[str, Any]]

IMAGE_COLUMNS = {
    "Loss (nats)": ("loss", ".2f"),
    "MSE": ("mse", ".4f"),
    "R²": ("r2", ".3f"),
    "χ²": ("chi2", ".2f"),
    "68% coverage": ("coverage_68", ".3f"),
    "KS p-value": ("ks_p", ".2g"),
    "C2ST, ranks": ("c2st_ranks", ".3f"),
    "C2ST, DAP": ("c2st_dap", ".3f"),
    "Flagged": ("flagged", "d"),
    "Verdict": ("verdict", "s"),
}
SIGHTLINE_COLUMNS = {
    "Mean log posterior": ("log_posterior", ".3f"),
    "log p": ("log_p", ".2f"),
    "MAE": ("mae", ".4f"),
    "MAD": ("mad", ".4f"),
    "Contraction": ("contraction", ".3f"),
    "68% coverage": ("coverage_68", ".3f"),
    "Verdict": ("verdict", "s"),
}


def main_result(kind: str, metrics: Mapping[str, Any]) -> Verdict:
    """How well one kind's main model does, and whether it can be used, from its study's metrics."""
    domain = next(name for name in ("target", "source", "single") if name in metrics)
    own = metrics[domain][metrics["main"]]
    errors = [
        f"{np.sqrt(scores['mse']):.2g} on {name}"
        for name, scores in own["parameters"].items()
        if scores["mse"] is not None
    ]
    tested = f"{own['observations']:,} {'target ' * (domain == 'target')}{kind}"
    return Verdict(
        own["verdict"],
        f"On {tested}, the {metrics['main']} model has an rms error of {', '.join(errors)}. "
        + ADVICE[own["verdict"]],
        [f"{fault}." for fault in own["faults"]] or [own["summary"]],
    )


def _table(scores: Scores, columns: Mapping[str, tuple[str, str]], caption: str) -> Table:
    rows = [
        [
            name,
            *(
                "–" if own.get(key) is None else format(own[key], style)
                for key, style in columns.values()
            ),
        ]
        for name, own in scores.items()
    ]
    return Table(["Model", *columns], rows, caption)


def score_table(scores: Scores, where: str) -> Table:
    caption = (
        f"{where}. A lower loss is better, and the other scores are means over the parameters. A "
        "calibrated model has χ² near 1 and both C2ST near 0.5; DAP is the data-averaged posterior."
    )
    return _table(scores, IMAGE_COLUMNS, caption)


def sightline_table(scores: Scores) -> Table:
    flat = {name: {**own, **own["parameters"]["kappa"]} for name, own in scores.items()}
    caption = "Single sightlines. log p, MAE and MAD are Eq. 28 to 30 of Park et al. 2022."
    return _table(flat, SIGHTLINE_COLUMNS, caption)


def binned_table(scores: Scores) -> Table:
    def cell(own: Mapping[str, Any], key: str, digits: int) -> str:
        spread = own[f"{key}_std"]
        return "–" if spread is None else f"{own[key]:.{digits}f} ± {spread:.{digits}f}"

    bins = [
        (name, own)
        for name, run in scores.items()
        for own in run["parameters"]["kappa"]["recovery"]
    ]
    rows = [
        [
            f"{own['low']:.3f} to {own['high']:.3f}",
            name,
            own["count"],
            cell(own, "log_p", 1),
            cell(own, "mae", 3),
            cell(own, "mad", 3),
        ]
        for name, own in sorted(bins, key=lambda pair: pair[1]["low"])
    ]
    header = ["κ", "Model", "Sightlines", "log p", "MAE", "MAD"]
    caption = "Medians and spreads, as in Table 3 of Park et al. 2022."
    return Table(header, rows, caption, folded="Scores in bins of the true κ")


def population_table(sets: Scores) -> Table:
    header = [
        "Set",
        "True μ",
        "True σ",
        "Method",
        "μ",
        "Bias on μ",
        "μ covered",
        "σ",
        "σ covered",
        "H0 error",
        "H0 bias",
    ]
    rows = []
    for name, own in sets.items():
        for method, found in own["methods"].items():
            row = [name, f"{own['truth']['mu']:.4f}", f"{own['truth']['sigma']:.4f}", method]
            if "refused" in found:
                rows.append([*row, "refused", *"––––––"])
                continue
            mu, sigma, draws = found["mu"], found["sigma"], found["draws"]
            rows.append(
                [
                    *row,
                    f"{mu['median']:.4f} ± {mu['std']:.4f}",
                    f"{mu['bias']:+.4f}",
                    f"{mu['covered']}/{draws}",
                    f"{sigma['median']:.4f} ± {sigma['std']:.4f}",
                    f"{sigma['covered']}/{draws}",
                    f"{found['h0']['error']:.2%}",
                    f"{found['h0']['bias']:+.2%}",
                ]
            )
    caption = (
        "Table 4 of Park et al. 2022, with its Eq. 11 and 13 for H0. Values are means over "
        "a set's draws, and “covered” counts the 95% intervals that hold the truth."
    )
    return Table(header, rows, caption)


def mismatch_table(skies: Scores) -> Table:
    methods = list(next(iter(skies.values()))["methods"])
    rows = [
        [
            name,
            *(
                "refused"
                if "refused" in found
                else f"{found['mu']['bias']:+.4f} ± {found['mu']['std']:.4f}"
                for found in own["methods"].values()
            ),
        ]
        for name, own in skies.items()
    ]
    caption = "The bias on μ in set A, with controls, under another galaxy–halo connection."
    return Table(["Test sky", *methods], rows, caption)


def learning_curves(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> Figure:
    """The best loss so far, which is the one kept, over a faint line of each epoch's own."""
    figure = Figure(figsize=(9, 3.6))
    axes = figure.add_axes(
        (0.09, 0.14, 0.62, 0.82), xlabel="Epoch", ylabel="Validation loss (nats)"
    )
    curves = {
        (number, name): np.array([epoch["validation_loss"] for epoch in history], float)
        for number, (name, history) in enumerate(histories.items())
        if history
    }
    for (number, name), losses in curves.items():
        epochs, marker = np.arange(len(losses)) + 1, "." if len(losses) < 30 else ""
        axes.plot(epochs, np.fmin.accumulate(losses), c=colour(number), marker=marker, label=name)
        # As an artist it takes no part in the limits, so one bad epoch does not flatten the rest.
        axes.add_artist(Line2D(epochs, losses, color=colour(number), alpha=0.3, linewidth=0.7))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if max(map(len, curves.values()), default=0) >= 30:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    if curves:
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def example_images(domains: Mapping[str, np.ndarray], count: int = 8) -> Figure:
    figure = Figure(figsize=(1.2 * count, 1.2 * len(domains)))
    grid = figure.subplots(len(domains), count, squeeze=False)
    figure.subplots_adjust(0.03, 0.01, 1, 0.99, wspace=0.03, hspace=0.03)
    for row, (name, images) in zip(grid, domains.items(), strict=True):
        row[0].set_ylabel(name)
        for axes, image in zip(row, images[:count].sum(axis=1), strict=False):
            axes.imshow(
                np.arcsinh(10 * image / (np.abs(image).max() or 1)), origin="lower", cmap="magma"
            )
            axes.set(xticks=[], yticks=[])
    return figure
