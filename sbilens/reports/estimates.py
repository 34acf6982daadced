"""The table of estimates that `infer` writes beside its posteriors."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from sbilens.data.posteriors import Posteriors
from sbilens.populations.convergence import redshifts
from sbilens.runtime import files, large
from sbilens.runtime.ownership import ESTIMATES_MARK, check_ours

STATISTICS = ("median", "p16", "p84", "std")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
ECSV_MARK = r"\A# %ECSV(?s:.*)ORIGIN: sbilens"
IN_ASCII = str.maketrans({"″": " arcsec", "σ": " sigma", "×": "x", "°": " deg", "“": "", "”": ""})


def is_reweighted(posteriors: Posteriors) -> bool:
    """The training prior on κ is artificial, and must not reach H0 once per real lens."""
    natural = posteriors.natural_samples is not None or posteriors.row_natural_density is not None
    return posteriors.config.observed and natural


def summarise(posteriors: Posteriors) -> dict[str, np.ndarray]:
    """Columns of N estimates, whose intervals include the shared errors.

    Those of an observed field are under the sky's natural κ.
    """
    if is_reweighted(posteriors):
        from sbilens.populations.reweighting import reweighted_summary

        found = reweighted_summary(posteriors)
        table = np.array([found[statistic] for statistic in STATISTICS])[..., None]
    else:
        errors = [posteriors.shared_errors[name] for name in posteriors.missing_errors]
        table = _summary(posteriors.samples, np.linalg.norm(errors, axis=0) if errors else None)
    tables = dict(zip(posteriors.parameters, np.moveaxis(table, 2, 0), strict=True))
    for name, draws in posteriors.quantities.items():
        tables[name] = _summary(draws[..., None])[..., 0]
    columns: dict[str, np.ndarray] = {}
    for name, rows in tables.items():
        columns |= {f"{name}_{own}": row for own, row in zip(STATISTICS, rows, strict=True)}
        for part in (f"{name}_aleatoric", f"{name}_epistemic"):
            if part in posteriors.conditions:
                columns[part] = posteriors.conditions[part]
    return columns


def _summary(samples: np.ndarray, shared: np.ndarray | None = None) -> np.ndarray:
    """STATISTICS (4, N, D) of draws (N, S, D), widened by errors (N, D)."""
    size, parts = samples.shape[1], []
    places = np.rint(np.array([0.5, 0.16, 0.84]) * (size - 1)).astype(int)
    noise = np.random.default_rng(0).permutation(ndtri((np.arange(size) + 0.5) / size))
    for rows in large.in_turn(samples):
        draws = samples[rows].swapaxes(1, 2).copy()
        std = draws.std(axis=2, dtype=float)  # squares of magnifications can overflow float32
        if shared is not None:
            draws, std = draws + shared[rows, :, None] * noise, np.hypot(std, shared[rows])
        draws.sort(axis=2)
        parts.append(np.array([*np.moveaxis(draws[..., places], 2, 0), std]))
    return np.concatenate(parts, axis=1)


def check_table_path(path: Path) -> None:
    """Refuse a path that holds anything but an earlier table, such as the user's own catalog."""
    check_ours(path, ESTIMATES_MARK, "a table of estimates")


def table_columns(
    posteriors: Posteriors, columns: dict[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], dict[str, Sequence[str]]]:
    """Numbers and texts: `columns`, the conditions that `config.table_columns` names, and flags."""
    count, conditions = len(posteriors), {**posteriors.conditions, **posteriors.context}
    wanted = posteriors.config.table_columns
    numbers = columns | {name: conditions[name] for name in wanted if name in conditions}
    texts: dict[str, Sequence[str]] = {
        name: [words[int(k)] for k in conditions[name]]
        for name, words in posteriors.config.categories.items()
    }
    if label := posteriors.config.label:
        numbers |= redshifts(posteriors)
        prior = "natural" if is_reweighted(posteriors) else "training"
        texts |= {"label": [label] * count, "prior": [prior] * count}
        if centred_on := posteriors.config.centred_on:
            texts["centred_on"] = [centred_on] * count
    if marked := [name for name in posteriors.parameters if f"{name}_prior_only" in conditions]:
        texts["prior_only"] = [
            " ".join(name for name in marked if conditions[f"{name}_prior_only"][row] == 1)
            for row in range(count)
        ]
    return numbers, texts | {"flag": posteriors.flags}


def write_table(path: Path, posteriors: Posteriors, columns: dict[str, np.ndarray]) -> None:
    write_columns(path, posteriors.names, *table_columns(posteriors, columns))


def write_columns(
    path: Path,
    names: Sequence[str],
    numbers: Mapping[str, Iterable[float]],
    texts: Mapping[str, Sequence[str]],
) -> None:
    """A CSV with a row for each name, in which NaN is blank."""
    cells = [
        map(_as_text, names),
        *map(_number_cells, numbers, numbers.values()),
        *(map(_as_text, values) for values in texts.values()),
    ]
    with files.atomic_path(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, ["name", *numbers, *texts]))
        writer.writerows(zip(*cells, strict=True))


def write_ecsv(path: Path, posteriors: Posteriors, columns: dict[str, np.ndarray]) -> None:
    """The same table with its units. Flags are put in ASCII, which is all that FITS can hold."""
    from astropy.table import Column, Table

    config, (numbers, texts) = posteriors.config, table_columns(posteriors, columns)
    flags = (" ".join(flag.translate(IN_ASCII).split()) for flag in posteriors.flags)
    texts["flag"] = [flag.encode("ascii", "replace").decode() for flag in flags]
    units = (config.units.get(re.sub(f"_({'|'.join(STATISTICS)})$", "", n)) for n in numbers)
    header = [
        Column(name="name", dtype=str),
        *(Column(name=n, dtype=float, unit=unit) for n, unit in zip(numbers, units, strict=True)),
        *(Column(name=name, dtype=str) for name in texts),
    ]
    cells = [posteriors.names, *map(_number_cells, numbers, numbers.values()), *texts.values()]
    with path.open("w", encoding="utf-8", newline="") as file:
        # astropy writes only the header, as it would hold every cell of a survey in memory.
        meta = {"ORIGIN": "sbilens"} | config.cosmology
        Table(header, meta=meta).write(file, format="ascii.ecsv", delimiter=",")
        plain = csv.writer(file, lineterminator="\n")
        quoted = csv.writer(file, "unix")  # for a name that would pass for a comment
        for row in zip(*cells, strict=True):
            (quoted if row[0].lstrip().startswith("#") else plain).writerow(row)


def _number_cells(name: str, values: Iterable[float]) -> Iterator[str]:
    style = ".8f" if name.rpartition("_")[2] in ("ra", "dec") else ".6g"
    return ("" if math.isnan(x) else format(x, style) for x in values)


def _as_text(cell: str) -> str:
    """A spreadsheet would otherwise run a name such as `=A1` as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
