"""Which of a catalog's columns give total, dereddened AB magnitudes and their errors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sbilens.observations.columns import bare, listed, named_column
from sbilens.observations.galaxies import products as known
from sbilens.observations.galaxies.measures import Measure, Term, holds_magnitudes, unit_zero_point
from sbilens.observations.galaxies.products import Scheme
from sbilens.simulators.sightlines.settings import BANDS
from sbilens.simulators.tables.table import TableFile

_ERROR = r"error|err|sigma|ivar|^e"


class Photometry(NamedTuple):
    """Each band's measures, of which a row takes the first that it has, and the names' prefix."""

    bands: dict[str, list[Measure]]
    prefix: str
    total: bool


class Names:
    """Finds a table's columns by pattern."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = sorted(names, key=lambda name: name != name.lower())  # `z` before `Z`
        cuts = {name.lower()[: cut.end()] for name in names for cut in re.finditer("[_.]", name)}
        shared = [cut for cut in cuts if sum(name.lower().startswith(cut) for name in names) > 1]
        self.prefixes = ["", *sorted(shared, key=lambda cut: (len(cut), cut))]
        self._keys = {
            prefix: [
                (name, self.key(name[len(prefix) :]))
                for name in self.names
                if name.lower().startswith(prefix)
            ]
            for prefix in self.prefixes
        }

    @staticmethod
    def key(name: str) -> str:
        """The bare name, without the words that qualify a magnitude."""
        return re.sub(rf"{known.DEREDDENED}|vega|(?<!pro)ab$|(?<=mag)ab|ab(?=mag)", "", bare(name))

    def find(self, pattern: str, prefix: str = "") -> list[str]:
        matches = re.compile(pattern).fullmatch
        return [name for name, key in self._keys[prefix] if matches(key)]

    def first(self, pattern: str, prefix: str = "") -> str:
        """After the prefix if there is one such, or else without."""
        return next(iter(self.find(pattern, prefix) or self.find(pattern)), "")


def choose_photometry(
    table: TableFile, mapping: Mapping[str, str], zero_point: float | None
) -> Photometry:
    """The best kind of magnitude among those that have the most bands.

    Colours come from one kind alone, since those from two are wrong. If a better kind has only r or
    i, it sets the total, and every band moves with it.
    """
    names = Names(table.names)
    mapped = {b: named_column(table, mapping[b], f"--column {b}") for b in BANDS if b in mapping}
    offers = [
        (scheme, prefix, found)
        for scheme in known.SCHEMES
        for prefix in ([""] if scheme.generic else names.prefixes)
        if (found := _offered(table, names, scheme, prefix))
    ]
    usable = [offer for offer in offers if {"r", "i"} & {*offer[2], *mapped}]
    blank: tuple[Scheme, str, dict[str, list[str]]] = (Scheme("any", ""), "", {})
    # A bare flux and an aperture magnitude are last resorts, whatever their bands.
    chosen = max(
        usable,
        key=lambda offer: (
            sum(name in offer[2].get(band, ()) for band, name in mapped.items()),
            offer[0].zero_point is not known.UNSTATED,
            len(offer[2]),
        ),
        default=blank,
    )
    scheme, prefix, found = chosen
    reader = _Reader(table, names, mapping, zero_point, prefix, offers)
    bands = {}
    for band in BANDS:
        if band in mapped:
            own = next((s for s, _, f in offers if mapped[band] in f.get(band, ())), None)
            bands[band] = [reader.named(band, mapped[band], own)]
        elif band in found:
            bands[band] = [reader.measure(band, name, scheme) for name in _best(found[band], table)]
    if not {"r", "i"} & set(bands):
        raise ValueError(
            f"{table.path}: no column holds total magnitudes or fluxes in i or r, on which the "
            f"depth is cut. Name one with --column i=NAME, from {listed(table.names)}."
        )
    if zero_point is not None and all(own[0].main.zero_point is None for own in bands.values()):
        raise ValueError(f"--zero-point: has no effect, since {table.path} is read as magnitudes.")
    shift = () if mapped else reader.to_total(bands, usable[: usable.index(chosen)], scheme)
    for measures in bands.values() if shift else ():
        measures[:] = [replace(one, corrections=(*one.corrections, *shift)) for one in measures]
    return Photometry(bands, prefix, total=bool(shift or mapped) or not scheme.aperture)


def _offered(table: TableFile, names: Names, scheme: Scheme, prefix: str) -> dict[str, list[str]]:
    """The scheme's columns by band. Values count too: `z` is often a redshift, `y` a position."""
    found = {band: names.find(scheme.pattern.replace("{}", band), prefix) for band in BANDS}
    if scheme.zero_point is None and any(found.values()):
        sample = next(iter(table))([name for own in found.values() for name in own])
        for own in found.values():
            own[:] = [
                name
                for name in own
                if unit_zero_point(table.unit(name)) or holds_magnitudes(sample[name], table.path)
            ]
    return {band: own for band, own in found.items() if own}


def _is_dereddened(name: str) -> bool:
    return bool(re.search(known.DEREDDENED, name.lower()))


def _is_vega(table: TableFile, name: str) -> bool:
    own = f"{name} {table.unit(name)} {table.remarks.get(name, '')}"
    # A table's own remarks often call its infrared bands Vega.
    remarks = table.remarks.get("", "").splitlines()
    general = [line for line in remarks if not re.search(r"(?i)wise|w\d|2mass|gaia|#column", line)]
    said = [text for text in (own, *general) if re.search(r"(?i)vega|(\b|_)AB(\b|_)", text)]
    return bool(said) and not re.search(r"(?i)(\b|_)AB(\b|_)", said[0])


def _best(names: list[str], table: TableFile) -> list[str]:
    """For each instrument one column: AB before Vega, and dereddened before reddened."""
    best: dict[str, str] = {}
    for name in sorted(names, key=lambda name: (_is_vega(table, name), not _is_dereddened(name))):
        best.setdefault(Names.key(name), name)
    return [best[key] for key in sorted(best)]


@dataclass(frozen=True)
class _Reader:
    table: TableFile
    names: Names
    mapping: Mapping[str, str]
    zero_point: float | None
    prefix: str
    offers: list[tuple[Scheme, str, dict[str, list[str]]]]

    def named(self, band: str, name: str, scheme: Scheme | None) -> Measure:
        """A column that the user chose."""
        if scheme is None:
            flux = self.zero_point is not None or unit_zero_point(self.table.unit(name))
            column = self.table.head(name)
            if not flux and not holds_magnitudes(column, self.table.path):
                raise ValueError(
                    f"{self.table.path}: --column {band}={name} holds values that are not AB "
                    "magnitudes. Name that band's magnitudes, or for fluxes give --zero-point."
                )
            scheme = Scheme("any", "", known.UNSTATED if flux else None)
        return self.measure(band, name, scheme)

    def measure(self, band: str, name: str, scheme: Scheme) -> Measure:
        main = self._term(name, scheme)
        corrections: list[tuple[Term, ...]] = []
        if not _is_dereddened(name):
            offset = self.names.first(known.KIDS_OFFSET.format(band), self.prefix)
            corrections.append((Term(offset),) if offset else ())
            if not scheme.dereddened or self.names.first(known.KIDS_EXTINCTION.format(band)):
                corrections.append(self._extinction(band))
        if scheme.matched:
            key = Names.key(name[len(self.prefix) :])
            wanted = re.sub(scheme.pattern.format(band), scheme.matched.format(band), key)
            total, matched = (self.names.first(p, self.prefix) for p in (scheme.total, wanted))
            if total and matched:
                corrections.append((Term(total, 0.0), Term(matched, 0.0, -1)))
        return Measure(main, tuple(filter(None, corrections)), self._error(band, name))

    def to_total(
        self, bands: dict[str, list[Measure]], better: Sequence[tuple], scheme: Scheme
    ) -> tuple[tuple[Term, ...], ...]:
        """What turns every band into a total magnitude, from one band that has both kinds."""
        totals = [
            (band, self.measure(band, _best(found[band], self.table)[0], other))
            for other, _, found in better
            for band in "ir"
            if band in found and band in bands and not other.generic
        ]
        if scheme.aperture and scheme.total and (name := self.names.first(scheme.total)):
            totals += [("r", self.measure("r", name, Scheme("any", "")))] if "r" in bands else []
        if not totals:
            return ()
        band, total = totals[0]
        own = bands[band][0]
        less = [term._replace(weight=-term.weight) for term in sum(own.corrections, (own.main,))]
        return ((*sum(total.corrections, (total.main,)), *less),)

    def _term(self, name: str, scheme: Scheme) -> Term:
        if _is_vega(self.table, name):
            raise ValueError(
                f"{self.table.path}: column `{name}` is said to be in Vega magnitudes, whose "
                "offset from AB depends on the filter. Convert them to AB, and say so in the file."
            )
        stated = unit_zero_point(self.table.unit(name))
        if scheme.zero_point is None and stated is None:
            return Term(name)
        legacy = known.NANOMAGGY if self.names.find(known.LEGACY_SURVEY) else None
        for zero_point in (self.zero_point, stated, scheme.zero_point, legacy):
            if zero_point is not None and zero_point is not known.UNSTATED:
                return Term(name, zero_point)
        raise ValueError(
            f"{self.table.path}: column `{name}` holds fluxes in no stated unit. Give --zero-point:"
            " 22.5 for nanomaggies, 23.9 for µJy or 31.4 for nJy."
        )

    def _extinction(self, band: str) -> tuple[Term, ...]:
        ratio = -known.EXTINCTION_PER_EBV[band]
        if (given := self.mapping.get("extinction")) is not None:
            if given.lower() == "none":
                return ()
            return (Term(named_column(self.table, given, "--column extinction"), None, ratio),)
        pattern = "|".join([*known.EXTINCTION, known.KIDS_EXTINCTION])
        stated = {
            other: name
            for other in known.EXTINCTION_PER_EBV
            if (name := self.names.first(pattern.replace("{}", other), self.prefix))
        }
        if {name.lower() for name in stated.values()} <= {"ar", "az"}:  # an axis ratio, an azimuth
            stated = {}
        if band in stated:
            return (Term(stated[band], None, -1),)
        if name := self.names.first(known.TRANSMISSION.format(band), self.prefix):
            return (Term(name, 0.0, -1),)
        for scheme, _, found in self.offers:  # another kind of magnitude, given both ways
            both = {_is_dereddened(name): name for name in found.get(band, ())}
            if len(both) == 2 and scheme.zero_point is None:
                return Term(both[True]), Term(both[False], None, -1)
        if name := self.names.first("|".join(known.EBV), self.prefix):
            return (Term(name, None, ratio),)
        if name := self.names.first(known.PLANCK_EBV, self.prefix):
            return (Term(name, None, ratio / known.SFD_RECALIBRATION),)
        for other, name in stated.items():
            return (Term(name, None, ratio / known.EXTINCTION_PER_EBV[other]),)
        return ()

    def _error(self, band: str, column: str) -> str:
        """The column named like `column` but for the word "error", as `MAGERR_AUTO_G`."""
        if given := self.mapping.get(f"{band}_err"):
            return named_column(self.table, given, f"--column {band}_err")
        for name in self.table.names:
            plain, marked = re.subn(_ERROR, "", Names.key(name), count=1)
            if marked and plain == Names.key(column):
                return name
        return ""
