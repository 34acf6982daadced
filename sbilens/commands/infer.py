"""`sbilens infer`: posteriors of simulated or real observations."""

import logging
from collections.abc import Sequence
from pathlib import Path

from sbilens.data.kinds import Request
from sbilens.data.posteriors import Posteriors
from sbilens.models.folder import load_model
from sbilens.models.model import Model
from sbilens.observations.options import ReadOptions
from sbilens.reports.outputs import Outputs
from sbilens.runtime import files
from sbilens.runtime.shards import Workers, resolve_workers

log = logging.getLogger(__name__)


def infer(
    model: Model | Path | str,
    inputs: Sequence[Path | str] | Path | str,
    output: Path | str,
    *,
    draws: int = 1000,
    seed: int = 0,
    workers: Workers | None = None,
    options: ReadOptions | None = None,
    pictures: bool | None = None,
) -> Posteriors:
    """Write posteriors to the HDF5 file `output`, and a table of estimates to `OUTPUT.csv`.

    Real lenses and fields also get `OUTPUT.html`, and fields `OUTPUT.hierarc.json`.

    Args:
        model: A model, its folder, or a built-in name: `lens` or `kappa`.
        inputs: Data sets, or real images or catalogs as files or folders.
        workers: The most processes to use, or a Dask scheduler's address. By default there is one
            per core, but one in all for a network of your own, which workers need to pickle.
        options: What the files do not say themselves, such as a field's centre.
        pictures: Whether to draw each real object into `OUTPUT_pictures`; by default up to 100.
    """
    outputs, options = Outputs(Path(output)), options or ReadOptions()
    paths = [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]
    if not paths and options.manifest is None:
        raise ValueError("inputs: name the files or folders to read, or give --manifest.")
    name = "The model" if isinstance(model, Model) else model
    model = model if isinstance(model, Model) else load_model(model)
    kind, own_network = model.card.inputs, model.card.architecture.network == "own"
    outputs.check(page=not (paths and kind.holds(paths[0])))
    workers = resolve_workers(1 if workers is None and own_network else workers)
    with files.claimed(outputs.posteriors):
        request = Request(paths, outputs.posteriors, options, draws, seed, workers, pictures)
        found = kind.infer(model, request)
        outputs.write(found)
    log.info(
        "Wrote %s and %s: %d observations, %d flagged.",
        outputs.posteriors,
        outputs.table,
        len(found.posteriors),
        sum(map(bool, found.posteriors.flags)),
    )
    for doubt in model.card.doubts():
        log.warning("%s: %s", name, doubt)
    return found.posteriors
