"""Reading GEOMETRY: which species stand in which plane of each configuration."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .builder import PriorBuilder
from .fields import Block
from .profiles import profile_parameters
from .rules import Reference
from .scene import Profile, Scene
from .species import FOREGROUND, SpeciesReader

MAX_CONFIGURATIONS = 64


@dataclass(frozen=True)
class Layout:
    """A configuration whose prior is still open to tables."""

    label: str
    fraction: float
    scene: Scene
    builder: PriorBuilder


def refuse_time_series(geometry: Block) -> None:
    for label, content in geometry.content.items():
        if isinstance(content, dict) and "TIMESERIES" in content:
            problem = "time series are not supported; remove TIMESERIES to draw single images"
            raise geometry.block(label).error("TIMESERIES", problem)


def read_layouts(
    geometry: Block, species: Block, new_reader: Callable[[], SpeciesReader], notes: list[str]
) -> list[Layout]:
    """`new_reader` starts a prior that already holds the observing conditions."""
    by_name = _read_species(species, new_reader)
    geometry.allow(numbered=["CONFIGURATION"])
    if not 1 <= len(geometry.content) <= MAX_CONFIGURATIONS:
        raise geometry.error("", f"needs from 1 to {MAX_CONFIGURATIONS} CONFIGURATION blocks")
    layouts, used = [], set()
    for label in geometry.content:
        block, reader = geometry.block(label), new_reader()
        block.allow("NAME", "FRACTION", numbered=("PLANE", "NOISE_SOURCE"))
        scene = _read_scene(block, by_name, reader)
        reader.builder.check_ties(label)
        tied = {name for _, name in reader.builder.ties}
        for name in sorted(reader.spare.keys() - tied):
            notes.append(f"{reader.spare[name]}: is stored, but nothing drawn depends on it")
        layouts.append(Layout(label, block.number("FRACTION", 0, 1), scene, reader.builder))
        used |= set(reader.builder.places.values())
    for name, block in by_name.items():
        if name not in used:
            notes.append(f"{block.path}: {name} is in no configuration, so it is not drawn")
        elif "MODEL" in block:
            notes.append(f"{block.where('MODEL')}: light curves are not drawn")
    return _normalised(layouts, notes)


def _normalised(layouts: list[Layout], notes: list[str]) -> list[Layout]:
    total = sum(layout.fraction for layout in layouts)
    if not 0 < total <= 1.02:
        raise ValueError(f"GEOMETRY: the FRACTIONs add up to {total:g}; make them add up to 1")
    if abs(total - 1) > 1e-6:
        notes.append(f"GEOMETRY: the FRACTIONs add up to {total:g}, and are scaled to 1")
    notes += [f"GEOMETRY.{x.label}: is not drawn: FRACTION is 0" for x in layouts if not x.fraction]
    return [replace(layout, fraction=layout.fraction / total) for layout in layouts]


def _kind(species: Block) -> str:
    return species.path.rpartition(".")[2].rpartition("_")[0]


def _read_species(species: Block, new_reader: Callable[[], SpeciesReader]) -> dict[str, Block]:
    """Species by name, each read once so that even the blocks never used are checked."""
    species.allow(numbered=("GALAXY", "POINTSOURCE", "NOISE"))
    by_name: dict[str, Block] = {}
    for block in map(species.block, species.content):
        reader = new_reader()
        reader.builder.notes = []
        if _kind(block) == "GALAXY":
            reader.galaxy(block, "object", deflects=True)
        elif _kind(block) == "POINTSOURCE":
            reader.point_source(block, "object", "host")
        else:
            reader.noise_source(block, "object")
        if (name := block.text("NAME")) in by_name:
            raise block.error("NAME", f"{name} is also {by_name[name].path}; rename one")
        by_name[name] = block
    galaxies = [name for name, block in by_name.items() if _kind(block) == "GALAXY"]
    for block in by_name.values():
        if _kind(block) == "POINTSOURCE":
            block.choice("HOST", [*galaxies, FOREGROUND])
    return by_name


def _read_scene(block: Block, species: dict[str, Block], reader: SpeciesReader) -> Scene:
    builder, planes = reader.builder, block.numbered("PLANE") or ["PLANE_1"]
    noises = [name for name in species if _kind(species[name]) == "NOISE"]
    objects = [name for name in species if name not in noises]
    for plane in planes:
        _read_plane(block.block(plane), plane, objects, builder)
    redshifts = tuple(f"{plane}-OBJECT_1-REDSHIFT" for plane in planes)
    reader.source_redshift = redshifts[-1]
    if len(planes) > 2:
        builder.notes.append(
            f"{block.path}: as in deeplenstronomy, all planes but the last act as one lens plane"
        )

    masses: list[Profile] = []
    lights: dict[bool, list[Profile]] = {False: [], True: []}  # by whether they are lensed
    points: dict[bool, list[Profile]] = {False: [], True: []}
    for place, name in builder.places.items():
        entry, is_last = species[name], place.startswith(planes[-1] + "-")
        lensed = is_last and len(planes) > 1
        if _kind(entry) == "POINTSOURCE":
            host = _host(entry, place, species, builder, block.path)
            points[lensed and host is not None].append(reader.point_source(entry, place, host))
            continue
        shining, deflecting = reader.galaxy(entry, place, deflects=not is_last)
        lights[lensed] += shining
        masses += deflecting
        for key in entry.content:
            if is_last and key.startswith(("MASS", "SHEAR")):
                builder.notes.append(f"{entry.where(key)}: deflects nothing in the last plane")
    means = []
    for key in block.numbered("NOISE_SOURCE"):
        builder.places[key] = block.choice(key, noises)
        means.append(reader.noise_source(species[builder.places[key]], key))
    return Scene(
        masses=tuple(masses),
        lens_lights=tuple(lights[False]),
        source_lights=tuple(lights[True]),
        unlensed_points=tuple(points[False]),
        lensed_points=tuple(points[True]),
        noise_sources=tuple(means),
        redshifts=redshifts,
        cosmology=dict(reader.cosmology.arguments),
    )


def _read_plane(block: Block, plane: str, objects: list[str], builder: PriorBuilder) -> None:
    block.allow("PARAMETERS", numbered=["OBJECT"])
    block.block("PARAMETERS").allow("REDSHIFT")
    keys = block.numbered("OBJECT") or ["OBJECT_1"]
    builder.places |= {f"{plane}-{key}": block.choice(key, objects) for key in keys}
    redshift = builder.read(f"{plane}-OBJECT_1", block.block("PARAMETERS"), "REDSHIFT")
    for key in keys[1:]:
        builder.set(f"{plane}-{key}-REDSHIFT", Reference(redshift), builder.prior.origins[redshift])


def _host(
    point: Block, place: str, species: dict[str, Block], builder: PriorBuilder, where: str
) -> str | None:
    """The object that holds a point source, or None for one in the foreground."""
    host, plane = point.choice("HOST", [*species, FOREGROUND]), place.partition("-")[0]
    if host == FOREGROUND:
        return None
    for other, name in builder.places.items():
        if name == host and other.startswith(plane + "-"):
            light = species[host].block("LIGHT_PROFILE_1")
            if "center_x" not in profile_parameters(light, is_light=True):
                raise point.error("HOST", f"{light.path} has no centre; choose another profile")
            return other
    raise point.error("HOST", f"{host} is not in {where}.{plane}; put it in the same plane")
