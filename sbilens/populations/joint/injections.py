"""Simulated objects, each marked as found or not by the search that found the real ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.data.posterior_fields import numbers, texts
from sbilens.populations.joint.selection import deciding_columns

InjectionsLike = Path | str | Mapping[str, Any]

FOUND = "found"
_FEWEST, _MOST = 100, 50_000  # of the found ones; and of all, beyond which some are left out


@dataclass(frozen=True)
class Injections:
    """`columns` (M,) by name are those that decide whether an object is `found` (M,)."""

    columns: dict[str, np.ndarray]
    found: np.ndarray

    @classmethod
    def read(
        cls, given: InjectionsLike, parameters: Sequence[str], trend: str | None
    ) -> "Injections":
        """From a table, an .npz or a dict: `found`, and a column for any parameter or the trend."""
        source = "`selection`" if isinstance(given, Mapping) else str(given)
        wanted = [*parameters, *filter(None, [trend])]
        columns = _columns(given, parameters, [FOUND, *wanted])
        if FOUND not in columns or not columns.keys() & set(parameters):
            raise ValueError(
                f"{source}: needs a column `{FOUND}`, of 1 or 0, and the true values of at least "
                f"one of: {', '.join(parameters)}."
            )
        if len({values.shape for values in columns.values()}) > 1 or columns[FOUND].ndim != 1:
            raise ValueError(f"{source}: needs one value of each column for each object.")
        for name, values in columns.items():
            if not np.isfinite(values).all():
                raise ValueError(f"{source}: `{name}` is blank or NaN in some rows. Fill them in.")
        found = columns.pop(FOUND)
        if not np.isin(found, (0, 1)).all() or min(found.sum(), (1 - found).sum()) < _FEWEST:
            raise ValueError(
                f"{source}: `{FOUND}` must be 1 or 0, with {_FEWEST} or more of each. Give all the "
                "simulated objects, and not only those that were found."
            )
        rows = np.random.default_rng(0).permutation(len(found))[:_MOST]
        columns = {name: values[rows] for name, values in columns.items() if np.ptp(values)}
        found = found[rows] == 1
        deciding = deciding_columns(np.column_stack(list(columns.values())), found)
        return cls(
            {n: columns[n] for n, kept in zip(columns, deciding, strict=True) if kept}, found
        )


def _columns(
    given: InjectionsLike, parameters: Sequence[str], wanted: Sequence[str]
) -> dict[str, np.ndarray]:
    """Those of the `wanted` that there are, whatever their letter case."""
    spelt = {name.casefold(): name for name in wanted} | {name: name for name in wanted}

    def known(names: Sequence[str]) -> dict[str, str]:
        return {
            name: own for name in names if (own := spelt.get(name) or spelt.get(name.casefold()))
        }

    if not isinstance(given, Mapping) and Path(given).suffix.lower() != ".npz":
        from sbilens.simulators.tables import cells, table  # astropy is slow to import

        path = Path(given)
        read = table.open_table(path, lambda names: FOUND in known(names).values(), wanted=FOUND)
        return {own: cells.numbers(read.column(n), path) for n, own in known(read.names).items()}
    arrays = dict(given if isinstance(given, Mapping) else np.load(given, allow_pickle=False))
    if "theta" in arrays and "theta" not in parameters:  # as in a training set
        theta, names = (
            numbers("truth", arrays["theta"]),
            texts(arrays.get("parameters", parameters)),
        )
        if theta.shape[1:] != (len(names),):
            raise ValueError(f"`selection`: `theta` needs a column for each of {', '.join(names)}.")
        arrays |= dict(zip(names, theta.T, strict=True))
    return {own: numbers(FOUND, arrays[name]) for name, own in known(list(arrays)).items()}
