"""Rules that give a parameter its values: constants, distributions and functions of others.

A rule draws (rows, 1) values, or (rows, bands) if they differ by band. Its support is the least
and greatest value it can give, stacked as (2, 1) or (2, bands).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Protocol

import numpy as np


class Rule(Protocol):
    def draw(self, draws: "Draws") -> np.ndarray: ...

    def support(self, supports: "Supports") -> np.ndarray: ...


class Draws(dict[str, np.ndarray]):
    """Values for some rows, each parameter drawn when it is first asked for.

    `turns` counts the rows within their configuration, for tables that are read in order. It is
    None when rows are drawn again.
    """

    def __init__(
        self,
        rules: Mapping[str, Rule],
        rows: int,
        rng: np.random.Generator,
        turns: np.ndarray | None,
    ) -> None:
        self.rules, self.shape, self.rng, self.turns = rules, (rows, 1), rng, turns

    def __missing__(self, name: str) -> np.ndarray:
        return self.setdefault(name, self.rules[name].draw(self))


class Supports(dict[str, np.ndarray]):
    """Supports, each worked out when it is first asked for."""

    MAX_CHAIN = 16

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self.rules = rules
        self._chain: list[str] = []

    def __missing__(self, name: str) -> np.ndarray:
        if name in self._chain or len(self._chain) > self.MAX_CHAIN:
            raise ValueError(
                f"{' -> '.join([*self._chain, name])}: these TIEs form a loop, or a chain of "
                f"more than {self.MAX_CHAIN}; give one of them a number or a DISTRIBUTION"
            )
        self._chain.append(name)
        self[name] = self.rules[name].support(self)
        return self[self._chain.pop()]


def interval(low: float, high: float) -> np.ndarray:
    return np.array([[low], [high]], dtype=float)


@dataclass(frozen=True)
class Constant:
    value: float | tuple[float, ...]  # a tuple has one value per band

    def draw(self, draws: Draws) -> np.ndarray:
        return np.zeros(draws.shape) + self.value

    def support(self, supports: Supports) -> np.ndarray:
        return np.zeros((2, 1)) + self.value


@dataclass(frozen=True)
class Sampled:
    """A draw from the method of numpy's Generator that has this name."""

    method: str
    arguments: tuple[float, ...]
    limits: tuple[float, float]

    def draw(self, draws: Draws) -> np.ndarray:
        return getattr(draws.rng, self.method)(*self.arguments, size=draws.shape)

    def support(self, supports: Supports) -> np.ndarray:
        return interval(*self.limits)


class Choice:
    """One of some values, by weight."""

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.values = values[weights > 0].astype(float)
        self.cumulative = np.cumsum(weights[weights > 0])

    def draw(self, draws: Draws) -> np.ndarray:
        levels = draws.rng.random(draws.shape) * self.cumulative[-1]
        return self.values[np.searchsorted(self.cumulative, levels)]

    def support(self, supports: Supports) -> np.ndarray:
        return interval(self.values.min(), self.values.max())


@dataclass(frozen=True)
class Index:
    """An index below `count`, at random or in turn."""

    count: int
    in_turn: bool = False

    def draw(self, draws: Draws) -> np.ndarray:
        if self.in_turn and draws.turns is not None:
            return (draws.turns[:, None] % self.count).astype(float)
        return draws.rng.integers(self.count, size=draws.shape).astype(float)

    def support(self, supports: Supports) -> np.ndarray:
        return interval(0, self.count - 1)


@dataclass(frozen=True)
class Lookup:
    """The entry of `column`, (entries, 1) or (entries, bands), at the index called `index`."""

    index: str
    column: np.ndarray

    def draw(self, draws: Draws) -> np.ndarray:
        return self.column[draws[self.index][:, 0].astype(int)]

    def support(self, supports: Supports) -> np.ndarray:
        return np.stack([self.column.min(axis=0), self.column.max(axis=0)])


@dataclass(frozen=True)
class Reference:
    """The value of another parameter."""

    name: str

    def draw(self, draws: Draws) -> np.ndarray:
        return draws[self.name]

    def support(self, supports: Supports) -> np.ndarray:
        return supports[self.name]


@dataclass(frozen=True)
class Banded:
    """`base`, with other rules in some of the bands."""

    base: Rule
    overrides: Mapping[int, Rule]
    bands: int

    def draw(self, draws: Draws) -> np.ndarray:
        return self._combine(lambda rule: rule.draw(draws))

    def support(self, supports: Supports) -> np.ndarray:
        return self._combine(lambda rule: rule.support(supports))

    def _combine(self, evaluate: Callable[[Rule], np.ndarray]) -> np.ndarray:
        result = evaluate(self.base) * np.ones(self.bands)
        for band, rule in self.overrides.items():
            result[:, band] = evaluate(rule)[:, 0]
        return result


@dataclass(frozen=True)
class Derived:
    """A function of other rules. Unless `limits` are given, it must be monotonic in each."""

    function: Callable[..., np.ndarray]
    inputs: tuple[Rule, ...]
    limits: tuple[float, float] | None = None

    def draw(self, draws: Draws) -> np.ndarray:
        return self.function(*(rule.draw(draws) for rule in self.inputs))

    def support(self, supports: Supports) -> np.ndarray:
        ends = [rule.support(supports) for rule in self.inputs]
        if self.limits and any((low != high).any() for low, high in ends):
            return interval(*self.limits)
        # Large numbers stand in for infinities, so that 0 × ∞ is 0.
        with np.errstate(over="ignore"):
            finite = (end.clip(-1e100, 1e100) for end in ends)
            corners = np.array([self.function(*corner) for corner in product(*finite)])
        result = np.stack([corners.min(axis=0), corners.max(axis=0)])
        return np.where(np.abs(result) > 1e60, np.copysign(np.inf, result), result)


def _affine(value: np.ndarray, scale: np.ndarray, offset: np.ndarray) -> np.ndarray:
    return value * scale + offset


def affine(value: Rule, scale: Rule, offset: Rule) -> Rule:
    return Derived(_affine, (value, scale, offset))
