"""`sbilens train`: from a labelled source, and perhaps an unlabelled target, to a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from sbilens.arrays.simulator import simulate_arrays
from sbilens.data import given
from sbilens.data.kinds import Kind, TrainingRequest, kind_of, known_kind
from sbilens.experiments.experiment import Experiment
from sbilens.experiments.loading import load_experiment
from sbilens.models.fitting import train_model
from sbilens.models.folder import check_model_folder, load_model
from sbilens.models.model import Model
from sbilens.observations.options import ReadOptions
from sbilens.runtime.shards import Workers, resolve_workers

DEFAULT_SIMULATIONS = 10_000


def train(
    experiment: Experiment | Path | str = "arrays",
    *,
    source: Any = None,
    output: Path | str | None = None,
    target: Any = None,
    labelled: Any = None,
    galaxies: Sequence[Path | str] | Path | str = (),
    simulator: Callable[..., Any] | None = None,
    prior: Any = None,
    n: int | None = None,
    start: Model | Path | str | None = None,
    overrides: Sequence[str] = (),
    options: ReadOptions | None = None,
    network: nn.Module | None = None,
    device: str | None = None,
    workers: Workers | None = None,
) -> Model:
    """Train a model, and write it to the folder `output` if there is one.

    Args:
        experiment: A built-in name or a YAML file. Its part for the source's kind is used.
        source: Simulated images or sightlines, a folder that deeplenstronomy wrote, an `.npz`, a
            dict of such a file's arrays or tensors, or `(theta, x)`. Without one, `lens` and
            `kappa` simulate their own on `workers`.
        target: Anything that `infer` reads. Its labels and true conditions are never used.
        labelled: A few rows of the target with their true parameters, in the form of `source`.
        galaxies: Cutouts of the survey's ordinary galaxies, on which simulated arcs are laid.
        simulator: In place of `source`, a function from θ to x, as sbi takes one. It is run for
            `n` draws of `prior`, by default 10,000, and in this process unless given `workers`.
        start: A model to train further.
        overrides: Settings as `key=value`.
        options: How to read a target of real observations.
        network: A module of your own that gives summaries, in place of the recipe's network.
        device: `cpu`, `cuda` or `cuda:N`; by default a GPU if there is one.

    With an `output`, a killed training resumes from its last epoch when it is called again.
    """
    options = options or ReadOptions()
    cutouts = [Path(path) for path in ([galaxies] if given.is_path(galaxies) else galaxies)]  # type: ignore[arg-type, union-attr]
    # The options are for real observations if there are any, and else for `survey_from`.
    reads = target is not None or bool(cutouts)
    experiment = load_experiment(experiment, overrides, options, other_readers=reads)
    if (simulator is None) != (prior is None) or (simulator and source is not None):
        raise ValueError("simulator: give it with a prior, and in place of a source.")
    if n is not None and simulator is None:
        raise ValueError("n: is the number of rows that a simulator makes. Leave it out.")
    if isinstance(start, Path | str):
        start = load_model(start, network=network)
    request = TrainingRequest(
        None if output is None else Path(output),
        experiment.seed,
        source=None if source is None else given.simulations("source", source),
        target=None if target is None else given.observations(target),
        labelled=None if labelled is None else given.simulations("labelled", labelled),
        galaxies=cutouts,
        start=start,
        options=options,
        workers=resolve_workers(1 if simulator and workers is None else workers),
        device=device,
    )
    if simulator is not None:
        experiment.part("arrays")  # mistakes are found before the simulator runs
        if request.output:
            check_model_folder(request.output)
        count = DEFAULT_SIMULATIONS if n is None else n
        made = simulate_arrays(
            simulator, prior, count, seed=request.seed, workers=request.workers or 1
        )
        request = replace(request, source=made)
    kind = _kind(experiment, request.source)
    return train_model(kind, experiment.part(kind.name()), request, network)


def _kind(experiment: Experiment, source: given.Given | None) -> type[Kind]:
    """That of the first part which takes the source."""
    if isinstance(source, Mapping):
        return known_kind("arrays")
    for kind in map(known_kind, experiment.parts):
        if source is None or kind.holds(source):
            return kind
    assert source is not None
    return kind_of(source)
