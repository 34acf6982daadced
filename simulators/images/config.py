"""A deeplenstronomy config, checked in full and ready to draw from."""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..documents import read_yaml
from .backgrounds import Backgrounds, read_backgrounds
from .builder import PriorBuilder
from .cosmology import FlatCosmology
from .fields import Block, is_number, suggestion
from .geometry import Layout, read_layouts, refuse_time_series
from .inputs import Inputs
from .instrument import InstrumentBlocks, read_camera, read_conditions, read_kernels
from .prior import Prior
from .scene import Camera, Scene
from .species import SpeciesReader
from .tables import UserDistribution, read_userdist

MAX_SIZE = 10**9
MAX_SEED = 2**63 - 1
DIGESTS = "FILE_DIGESTS"
COLOUR_TRIALS = 20
SWITCHED_OFF = 60  # mag
_SECTIONS = ("DATASET", "COSMOLOGY", "IMAGE", "SURVEY", "SPECIES", "GEOMETRY")
_COSMOLOGY_RANGES = {
    "H0": (1, 1000),
    "Om0": (0, 1),
    "Ob0": (0, 1),
    "Tcmb0": (0, 100),
    "Neff": (0, 100),
}


@dataclass(frozen=True)
class Configuration:
    label: str  # such as CONFIGURATION_1
    fraction: float
    scene: Scene
    prior: Prior


@dataclass(frozen=True)
class ImageConfig:
    """Everything needed to simulate a set of images. Make one with `load_config`."""

    name: str  # the file, for messages
    size: int
    seed: int  # a fresh one if the config has none
    camera: Camera
    configurations: tuple[Configuration, ...]
    supports: dict[str, np.ndarray]  # of each parameter that varies: (2, 1) or (2, bands)
    fixed: dict[str, float | list[float]]  # the others; a list has one value per band
    kernels: np.ndarray | None
    backgrounds: Backgrounds | None
    notes: tuple[str, ...]  # what the config sets to no effect, and why rows are redrawn
    resolved: dict[str, Any]  # the config with its INPUTs, and a digest of each file it names

    @property
    def bands(self) -> tuple[str, ...]:
        return self.camera.bands

    @property
    def num_pix(self) -> int:
        return self.camera.num_pix

    @property
    def pixel_scale(self) -> float:
        return self.camera.pixel_scale

    @property
    def engine(self) -> str:
        """`batched`, or `lenstronomy` if that draws any of the light."""
        alone = all(entry.scene.split()[1].is_empty for entry in self.configurations)
        return "batched" if alone else "lenstronomy"


def load_config(source: Path | str | dict[str, Any], *, folder: Path | None = None) -> ImageConfig:
    """Read a YAML file or its contents, raising ValueError for anything that cannot be drawn.

    Files that the config names are looked for from `folder` (by default the config's own), and
    then from the working directory.
    """
    notes: list[str] = []
    if isinstance(source, dict):
        name, document, home = "image config", source, Path.cwd()
    else:
        name, document, home = str(source), read_yaml(source, notes), Path(source).parent
    try:
        return _read(name, document, Inputs(Path(folder or home)), notes)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _read(name: str, content: dict[str, Any], inputs: Inputs, notes: list[str]) -> ImageConfig:
    document = Block(inputs.include(content))
    document.allow(*_SECTIONS, "DISTRIBUTIONS", "BACKGROUNDS", DIGESTS)
    refuse_time_series(document.block("GEOMETRY"))
    size, seed = _read_dataset(document.block("DATASET"), notes)
    cosmology = _read_cosmology(document.block("COSMOLOGY"))
    settings = InstrumentBlocks.read(document)
    camera = read_camera(settings, notes)
    kernels = read_kernels(settings, camera, inputs) if camera.psf_type == "PIXEL" else None

    def new_reader() -> SpeciesReader:
        builder = PriorBuilder(camera.bands, notes)
        read_conditions(settings, camera, kernels, builder)
        return SpeciesReader(builder, cosmology, camera.num_pix * camera.pixel_scale / 2)

    layouts = read_layouts(document.block("GEOMETRY"), document.block("SPECIES"), new_reader, notes)
    tables = document.block("DISTRIBUTIONS", optional=True)
    tables.allow(numbered=["USERDIST"])
    for key in tables.content:
        _apply(read_userdist(tables.block(key), inputs, notes), layouts, notes)
    backgrounds = None
    if "BACKGROUNDS" in document:
        block = document.block("BACKGROUNDS")
        backgrounds = read_backgrounds(block, camera, inputs, layouts, notes)

    configurations = tuple(
        Configuration(x.label, x.fraction, x.scene, x.builder.prior) for x in layouts if x.fraction
    )
    for configuration in configurations:
        notes += configuration.prior.check()
        notes += _colourless_lights(configuration, camera)
        _check_engine(configuration, camera)
    supports, fixed = _summarise(configurations)
    resolved = document.content | ({DIGESTS: inputs.digests} if inputs.digests else {})
    return ImageConfig(
        name=name,
        size=size,
        seed=seed,
        camera=camera,
        configurations=configurations,
        supports=supports,
        fixed=fixed,
        kernels=kernels,
        backgrounds=backgrounds,
        notes=tuple(dict.fromkeys(notes)),
        resolved=resolved,
    )


def _read_dataset(block: Block, notes: list[str]) -> tuple[int, int]:
    block.allow("NAME", "PARAMETERS")
    given = block.block("PARAMETERS")
    given.allow("SIZE", "SEED", "OUTDIR")
    if "OUTDIR" in given:
        notes.append(f"{given.where('OUTDIR')}: not used; images go to the output that you name")
    seed = given.integer("SEED", 0, MAX_SEED) if "SEED" in given else secrets.randbits(32)
    return given.integer("SIZE", 1, MAX_SIZE), seed


def _read_cosmology(block: Block) -> FlatCosmology:
    block.allow("NAME", "PARAMETERS")
    given = block.block("PARAMETERS")
    given.allow(*_COSMOLOGY_RANGES, "m_nu")
    arguments: dict[str, Any] = {
        key: given.number(key, *limits)
        for key, limits in _COSMOLOGY_RANGES.items()
        if key in given or key in ("H0", "Om0")
    }
    if "m_nu" in given:
        masses = given.get("m_nu")
        is_list = isinstance(masses, list) and all(map(is_number, masses))
        arguments["m_nu"] = tuple(masses) if is_list else given.number("m_nu", 0)
    return FlatCosmology(tuple(arguments.items()))


def _apply(table: UserDistribution, layouts: list[Layout], notes: list[str]) -> None:
    used = {column for x in layouts for column in x.builder.override(table, x.label)}
    bands = layouts[0].builder.bands
    for column in table.columns:
        if column in used:
            continue
        if all(f"{column.rpartition('-')[0]}-{band}" in used for band in bands):
            notes.append(f"{table.origin}: column {column} is for a band that is not in BANDS")
            continue
        options = [
            start + name + end
            for x in layouts
            for name in x.builder.prior.rules
            for start in ("", f"{x.label}-")
            for end in ("", *(f"-{band}" for band in bands))
        ]
        advice = suggestion(column, options, fallback=list(layouts[0].builder.prior.rules)[-3:])
        raise ValueError(f"{table.origin}: column {column} is not a parameter; {advice}")


def _colourless_lights(configuration: Configuration, camera: Camera) -> list[str]:
    """A note on each light that is equally bright in all of several bands."""
    if len(camera.bands) == 1:
        return []
    values = configuration.prior.draw(np.arange(COLOUR_TRIALS), np.random.default_rng(0))
    scene, notes = configuration.scene, []
    points = (*scene.unlensed_points, *scene.lensed_points)
    for light in (*scene.lens_lights, *scene.source_lights, *points):
        magnitudes = values[name := f"{light.prefix}-magnitude"]
        if magnitudes.min() < SWITCHED_OFF and not np.ptp(magnitudes, axis=1).any():
            notes.append(
                f"{configuration.prior.origins[name]}: is the same in {','.join(camera.bands)}, "
                "so this light has no colour, unlike a real galaxy; give it SPECIAL, or a USERDIST "
                f"with a column for each band, such as {name}-{camera.bands[0]}"
            )
    return notes


def _check_engine(configuration: Configuration, camera: Camera) -> None:
    """If lenstronomy is needed, have it draw one image now."""
    rest = configuration.scene.split()[1]
    if rest.is_empty:
        return
    from .fallback import draw_with_lenstronomy

    values = configuration.prior.draw(np.arange(1), np.random.default_rng(0))
    try:
        draw_with_lenstronomy(rest, camera, values)
    except ValueError as error:
        raise ValueError(f"GEOMETRY.{configuration.label}: {error}") from None


def _summarise(
    configurations: tuple[Configuration, ...],
) -> tuple[dict[str, np.ndarray], dict[str, float | list[float]]]:
    """The supports of the parameters that vary across the whole set, and the others' values."""
    merged: dict[str, np.ndarray] = {}
    for configuration in configurations:
        for name, (low, high) in configuration.prior.supports().items():
            least, most = merged.get(name, (low, high))
            merged[name] = np.stack([np.minimum(low, least), np.maximum(high, most)])
    supports = {name: ends for name, ends in merged.items() if (ends[0] != ends[1]).any()}
    fixed = {name: ends[0].squeeze().tolist() for name, ends in merged.items()}
    return supports, {name: value for name, value in fixed.items() if name not in supports}
