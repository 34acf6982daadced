"""The table of estimates that `infer` writes beside its posteriors."""

import csv
from pathlib import Path

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.runtime import files
from sbilens.runtime.ownership import check_ours

STATISTICS = ("median", "p16", "p84", "std")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def is_reweighted(posteriors: Posteriors) -> bool:
    """The training prior on κ is artificial, and must not reach H0 once per real lens."""
    return bool(posteriors.config.get("observed")) and posteriors.natural_samples is not None


def summarise(posteriors: Posteriors) -> dict[str, np.ndarray]:
    """Columns of N estimates; those of an observed field are under the sky's natural κ."""
    columns: dict[str, np.ndarray] = {}
    for index, name in enumerate(posteriors.parameters):
        if is_reweighted(posteriors):
            from sbilens.populations.reweighting import reweighted_summary

            found = reweighted_summary(posteriors)
        else:
            draws = np.sort(posteriors.samples[..., index], axis=1)
            places = np.rint(np.array([0.5, 0.16, 0.84]) * (draws.shape[1] - 1)).astype(int)
            found = dict(zip(STATISTICS, [*draws[:, places].T, draws.std(axis=1)], strict=True))
        columns |= {f"{name}_{statistic}": found[statistic] for statistic in STATISTICS}
        for part in (f"{name}_aleatoric", f"{name}_epistemic"):
            if part in posteriors.conditions:
                columns[part] = posteriors.conditions[part]
    return columns


def check_table_path(path: Path) -> None:
    """Refuse a path that holds anything but an earlier table, such as the user's own catalog."""
    check_ours(path, r"\Aname,.*_p16,.*,flag\r?\n", "a table of estimates")


def write_table(path: Path, posteriors: Posteriors, columns: dict[str, np.ndarray]) -> None:
    constants = {}
    if label := posteriors.config.get("label"):
        constants = {
            "label": label,
            "prior": "natural" if is_reweighted(posteriors) else "training",
        }
    with files.atomic_path(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, ["name", *columns, *constants, "flag"]))
        for name, flag, *values in zip(
            posteriors.names, posteriors.flags, *columns.values(), strict=True
        ):
            numbers = ["" if np.isnan(value) else f"{value:.6g}" for value in values]
            writer.writerow([_as_text(name), *numbers, *constants.values(), _as_text(flag)])


def _as_text(cell: str) -> str:
    """A spreadsheet would otherwise run a name such as `=A1` as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
