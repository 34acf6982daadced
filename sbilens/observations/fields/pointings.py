"""The named positions around which a catalog is cut, and what is known of each lens."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from sbilens.observations import columns, limits, sky
from sbilens.observations.options import ReadOptions
from sbilens.simulators.tables.cells import numbers, strict_texts, texts
from sbilens.simulators.tables.table import TableFile

SAME_PLACE = 2.0  # arcsec between two pointings
NAME_COLUMNS = ("name", "lensname", "lens", "object", "objectname", "target", "field", "id")
_LENS, _SOURCE = "(l|lens|d|def|defl|deflector|fg)", "(s|src|source|bg)"
_SHEAR, _ERROR = "(gammaext|gext|(ext|external)?shear(ext)?)", "(e|err|error|std|sigma|unc)"
_ANY_ERROR = r"err|std|sigma|unc|^[ed]_|_e$"


class Spelling(NamedTuple):
    """A column's names, and what gives away one under another name: a hint, and values below.

    Values from `blank` up stand for none. A `unit` is the only one that the column may state.
    """

    names: str
    hint: str = ""
    below: float = 0
    blank: float = 99
    unit: str = ""


_ANY_REDSHIFT = r"^z|z$|redshift|[\W_]z[\W_\d]|z(spec|phot)|(spec|photo?)z"
KNOWN = {
    "z_lens": Spelling(f"(z|redshift){_LENS}|{_LENS}(z|redshift)", _ANY_REDSHIFT, 10),
    "z_source": Spelling(f"(z|redshift){_SOURCE}|{_SOURCE}(z|redshift)", _ANY_REDSHIFT, 10),
    "gamma_ext": Spelling(_SHEAR, "gamma|shear", 0.6),
    "gamma_ext_err": Spelling(f"{_SHEAR}{_ERROR}|{_ERROR}{_SHEAR}", "gamma|shear", 0.6),
    "theta_E": Spelling("thetae(in(stein)?)?|einsteinradius|rein(stein)?", unit="arcsec"),
    "sigma_v": Spelling("sigmav|vel(ocity)?disp(ersion)?|vdisp", blank=999, unit="km/s"),
}


@dataclass(frozen=True, kw_only=True)
class Pointings:
    """N positions in degrees, with what is known of each lens. NaN is not known.

    `theta_E` is in arcsec, and the dispersion `sigma_v` in km/s.
    """

    names: list[str]
    ra: np.ndarray
    dec: np.ndarray
    z_lens: np.ndarray
    z_source: np.ndarray
    gamma_ext: np.ndarray
    gamma_ext_err: np.ndarray
    theta_E: np.ndarray
    sigma_v: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    def tree(self) -> KDTree:
        """Of the unit vectors of those that have a position."""
        placed = np.isfinite(self.ra)
        return KDTree(sky.unit_vectors(self.ra[placed], self.dec[placed]))

    def repeats(self) -> list[str]:
        """For each, "" or which earlier one lies at the same place."""
        placed, found = np.flatnonzero(np.isfinite(self.ra)), [""] * len(self)
        pairs = self.tree().query_pairs(SAME_PLACE / sky.ARCSEC_PER_RADIAN, output_type="ndarray")
        for first, later in sorted(placed[pairs].tolist(), reverse=True):
            found[later] = f"it is at the position of {self.names[first]}, and a field counts once."
        return found

    def take(self, rows: Any) -> Self:
        """These rows, in the order given."""
        index = np.arange(len(self))[rows]
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        taken: dict[str, Any] = {
            name: [own[row] for row in index] if isinstance(own, list) else _taken(own, index)
            for name, own in values.items()
        }
        return type(self)(**taken)


def _taken(values: Any, index: np.ndarray) -> Any:
    return values[index] if isinstance(values, np.ndarray) else values.take(index)


def places(ra: Any, dec: Any, names: list[str] | None = None, **known: np.ndarray) -> Pointings:
    """Pointings of which only some things are `known`."""
    names = names or [f"control {row + 1}" for row in range(len(ra))]
    unknown = {name: np.full(len(names), np.nan) for name in KNOWN}
    return Pointings(names=names, ra=np.asarray(ra), dec=np.asarray(dec), **unknown | known)


def lens_pointings(options: ReadOptions, name: str) -> Pointings:
    """Those of `--pointings`, or one of that `name` at `--center`."""
    if options.pointings is not None:
        pointings = read_pointings(Path(options.pointings), options)
    elif options.center is not None:
        ra, dec = sky.parse_center(options.center)
        pointings = places([ra], [dec], names=[name])
    else:
        raise ValueError(
            f'{name}: a catalog needs the position of the lens. Give --center "RA DEC", or '
            "--pointings with a table of name, ra and dec."
        )
    for key in ("z_lens", "z_source"):
        own, given = getattr(pointings, key), getattr(options, key)
        if given is not None:
            if np.any(np.abs(own - given) > 1e-3):
                raise ValueError(
                    f"--{key.replace('_', '-')}: {options.pointings} gives other values of {key}. "
                    "Leave out the option, or the column."
                )
            own[:] = given
    return pointings


def read_pointings(path: Path, options: ReadOptions | None = None) -> Pointings:
    """Unnamed rows are numbered. Without `options` they are controls, and only positions count."""
    table = columns.open_positions(path, {}, as_text=True)
    ra, dec = sky.table_positions(table)
    limits.check(count := len(ra), limits.MOST_OBJECTS, f"pointings in {path}", "Split them.")
    if options is None:
        return places(ra, dec)
    by_name = {columns.bare(name): name for name in table.names}
    named = [by_name[name] for name in NAME_COLUMNS if name in by_name]
    named += [name for plain, name in by_name.items() if plain.endswith(("name", "id"))]
    names = strict_texts(table.column(named[0]), path) if named else [""] * count
    names = [name or f"pointing {row + 1}" for row, name in enumerate(names)]
    first = texts(table.column(table.names[0])).tolist()
    commented = np.isnan(ra) & [bool(re.match(r"#[\d.+-]", cell)) for cell in first]
    found = places(ra, dec, names, **lens_columns(table, KNOWN, options)).take(~commented)
    if twice := [name for name, uses in Counter(found.names).items() if uses > 1]:
        raise ValueError(f"{path}: has several rows named {twice[0]}. Keep one, or rename them.")
    return found


def lens_columns(
    table: TableFile, wanted: Mapping[str, Spelling], options: ReadOptions | None = None
) -> dict[str, np.ndarray]:
    """Those that the table has. One that it lacks must not seem to be there under another name."""
    found, unused = {}, list(table.names)
    for key, role in wanted.items():
        names = [name for name in table.names if re.fullmatch(role.names, columns.bare(name))]
        if len(names) > 1:
            raise ValueError(f"{table.path}: {' and '.join(names)} could both be {key}. Keep one.")
        if names:
            stated = re.sub(r"[\W\d]", "", table.unit(names[0]).lower())
            if role.unit and stated and not stated.startswith(role.unit.replace("/", "")):
                raise ValueError(f"{table.path}: `{names[0]}` must be in {role.unit}. Convert it.")
            values = numbers(table.column(names[0]), table.path)
            missing = (values < 0) | ((values == 0) & ("gamma" not in key))  # −1, −99
            found[key] = np.where(missing | (values >= role.blank), np.nan, values)
            unused.remove(names[0])
    lacking = [key for key in wanted if key not in found and not getattr(options, key, None)]
    for name in unused:
        error = "_err" if re.search(_ANY_ERROR, name.lower()) else ""
        roles = [
            key
            for key in lacking
            if (key.removesuffix(error) in found if error else not key.endswith("_err"))
            and _resembles(table, name, wanted[key])
        ]
        if roles:
            raise ValueError(
                f"{table.path}: column `{name}` is not used, and looks like the missing "
                f"{' or '.join(roles)}{' (a modulus)' * (roles == ['gamma_ext'])}. Rename it, or "
                "remove it."
            )
    return found


def _resembles(table: TableFile, name: str, role: Spelling) -> bool:
    if not role.hint or not re.search(role.hint, re.sub(r"\s*[(\[].*", "", name.lower())):
        return False
    cells = " ".join(texts(table.column(name)[:1000]).ravel()).replace(",", ".")
    values = [float(number) for number in re.findall(r"(?<![\w.])\d*\.?\d+\b", cells)]
    return any(0 < value < role.below for value in values)
