"""Simulating a set of lens images into one HDF5 file."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from sbilens.runtime import files, hdf5
from sbilens.runtime.journal import Journal, open_journal
from sbilens.runtime.shards import Workers, map_shards, resolve_workers
from sbilens.simulators.images.blocks import ImageBlock, simulate_block, split_rows, stream_key
from sbilens.simulators.images.config import MAX_SEED, MAX_SIZE, ImageConfig
from sbilens.simulators.images.targets import Targets, choose_targets

logger = logging.getLogger(__name__)


def simulate_images(
    config: ImageConfig,
    output: Path | str,
    *,
    n: int | None = None,
    seed: int | None = None,
    workers: Workers | None = 1,
    parameters: Sequence[str] | None = None,
    role: str = "source",
) -> Path:
    """Write exactly `n` images, with their labels, nuisance parameters and conditions.

    `n` and `seed` default to the config's. `parameters` are the inference targets: short names
    for the main lens, such as theta_E or gamma1, or any drawn parameter's full name. Sets that
    differ in config, `n`, `seed` or `role` share no lenses. `workers` never changes the result.
    """
    output = Path(output)
    seeded = seed is not None or "SEED" in config.resolved["DATASET"]["PARAMETERS"]
    n, seed = config.size if n is None else int(n), config.seed if seed is None else int(seed)
    if not 1 <= n <= MAX_SIZE:
        raise ValueError(f"n: must be from 1 to {MAX_SIZE:,}, not {n}")
    if not 0 <= seed <= MAX_SEED:
        raise ValueError(f"seed: must be from 0 to {MAX_SEED}, not {seed}")
    targets = choose_targets(
        parameters, config.supports, config.fixed, config.bands, origin=config.name
    )
    hdf5.check_replaceable(output, "images")
    notes = [*config.notes, *_label_notes(config, targets)]
    identity = [config.resolved, n, seed if seeded else None, targets.labels, role]
    with open_journal(output, identity) as journal:
        draft = journal.folder / "images.partial"
        done, seed = _resume(journal, draft) or (0, seed)
        pixels = n * len(config.bands) * config.num_pix**2
        files.check_space(output, 4 * pixels - journal.bytes_held())
        for note in notes:
            logger.warning("%s: %s", config.name, note)
        logger.info("Drawing %s images with the %s engine", f"{n:,}", config.engine)
        key = stream_key(config, n=n, seed=seed, role=role)
        tasks = [rows for rows in split_rows(config, n) if rows.start >= done]
        blocks = map_shards(
            partial(simulate_block, config, key),
            tasks,
            workers=resolve_workers(workers),
            description=f"Simulating {role} images",
        )
        # The draft is its own record. Its layout is fixed by the first block, after which rows
        # are only filled in, so a kill cannot damage it and no image is written twice.
        datasets: dict[str, h5py.Dataset] = {}
        with hdf5.writable(draft) as file, closing(blocks):
            for rows, block in zip(tasks, blocks, strict=True):
                arrays = _arrays(block, targets)
                if rows.start == 0:
                    hdf5.write_header(
                        file, "images", parameters=targets.labels, config=config.resolved, seed=seed
                    )
                    _describe(file, config, role, notes)
                    _lay_out(file, config, arrays, n)
                datasets = datasets or {name: file[name] for name in arrays}
                for name, array in arrays.items():
                    datasets[name][rows.start : rows.stop] = array
                journal.note_progress("progress", {"rows": rows.stop, "seed": seed}, file)
        files.sync(draft)
        hdf5.check_replaceable(output, "images")  # again, as hours may have passed
        draft.replace(output.resolve())
    return output


def _resume(journal: Journal, draft: Path) -> tuple[int, int] | None:
    """The rows that an earlier draft holds, and their seed; None if it must start afresh."""
    progress = journal.load("progress")
    if progress is None or not draft.exists():
        journal.clear()
        return None
    logger.info("Resuming after %s images.", f"{progress['rows']:,}")
    return int(progress["rows"]), int(progress["seed"])


def _lay_out(file: h5py.File, config: ImageConfig, first: dict[str, np.ndarray], n: int) -> None:
    for name, array in first.items():
        file.create_dataset(name, (n, *array.shape[1:]), array.dtype)
    for name, support in config.supports.items():
        file[f"drawn/{name}"].attrs["support"] = support


def _label_notes(config: ImageConfig, targets: Targets) -> list[str]:
    if not targets.labels:
        return ["no inference target is drawn, so the images are unlabelled"]
    return [
        f"GEOMETRY.{entry.label}: has no {label}, so that label is NaN in its rows"
        for entry in config.configurations
        for label, (name, _) in zip(targets.labels, targets.sources, strict=True)
        if name not in entry.prior.rules
    ]


def _describe(file: h5py.File, config: ImageConfig, role: str, notes: list[str]) -> None:
    file.attrs["bands"] = list(config.bands)
    file.attrs["pixel_scale"] = config.pixel_scale
    file.attrs["engine"] = config.engine
    file.attrs["role"] = role
    file.attrs["notes"] = files.to_json(notes)
    file.attrs["configurations"] = [entry.label for entry in config.configurations]
    # With `drawn`, these are all it takes to render a row again.
    file.attrs["fixed"] = files.to_json(config.fixed)
    file.attrs["camera"] = files.to_json(asdict(config.camera))
    file.attrs["scenes"] = files.to_json([asdict(entry.scene) for entry in config.configurations])
    if config.kernels is not None:
        file["kernels"] = config.kernels


def _arrays(block: ImageBlock, targets: Targets) -> dict[str, np.ndarray]:
    arrays = {"images": block.images, "configuration": block.configuration}
    if targets.labels:
        arrays["theta"] = targets.columns(block.drawn, len(block.images))
    arrays |= {f"drawn/{name}": value for name, value in block.drawn.items()}
    return arrays | {f"conditions/{name}": value for name, value in block.conditions.items()}
