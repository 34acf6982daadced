"""Collects one configuration's rules as its blocks are read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .distributions import read_rule
from .fields import Block, suggestion
from .prior import DOMAINS, Prior
from .rules import Banded, Lookup, Reference, Rule
from .tables import UserDistribution

MAX_PARAMETERS = 2000


@dataclass
class PriorBuilder:
    bands: Sequence[str]
    notes: list[str]
    places: dict[str, str] = field(default_factory=dict)  # species name by object, in order
    prior: Prior = field(default_factory=lambda: Prior({}, {}, {}))
    ties: list[tuple[Block, str]] = field(default_factory=list)

    def set(self, name: str, rule: Rule, origin: str) -> None:
        if len(self.prior.rules) >= MAX_PARAMETERS:
            raise ValueError(f"{origin}: over {MAX_PARAMETERS} parameters; use fewer objects")
        self.prior.rules[name], self.prior.origins[name] = rule, origin
        if domain := DOMAINS.get(name.rpartition("-")[2]):
            self.prior.domains.setdefault(name, domain)

    def read(self, owner: str, block: Block, key: str, *, prefix: str | None = None) -> str:
        """Set `<prefix>-<key>` from the block, and return that name. `owner` is its object."""
        name = "-".join(filter(None, (prefix or owner, key)))
        rule = read_rule(block, key, self.bands, lambda entry: self._tie(owner, entry))
        self.set(name, rule, block.where(key))
        return name

    def _tie(self, owner: str, entry: Block) -> Rule:
        """SPECIES.PROFILE.parameter means the owner if it is that species, or else the first."""
        species, _, rest = entry.text("TIE").partition(".")
        objects = [place for place in (owner, *self.places) if self.places.get(place) == species]
        name = f"{objects[0]}-{rest.replace('.', '-')}" if objects else entry.text("TIE")
        self.ties.append((entry, name))
        return Reference(name)

    def check_ties(self, configuration: str) -> None:
        for entry, name in self.ties:
            if name not in self.prior.rules:
                options = [
                    species + known.removeprefix(place).replace("-", ".")
                    for place, species in self.places.items()
                    for known in self.prior.rules
                    if known.startswith(place + "-")
                ]
                advice = suggestion(entry.text("TIE"), options, fallback=options[:8])
                problem = f"{entry.text('TIE')} is not a parameter of {configuration}; {advice}"
                raise entry.error("TIE", problem)

    def parameter_for(self, column: str, configuration: str) -> tuple[str, int | None] | None:
        """The parameter and band of a column called [CONFIGURATION_k-]parameter[-band]."""
        name = column.removeprefix(configuration + "-")
        if name in self.prior.rules:
            return name, None
        name, _, band = name.rpartition("-")
        if name in self.prior.rules and band in self.bands:
            return name, self.bands.index(band)
        return None

    def override(self, table: UserDistribution, configuration: str) -> list[str]:
        """Take parameters from a table, and return the columns used."""
        matches = {column: self.parameter_for(column, configuration) for column in table.columns}
        used = {column: match for column, match in matches.items() if match}
        for column, (name, band) in used.items():
            rule: Rule = Lookup(table.index_name, table.columns[column][:, None])
            if band is not None:
                rule = Banded(self.prior.rules[name], {band: rule}, len(self.bands))
            self.set(name, rule, f"{table.origin}, column {column}")
        if used:
            self.set(table.index_name, table.index, table.origin)
        return list(used)
