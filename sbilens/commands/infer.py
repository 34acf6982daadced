"""`sbilens infer`: posteriors of simulated or real observations."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from sbilens.data.feeds import Feed
from sbilens.data.posteriors import Posteriors
from sbilens.models.folder import load_model
from sbilens.models.inputs import read_feed, simulated_kind
from sbilens.models.model import Model
from sbilens.observations.options import ReadOptions
from sbilens.populations.export import check_export_path, write_hierarc
from sbilens.reports import estimates
from sbilens.runtime import files, hdf5
from sbilens.runtime.shards import Workers, resolve_workers

log = logging.getLogger(__name__)

MAX_PICTURES = 100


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

    Real fields also get `OUTPUT.hierarc.json`. Real objects get a picture each in
    `OUTPUT_pictures`, by default if there are at most MAX_PICTURES of them.

    Args:
        inputs: Simulated data sets, or real images or catalogs as files or folders.
        workers: The most processes to use, or a Dask scheduler's address. By default there is one
            per core, but one in all for a network of your own, which workers need to pickle.
        options: What the files do not say themselves, such as a field's centre.
    """
    output = Path(output)
    if output.suffix.lower() not in (".h5", ".hdf5"):
        raise ValueError(f"{output}: posteriors are written as HDF5. End the name in .h5.")
    table, export = output.with_suffix(".csv"), output.with_suffix(".hierarc.json")
    hdf5.check_replaceable(output, "posteriors")
    estimates.check_table_path(table)
    check_export_path(export)
    model = model if isinstance(model, Model) else load_model(model)
    paths = [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]
    workers = resolve_workers(1 if workers is None and model.card.own_network else workers)
    feeds = _read(model, paths, options or ReadOptions())
    with files.claimed(output):
        posteriors = model.posteriors(feeds, draws=draws, seed=seed, workers=workers)
        summary = estimates.summarise(posteriors)
        _write(posteriors, summary, output, table, export)
        wanted = len(posteriors) <= MAX_PICTURES if pictures is None else pictures
        if feeds[0].observed and wanted:
            from sbilens.reports.pictures import write_pictures

            folder = output.with_name(f"{output.stem}_pictures")
            write_pictures(folder, model.card.instrument, feeds[0], posteriors, summary)
    flagged = sum(map(bool, posteriors.flags))
    log.info(
        "Wrote %s and %s: %d observations, %d flagged.", output, table, len(posteriors), flagged
    )
    for doubt in model.card.doubts():
        log.warning(doubt)
    return posteriors


def _write(
    posteriors: Posteriors, summary: dict[str, np.ndarray], output: Path, table: Path, export: Path
) -> None:
    """All are drafted before any is replaced, and no old table stays beside new posteriors."""
    with files.explaining_full_disk(output), ExitStack() as drafts:
        estimates.write_table(drafts.enter_context(files.atomic_path(table)), posteriors, summary)
        if estimates.is_reweighted(posteriors):
            write_hierarc(drafts.enter_context(files.atomic_path(export)), posteriors)
        posteriors.write(drafts.enter_context(files.atomic_path(output)))
        table.unlink(missing_ok=True)
        export.unlink(missing_ok=True)


def _read(model: Model, paths: Sequence[Path], options: ReadOptions) -> list:
    """One feed of real observations, or one for each simulated set."""
    if not paths:
        raise ValueError("inputs: give at least one file or folder.")
    instrument = model.card.instrument
    if len(paths) == 1 or not all(map(simulated_kind, paths)):
        return [read_feed(instrument, paths, options, model.parameters)]
    feeds: list[Feed] = [read_feed(instrument, [path], options, model.parameters) for path in paths]
    return [
        replace(feed, names=tuple(f"{path.stem}:{name}" for name in feed.names))
        for path, feed in zip(paths, feeds, strict=True)
    ]
