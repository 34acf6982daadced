"""The sections of a calibration report, for one run or several side by side."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from sbilens.reports.page import Section, Verdict

if TYPE_CHECKING:
    from sbilens.commands.calibrate import Assessment


def calibration_sections(runs: Mapping[str, "Assessment"], *, prefix: str = "") -> list[Section]:
    verdicts = [
        Verdict(run.verdict, f"{name}: {run.judgement.summary}", run.faults)
        for name, run in runs.items()
    ]
    return [Section(f"{prefix} Verdict".strip(), verdicts)]
