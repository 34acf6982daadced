"""The named positions around which a catalog is cut, and what is known of each lens."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from sbilens.observations import columns, limits, sky
from sbilens.observations.options import ReadOptions
from sbilens.simulators.tables import table as tables
from sbilens.simulators.tables.cells import numbers, strict_texts, texts

NAME_COLUMNS = ("name", "lensname", "lens", "object", "objectname", "target", "field", "id")
_LENS, _SOURCE = "(l|lens|d|def|defl|deflector|fg)", "(s|src|source|bg)"
_SHEAR, _ERROR = "(gammaext|gext|(ext|external)?shear(ext)?)", "(e|err|error|std|sigma|unc)"
KNOWN = {
    "z_lens": f"(z|redshift){_LENS}|{_LENS}(z|redshift)",
    "z_source": f"(z|redshift){_SOURCE}|{_SOURCE}(z|redshift)",
    "gamma_ext": _SHEAR,
    "gamma_ext_err": f"{_SHEAR}{_ERROR}|{_ERROR}{_SHEAR}",
}
_ANY_REDSHIFT = re.compile(r"z|.*redshift.*|z(spec|phot|lens|s(ou)?rc).*|(spec|photo?)z.*")


@dataclass(frozen=True, kw_only=True)
class Pointings:
    """N positions in degrees, with each lens's redshifts and shear. NaN is not known."""

    names: list[str]
    ra: np.ndarray
    dec: np.ndarray
    z_lens: np.ndarray
    z_source: np.ndarray
    gamma_ext: np.ndarray
    gamma_ext_err: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    def tree(self) -> KDTree:
        """Of the unit vectors of those that have a position."""
        placed = np.isfinite(self.ra)
        return KDTree(sky.unit_vectors(self.ra[placed], self.dec[placed]))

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
    table = tables.open_table(path, lambda names: columns.names_positions(names, {}), as_text=True)
    position = columns.position_columns(table, {})
    read = {name: table.column(name) for name in position}
    count = len(read[position[0]])
    limits.check(count, limits.MOST_OBJECTS, f"pointings in {path}", "Split them.")
    ra, dec = sky.positions(table, read, position)
    if options is None:
        return places(ra, dec)
    by_name = {columns.bare(name): name for name in table.names}
    named = [by_name[name] for name in NAME_COLUMNS if name in by_name]
    named += [name for plain, name in by_name.items() if plain.endswith(("name", "id"))]
    names = strict_texts(table.column(named[0]), path) if named else [""] * count
    names = [name or f"pointing {row + 1}" for row, name in enumerate(names)]
    first = texts(read[table.names[0]]).tolist() if table.names[0] in read else [""] * count
    commented = np.array([bool(re.match(r"#[\d.+-]", cell)) for cell in first], bool)
    return places(ra, dec, names, **_lens_columns(table, options)).take(~commented)


def _lens_columns(table: tables.TableFile, options: ReadOptions) -> dict[str, np.ndarray]:
    found, unused = {}, list(table.names)
    for key, pattern in KNOWN.items():
        names = [name for name in table.names if re.fullmatch(pattern, columns.bare(name))]
        if len(names) > 1:
            raise ValueError(f"{table.path}: {' and '.join(names)} could both be {key}. Keep one.")
        if names:
            values = numbers(table.column(names[0]), table.path)
            missing = (values <= 0) if key.startswith("z") else (values < 0)  # −1, −99
            found[key] = np.where(missing | (values >= 99), np.nan, values)
            unused.remove(names[0])
    redshifts = [name for name in unused if _ANY_REDSHIFT.fullmatch(columns.bare(name))]
    if redshifts and not all(
        key in found or getattr(options, key) for key in ("z_lens", "z_source")
    ):
        raise ValueError(
            f"{table.path}: `{redshifts[0]}` could be the redshift of the lens or of the source. "
            "Rename it to z_lens or z_source, or remove it."
        )
    shears = [name for name in unused if re.search(r"gamma(\d|ext)|shear", columns.bare(name))]
    if shears and "gamma_ext" not in found:
        raise ValueError(
            f"{table.path}: `{shears[0]}` looks like a shear. Give the shear's modulus as "
            "gamma_ext, with gamma_ext_err, or remove that column."
        )
    return found
