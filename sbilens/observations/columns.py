"""A table's columns by name: its positions, and those that the user's options mention."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from astropy.table import Column

from sbilens.simulators.tables.cells import numbers, texts
from sbilens.simulators.tables.table import TableFile, open_table

# Names are compared in lower case, without punctuation, and earlier ones are preferred.
POSITION_NAMES = {
    "ra": "ra radeg raj2000 raicrs alphaj2000 alphawinj2000 rightascension coordra xworld "
    "ramean rastack matchra ra2000 ratrue",
    "dec": "dec decdeg decj2000 dej2000 deicrs decicrs dedeg de decl deltaj2000 deltawinj2000 "
    "declination coorddec yworld decmean decstack matchdec dec2000 decl2000 dectrue",
}
# As journals print a position. The column of Dec's sign, `DE-`, may be left out.
SPLIT_POSITION = (
    *("rah(ours?|r)?", "ram(in)?", "ras(ec)?"),
    *("dec?d(eg)?", "dec?m(in)?", "dec?s(ec)?", "dec?(sign)?"),
)
COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


@lru_cache(maxsize=2**14)
def bare(name: str) -> str:
    """A name without case, punctuation or a unit in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.lower().replace("e(b-v)", "ebv"))


def position_candidates(names: Sequence[str], axis: str) -> list[str]:
    """The best usual name for `ra` or `dec`, or failing that all that end in one."""
    usual = POSITION_NAMES[axis].split()
    for wanted in usual:
        if exact := [name for name in names if bare(name) == wanted]:
            return exact
    return [
        name
        for name in names
        if any(bare(name[cut.end() :]) in usual for cut in re.finditer(r"[_.]", name))
    ]


def _split_position(names: Sequence[str]) -> list[str]:
    found = [[n for n in names if re.fullmatch(part, bare(n))] for part in SPLIT_POSITION]
    return [own[0] for own in found if own] if all(found[:6]) else []


def names_positions(names: Sequence[str], mapping: Mapping[str, str]) -> bool:
    """Whether `names` could be a catalog's header. One position is enough to say so."""
    mapped = {mapping[axis].lower() for axis in POSITION_NAMES if axis in mapping}
    return len(names) > 1 and (
        any(name.lower() in mapped for name in names)
        or any(position_candidates(names, axis) for axis in POSITION_NAMES)
        or bool(_split_position(names))
    )


def open_positions(path: Path, mapping: Mapping[str, str], *, as_text: bool = False) -> TableFile:
    return open_table(path, lambda names: names_positions(names, mapping), as_text=as_text)


def position_columns(table: TableFile, mapping: Mapping[str, str], prefix: str = "") -> list[str]:
    """The names of RA and Dec, or of their sexagesimal parts.

    In a joined table, those that begin with `prefix` win.
    """
    whole = "ra" in mapping or position_candidates(table.names, "ra")
    if not whole and (parts := _split_position(table.names)):
        return parts
    chosen = []
    for axis in POSITION_NAMES:
        if axis in mapping:
            chosen.append(named_column(table, mapping[axis], f"--column {axis}"))
            continue
        found = position_candidates(table.names, axis)
        found = [name for name in found if name.lower().startswith(prefix)] or found
        found = [name for name in found if f"_{name}" not in found]  # VizieR adds `_RAJ2000`
        if len(found) != 1:
            problem = f"several columns could be {axis}" if found else f"no column is named {axis}"
            raise ValueError(
                f"{table.path}: {problem} ({listed(found or table.names)}). "
                f"Rename the right one to {axis}, or for a catalog give --column {axis}=NAME."
            )
        chosen += found
    return chosen


def named_column(table: TableFile, name: str, option: str) -> str:
    found = [column for column in table.names if column.lower() == name.lower()]
    if name in found:
        return name
    if len(found) != 1:
        raise ValueError(
            f"{table.path}: {option} names `{name}`, which is not a column. "
            f"Choose from {listed(table.names)}."
        )
    return found[0]


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:60]) + (", ..." if len(names) > 60 else "")


@dataclass(frozen=True)
class Comparison:
    """A user's rule such as `class<0` or `type==STAR`. A blank number meets none."""

    origin: str
    column: str
    compare: Callable
    value: str

    @classmethod
    def parse(cls, rule: str, option: str) -> "Comparison":
        match = re.fullmatch(rf"([^<>=!]+)({'|'.join(COMPARISONS)})([^<>=!]+)", rule)
        if not match:
            raise ValueError(
                f"{option} {rule!r}: give one comparison of a column with a value, as in 'class<0'."
            )
        name, sign, value = (part.strip(" '\"") for part in match.groups())
        return cls(f"{option} {rule!r}", name, COMPARISONS[sign], value.lower())

    def met(self, column: Column, path: Path) -> np.ndarray:
        try:
            threshold = float({"true": "1", "false": "0"}.get(self.value, self.value))
        except ValueError:
            values = np.asarray(column)
            numeric = values.dtype.kind in "iuf" and not np.isnan(values).all()
            if numeric or self.compare not in (operator.eq, operator.ne):
                raise ValueError(f"{self.origin}: {self.value!r} must be a number.") from None
            return self.compare(np.char.lower(texts(column)), self.value)
        values = numbers(column, path)
        if abs(threshold) > 2**53:
            if column.dtype.kind not in "iu" or not self.value.lstrip("-").isdecimal():
                raise ValueError(f"{self.origin}: has too many digits. Use a column of flags.")
            return self.compare(np.asarray(column), int(self.value)) & ~np.isnan(values)
        if not threshold.is_integer():  # so that every file format falls on the same side
            values, threshold = values.astype(np.float32), float(np.float32(threshold))
        return self.compare(values, threshold) & ~np.isnan(values)
