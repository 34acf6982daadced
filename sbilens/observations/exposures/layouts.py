"""Which files make up each object, judged by their names."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sbilens.observations.exposures.roles import FILE_WORDS, role_of
from sbilens.observations.filters import band_among, words_of
from sbilens.observations.image_products import named_product
from sbilens.observations.options import ReadOptions

logger = logging.getLogger(__name__)

IMAGE_SUFFIX = re.compile(r"\.(npy|(fits|fit|fts)(\.gz|\.fz|\.bz2)?|fz)$", re.IGNORECASE)
NUMBERING = ("a", "c", "d", "e", "f", "x", "ii", "iii", "iv", "vi")  # that no band is called


@dataclass(frozen=True)
class ImageFile:
    """`band` is the one in its name, and `key` its name without the words for role and band.

    A manifest's file is `listed`, may have the role "noise" (a map of any kind), and may name
    its `hdu`, as in `2`, `SCI` or `SCI,2`.
    """

    path: Path
    role: str
    band: str | None = None
    key: str = ""
    hdu: str | None = None
    listed: bool = False


@dataclass(frozen=True)
class FileGroup:
    """Images with the maps and PSFs that go with them, and the options that hold for them."""

    files: tuple[ImageFile, ...]
    options: ReadOptions


@dataclass(frozen=True)
class ObjectFiles:
    """One object, or one `.npy` stack of objects. A manifest gives it a group for each row."""

    name: str
    groups: tuple[FileGroup, ...]

    @property
    def path(self) -> Path:
        return self.groups[0].files[0].path


def is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def find_files(
    paths: Sequence[Path], options: ReadOptions, own_bands: Sequence[str] = ()
) -> list[ObjectFiles]:
    """The objects among these files and folders, each with the maps and PSFs that lie beside it."""
    given: dict[Path, Path] = {}
    for path in map(Path, paths):
        found = _files_below(path) if path.is_dir() else [path]
        if not found:
            raise ValueError(f"{path}: holds no FITS or .npy file. Give a folder of cutouts.")
        for file in found:
            given.setdefault(_located(file), file)
    folders: dict[tuple[Path, bool], list[Path]] = defaultdict(list)
    for path in given.values():
        folders[path.parent, is_npy(path)].append(path)
    named = set(map(Path, paths))
    objects = [
        ObjectFiles(object_name(files[0]), (FileGroup(files, options),))
        for folder in folders.values()
        for files in _objects_in_folder(folder, named, own_bands)
    ]
    if not objects:
        raise ValueError(f"{paths[0]}: these are only maps or PSFs. Give the images too.")
    return _named_apart(objects)


def _located(path: Path) -> Path:
    """Absolute, but a link to a file keeps its own name."""
    return path.parent.resolve() / path.name


def _image_files(folder: Path, *, recursive: bool) -> list[Path]:
    return sorted(
        path
        for path in (folder.rglob("*") if recursive else folder.iterdir())
        if IMAGE_SUFFIX.search(path.name)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def _files_below(folder: Path) -> list[Path]:
    """At every depth, and also in the folders that `folder` links to."""
    links = [path for path in folder.iterdir() if path.is_symlink() and path.is_dir()]
    folders = [folder, *links]
    return sorted({path for each in folders for path in _image_files(each, recursive=True)})


def _named_apart(objects: list[ObjectFiles]) -> list[ObjectFiles]:
    """Namesakes get as many of their folders as tell them apart, or else their files' names."""
    namesakes = defaultdict(list)
    for index, each in enumerate(objects):
        namesakes[each.name].append(index)
    for name, indices in namesakes.items():
        if len(indices) == 1:
            continue
        paths = [_located(objects[index].path) for index in indices]
        folders = [path.parent.parts[1:] for path in paths]
        routes = [parts if parts[-1:] == (name,) else (*parts, name) for parts in folders]
        if len(set(routes)) < len(routes):
            routes = [path.parts[1:] for path in paths]
        depth = 1
        while len({route[-depth:] for route in routes}) < len(set(routes)):
            depth += 1
        for index, route in zip(indices, routes, strict=True):
            objects[index] = replace(objects[index], name="/".join(route[-depth:]))
    return objects


def _objects_in_folder(
    given: list[Path], named: set[Path], own_bands: Sequence[str]
) -> list[tuple[ImageFile, ...]]:
    folder = given[0].parent
    beside = [p for p in _image_files(folder, recursive=False) if is_npy(p) == is_npy(given[0])]
    stems = {tuple(words_of(_stem(path))) for path in beside}
    parsed = {path: parse_name(path, own_bands, stems) for path in (*given, *beside)}
    namesakes = Counter((file.key, file.band) for file in parsed.values() if file.role == "image")
    clashing = {key for (key, _), count in namesakes.items() if key and count > 1}
    for path, file in parsed.items():
        if file.key in clashing:  # such as lens-1 and Lens_1, which only their spelling parts
            parsed[path] = replace(file, key=object_name(file))
    image_keys = {file.key for file in parsed.values() if file.role == "image"}
    if len(given) == 1 and given[0] in named and parsed[given[0]].key not in image_keys:
        parsed[given[0]] = replace(parsed[given[0]], role="image")  # such as low_noise.npy
    images: dict[str, list[ImageFile]] = defaultdict(list)
    extras: dict[str, list[ImageFile]] = defaultdict(list)
    for file in parsed.values():
        if file.role not in ("image", "other"):
            extras[file.key].append(file)
    for file in map(parsed.__getitem__, given):
        if file.role == "image":
            images[file.key].append(file)
        elif file.key not in image_keys and (file.key or not image_keys):
            if file.role in ("psf", "other"):
                logger.warning("%s: is not used, since no image shares its name.", file.path)
            else:
                images.setdefault(file.key, [])  # its image is lost, which deserves a row
    objects = []
    for key, files in images.items():
        # A psf.fits or mask.fits serves the whole folder; a noise.fits only a lone image.
        roles = {"psf", "mask"} if len(image_keys) > 1 else set(FILE_WORDS.values())
        roles -= {file.role for file in extras[key]}
        objects.append((*files, *extras[key], *(file for file in extras[""] if file.role in roles)))
    return objects


def _stem(path: Path) -> str:
    stem, unshared = IMAGE_SUFFIX.sub("", path.name), named_product(path.name).unshared
    return re.sub(unshared, "", stem) if unshared else stem


def parse_name(
    path: Path, own_bands: Sequence[str] = (), stems: Collection[tuple[str, ...]] = ()
) -> ImageFile:
    """`stems` holds the words of each file in its folder."""
    words, roles = words_of(_stem(path)), {**FILE_WORDS, **named_product(path.name).files}
    is_initial = words[:1] in (["j"], ["h"], ["k"], ["v"]) and path.name[0].islower()
    band = band_among(words[is_initial:], own_bands)  # j_drc.fits is not in the J band
    siblings = (tuple(label if word == band else word for word in words) for label in NUMBERING)
    if band and len(band) == 1 and any(sibling in stems for sibling in siblings):
        band = None  # lens_g beside lens_f is an object, and so is group_I beside group_II
    key = "_".join(word for word in words if word not in roles and word != band)
    return ImageFile(path, role_of(words, roles), band, key)


def object_name(file: ImageFile) -> str:
    """The file's name without its trailing role and band, or the folder's if nothing is left."""
    if not file.key:
        return file.path.parent.resolve().name
    trailing = "|".join([*FILE_WORDS, *([re.escape(file.band)] if file.band else [])])
    return re.sub(rf"([\s_.-]+({trailing}))+$", "", _stem(file.path), flags=re.IGNORECASE)
