"""Train a posterior of any kind, after simulating what it needs, and infer a test set with it.

    python scripts/train_npe.py source.yaml --target target.yaml -o out -n 20000 epochs=5
    python scripts/train_npe.py kappa-lsst -o out
    python scripts/train_npe.py train.npz --target real.npz --test test.npz -o out

Every option of `sbilens train` applies.
"""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import sbilens
from sbilens import cli
from sbilens.data.kinds import kind_of
from sbilens.experiments.experiment import EXAMPLES
from sbilens.experiments.loading import built_in_names, experiment_path
from sbilens.simulators.documents import read_yaml


def is_config(given: Path | None) -> bool:
    return given is not None and (given.suffix in (".yaml", ".yml") or is_built_in(given))


def is_built_in(given: Path) -> bool:
    return str(given) in built_in_names() and not given.is_file()


def main(
    source: Annotated[Path, Argument(help="An experiment, a deeplenstronomy YAML or a data set.")],
    *,
    n: Annotated[int, Option("-n", help="The number of rows to simulate.")] = 20_000,
    test: Annotated[Path | None, Option(help="A test set; by default 1,000 new rows.")] = None,
    experiment: Annotated[str | None, Option(help="By default, that for the source.")] = None,
    **options: Any,
) -> None:
    folder, target = options.pop("output"), options.pop("target")
    is_experiment = is_config(source) and "DATASET" not in read_yaml(experiment_path(source))
    settings: dict[str, Any] = {
        "overrides": options["overrides"] or () if is_experiment else (),
        "workers": cli.parsed_workers(options["workers"]),
    }
    tested = target if is_config(target) else source
    if test is None and is_config(tested):
        test = sbilens.simulate(tested, folder / "test.h5", n=1000, test=True, **settings)
    if is_config(target):
        target = sbilens.simulate(target, folder / "target.h5", n=n, domain="target", **settings)
    experiment = experiment or (str(source) if is_experiment else None)
    if is_config(source):
        source = sbilens.simulate(source, folder / "source.h5", n=n, **settings)
    experiment = experiment or EXAMPLES[kind_of(source).name()]
    cli.train(
        experiment=experiment, source=source, target=target, output=folder / "model", **options
    )
    print(f"Model: {folder / 'model'}")
    if test is not None:
        sbilens.infer(folder / "model", test, folder / "posteriors.h5", workers=settings["workers"])
        print(f"Posteriors of {test}: {folder / 'posteriors.h5'}")


if __name__ == "__main__":
    own = list(inspect.signature(main).parameters.values())[:-1]
    trains = inspect.signature(cli.train).parameters
    added = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in trains.items()
        if name not in ("experiment", "source")
    ]
    main.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    program = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    program.command(help=__doc__)(main)
    cli.main(program)
