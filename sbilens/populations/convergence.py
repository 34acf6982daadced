"""Which convergence some posteriors are of, and between which redshifts."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from sbilens.data.posterior_fields import REDSHIFTS
from sbilens.data.posteriors import Posteriors

REDSHIFT_TOLERANCE = 0.1
"""Of a redshift. At z = 1 this much changes the scatter of κ by about a tenth."""

MEANINGS = {
    "kappa_ext": "the external convergence of Park et al. (2022), Eq. 8",
    "kappa_s": "the convergence from the observer to the source",
    "kappa_d": "the convergence from the observer to the lens",
    "kappa_ds": "the convergence from the lens to the source",
}

LEFT_OUT = {
    "lens": "The fields are centred on lenses: κ leaves out the lens's own halo if it is a central "
    "galaxy, and keeps the host of a satellite.",
    "random": "The fields are taken to point at random, with no lens in them: κ leaves out no "
    "halo, and counts the group of a real lens as structure on the sightline.",
}
"""By what the fields are centred on."""

OUT_OF_RANGE = "κ may lie outside the model's range"
"""The flag of a field that may be in a cluster's core."""

_MOST_GROUPS = 6


def is_kappa(parameter: str) -> bool:
    """Whether a name is `kappa` or `kappa_ext`, in any case, in Greek or in LaTeX."""
    return _plain(parameter) in ("kappa", "kappaext")


def kappa_label(posteriors: Posteriors, parameter: str) -> str | None:
    """Which convergence this is, where the model or the parameter's name says."""
    named = "kappa_ext" if _plain(parameter) == "kappaext" else None
    return posteriors.config.label or named


def out_of_range(posteriors: Posteriors) -> np.ndarray:
    """The mask (N,) of lenses that H0 must do without.

    They are chosen by their catalogs alone, so the posteriors of the others still hold.
    """
    return np.array([OUT_OF_RANGE in flag for flag in posteriors.flags], bool)


def redshifts(posteriors: Posteriors) -> dict[str, np.ndarray]:
    """`z_lens` and `z_source`, each (N,), unless it is known for no row."""
    found = {}
    for name in REDSHIFTS:
        values = posteriors.context.get(name, posteriors.config[name])
        if values is not None and np.isfinite(values).any():
            found[name] = np.broadcast_to(np.asarray(values, float), len(posteriors))
    return found


def redshift_ranges(posteriors: Posteriors, rows: np.ndarray) -> dict[str, dict[str, float]]:
    """The `min`, `median` and `max` of each redshift, over the rows of a mask."""
    known = {name: z[rows & np.isfinite(z)] for name, z in redshifts(posteriors).items()}
    return {
        name: {"min": float(z.min()), "median": float(np.median(z)), "max": float(z.max())}
        for name, z in known.items()
        if len(z)
    }


def are_mixed(ranges: Mapping[str, Mapping[str, float]]) -> bool:
    return any(z["max"] - z["min"] > REDSHIFT_TOLERANCE for z in ranges.values())


def redshift_groups(posteriors: Posteriors, rows: np.ndarray, smallest: int) -> np.ndarray:
    """Which range of redshift each row of a mask is in: a few, of about `smallest` rows or more."""
    count = min(_MOST_GROUPS, rows.sum() // smallest)
    for name in ("z_source", "z_lens"):
        z = redshifts(posteriors).get(name, np.zeros(len(rows)))[rows]
        if count > 1 and np.ptp(z) > REDSHIFT_TOLERANCE:
            # Rows that share a redshift share their mid-rank, and so stay together.
            ranks = sum(np.searchsorted(np.sort(z), z, side) for side in ("left", "right"))
            groups = np.unique(ranks * count // (2 * len(z)), return_inverse=True)[1]
            if np.bincount(groups).min() >= smallest / 2:
                return groups
    return np.zeros(rows.sum(), int)


def check_redshifts(
    lens: str, own: Mapping[str, float], ranges: Mapping[str, Mapping[str, float]]
) -> None:
    """Refuse a lens whose redshifts lie outside those that a κ was inferred for."""
    for name in sorted(set(own) & set(ranges)):
        low, high = ranges[name]["min"], ranges[name]["max"]
        if max(low - own[name], own[name] - high) > REDSHIFT_TOLERANCE + 1e-6:
            raise ValueError(
                f"{lens} has {name} = {own[name]:.3g}, but this κ was inferred for "
                f"{_span(name, ranges[name])}. Infer κ at the lens's own redshifts."
            )


def describe_kappa(
    label: str | None, ranges: Mapping[str, Mapping[str, Any]], centred_on: str | None = None
) -> str:
    """Which κ this is, at which redshifts, and what it leaves out."""
    which = f"{label}, {MEANINGS[label]}," if label in MEANINGS else label
    spans = " and ".join(_span(name, z) for name, z in ranges.items())
    said = f"κ is {which or 'of unstated definition,'} for {spans or 'unstated redshifts'}."
    return f"{said} {LEFT_OUT[centred_on]}" if centred_on else said


def _span(name: str, z: Mapping[str, float]) -> str:
    if z["max"] - z["min"] < 0.005:
        return f"{name} = {z['median']:.4g}"
    return f"{name} from {z['min']:.3g} to {z['max']:.3g} (median {z['median']:.3g})"


def _plain(name: str) -> str:
    return re.sub(r"\\(mathrm|rm|text)|[\W_]", "", name.lower().replace("κ", "kappa"))
