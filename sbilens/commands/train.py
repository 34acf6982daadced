"""`sbilens train`: from a labelled source, and perhaps an unlabelled target, to a model."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from sbilens.data.kinds import kind_of
from sbilens.experiments.experiment import Experiment
from sbilens.experiments.loading import load_experiment
from sbilens.models.fitting import fit_model
from sbilens.models.folder import check_model_folder
from sbilens.models.model import Model
from sbilens.observations.options import ReadOptions
from sbilens.runtime import files
from sbilens.training.hardware import choose_device


def train(
    experiment: Experiment | Path | str,
    *,
    source: Path | str,
    output: Path | str,
    target: Path | str | None = None,
    overrides: Sequence[str] = (),
    options: ReadOptions | None = None,
    network: nn.Module | None = None,
    device: str | None = None,
) -> Model:
    """Train a model on `source` and write it to the folder `output`.

    Args:
        experiment: A built-in name or a YAML file. Its part for the source's kind is used.
        source: Simulated images or sightlines, a folder that deeplenstronomy wrote, or an `.npz`.
        target: Anything that `infer` reads. Its labels and true conditions are never used.
        overrides: Settings as `key=value`.
        options: How to read a target of real observations.
        network: A module of your own that gives summaries, in place of the recipe's network.
        device: `cpu`, `cuda` or `cuda:N`; by default a GPU if there is one.

    A killed training resumes from its last epoch when it is called again in the same way.
    """
    source, output, options = Path(source), Path(output), options or ReadOptions()
    target = Path(target) if target else None
    # The options are for the target if there is one, and else for `survey_from`.
    experiment = load_experiment(experiment, overrides, options, other_readers=target is not None)
    kind = kind_of(source)
    part = experiment.part(kind.name())
    check_model_folder(output)
    choose_device(device)  # a mistake is found before the data are read
    if part.training.alignment != "none" and part.training.alignment_weight and target is None:
        raise ValueError(f"alignment: {part.training.alignment} needs a target. Give --target.")
    part = part.model_copy(update={"training": part.resolved(part.training)})
    data = kind.training_set(part, source, target, options, experiment.seed)
    part = part.sized_for(len(data.source))
    identity = [repr(options), [files.stamp(path) for path in (source, target) if path]]
    return fit_model(
        data, part, output, seed=experiment.seed, identity=identity, network=network, device=device
    )
