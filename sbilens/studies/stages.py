"""The stages of a run, each skipped if its files are already what it would make."""

import json
import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sbilens.runtime import files
from sbilens.runtime.ownership import check_ours

log = logging.getLogger(__name__)

LEDGER = "stages.json"


class Stages:
    """The ledger ties each stage's settings, inputs and code to the files that it left.

    Files that have changed since, by anyone's hand, no longer match it and are made again.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / LEDGER
        self._ledger: dict[str, Any] = {"generator": "sbilens", "stages": {}}
        check_ours(self._path, '^{\n "generator": "sbilens"', "a list of stages")
        if self._path.exists():
            self._ledger = json.loads(self._path.read_bytes())

    def do(
        self,
        name: str,
        make: Callable[[], object],
        *,
        outputs: Sequence[Path],
        inputs: Sequence[Path],
        settings: Any,
    ) -> None:
        def fingerprint() -> str:
            return files.fingerprint(settings, [*inputs, *outputs])

        if self._ledger["stages"].get(name, {}).get("fingerprint") == fingerprint():
            log.info("%s: already done.", name)
            return
        log.info("%s …", name)
        start = time.perf_counter()
        make()
        seconds = round(time.perf_counter() - start, 1)
        self._ledger["stages"][name] = {"fingerprint": fingerprint(), "seconds": seconds}
        files.write_text(self._path, files.to_json(self._ledger, indent=1) + "\n")
