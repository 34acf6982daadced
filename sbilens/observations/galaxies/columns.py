"""Which columns of one catalog file are read, and which of its rows are galaxies."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.table import Column

from sbilens.observations import columns
from sbilens.observations.galaxies import products as known
from sbilens.observations.galaxies.magnitudes import Names, choose_photometry
from sbilens.observations.galaxies.measures import Measure
from sbilens.observations.options import ReadOptions
from sbilens.simulators.tables.cells import numbers, texts
from sbilens.simulators.tables.table import TableFile

logger = logging.getLogger(__name__)


class Selector(NamedTuple):
    """Picks rows: `test` takes the named columns and the file's path."""

    reason: str
    names: tuple[str, ...]
    test: Callable[..., np.ndarray]

    def rows(self, read: Mapping[str, Column], path: Path) -> np.ndarray:
        return self.test(*(read[name] for name in self.names), path)


@dataclass(frozen=True)
class CatalogColumns:
    position: list[str]
    bands: dict[str, list[Measure]]
    left_out: list[Selector]
    modelled: Selector | None
    warnings: list[str]

    @classmethod
    def choose(cls, table: TableFile, options: ReadOptions) -> "CatalogColumns":
        mapping = options.mapping
        bands, prefix, total = choose_photometry(table, mapping, options.zero_point)
        names = Names(table.names)
        stars = _stars(table, names, prefix, mapping)
        repeats = _known(known.NOT_PRIMARY, "not primary", names, prefix)
        dropped = [user_rule(table, rule, "--drop") for rule in options.drop]
        modelled = user_rule(table, options.modelled, "--modelled") if options.modelled else None
        position = columns.position_columns(table, mapping, prefix)
        hints = [name for name in table.names if re.search(known.STAR_HINTS, columns.bare(name))]
        warnings = []
        if hints and not (stars or dropped or "star" in mapping):
            warnings.append(f"stars count as galaxies. If `{hints[0]}` marks them, use --drop.")
        if not total:
            warnings.append(
                "has only aperture magnitudes, which miss part of a galaxy's light and so lower "
                "κ, unless there are controls. Add total ones, such as cModel."
            )
        return cls(position, bands, [*dropped, *repeats, *stars], modelled, warnings)

    def __str__(self) -> str:
        half = len(self.position) // 2
        ra, dec = " ".join(self.position[:half]), " ".join(self.position[half:])
        bands = [f"{band}={' or '.join(map(str, own))}" for band, own in self.bands.items()]
        return ", ".join([f"ra={ra}", f"dec={dec}", *bands])

    def log(self, path: Path) -> None:
        logger.info("%s: columns %s.", path, self)
        for warning in self.warnings:
            logger.warning("%s: %s", path, warning)

    @property
    def names(self) -> list[str]:
        """All that are read but the position."""
        measures = [measure for own in self.bands.values() for measure in own]
        selectors = [*self.left_out, *filter(None, [self.modelled])]
        return [
            *(name for measure in measures for name in (*measure.columns, measure.error) if name),
            *(name for selector in selectors for name in selector.names),
        ]


def user_rule(table: TableFile, rule: str, option: str) -> Selector:
    comparison = columns.Comparison.parse(rule, option)
    name = columns.named_column(table, comparison.column, option)
    return Selector(f"by {option} {rule}", (name,), comparison.met)


def _known(
    rules: tuple[known.Exclusion, ...], reason: str, names: Names, prefix: str
) -> list[Selector]:
    def test(rule: known.Exclusion, column: Column, path: Path) -> np.ndarray:
        return rule.test(numbers(column, path))

    found = [(rule, names.first(rule.pattern, prefix)) for rule in rules]
    return [
        Selector(f"{reason} (`{name}`)", (name,), partial(test, rule))
        for rule, name in found
        if name and (not rule.beside or names.first(rule.beside, prefix))
    ]


def _stars(
    table: TableFile, names: Names, prefix: str, mapping: Mapping[str, str]
) -> list[Selector]:
    if (given := mapping.get("star")) is not None:
        if given.lower() == "none":
            return []
        name = columns.named_column(table, given, "--column star")
        return [Selector(f"stars (`{name}`)", (name,), lambda c, path: numbers(c, path) > 0.5)]
    for name in names.find(known.STAR_COLUMN, prefix) or names.find(known.STAR_COLUMN):
        column = table.head(name)[:1000]
        if column.dtype.kind in "OSU" and re.search("(?i)[a-z]{2}", " ".join(texts(column))):
            return [Selector(f"stars (`{name}`)", (name,), _named_star)]
    if flagged := _known(known.EUCLID_STARS, "stars", names, prefix):
        return flagged
    if flagged := _known(known.STARS, "stars", names, prefix):
        return flagged[:1]
    psf, kron = (names.first(pattern, prefix) for pattern in known.PSF_AND_KRON)
    return [Selector(f"stars (`{psf}` − `{kron}`)", (psf, kron), _point_like)] * bool(psf and kron)


def _named_star(column: Column, _: Path) -> np.ndarray:
    words, rows = np.unique(texts(column), return_inverse=True)
    return np.isin(np.char.lower(words), known.STAR_WORDS)[rows]


def _point_like(psf: Column, kron: Column, path: Path) -> np.ndarray:
    point, total = numbers(psf, path), numbers(kron, path)
    return (
        (point > 0) & (total < known.POINT_LIKE_DEPTH) & (point - total < known.POINT_LIKE_EXCESS)
    )
