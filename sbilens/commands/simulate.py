"""`sbilens simulate`: one labelled data set, of images or of sightlines."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from sbilens.data.kinds import SimulationRequest, known_kind
from sbilens.experiments.experiment import Experiment
from sbilens.experiments.loading import experiment_path, load_experiment
from sbilens.images.part import ImagePart
from sbilens.observations.options import ReadOptions
from sbilens.runtime.shards import Workers
from sbilens.simulators.documents import read_yaml
from sbilens.training.settings import Domain


def simulate(
    config: Experiment | Path | str,
    output: Path | str,
    *,
    n: int | None = None,
    seed: int | None = None,
    workers: Workers | None = None,
    domain: Domain = "source",
    test: bool = False,
    overrides: Sequence[str] = (),
    options: ReadOptions | None = None,
) -> Path:
    """Write a data set, and return its path. A killed call resumes when it is repeated.

    Args:
        config: A built-in name, an experiment's YAML, or a deeplenstronomy YAML. An experiment
            with both kinds gives its images, unless the override `images=null` removes them.
        n: The number of rows; by default the config's.
        workers: A number of processes, by default one per core, or a Dask scheduler's address.
        test: Draw a test set: other lenses, or sightlines that do not overlap, on other sky.
        options: How to read the catalog that `survey_from` names.
    """
    if domain not in get_args(Domain):
        raise ValueError(f"domain: must be source or target, not {domain!r}.")
    bare = not isinstance(config, Experiment) and "DATASET" in read_yaml(experiment_path(config))
    if bare:
        config = Experiment(images=ImagePart.model_validate({domain: str(config)}))
    experiment = load_experiment(config, overrides, options)
    if seed is None and not bare:  # a deeplenstronomy config has its own
        seed = experiment.seed
    name, part = next(iter(experiment.parts.items()))
    n = part.rows(domain, test) if n is None else n
    request = SimulationRequest(Path(output), n, seed, workers, domain, test)
    return known_kind(name).simulate(part, request)
