"""Simulating a set of lens images into one HDF5 file."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from sbilens.files import create_hdf5, to_json
from sbilens.shards import Workers, map_shards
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
    workers: Workers = 1,
    parameters: Sequence[str] | None = None,
    role: str = "source",
    device: str = "cpu",
) -> Path:
    """Write exactly `n` images, with their labels, nuisance parameters and conditions.

    `n` and `seed` default to the config's. `parameters` are the inference targets: short names
    for the main lens, such as theta_E or gamma1, or any drawn parameter's full name. Sets that
    differ in config, `n`, `seed` or `role` share no lenses. `workers` never changes the result.
    """
    output = Path(output)
    n, seed = config.size if n is None else int(n), config.seed if seed is None else int(seed)
    if not 1 <= n <= MAX_SIZE:
        raise ValueError(f"n: must be from 1 to {MAX_SIZE:,}, not {n}")
    if not 0 <= seed <= MAX_SEED:
        raise ValueError(f"seed: must be from 0 to {MAX_SEED}, not {seed}")
    targets = choose_targets(
        parameters, config.supports, config.fixed, config.bands, origin=config.name
    )
    _check_space(output, 4 * n * len(config.bands) * config.num_pix**2)
    notes = [*config.notes, *_label_notes(config, targets)]
    for note in notes:
        logger.warning("%s: %s", config.name, note)
    logger.info("Drawing %s images with the %s engine", f"{n:,}", config.engine)

    key = stream_key(config, n=n, seed=seed, role=role)
    work, tasks = partial(simulate_block, config, key, device=device), split_rows(config, n)
    with create_hdf5(
        output, "images", parameters=targets.labels, config=config.resolved, seed=seed
    ) as file:
        _describe(file, config, role, notes)
        blocks = map_shards(work, tasks, workers=workers, description=f"Simulating {role} images")
        datasets: dict[str, h5py.Dataset] = {}
        for rows, block in zip(tasks, blocks, strict=True):
            for name, array in _arrays(block, targets).items():
                if name not in datasets:
                    datasets[name] = file.create_dataset(name, (n, *array.shape[1:]), array.dtype)
                datasets[name][rows.start : rows.stop] = array
        for name, support in config.supports.items():
            datasets[f"drawn/{name}"].attrs["support"] = support
    return output


def _check_space(output: Path, size: int) -> None:
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if size > (free := shutil.disk_usage(folder).free):
        raise ValueError(
            f"{output}: the images need {size / 1e9:,.1f} GB and {free / 1e9:,.1f} GB is free; "
            "lower n, or write elsewhere"
        )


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
    file.attrs["notes"] = to_json(notes)
    file.attrs["configurations"] = [entry.label for entry in config.configurations]
    # With `drawn`, these are all it takes to render a row again.
    file.attrs["fixed"] = to_json(config.fixed)
    file.attrs["camera"] = to_json(asdict(config.camera))
    file.attrs["scenes"] = to_json([asdict(entry.scene) for entry in config.configurations])
    if config.kernels is not None:
        file["kernels"] = config.kernels


def _arrays(block: ImageBlock, targets: Targets) -> dict[str, np.ndarray]:
    arrays = {"images": block.images, "configuration": block.configuration}
    if targets.labels:
        arrays["theta"] = targets.columns(block.drawn, len(block.images))
    arrays |= {f"drawn/{name}": value for name, value in block.drawn.items()}
    return arrays | {f"conditions/{name}": value for name, value in block.conditions.items()}
