"""Posteriors as other libraries hold and draw them."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.reports import estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


def data_frame(posteriors: Posteriors) -> "DataFrame":
    import pandas

    numbers, texts = estimates.table_columns(posteriors, estimates.summarise(posteriors))
    return pandas.DataFrame(numbers | texts, pandas.Index(posteriors.names, name="name"))


def inference_data(posteriors: Posteriors) -> Any:
    """In the layout that `Posteriors.read` takes back."""
    import arviz
    import xarray

    def group(array: np.ndarray, dimensions: tuple[str, ...], suffix: str = "") -> xarray.Dataset:
        columns = zip(posteriors.parameters, np.moveaxis(array, -1, 0), strict=True)
        variables = {name + suffix: (dimensions, values) for name, values in columns}
        rows = {"observation": list(posteriors.names)} if "observation" in dimensions else {}
        return xarray.Dataset(variables, rows)

    by_row = ("chain", "draw", "observation")
    groups = {"posterior": group(posteriors.samples.swapaxes(0, 1)[None], by_row)}
    if posteriors.row_prior_samples is not None:
        groups["prior"] = group(posteriors.row_prior_samples.swapaxes(0, 1)[None], by_row)
    elif posteriors.prior_samples is not None:
        groups["prior"] = group(posteriors.prior_samples[None], by_row[:2])
    if posteriors.truth is not None:
        groups["constant_data"] = group(posteriors.truth, by_row[2:], "_true")
    tree = xarray.DataTree.from_dict(groups)
    # From its version 1, ArviZ works on the tree itself.
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def corner_plot(posteriors: Posteriors, row: int | str, **style: Any) -> "Figure":
    import corner

    if isinstance(row, str):
        if row not in posteriors.names:
            raise ValueError(f"row: no observation is named {row!r}.")
        row = posteriors.names.index(row)
    if not posteriors.estimated[row]:
        raise ValueError(f"{posteriors.names[row]}: has no estimate. {posteriors.flags[row]}")
    names = np.array(posteriors.parameters)
    free = np.isin(names, posteriors.config.fixed, invert=True)
    truths = None if posteriors.truth is None else posteriors.truth[row, free]
    defaults = {"labels": names[free].tolist(), "truths": truths, "show_titles": True}
    return corner.corner(np.asarray(posteriors.samples[row])[:, free], **defaults | style)
