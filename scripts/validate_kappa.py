"""The checks of the built-in `kappa` model. Settings are given as key=value."""

import argparse
import logging
from pathlib import Path

import yaml
from validation.report import BuiltInChecks, built_in_section, run_checks

from sbilens.reports.page import write_report
from sbilens.studies.stages import Stages

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("settings", nargs="*", help=", ".join(BuiltInChecks.model_fields))
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    pairs = (setting.split("=", 1) for setting in arguments.settings)
    checks = BuiltInChecks(**{key: yaml.safe_load(value) for key, value in pairs})
    found = run_checks(checks, Stages(arguments.output / "work"), seed=0)
    write_report(arguments.output / "report", "The kappa model", [built_in_section(found)], found)
