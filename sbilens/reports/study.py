"""The tables and figures that `sbilens run` adds to those of calibration and population."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sbilens.reports.page import Table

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
    return _table(scores, IMAGE_COLUMNS, f"{where}. Scores are means over the parameters.")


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
    caption = "Table 3 of Park et al. 2022: medians and spreads in bins of the true κ."
    return Table(["κ", "Model", "Sightlines", "log p", "MAE", "MAD"], rows, caption)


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
    figure = Figure(figsize=(6, 3))
    axes = figure.add_axes((0.13, 0.17, 0.84, 0.8), xlabel="Epoch", ylabel="Validation loss (nats)")
    for name, history in histories.items():
        if losses := [epoch["validation_loss"] for epoch in history]:
            axes.plot(np.arange(len(losses)) + 1, losses, marker=".", label=name)
    if axes.lines:
        axes.legend(frameon=False)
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
