"""BACKGROUNDS: real images, in counts per second, added beneath the simulated ones."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from .fields import Block
from .geometry import Layout
from .inputs import Inputs
from .instrument import read_image_stack
from .rules import Derived, Index, Reference
from .scene import Camera, in_band
from .tables import MAX_BYTES, UserDistribution, read_columns

INDEX = "BACKGROUND_IDX"
MAX_STACK_BYTES = 16 * 2**30


@dataclass(frozen=True)
class Backgrounds:
    paths: tuple[Path, ...]  # a stack for each band

    def cutouts(self, index: np.ndarray, size: int) -> np.ndarray:
        """(rows, bands, size, size), cropped or padded with zeros about the middle."""
        stacks = [read_image_stack(path, check=False)[index] for path in self.paths]
        images = np.stack(stacks, axis=1)
        missing = [max(size - side, 0) for side in images.shape[2:]]
        images = np.pad(images, [(0, 0), (0, 0), *((m // 2, m - m // 2) for m in missing)])
        top, left = ((side - size) // 2 for side in images.shape[2:])
        return images[..., top : top + size, left : left + size]


def read_backgrounds(
    block: Block, camera: Camera, inputs: Inputs, layouts: list[Layout], notes: list[str]
) -> Backgrounds:
    """Find PATH/<band>.fits, and give the listed configurations a rule for choosing among them."""
    block.allow("PATH", "CONFIGURATIONS", "ITERATE")
    folder, by_label = block.text("PATH"), {layout.label: layout for layout in layouts}
    labels = block.get("CONFIGURATIONS")
    if not (isinstance(labels, list) and labels and all(str(x) in by_label for x in labels)):
        raise block.error("CONFIGURATIONS", f"must be a list drawn from {list(by_label)}")
    paths = tuple(
        inputs.find(f"{folder}/{band}.fits", block, "PATH", max_bytes=MAX_STACK_BYTES)
        for band in camera.bands
    )
    shapes = {read_image_stack(path).shape for path in paths}
    if len(shapes) > 1:
        raise block.error("PATH", "the bands' stacks differ in shape; make them alike")
    count, *sides = shapes.pop()
    if min(sides) < camera.num_pix:
        notes.append(f"{block.where('PATH')}: smaller than numPix, so padded with zeros")

    in_turn = "ITERATE" in block and block.get("ITERATE") is not False
    columns, origin = {}, f"{folder}/map.txt"
    if in_turn or inputs.look_for(origin):
        columns = read_columns(inputs.find(origin, block, "PATH", max_bytes=MAX_BYTES), notes)
        if any(len(column) != count for column in columns.values()):
            raise block.error("PATH", f"map.txt must have a row for each of the {count} images")
    table, used = UserDistribution(INDEX, Index(count, in_turn), columns, origin), set()
    for label in labels:
        builder = by_label[label].builder
        builder.set(INDEX, table.index, block.path)
        used |= set(builder.override(table, label) if in_turn else _match(table, by_label[label]))
        if camera.noise and "background_noise" not in builder.prior.rules:
            advice = "if the images hold their own, set background_noise: 0"
            notes.append(f"{block.path}: sky and read noise are added on top; {advice}")
    notes += [f"{origin}: column {name} is not a parameter" for name in columns if name not in used]
    return Backgrounds(paths)


def _match(table: UserDistribution, layout: Layout) -> list[str]:
    """Choose the image whose row of the map is nearest to the drawn parameters."""
    found = {name: layout.builder.parameter_for(name, layout.label) for name in table.columns}
    matches = {name: match for name, match in found.items() if match}
    if matches:
        entries = np.column_stack([table.columns[name] for name in matches])
        nearest = partial(_nearest, entries, [band or 0 for _, band in matches.values()])
        inputs = tuple(Reference(name) for name, _ in matches.values())
        layout.builder.set(INDEX, Derived(nearest, inputs, (0, len(entries) - 1)), table.origin)
    return list(matches)


def _nearest(entries: np.ndarray, bands: list[int], *values: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    points = np.column_stack(list(map(in_band, map(np.atleast_2d, values), bands)))
    scale = np.maximum(entries.std(axis=0), 1.0)
    index = KDTree(entries / scale).query(points / scale, p=1)[1].astype(float)
    return index.reshape(*values[0].shape[:-1], 1)
