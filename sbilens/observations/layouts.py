"""Which files make up each object, judged by their names."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

logger = logging.getLogger(__name__)

IMAGE_SUFFIX = re.compile(r"\.(npy|(fits|fit|fts)(\.gz|\.fz|\.bz2)?)$", re.IGNORECASE)
ROLE_WORDS = {
    "image": "sci science image images img data drz drc map maps",
    "sigma": "noise rms sigma sig err error",
    "variance": "var variance",
    "weight": "wht weight weights ivar invvar ivm",
    "mask": "mask masks msk dq",
    "psf": "psf psfs kernel",
    "other": "ctx con seg segmap segmentation",
}
ROLES = {word: role for role, words in ROLE_WORDS.items() for word in words.split()}
USUAL_BAND = re.compile(r"[ugrizy]|vis|f\d{3}(w|m|n|lp)")


@dataclass(frozen=True)
class ImageFile:
    """`key` is the name without the words for role and band; it is shared by one object's files."""

    path: Path
    key: str
    role: str
    band: str | None


@dataclass(frozen=True)
class Source:
    """The files of one object, or of one `.npy` stack of objects."""

    name: str
    files: tuple[ImageFile, ...]

    @property
    def path(self) -> Path:
        return self.files[0].path


def is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def words_of(text: str) -> list[str]:
    return [word for word in re.split(r"[\s_.-]+|(?<=psf)(?=\d)", text.lower()) if word]


def role_of(words: Sequence[str]) -> str:
    return next((ROLES[word] for word in words if ROLES.get(word, "image") != "image"), "image")


def band_of(words: Sequence[str], bands: Sequence[str]) -> str | None:
    """The last word that is a usual band or one of the model's."""
    known = [band.lower() for band in bands]
    return next((word for word in words[::-1] if word in known or USUAL_BAND.fullmatch(word)), None)


def image_files(folder: Path, *, recursive: bool) -> list[Path]:
    return sorted(
        path
        for path in (folder.rglob("*") if recursive else folder.iterdir())
        if IMAGE_SUFFIX.search(path.name)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def find_sources(paths: Sequence[Path], bands: Sequence[str]) -> list[Source]:
    """The objects among these files and folders, each with the maps and PSFs that lie beside it."""
    given: dict[Path, None] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise ValueError(f"{path}: no such file or folder.")
        found = files_below(path) if path.is_dir() else [path]
        if not found:
            raise ValueError(f"{path}: holds no FITS or .npy file. Give a folder of cutouts.")
        given.update(dict.fromkeys(found))
    groups: dict[tuple[Path, bool], list[Path]] = defaultdict(list)
    for path in given:
        groups[path.parent, is_npy(path)].append(path)
    named = set(map(Path, paths))
    sources = [
        source for group in groups.values() for source in _folder_sources(group, named, bands)
    ]
    if not sources:
        raise ValueError(f"{paths[0]}: these are only maps or PSFs. Give the images too.")
    repeats = Counter(source.name for source in sources)
    return [
        replace(source, name=_longer_name(source)) if repeats[source.name] > 1 else source
        for source in sources
    ]


def files_below(folder: Path) -> list[Path]:
    """As `image_files`, and also in the folders that `folder` links to."""
    links = [path for path in folder.iterdir() if path.is_symlink() and path.is_dir()]
    folders = [folder, *links]
    return sorted({path for each in folders for path in image_files(each, recursive=True)})


def _longer_name(source: Source) -> str:
    folder = source.path.absolute().parent
    return f"{folder.parent.name if source.name == folder.name else folder.name}/{source.name}"


def _folder_sources(given: list[Path], named: set[Path], bands: Sequence[str]) -> list[Source]:
    folder = given[0].parent
    beside = [p for p in image_files(folder, recursive=False) if is_npy(p) == is_npy(given[0])]
    stems = {tuple(words_of(_stem(path))) for path in beside}
    parsed = {path: _parse(path, bands, stems) for path in (*given, *beside)}
    image_keys = {file.key for file in parsed.values() if file.role == "image"}
    if len(given) == 1 and given[0] in named and parsed[given[0]].key not in image_keys:
        parsed[given[0]] = replace(parsed[given[0]], role="image")  # such as low_noise.npy
    images: dict[str, list[ImageFile]] = defaultdict(list)
    extras: dict[str, list[ImageFile]] = defaultdict(list)
    for file in parsed.values():
        if file.role != "image":
            extras[file.key].append(file)
    for file in map(parsed.__getitem__, given):
        if file.role == "image":
            images[file.key].append(file)
        elif file.key not in image_keys and (file.key or not image_keys):
            if file.role in ("psf", "other"):
                logger.warning("%s: is not used, since no image shares its name.", file.path)
            else:
                images.setdefault(file.key, [])  # its image is lost, which deserves a row
    sources = []
    for key, files in images.items():
        # A psf.fits or mask.fits serves the whole folder; a noise.fits only a lone image.
        roles = {"psf", "mask"} if len(image_keys) > 1 else set(ROLES.values())
        roles -= {file.role for file in extras[key]}
        files = [*files, *extras[key], *(file for file in extras[""] if file.role in roles)]
        sources.append(Source(_name(files[0]), tuple(files)))
    return sources


def _stem(path: Path) -> str:
    return IMAGE_SUFFIX.sub("", path.name)


def _parse(path: Path, bands: Sequence[str], stems: set[tuple[str, ...]]) -> ImageFile:
    words = words_of(_stem(path))
    band = band_of(words, bands)
    if all(tuple(letter if word == band else word for word in words) in stems for letter in "af"):
        band = None  # lens_g among lens_a to lens_f is an object
    key = "_".join(word for word in words if word not in ROLES and word != band)
    return ImageFile(path, key, role_of(words), band)


def _name(file: ImageFile) -> str:
    """The file's name without its trailing role and band, or the folder's if nothing is left."""
    if not file.key:
        return file.path.parent.resolve().name
    trailing = "|".join([*ROLES, *([re.escape(file.band)] if file.band else [])])
    return re.sub(rf"([\s_.-]+({trailing}))+$", "", _stem(file.path), flags=re.IGNORECASE)
