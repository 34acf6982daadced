"""Reading a parameter's entry in a config: a number, a DISTRIBUTION or a TIE."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .fields import Block, suggestion
from .rules import Banded, Choice, Constant, Derived, Rule, Sampled, affine

Resolver = Callable[[Block], Rule]
"""Finds the parameter that a block's TIE names."""


def read_rule(block: Block, key: str, bands: Sequence[str], resolve: Resolver) -> Rule:
    if not isinstance(block.get(key), dict):
        return Constant(block.number(key))
    entry = block.block(key)
    entry.allow("DISTRIBUTION", "TIE", "SCALE", "OFFSET")
    if "TIE" not in entry:
        distribution = entry.block("DISTRIBUTION")
        entry.allow("DISTRIBUTION")
        return _read_distribution(distribution, bands)
    if "DISTRIBUTION" in entry:
        raise entry.error("DISTRIBUTION", "cannot stand beside TIE; put it under OFFSET or SCALE")
    scale, offset = (
        read_rule(entry, name, bands, resolve) if name in entry else Constant(default)
        for name, default in (("SCALE", 1.0), ("OFFSET", 0.0))
    )
    return affine(resolve(entry), scale, offset)


def uniform(low: float, high: float) -> Rule:
    return Sampled("uniform", (low, high), (low, high))


def _range(block: Block, low: str, high: str) -> Rule:
    block.allow(low, high)
    start, stop = block.number(low), block.number(high)
    if start > stop:
        raise block.error(low, f"{start:g} is above {high} ({stop:g}); swap them")
    return uniform(start, stop)


def _normal(block: Block, width: str) -> Rule:
    block.allow("mean", width)
    mean, sigma = block.number("mean"), block.number(width, 0)
    return Sampled("normal", (mean, sigma), (-np.inf, np.inf)) if sigma else Constant(mean)


def _delta_function(block: Block) -> Rule:
    block.allow("value")
    return Constant(block.number("value"))


def _annulus(block: Block) -> Rule:
    sign = Choice(np.array([-1, 1]), np.ones(2))
    return Derived(np.multiply, (_range(block, "r1", "r2"), sign))


_GENERAL: dict[str, Callable[[Block], Rule]] = {
    "uniform": lambda block: _range(block, "minimum", "maximum"),
    # Rounded, so the end values have half the weight of the others, as in deeplenstronomy.
    "uniform_int": lambda block: Derived(np.rint, (_range(block, "minimum", "maximum"),)),
    "normal": lambda block: _normal(block, "std"),
    "lognormal": lambda block: Derived(np.exp, (_normal(block, "sigma"),)),
    "delta_function": _delta_function,
    "symmetric_uniform_annulus": _annulus,
}


def _read_distribution(block: Block, bands: Sequence[str]) -> Rule:
    block.allow("NAME", "PARAMETERS")
    name, parameters = block.text("NAME"), block.block("PARAMETERS", optional=True)
    if name in _GENERAL:
        return _GENERAL[name](parameters)
    surveys = _survey_conditions()
    if name not in surveys:
        problem = f"{name} is not a distribution; {suggestion(name, [*_GENERAL, *surveys])}"
        raise block.error("NAME", problem)
    parameters.allow(*["coadd_years"] * (name == "lsst_num_exposures"))
    rules: dict[int, Rule] = {}
    for index, band in enumerate(bands):
        entry = surveys[name].get(band, surveys[name].get("*"))
        if entry is None:
            problem = f"{name} has no band '{band}'; change BANDS or give numbers instead"
            raise block.error("NAME", problem)
        if isinstance(entry, dict):
            rules[index] = Choice(np.array(entry["values"]), np.array(entry["weights"]))
        elif "coadd_years" in parameters:  # the table is for the whole ten years
            rules[index] = Constant(parameters.number("coadd_years", 0) * entry // 10)
        else:
            rules[index] = Constant(float(entry))
    return Banded(Constant(0.0), rules, len(bands))


@cache
def _survey_conditions() -> dict[str, dict[str, Any]]:
    """A number or a histogram for each band, or "*" for any other.

    These are the figures that deeplenstronomy (Morgan et al. 2021) took from the surveys' papers.
    """
    return json.loads(Path(__file__).with_name("survey_conditions.json").read_text())
