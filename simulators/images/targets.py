"""Choosing which drawn parameters a network is to infer."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .fields import suggestion
from .scene import in_band

DEFAULT_TARGETS = ("theta_E", "e1", "e2", "center_x", "center_y")
_DEFLECTOR = re.compile(r"PLANE_(\d+)-OBJECT_(\d+)-(MASS|SHEAR)_PROFILE_(\d+)-(\w+)")


@dataclass(frozen=True)
class Targets:
    labels: tuple[str, ...]  # as the user wrote them
    sources: tuple[tuple[str, int], ...]  # the full name and band of each

    def columns(self, values: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """(rows, D) from values or supports by full name, each (rows, 1) or (rows, bands)."""
        picked = [in_band(values[name], band) for name, band in self.sources]
        return np.array(picked).reshape(-1, rows).T


def short_names(names: Collection[str]) -> dict[str, str]:
    """Full names of the main lens's parameters.

    The main lens is the first profile with an Einstein radius, or else the first with any mass.
    Its object's shear and convergence go by short names too.
    """
    found = [match for match in map(_DEFLECTOR.fullmatch, names) if match]
    found.sort(key=lambda match: (int(match[1]), int(match[2]), match[3], int(match[4])))
    main = next((match for match in [*(m for m in found if m[5] == "theta_E"), *found]), None)
    return {
        match[5]: match[0]
        for match in reversed(found)
        if main
        and match.group(1, 2) == main.group(1, 2)
        and (match.group(3, 4) == main.group(3, 4) or match[5] not in DEFAULT_TARGETS)
    }


def choose_targets(
    requested: Sequence[str] | None,
    drawn: Mapping[str, np.ndarray],
    fixed: Collection[str],
    bands: Sequence[str],
    *,
    origin: object,
) -> Targets:
    """Resolve short or full names, with `-<band>` where the bands differ."""
    short = short_names([*drawn, *fixed])
    options: dict[str, tuple[str, int]] = {}
    for label, name in [*short.items(), *((name, name) for name in drawn)]:
        if name in drawn:
            options |= {f"{label}-{band}": (name, index) for index, band in enumerate(bands)}
            if drawn[name].shape[1] == 1:
                options[label] = (name, 0)
    if requested is None:
        requested = [label for label in DEFAULT_TARGETS if label in options]
    for label in requested:
        if short.get(label, label) in fixed:
            raise ValueError(f"{origin}: {label} is fixed, so it cannot be inferred; draw it")
        if label not in options:
            alike = [option for option in options if option.endswith(f"-{label}")]
            advice = f"use one of: {', '.join(alike)}" if alike else None
            advice = advice or suggestion(label, options, fallback=drawn)
            raise ValueError(f"{origin}: parameters: {label} is not drawn; {advice}")
    sources = tuple(options[label] for label in requested)
    if len(set(sources)) < len(sources):
        raise ValueError(f"{origin}: parameters: {list(requested)} repeats one; list each once")
    return Targets(tuple(requested), sources)
