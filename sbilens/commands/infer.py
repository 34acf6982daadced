"""`sbilens infer`: posteriors of simulated or real observations."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sbilens.data import given
from sbilens.data.kinds import Inference, Request
from sbilens.data.posteriors import Posteriors
from sbilens.models.folder import load_model
from sbilens.models.model import Model
from sbilens.observations.options import ReadOptions
from sbilens.reports.outputs import Outputs, check_any_estimate
from sbilens.runtime import files
from sbilens.runtime.shards import Workers, resolve_workers

log = logging.getLogger(__name__)


def infer(
    model: Model | Path | str,
    inputs: Any,
    output: Path | str | None = None,
    *,
    draws: int = 1000,
    seed: int = 0,
    workers: Workers | None = None,
    options: ReadOptions | None = None,
    pictures: bool | None = None,
) -> Posteriors:
    """Posteriors, which go to the HDF5 file `output` if there is one, with a table as `OUTPUT.csv`.

    Real lenses and fields also get `OUTPUT.html`, lenses `OUTPUT.ecsv`, and fields
    `OUTPUT.hierarc.json`.

    Args:
        model: A model, its folder, or a built-in name: `lens` or `kappa`.
        inputs: Data sets, or real images or catalogs as files or folders. Or whatever the model's
            `sample` takes, alone or as the `x` of a dict that may have `context` and `theta`.
        workers: The most processes to use, or a Dask scheduler's address. By default there is one
            per core, but one in all for a network of your own, which workers need to pickle.
        options: What the files do not say themselves, such as a field's centre.
        pictures: Whether to draw each real object into `OUTPUT_pictures`; by default up to 100.
    """
    options = options or ReadOptions()
    if isinstance(inputs, Iterator | Set):  # such as a folder's `glob`
        inputs = list(inputs)
    listed = inputs if isinstance(inputs, Sequence) and not given.is_path(inputs) else [inputs]
    in_files = all(map(given.is_path, listed))
    paths = [Path(path) for path in listed] if in_files else []
    if in_files and not paths and options.manifest is None:
        raise ValueError("inputs: name the files or folders to read, or give --manifest.")
    name = "The model" if isinstance(model, Model) else model
    with ExitStack() as held:
        # Without an output, work that is too large for memory still needs a place.
        place = output or Path(held.enter_context(tempfile.TemporaryDirectory()), "posteriors.h5")
        outputs = Outputs(Path(place))
        model = model if isinstance(model, Model) else load_model(model)
        kind, own_network = model.card.inputs, model.card.architecture.network == "own"
        has_page = in_files and not (paths and kind.holds(paths[0]))
        outputs.check(page=has_page, units="units" in kind.describe())
        workers = resolve_workers(1 if workers is None and own_network else workers)
        held.enter_context(files.claimed(outputs.posteriors))
        request = Request(paths, outputs.posteriors, options, draws, seed, workers, pictures)
        found = kind.infer(model, request) if in_files else _in_memory(model, inputs, request)
        posteriors = found.posteriors
        check_any_estimate(posteriors)
        if output is not None:
            outputs.write(found)
    written = "" if output is None else f"Wrote {outputs.posteriors} and {outputs.table}: "
    flagged = sum(map(bool, posteriors.flags))
    log.info("%s%d observations, %d flagged.", written, len(posteriors), flagged)
    for doubt in model.card.doubts():
        log.warning("%s: %s", name, doubt)
    return posteriors


def _in_memory(model: Model, inputs: Any, request: Request) -> Inference:
    request.options.refuse_others((), "data in memory")
    feed = model.card.inputs.read_given(
        model, inputs if isinstance(inputs, Mapping) else {"x": inputs}
    )
    settings: dict[str, Any] = {"draws": request.draws, "seed": request.seed}
    return Inference(
        model.posteriors([feed], workers=request.workers, output=request.output, **settings)
    )
