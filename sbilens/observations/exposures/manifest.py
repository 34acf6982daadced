"""A user's table of each object's files, which takes the place of judging by names."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sbilens.observations import limits
from sbilens.observations.exposures.layouts import (
    IMAGE_SUFFIX,
    FileGroup,
    ImageFile,
    ObjectFiles,
    object_name,
    parse_name,
)
from sbilens.observations.exposures.roles import FILE_WORDS
from sbilens.observations.filters import words_of
from sbilens.observations.options import ReadOptions
from sbilens.observations.tables import table as tables
from sbilens.observations.tables.cells import BLANK_CELLS, strict_texts, texts

logger = logging.getLogger(__name__)

FILE_COLUMNS = ("image", "noise", "sigma", "variance", "weight", "psf", "mask")
NUMBER_COLUMNS = ("pixel_scale", "zero_point", "orientation")
SPELLINGS = {
    "name": "name id object objectname lens lensname",
    "band": "band bands filter",
    "noise": "noise",
    "pixel_scale": "pixelscale pixscale scale",
    "zero_point": "zeropoint zp magzero magzp",
    "orientation": "orientation",
    "ra": "ra",
    "dec": "dec",
}
MEANINGS = FILE_WORDS | {word: key for key, words in SPELLINGS.items() for word in words.split()}
FILLER_WORDS = ("file", "filename", "path", "map", "deg", "arcsec")
WITH_HDU = re.compile(r"(.*?)\s*(?:\[([^\[\]]+)\])?")


def read_manifest(table: Path, paths: Sequence[Path], options: ReadOptions) -> list[ObjectFiles]:
    """Its objects, in order. Its files are sought beside it, then in `paths`, then from here."""
    for path in paths:
        if not path.exists():
            raise ValueError(f"{path}: no such file or folder.")
    folders = [table.parent, *(path if path.is_dir() else path.parent for path in paths), Path()]
    groups = defaultdict(list)
    unnamed: dict[str, tuple[Path, str]] = {}
    for number, row in enumerate(_rows(table), 1):
        try:
            if "image" not in row:
                raise ValueError("`image` is empty. Name a file, or remove the row.")
            files = tuple(_file(row[role], role, folders) for role in FILE_COLUMNS if role in row)
            name = row.get("name") or object_name(files[0])
            owner = (files[0].path.parent, files[0].key)
            if "name" not in row and unnamed.setdefault(name, owner) != owner:
                raise ValueError(f"another row's image is also called {name}. Give each a `name`.")
            groups[name].append(FileGroup(files, _options(row, options)))
        except ValueError as error:
            raise ValueError(f"{table}: row {number}: {error}") from None
    every = [group for each in groups.values() for group in each]
    listed = {file.path.resolve() for group in every for file in group.files} | {table.resolve()}
    for path in paths:
        if path.is_file() and path.resolve() not in listed:
            raise ValueError(f"{path}: is not in {table}. Add a row for it, or leave it out.")
    return [ObjectFiles(name, tuple(each)) for name, each in groups.items()]


def _meaning(column: str) -> str | None:
    words = words_of(re.sub(r"[(\[].*", "", column))
    word = "".join(word for word in words if word not in FILLER_WORDS)
    if not word and words and words[0] in FILLER_WORDS[:3]:
        return "image"
    meaning = MEANINGS.get(word)
    return None if meaning == "other" else meaning


def _rows(path: Path) -> list[dict[str, str]]:
    """The cells that are not empty, by the meaning of their column."""
    table = tables.read_table(
        path, lambda names: "image" in map(_meaning, names), as_text=True, wanted="name and image"
    )
    limits.check(len(table), limits.MOST_OBJECTS, f"rows in {path}", "Give them in several parts.")
    columns: dict[str, str] = {}
    for name in table.colnames:
        meaning = _meaning(name)
        if meaning == "name" and meaning in columns:  # such as `id` beside `name`
            columns[meaning] = name if "name" in name.lower() else columns[meaning]
        elif meaning in columns:
            raise ValueError(f"{path}: `{columns[meaning]}` and `{name}` are alike. Keep one.")
        elif meaning:
            columns[meaning] = name
        elif any(IMAGE_SUFFIX.search(cell.split("[")[0]) for cell in texts(table[name])):
            raise ValueError(
                f"{path}: column `{name}` holds files of an unknown kind. Call it one of "
                f"{', '.join(FILE_COLUMNS)}, or remove it."
            )
    if "image" not in columns:
        raise ValueError(f"{path}: has no `image` column. Give name, image, noise, psf and so on.")
    if unused := [name for name in table.colnames if name not in columns.values()]:
        logger.warning("%s: these columns are not used: %s.", path, ", ".join(unused))
    cells = [strict_texts(table[name], path) for name in columns.values()]
    rows = [
        {key: cell for key, cell in zip(columns, row, strict=True) if _is_given(key, cell)}
        for row in zip(*cells, strict=True)
    ]
    return [row for row in rows if row]


def _is_given(key: str, cell: str) -> bool:
    return bool(cell) if key == "name" else cell.lower() not in (*BLANK_CELLS, "nan")


def _file(cell: str, role: str, folders: Sequence[Path]) -> ImageFile:
    parts = WITH_HDU.fullmatch(" ".join(cell.splitlines()))
    assert parts is not None
    relative = Path(parts[1].replace("\\", "/")).expanduser()
    places = [folder / relative for folder in folders]
    file = parse_name(next((place for place in places if place.is_file()), places[0]))
    if role == "noise" and file.role in ("variance", "weight"):
        role = file.role
    return replace(file, role=role, hdu=parts[2], listed=True)


def _options(row: dict[str, str], options: ReadOptions) -> ReadOptions:
    """A cell speaks of one object, so it outranks an option."""
    stated: dict[str, Any] = {"bands": row["band"]} if "band" in row else {}
    for key in set(NUMBER_COLUMNS) & set(row):
        try:
            stated[key] = float(row[key].replace(",", ".").replace("−", "-"))
        except ValueError:
            raise ValueError(f"`{key}` holds {row[key]!r}, which is not a number.") from None
    if ("ra" in row) != ("dec" in row):
        raise ValueError("it has only one of `ra` and `dec`. Give both, or neither.")
    if "ra" in row:
        stated["center"] = f"{row['ra']} {row['dec']}".replace(",", ".")
    return replace(options, **stated)
