"""Whether sbilens wrote a file, and so may replace it."""

import re
from pathlib import Path

from sbilens.runtime import files

HEAD_BYTES = 100_000
ESTIMATES_MARK = r"\Aname,.*_p16,.*,flag\r?\n"


def is_ours(path: Path, mark: str) -> bool:
    """Whether the start of a file holds the regular expression `mark`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return re.search(mark.encode(), file.read(HEAD_BYTES)) is not None


def check_ours(path: Path, mark: str, what: str) -> None:
    """Refuse an output path that holds anything but an earlier `what`, known by its `mark`."""
    if path.exists() and not is_ours(path, mark):
        raise files.foreign_output(path, what)
