"""`--fix` and the table of `--lenses`, as each object's steering."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sbilens.images.lenses.labels import RENAMED
from sbilens.images.lenses.quantities import PERIODS
from sbilens.images.lenses.steering import RANGES, Steering
from sbilens.observations.columns import bare, listed
from sbilens.observations.fields.pointings import KNOWN, NAME_COLUMNS, lens_columns
from sbilens.observations.options import ReadOptions
from sbilens.simulators.tables.cells import DASHES, numbers, strict_texts
from sbilens.simulators.tables.table import TableFile, open_table

log = logging.getLogger(__name__)

SPELLINGS = {bare(name): name for name in RANGES}
ERROR = r"(?:e|err|error|sigma|unc)"
SATELLITE = r"sat(?:ellite)?(\d?)(?:center|centre)?([xy])(\d?)"
BLANKS = (99, 999, 9999)  # of either sign. The first may be an angle.
MOST_NAMED = 5


def fixed_values(options: ReadOptions) -> Steering:
    """What `--fix` says of every object."""
    names = [SPELLINGS.get(bare(name)) or RENAMED.get(name, name) for name in options.fix]
    with _blaming("--fix"):
        if len(set(names)) < len(names):
            raise ValueError("names one parameter twice.")
        return Steering(fix=dict(zip(names, options.fix.values(), strict=True)))


def steering_of(names: Sequence[str], options: ReadOptions) -> list[Steering]:
    """One for each of these objects."""
    shared = fixed_values(options)
    if options.lenses is None:
        return [shared] * len(names)
    path = Path(options.lenses)
    own, columns = _read(path)
    rows = _matched(names, own, path)
    found = []
    for name, row in zip(names, rows, strict=True):
        cells = {} if row is None else {key: float(v[row]) for key, v in columns.items()}
        with _blaming(f"{path}: {name}"):
            found.append(_steering({k: v for k, v in cells.items() if not np.isnan(v)}, shared))
    if not options.fit and any(each.satellites for each in found):
        raise ValueError(f"{path}: a satellite's place is for the fit, so leave out --no-fit.")
    log.info("%s: using %s.", path, ", ".join(columns))
    return found


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{origin}: {error}") from None


def _steering(cells: Mapping[str, float], shared: Steering) -> Steering:
    measured = {}
    for name in RANGES:
        value, error = cells.get(name), cells.get(f"{name}_err")
        if value is not None and error is not None:
            measured[name] = value, error
        elif value is not None and name != "theta_E":
            raise ValueError(f"has a {name} and no {name}_err. Give both, or neither.")
    labels = dict.fromkeys(key[:-2] for key in cells if key.startswith("satellite"))
    return Steering(
        fix=shared.fix,
        measured=measured,
        theta_e=cells.get("theta_E"),
        satellites=[(cells.get(f"{k}_x", np.nan), cells.get(f"{k}_y", np.nan)) for k in labels],
        z_lens=cells.get("z_lens", np.nan),
        z_source=cells.get("z_source", np.nan),
    )


def _name_columns(names: Sequence[str]) -> list[str]:
    return [name for wanted in NAME_COLUMNS for name in names if bare(name) == wanted]


def _read(path: Path) -> tuple[list[str], dict[str, np.ndarray]]:
    """The names, and the columns that are used by their usual names. NaN is not known."""
    table = open_table(
        path,
        lambda names: len(names) > 1 and bool(_name_columns(names)),
        as_text=True,
        wanted="name, z_lens and z_source",
    )
    if not (named := _name_columns(table.names)):
        raise ValueError(f"{path}: no column is called name ({listed(table.names)}). Rename it.")
    columns = lens_columns(table, {key: KNOWN[key] for key in ("z_lens", "z_source", "theta_E")})
    for name in table.names:
        if key := _role(name):
            if key in columns:
                raise ValueError(f"{path}: has two columns for {key}. Keep one.")
            columns[key] = _values(table, name, BLANKS[key in PERIODS :])
    for name in RANGES:
        if f"{name}_err" in columns and name not in columns:
            raise ValueError(f"{path}: has {name}_err, but no {name}. Add it.")
        if name in columns and f"{name}_err" not in columns and name != "theta_E":
            log.warning("%s: %s is not used, since there is no %s_err.", path, name, name)
            del columns[name]
    if not columns:
        raise ValueError(
            f"{path}: has no z_lens, z_source or column that steers ({listed(table.names)})."
        )
    return strict_texts(table.column(named[0]), path), columns


def _role(column: str) -> str | None:
    """The usual name of a column that steers, but for θ_E, which the pointings have too."""
    plain = bare(column)
    if match := re.fullmatch(SATELLITE, plain):
        return f"satellite{match[1] or match[3]}_{match[2]}"
    for spelling, name in (SPELLINGS | RENAMED).items():
        spelling = KNOWN[name].names if name in KNOWN else spelling
        if re.fullmatch(f"({spelling}){ERROR}|{ERROR}({spelling})", plain):
            return f"{name}_err"
        if plain == spelling and name not in KNOWN:
            return name
    return None


def _values(table: TableFile, name: str, blanks: Sequence[float]) -> np.ndarray:
    if (unit := table.unit(name).lower()) and not re.match(r'arcsec|deg|["″°-]', unit):
        raise ValueError(f"{table.path}: `{name}` is in {unit}. Give arcsec or degrees.")
    values = numbers(table.column(name), table.path)
    return np.where(np.isin(np.abs(values), blanks), np.nan, values)


def _matched(objects: Sequence[str], names: Sequence[str], path: Path) -> list[int | None]:
    """Each object's row: that of its very name, or else of its name in another case or spacing."""

    def loose(name: str) -> str:
        plain = unicodedata.normalize("NFKC", name).translate(DASHES).casefold()
        return re.sub(r"[\s_]|\.fits$", "", plain)

    exact = {name: row for row, name in enumerate(names) if name}
    alike = {loose(name): row for name, row in exact.items()}
    rows = [exact.get(name, alike.get(loose(name))) for name in objects]
    uses, likes = Counter(names), Counter(map(loose, names))
    for name, row in zip(objects, rows, strict=True):
        if row is not None and (uses[name] or likes[loose(name)]) > 1:
            raise ValueError(f"{path}: has several rows named {name}. Keep one.")
    lacking = [name for name, row in zip(objects, rows, strict=True) if row is None]
    spare = [names[row] for row in sorted(set(exact.values()) - set(rows))]
    if len(lacking) == len(objects):
        raise ValueError(
            f"{path}: names none of the objects. It has {_some(spare) or 'none'}, and they are "
            f"{_some(lacking)}. Use the names of the table of estimates."
        )
    if lacking:
        log.warning("%s: has no row for %s, of which nothing is then known.", path, _some(lacking))
    if spare:
        level = logging.WARNING if lacking else logging.INFO
        log.log(level, "%s: no object is named %s, so that is not used.", path, _some(spare))
    return rows


def _some(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {more:,} more" * (more > 0)
