"""The body of `sbilens infer lens`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from sbilens.data.feeds import numbered
from sbilens.data.kinds import Inference, Request
from sbilens.data.posteriors import Posteriors
from sbilens.images.dataset import ImageData
from sbilens.images.fitting.bands import chosen_bands
from sbilens.images.lenses.batch import (
    Record,
    entries_identity,
    fit_record,
    map_objects,
    page_record,
)
from sbilens.images.lenses.model import COLUMNS, LensModel, Modelled
from sbilens.images.lenses.page import lens_files
from sbilens.images.lenses.simulation.sets import row_frames
from sbilens.observations.native import Entry, find_objects, read_object
from sbilens.runtime import files
from sbilens.runtime.seeds import derive_seed

HALF_WIDTH = 6.0  # arcsec that are read on each side of an object


def infer_objects(model: LensModel, request: Request) -> Inference:
    """Real cutouts, with their page and their exported models."""
    entries = find_objects(request.paths, request.options)
    model.check_draws(len(entries), request.draws)
    work = partial(_observed_record, model, replace(request, paths=()))
    records = map_objects(work, entries, request, [_identity(model), entries_identity(entries)])
    posteriors = _posteriors(model, records, [entry.name for entry in entries], request, True)
    return Inference(posteriors, lens_files(posteriors, list(map(page_record, records))))


def infer_data_set(model: LensModel, request: Request) -> Inference:
    """A simulated set. If it has labels, only those parameters are kept, with their truths."""
    (path,) = request.paths
    version = files.fingerprint(None, [path])
    try:
        data = _data_set(path, version)
        model.check_draws(len(data), request.draws)
        work = partial(_simulated_record, model, request, version)
        records = map_objects(work, range(len(data)), request, [_identity(model), version])
    finally:
        _data_set.cache_clear()
    found = _posteriors(model, records, numbered(len(data)), request, False)
    labels = ["slope" if name == "gamma" else name for name in data.parameters]
    shared = [name for name in labels if name in found.parameters]
    if data.theta is None or not shared:
        return Inference(found)
    columns = [found.parameters.index(name) for name in shared]
    return Inference(
        replace(
            found,
            parameters=tuple(shared),
            samples=found.samples[..., columns],
            prior_samples=np.asarray(found.prior_samples)[:, columns],
            truth=data.theta[:, [labels.index(name) for name in shared]],
            conditions={name: found.conditions[name] for name in COLUMNS},
            config=found.config.updated(bounds=[model.card.bounds[c] for c in columns]),
        )
    )


def _identity(model: LensModel) -> list[object]:
    weights = derive_seed(*(value.numpy().tobytes() for value in model.state().values()))
    return [model.description().model_dump(), f"{weights:x}"]


def _observed_record(model: LensModel, request: Request, entry: Entry) -> Record:
    found = read_object(entry, half_width=HALF_WIDTH)
    if found.flag:
        return _record(model.refusal(found.flag, request.draws))
    frames, fit = chosen_bands(found.bands), request.options.fit
    result = model.model_lens(frames, draws=request.draws, seed=request.seed, fit=fit)
    return _record(result) | fit_record(result.fit)


@lru_cache(maxsize=1)
def _data_set(path: Path, version: str) -> ImageData:
    """Read once in each process. `version` tells a lasting worker that the file has changed."""
    return ImageData.read(path)


def _simulated_record(model: LensModel, request: Request, version: str, row: int) -> Record:
    frames, fit = row_frames(_data_set(request.paths[0], version), row), request.options.fit
    return _record(model.model_lens(frames, draws=request.draws, seed=request.seed, fit=fit))


def _record(result: Modelled) -> Record:
    conditions = np.array(list(result.conditions.values()))
    return {"samples": result.samples, "flag": np.array(result.flag), "conditions": conditions}


def _posteriors(
    model: LensModel, records: list[Record], names: Sequence[str], request: Request, observed: bool
) -> Posteriors:
    conditions = np.stack([record["conditions"] for record in records], axis=1)
    return Posteriors(
        samples=np.stack([record.pop("samples") for record in records]),
        parameters=model.parameters,
        names=tuple(names),
        flags=tuple(str(record["flag"]) for record in records),
        prior_samples=model.arrays["prior_samples"].numpy(),
        conditions=dict(zip(model.condition_names(), conditions, strict=True)),
        config=model.description().updated(observed=observed, table_columns=COLUMNS),
        seed=request.seed,
    )
