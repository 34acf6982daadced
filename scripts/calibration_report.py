"""Write a calibration report on posteriors whose truths are known, from sbilens or any tool.

    python scripts/calibration_report.py source.h5 target.h5 -o report

An `.npz` needs `samples` (observations, draws, parameters) and `truth` (observations,
parameters), and should have `prior_samples`.
"""

import argparse
from pathlib import Path

import sbilens


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("posteriors", type=Path, nargs="+", help="one file for each run")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the report's folder")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        metrics = sbilens.calibrate(arguments.posteriors, arguments.output, seed=arguments.seed)
    except ValueError as error:
        parser.exit(2, f"{error}\n")

    print(f"Verdict: {metrics['verdict']}")
    for fault in metrics["faults"]:
        print(f"  {fault}")
    print(f"Report: {arguments.output / 'report.html'}")


if __name__ == "__main__":
    main()
