"""Checked access to one block of a config, with errors that give the path to the field."""

import difflib
import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

_REQUIRED: Any = object()


def suggestion(word: str, options: Iterable[str], *, fallback: Iterable[str] | None = None) -> str:
    """The likely intended option, or else a list: `fallback` if there are too many to show."""
    by_lower = {option.lower(): option for option in options}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7)
    if close:
        return f"did you mean {by_lower[close[0]]}?"
    listed = ", ".join(by_lower.values() if fallback is None else fallback)
    return f"use one of: {listed}" if listed else "remove it"


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


@dataclass(frozen=True)
class Block:
    """A mapping at a dotted `path` in the config."""

    content: dict[str, Any]
    path: str = ""

    def __contains__(self, key: str) -> bool:
        return key in self.content

    def where(self, key: str = "") -> str:
        return ".".join(part for part in (self.path, key) if part)

    def error(self, key: str, problem: str) -> ValueError:
        return ValueError(f"{self.where(key)}: {problem}")

    def allow(self, *keys: str, numbered: Collection[str] = ()) -> None:
        """Refuse any key but these, and STEM_1, STEM_2 and so on for each numbered stem."""
        for key in map(str, self.content):
            match = re.fullmatch(r"(.*)_([1-9]\d{0,5})", key)
            if key not in keys and not (match and match[1] in numbered):
                options = [*keys, *(f"{stem}_{match[2] if match else 1}" for stem in numbered)]
                raise self.error(key, f"unknown key; {suggestion(key, options)}")

    def numbered(self, stem: str) -> list[str]:
        """The keys STEM_1, STEM_2 and so on, which must leave no gap."""
        count = sum(bool(re.fullmatch(rf"{stem}_\d+", str(key))) for key in self.content)
        keys = [f"{stem}_{index + 1}" for index in range(count)]
        for key in keys:
            if key not in self:
                raise self.error(key, f"is missing; number the {stem} entries 1, 2, 3 and so on")
        return keys

    def get(self, key: str, default: Any = _REQUIRED) -> Any:
        if key not in self and default is _REQUIRED:
            raise self.error(key, "is missing; add it")
        return self.content.get(key, default)

    def block(self, key: str, *, optional: bool = False) -> "Block":
        content = self.get(key, None) if optional else self.get(key)
        if optional and content in (None, "None"):
            content = {}
        if not isinstance(content, dict):
            raise self.error(key, "must be a block of indented 'key: value' lines")
        return Block(content, self.where(key))

    def number(self, key: str, low: float = -math.inf, high: float = math.inf) -> float:
        value = self.get(key)
        if not is_number(value):
            fix = "; write it without quotes or units" if isinstance(value, str) else ""
            raise self.error(key, f"must be one finite number, not {value!r:.60}{fix}")
        if not low <= value <= high:
            raise self.error(key, f"must be from {low:g} to {high:g}, not {value:g}")
        return float(value)

    def integer(self, key: str, low: float, high: float) -> int:
        if not self.number(key, low, high).is_integer():
            raise self.error(key, f"must be a whole number, not {self.get(key)}")
        return int(self.get(key))

    def text(self, key: str) -> str:
        value = self.get(key)
        if not isinstance(value, str) or not value.strip():
            raise self.error(key, f"must be text, not {value!r:.60}")
        return value

    def choice(self, key: str, options: Collection[str], default: Any = _REQUIRED) -> str:
        """One of `options`, in any letter case if no other matches."""
        value = str(self.get(key, default))
        for option in sorted(options, key=lambda option: option != value):
            if option.lower() == value.lower():
                return option
        raise self.error(key, f"{value:.60} is not known; {suggestion(value, options)}")

    def flag(self, key: str, default: bool) -> bool:
        value = self.get(key, default)
        if not isinstance(value, bool):
            raise self.error(key, f"must be true or false, not {value!r:.60}")
        return value
