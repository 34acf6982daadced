"""Infer the population behind a file of posteriors, and for κ export each lens under it.

    python scripts/infer_population.py posteriors.h5 population/

Every option of `sbilens population` applies.
"""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from sbilens import cli


def main(**options: Any) -> None:
    cli.population(**options)
    print(f"Report: {options['output'] / 'report.html'}")


if __name__ == "__main__":
    own = dict(inspect.signature(cli.population).parameters)
    folder = Annotated[Path, typer.Argument(help="The folder to write.")]
    own["output"] = own["output"].replace(annotation=folder)
    main.__signature__ = inspect.Signature(list(own.values()))  # type: ignore[attr-defined]
    program = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    program.command(help=__doc__)(main)
    cli.main(program)
