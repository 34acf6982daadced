"""Posteriors in ArviZ's layout, where every axis has a name."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray

DRAWS = ("chain", "draw")


def read_arviz(path: Path) -> dict[str, Any]:
    """What `Posteriors.from_arrays` takes, from a netCDF file."""
    import xarray

    with xarray.open_datatree(path, engine="h5netcdf", phony_dims="sort") as tree:
        return _arrays({name: node.to_dataset() for name, node in tree.children.items()})


def _arrays(groups: dict[str, "xarray.Dataset"]) -> dict[str, Any]:
    posterior = groups["posterior"]
    rows, names = _row_dimension(posterior), [str(name) for name in posterior.data_vars]
    for name in groups.get("sample_stats", ()):
        if "weight" in str(name).lower():
            raise ValueError(
                f"`sample_stats/{name}` weights the draws. Resample them, or save an .npz with "
                "`samples` and `weights`."
            )

    def by_row(variable: "xarray.DataArray", where: str) -> np.ndarray:
        """Its rows in the posterior's order, if it has any, and then its chains end to end."""
        own = [dimension for dimension in variable.dims if dimension not in DRAWS]
        if own and own != rows:
            raise ValueError(f"`{where}` lies along {own}, and the posterior along {rows}.")
        if own and own[0] in variable.indexes and own[0] in posterior.indexes:
            wanted, held = posterior.indexes[own[0]], variable.indexes[own[0]]
            if not held.equals(wanted):
                if not (held.is_unique and wanted.isin(held).all()):
                    raise ValueError(f"`{where}` does not have each `{own[0]}` exactly once.")
                variable = variable.sel({own[0]: wanted})
        values = variable.transpose(*own, *DRAWS, missing_dims="ignore").to_numpy()
        return values.reshape(*values.shape[: len(own)], -1)

    def group(title: str, suffix: str = "") -> dict[str, np.ndarray]:
        held: Any = groups.get(title, {})
        if not all(name + suffix in held for name in names):
            return {}
        return {name: by_row(held[name + suffix], f"{title}/{name}{suffix}") for name in names}

    truth = group("constant_data", "_true")
    return {
        "samples": {name: np.atleast_2d(draws) for name, draws in group("posterior").items()},
        "prior_samples": group("prior") or None,
        "truth": {name: values.ravel() for name, values in truth.items()} or None,
        "names": posterior[rows[0]].to_numpy() if rows and rows[0] in posterior.coords else None,
    }


def _row_dimension(posterior: "xarray.Dataset") -> list[str]:
    """The name of the axis of observations, or nothing if there is one observation."""
    layouts = {frozenset(map(str, variable.dims)) for variable in posterior.data_vars.values()}
    if len(layouts) == 1 and "draw" in (layout := layouts.pop()) and len(layout - {*DRAWS}) < 2:
        return list(layout - {*DRAWS})
    found = ", ".join(f"`{name}` {own.dims}" for name, own in posterior.data_vars.items())
    raise ValueError(
        f"`posterior` holds {found or 'nothing'}. Give each parameter the dimensions chain, draw "
        "and one of observations, from fits that share no parameter."
    )
