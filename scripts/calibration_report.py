"""Write a calibration report on posteriors whose truths are known, from sbilens or any tool.

    python scripts/calibration_report.py source.h5 target.h5 -o report

An `.npz` needs `samples` (observations, draws, parameters) and `truth` (observations,
parameters), and should have `prior_samples`. Every option of `sbilens calibrate` applies.
"""

import typer

from sbilens import cli

if __name__ == "__main__":
    program = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    program.command(help=__doc__)(cli.calibrate)
    cli.main(program)
