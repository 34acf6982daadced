"""Named arrays, from a file or from Python, as the fields of `Posteriors`."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from sbilens.data.chains import equally_weighted
from sbilens.data.description import Description

ARRAYS = (
    "samples",
    "truth",
    "prior_samples",
    "marginal_samples",
    "natural_samples",
    "grid",
    "density",
    "marginal_density",
    "row_prior_samples",
    "row_prior_density",
    "row_natural_density",
)
GROUPS = ("conditions", "context", "shared_errors", "quantities")
TEXTS = ("parameters", "names", "flags")
REDSHIFTS = ("z_lens", "z_source")

_OTHERS = ("weights", "log_weights", "label", *REDSHIFTS, "config", "seed", "format_version")
_KNOWN = (*ARRAYS, *GROUPS, *TEXTS, *_OTHERS)
_SPELLINGS = {"weight": "weights", "log_weight": "log_weights", "logwt": "log_weights"}


def numbers(name: str, values: Any) -> np.ndarray:
    """A float array from an array, a tensor or lists. One parameter may lack its trailing axis."""
    try:
        array = np.asarray(_without_torch(values))
    except ValueError:
        raise ValueError(
            f"`{name}` has rows of different lengths. Give every observation as many draws."
        ) from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"`{name}` holds {array.dtype} values. Give real numbers.")
    if array.dtype not in (np.float32, np.float64):
        array = array.astype(np.float64)
    group = name.partition("/")[0]
    flat = 2 if name in ("samples", "row_prior_samples") else 1
    lacks_axis = array.ndim == flat and group.endswith(("samples", "truth", "shared_errors"))
    return array[..., None] if lacks_axis else array


def texts(values: Any) -> tuple[str, ...]:
    return tuple(
        each.decode() if isinstance(each, bytes) else str(each)
        for each in np.ravel(np.asarray(values, dtype=object))
    )


def fields_from(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `Posteriors`. An array that would go unused is refused."""
    fields = _by_known_name(arrays)
    fields.pop("format_version", None)
    for name in set(TEXTS) & set(fields):
        if name == "flags" and np.asarray(fields[name]).dtype.kind in "biuf":
            fields[name] = np.where(fields[name], "flagged", "")
        fields[name] = texts(fields[name])
    if isinstance(fields["samples"], Mapping):
        fields.setdefault("parameters", tuple(fields["samples"]))
    for name in set(ARRAYS) & set(fields):
        fields[name] = _stacked(name, fields[name], fields.get("parameters", ()))

    weights = _weights(fields)
    if weights is not None and fields.get("quantities"):
        raise ValueError("holds `quantities` and weights. Resample the draws to equal weights.")
    if _has_draws_first(fields):
        fields["samples"] = fields["samples"].swapaxes(0, 1)
        if weights is not None and weights.shape != fields["samples"].shape[:2]:
            weights = weights.T
    if weights is not None and fields["samples"].ndim == 3:
        fields["samples"] = equally_weighted(fields["samples"], weights)

    if "label" in fields:
        fields["config"] = dict(fields.get("config", {}), label=texts(fields.pop("label"))[0])
    for name in set(REDSHIFTS) & set(fields):
        values = numbers(name, fields.pop(name))
        values = np.full(len(fields["samples"]), values.item()) if values.size == 1 else values
        fields["context"] = {**fields.get("context", {}), name: values}
    fields["seed"] = int(np.ravel(fields.get("seed", 0))[0])
    return fields


def known_name(key: str) -> str | None:
    """The field that a key such as `Prior Samples` or `context/depth` belongs to."""
    name = re.sub(r"[\s-]+", "_", str(key).partition("/")[0].strip().lower())
    name = _SPELLINGS.get(name, name)
    return name if name in _KNOWN else None


def check_names(keys: list[str]) -> None:
    names = [known_name(key) for key in keys]
    if "samples" not in names:
        raise ValueError(
            f"has no `samples` array, only {', '.join(map(str, keys[:12])) or 'nothing'}. "
            "Save the draws as `samples`, of shape (observations, draws, parameters)."
        )
    if unknown := [f"`{key}`" for key, name in zip(keys, names, strict=True) if name is None]:
        raise ValueError(
            f"holds {', '.join(unknown[:12])}, which sbilens does not know and so cannot allow "
            f"for. Leave that out, or rename it to one of: {', '.join(_KNOWN[:-3])}."
        )


def _by_known_name(arrays: Mapping[str, Any]) -> dict[str, Any]:
    given = {str(key): values for key, values in arrays.items() if values is not None}
    check_names(list(given))
    fields: dict[str, Any] = {}
    for key, values in given.items():
        name, member = str(known_name(key)), key.partition("/")[2]
        if name in fields and not (member and isinstance(fields[name], dict)):
            raise ValueError(f"holds `{name}` twice, once as `{key}`. Keep one.")
        fields[name] = {**fields.get(name, {}), member: values} if member else values
    for name in (*GROUPS, "config"):
        if not isinstance(fields.get(name, {}), Mapping | Description):
            raise ValueError(f"`{name}` must hold named entries, each saved as `{name}/NAME`.")
    return fields


def _without_torch(values: Any) -> Any:
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        return [_without_torch(each) for each in values]
    if not hasattr(values, "detach"):
        return values
    values = values.detach().cpu()
    return values.float() if values.element_size() < 4 else values  # numpy has no bfloat16


def _stacked(name: str, values: Any, parameters: tuple[str, ...]) -> np.ndarray:
    """One array, also from one for each parameter."""
    if not isinstance(values, Mapping):
        return numbers(name, values)
    if not parameters or set(values) != set(parameters):
        raise ValueError(
            f"`{name}` is given for {', '.join(values)}, but the parameters are "
            f"{', '.join(parameters) or 'not named'}. Give the same names in each."
        )
    columns = [numbers(f"{key} in {name}.", values[key]) for key in parameters]
    if len({column.shape for column in columns}) > 1:
        raise ValueError(f"`{name}` has a different shape for each parameter. Give them one.")
    return np.stack(columns, axis=-1)


def _weights(fields: dict[str, Any]) -> np.ndarray | None:
    given = {
        name: numbers(name, fields.pop(name))
        for name in ("weights", "log_weights")
        if name in fields
    }
    if len(given) > 1:
        raise ValueError("holds both `weights` and `log_weights`. Keep one.")
    for name, values in given.items():
        values = values[..., 0] if values.ndim == 3 and values.shape[2] == 1 else values
        if name == "weights":
            return values
        draws_axis = 0 if _has_draws_first(fields) and len(values) == len(fields["samples"]) else -1
        with np.errstate(invalid="ignore"):
            return np.exp(values - values.max(axis=draws_axis, keepdims=True))
    return None


def _has_draws_first(fields: Mapping[str, Any]) -> bool:
    """Whether the arrays that have one entry per observation show the axes in sbi's order."""
    shape = fields["samples"].shape
    counts = {len(np.atleast_1d(fields[name])) for name in ("truth", "names") if name in fields}
    return len(shape) == 3 and shape[0] != shape[1] and counts == {shape[1]}
