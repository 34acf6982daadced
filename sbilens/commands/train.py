"""`sbilens train`: from a labelled source, and perhaps an unlabelled target, to a model."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from sbilens.data.kinds import Kind, TrainingRequest, kind_of, known_kind
from sbilens.experiments.experiment import Experiment
from sbilens.experiments.loading import load_experiment
from sbilens.models.fitting import train_model
from sbilens.models.model import Model
from sbilens.observations.options import ReadOptions
from sbilens.runtime.shards import Workers, resolve_workers


def train(
    experiment: Experiment | Path | str,
    *,
    output: Path | str,
    source: Path | str | None = None,
    target: Path | str | None = None,
    overrides: Sequence[str] = (),
    options: ReadOptions | None = None,
    network: nn.Module | None = None,
    device: str | None = None,
    workers: Workers | None = None,
) -> Model:
    """Train a model on `source` and write it to the folder `output`.

    Args:
        experiment: A built-in name or a YAML file. Its part for the source's kind is used.
        source: Simulated images or sightlines, a folder that deeplenstronomy wrote, or an `.npz`.
            Without one, `lens` and `kappa` simulate their own on `workers`.
        target: Anything that `infer` reads. Its labels and true conditions are never used.
        overrides: Settings as `key=value`.
        options: How to read a target of real observations.
        network: A module of your own that gives summaries, in place of the recipe's network.
        device: `cpu`, `cuda` or `cuda:N`; by default a GPU if there is one.

    A killed training resumes from its last epoch when it is called again in the same way.
    """
    options = options or ReadOptions()
    # The options are for the target if there is one, and else for `survey_from`.
    experiment = load_experiment(experiment, overrides, options, other_readers=target is not None)
    request = TrainingRequest(
        Path(output),
        experiment.seed,
        Path(source) if source else None,
        Path(target) if target else None,
        options,
        resolve_workers(workers),
        device,
    )
    kind = _kind(experiment, request.source)
    return train_model(kind, experiment.part(kind.name()), request, network)


def _kind(experiment: Experiment, source: Path | None) -> type[Kind]:
    """That of the first part which takes the source."""
    for kind in map(known_kind, experiment.parts):
        if source is None or kind.holds(source):
            return kind
    assert source is not None
    return kind_of(source)
