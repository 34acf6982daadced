"""`sbilens simulate`: one labelled data set, of images or of sightlines."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from sbilens.experiments.experiment import Domain, Experiment, ImagePart, Part, SightlinePart
from sbilens.experiments.loading import experiment_path, load_experiment
from sbilens.runtime.seeds import derive_seed
from sbilens.runtime.shards import Workers
from sbilens.simulators.documents import read_yaml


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
) -> Path:
    """Write a data set, and return its path. A killed call resumes when it is repeated.

    Args:
        config: A built-in name, an experiment's YAML, or a deeplenstronomy YAML. An experiment
            with both kinds gives its images, unless the override `images=null` removes them.
        n: The number of rows; by default the config's.
        workers: A number of processes, by default one per core, or a Dask scheduler's address.
        test: Draw a test set: other lenses, or sightlines that do not overlap, on other sky.
    """
    if domain not in get_args(Domain):
        raise ValueError(f"domain: must be source or target, not {domain!r}.")
    if isinstance(config, Experiment) or "DATASET" not in read_yaml(experiment_path(config)):
        experiment = load_experiment(config, overrides)
        seed = experiment.seed if seed is None else seed
    else:
        experiment = load_experiment(
            Experiment(images=ImagePart.model_validate({domain: str(config)})), overrides
        )
    part = experiment.parts[0]
    return simulate_part(
        part, Path(output), n=n, seed=seed, workers=workers, domain=domain, test=test
    )


def simulate_part(
    part: Part,
    output: Path,
    *,
    n: int | None = None,
    seed: int | None,
    workers: Workers | None,
    domain: Domain,
    test: bool,
) -> Path:
    """`simulate`, for one part of an experiment."""
    n = part.rows(domain, test) if n is None else n
    if isinstance(part, SightlinePart):
        from sbilens.sightlines.simulate import simulate_sightlines

        return simulate_sightlines(
            part.config(domain),
            output,
            n=part.size if n is None else n,
            seed=(seed or 0) if domain == "source" else derive_seed(seed, domain),
            workers=workers,
            role="test" if test else "train",
        )
    from sbilens.images.simulate import simulate_images

    role = f"{domain} test" if test else domain
    return simulate_images(
        part.config(domain),
        output,
        n=n,
        seed=seed,
        workers=workers,
        parameters=part.parameters,
        role=role,
    )
