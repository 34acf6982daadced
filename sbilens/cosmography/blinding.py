"""The secret factor behind which H0 and distances are hidden."""

import math
import re
import secrets
from pathlib import Path

import numpy as np

from sbilens.runtime import files
from sbilens.runtime.ownership import check_ours

KEY_NAME = "blinding.key"
OFFSETS = (0.04, 0.25)  # of ln H0, on either side

_HEADING = "sbilens blinding key: "


def blinding_key(folder: Path) -> str:
    """The folder's own, or a new one. It is not the offset, so a glance at it tells nothing."""
    path = folder / KEY_NAME
    check_ours(path, rf"\A{_HEADING}[0-9a-f]{{32}}\s*\Z", "a blinding key")
    if path.exists():
        return re.sub(rf"{_HEADING}|\s", "", path.read_text(encoding="utf-8"))
    return secrets.token_hex(16)


def store_key(folder: Path, key: str) -> None:
    files.write_text(folder / KEY_NAME, f"{_HEADING}{key}\n")


def blinding_offset(key: str) -> float:
    """What is added to ln H0, and taken from every ln distance."""
    place = 2 * int(key, 16) / 16 ** len(key) - 1
    return math.copysign(np.interp(abs(place), (0, 1), OFFSETS), place)
