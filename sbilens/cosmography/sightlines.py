"""Each lens's external convergence: from its own field, or else from the prior for such lenses."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.special import ndtr

from sbilens.data.posteriors import Posteriors
from sbilens.populations import convergence
from sbilens.populations.distributions import Distribution, centres
from sbilens.populations.inference import infer_population
from sbilens.populations.natural import SCORES
from sbilens.populations.reweighting import reweight
from sbilens.populations.screening import UNNAMED, estimated_rows

PRIOR_PATH = Path(__file__).with_name("lens_kappa.json")
"""The built-in `kappa` model's prior, as a table so that reading it needs no torch."""

PRIOR_ERROR = "mean of the prior"
OWN_GROUP = 0.025  # how much too high the κ of a lens is, when it is taken for a random direction

_PRIOR_EDGES = np.linspace(-0.3, 0.7, 401)


@dataclass(frozen=True)
class Sightline:
    """One lens's κ, and by name how far each error that lenses share moves it at +1σ."""

    kappa: Distribution
    origin: str
    shifts: dict[str, float] = field(default_factory=dict)


def prior_quantiles(z_lens: float, z_source: float) -> tuple[np.ndarray, np.ndarray]:
    """Normal scores, and the κ of lenses at each. Beyond the table's redshifts its edge is used."""
    scores, table = _prior_table()
    least, most = np.transpose([own[[0, -1]] for own in table.grid])
    return scores, table(np.clip([z_lens, z_source], least, most))[0]


def prior_sightline(z_lens: float, z_source: float) -> Sightline:
    """A sample's mean score is as uncertain as `population` takes it to be before any data."""
    scores, kappa = prior_quantiles(z_lens, z_source)
    below = np.interp(_PRIOR_EDGES, kappa, scores)
    found = Distribution.from_cells(_PRIOR_EDGES, np.diff(ndtr(below)))
    rate = found.masses @ (centres(below) * centres(_PRIOR_EDGES))  # of the mean, with the score
    return Sightline(found, "prior", {PRIOR_ERROR: SCORES.students["mu"][1] * rate})


def check_kappa(fields: Posteriors) -> None:
    """Refuse posteriors that are not of the convergence that time delays feel."""
    names = fields.parameters
    if len(names) > 1 or not (names == UNNAMED or convergence.is_kappa(names[0])):
        raise ValueError(f"holds {', '.join(names)}, not κ. Give the .h5 of `sbilens infer kappa`.")
    if (label := convergence.kappa_label(fields, names[0])) not in (None, "kappa_ext"):
        raise ValueError(
            f"holds {label}, but delays depend on kappa_ext. Run `sbilens infer kappa` again, "
            "with each lens's z_lens."
        )
    if len(set(fields.names)) < len(fields):
        raise ValueError("`names` names two lenses alike. Give each its own name.")


def own_sightlines(
    fields: Posteriors, names: Sequence[str]
) -> tuple[dict[str, Sightline], list[str]]:
    """By name, for those that have an estimate, and any warnings.

    Two or more are under the population that they make, and a lone one under the sky's.
    """
    chosen = np.isin(fields.names, names) & estimated_rows(fields, 0)
    if not chosen.any():
        raise ValueError(
            f"`kappa` has no estimate for any of the lenses, such as {names[0]}. Its rows are "
            f"{', '.join(fields.names[:6])}. Give the pointings the same names as the lenses."
        )
    fields, population, warnings = fields.take(chosen), None, list(fields.config.warnings)
    if len(fields) > 1:
        try:
            population = infer_population(fields, parameter=_asked(fields))
        except ValueError as error:
            raise ValueError(f"`kappa`: {error}") from None
        # The population's own scatter does not matter here, only each lens's κ under it.
        warnings = [own for own in population.metrics["warnings"] if not own.startswith("σ ")]
    if lacking := [name for name in names if name not in fields.names]:
        more = f" and {len(lacking) - 10} more" * (len(lacking) > 10)
        warnings.append(f"No estimate for {', '.join(lacking[:10])}{more}, so the prior is used.")
    found, mistaken = reweight(fields, population), {}
    if fields.config.centred_on == "random":
        mistaken = {"lenses taken for random directions": OWN_GROUP}
    sightlines = {
        name: Sightline(
            Distribution.from_cells(found.edges, found.masses[row]),
            "field",
            {error: float(shift[row]) for error, shift in found.shifts.items()} | mistaken,
        )
        for row, name in enumerate(fields.names)
    }
    flags = zip(fields.names, fields.flags, strict=True)
    warnings += [
        f"The field of {name} is flagged, and kept: {flag}" for name, flag in flags if flag
    ]
    return sightlines, [f"κ: {own}" for own in warnings]


def _asked(fields: Posteriors) -> str:
    return "kappa" if fields.parameters == UNNAMED else fields.parameters[0]


@cache
def _prior_table() -> tuple[np.ndarray, RegularGridInterpolator]:
    table = json.loads(PRIOR_PATH.read_text(encoding="utf-8"))
    nodes = table["z_lens"], table["z_source"]
    return np.array(table["scores"]), RegularGridInterpolator(nodes, np.array(table["kappa"]))
