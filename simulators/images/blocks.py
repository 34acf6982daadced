"""A data set as blocks of rows, each with its own random stream.

Blocks depend only on the config and the size, so the number of workers changes no image.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .backgrounds import INDEX
from .conditions import count_rate, observing_conditions
from .config import ImageConfig

PIXELS_PER_BLOCK = 2**22
FALLBACK_ROWS = 8


@dataclass(frozen=True)
class ImageBlock:
    images: np.ndarray  # (rows, bands, y, x), nanomaggies
    configuration: np.ndarray  # (rows,): an index into the config's configurations
    drawn: dict[str, np.ndarray]  # (rows, 1) or (rows, bands); NaN where a configuration lacks it
    conditions: dict[str, np.ndarray]  # (rows, bands)


def stream_key(config: ImageConfig, *, n: int, seed: int, role: str) -> int:
    """The root of a set's random streams. Sets that differ in anything share no lenses."""
    dataset = config.resolved["DATASET"]
    kept = {k: v for k, v in dataset["PARAMETERS"].items() if k not in ("SIZE", "SEED")}
    content = config.resolved | {"DATASET": dataset | {"PARAMETERS": kept}}
    text = json.dumps([content, n, seed, role], sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest())


def split_rows(config: ImageConfig, n: int) -> list[range]:
    rows = max(1, PIXELS_PER_BLOCK // (len(config.bands) * config.num_pix**2))
    if config.engine != "batched":
        rows = min(rows, FALLBACK_ROWS)
    count = -(-n // rows)  # of equal length, so that workers finish together
    return [range(n * index // count, n * (index + 1) // count) for index in range(count)]


def interleave(fractions: Sequence[float], rows: range) -> tuple[np.ndarray, np.ndarray]:
    """Each row's configuration, and how many earlier rows have it.

    A configuration's k-th row is due at (k + ½) / fraction, and rows go in the order they are
    due. Any stretch of the set then holds the configurations in proportion.
    """
    start, stop = max(rows.start - len(fractions), 0), rows.stop + len(fractions)
    spans = [np.arange(np.ceil(start * f - 0.5), stop * f, dtype=float) for f in fractions]
    owners = np.repeat(np.arange(len(spans)), [len(span) for span in spans])
    turns = np.concatenate(spans)
    order = np.argsort((turns + 0.5) / np.array(fractions)[owners], kind="stable")
    first = rows.start - int(sum(np.ceil(start * f - 0.5) for f in fractions))
    chosen = order[first : first + len(rows)]
    return owners[chosen], turns[chosen].astype(int)


def simulate_block(config: ImageConfig, key: int, rows: range) -> ImageBlock:
    """Draw and observe some rows of the set whose `stream_key` is `key`."""
    from .observe import observe  # torch loads only where images are made

    rng, camera = np.random.default_rng([key, rows.start]), config.camera
    owners, turns = interleave([entry.fraction for entry in config.configurations], rows)
    shape = (len(rows), len(camera.bands))
    images = np.empty((*shape, camera.num_pix, camera.num_pix), dtype=np.float32)
    drawn = {n: np.full((len(rows), ends.shape[1]), np.nan) for n, ends in config.supports.items()}
    conditions: dict[str, np.ndarray] = {}
    for index in np.unique(owners):
        entry, mine = config.configurations[index], owners == index
        values = entry.prior.draw(turns[mine], rng)
        part = observe(entry.scene, camera, values, rng=rng, kernels=config.kernels)
        if config.backgrounds and INDEX in values:
            real = config.backgrounds.cutouts(values[INDEX][:, 0].astype(int), camera.num_pix)
            part += real * count_rate(values, in_adu=camera.in_adu)[..., None, None]
        if mine.all():
            images = part
        else:
            images[mine] = part
        for name in drawn.keys() & values.keys():
            drawn[name][mine] = values[name]
        for name, value in observing_conditions(values, camera).items():
            conditions.setdefault(name, np.empty(shape))[mine] = value
    if not np.isfinite(images.max()):
        raise ValueError(f"{config.name}: some pixels overflow; narrow its most extreme ranges")
    return ImageBlock(images, owners, drawn, conditions)
