"""A user's table of each object's files, which takes the place of judging by names."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sbilens.observations import limits, sky
from sbilens.observations.columns import names_positions, position_columns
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
from sbilens.simulators.tables.cells import BLANK_CELLS, DASHES, strict_texts, texts
from sbilens.simulators.tables.table import open_table

logger = logging.getLogger(__name__)

FILE_COLUMNS = ("image", "noise", "sigma", "variance", "weight", "psf", "mask")
NUMBER_COLUMNS = ("pixel_scale", "zero_point", "orientation")
SPELLINGS = {
    "name": "name id object objectname lens lensname",
    "band": "band bands filter",
    "noise": "noise",
    "pixel_scale": "pixelscale pixscale scale pixelsize pixsize",
    "zero_point": "zeropoint zp magzero magzp",
    "orientation": "orientation",
}
MEANINGS = FILE_WORDS | {word: key for key, words in SPELLINGS.items() for word in words.split()}
FILLER_WORDS = ("file", "filename", "path", "map", "deg", "arcsec")
BLANK_POSITION = ""  # in a manifest that has positions, where the middle would be a guess
WITH_HDU = re.compile(r"(.*?)\s*(?:\[([^\[\]]+)\])?")


def read_manifest(table: Path, paths: Sequence[Path], options: ReadOptions) -> list[ObjectFiles]:
    """Its objects, in order. Its files are sought beside it, then in `paths`, then from here."""
    folders = [table.parent, *(path if path.is_dir() else path.parent for path in paths), Path()]
    rows, unused = _rows(table)
    groups = []
    for number, row in enumerate(rows, 1):
        try:
            if "image" not in row:
                raise ValueError("`image` is empty. Name a file, or remove the row.")
            files = tuple(_file(row[role], role, folders) for role in FILE_COLUMNS if role in row)
            groups.append(FileGroup(files, _options(row, options)))
        except ValueError as error:
            raise ValueError(f"{table}: row {number}: {error}") from None
    listed = {file.path.resolve() for group in groups for file in group.files} | {table.resolve()}
    for path in paths:
        if path.is_file() and path.resolve() not in listed:
            raise ValueError(f"{path}: is not in {table}. Add a row for it, or leave it out.")
    objects = defaultdict(list)
    owners: dict[ImageFile, str] = {}
    for name, group in zip(_names(rows, groups, table), groups, strict=True):
        objects[name].append(group)
        owner = owners.setdefault(group.files[0], name)
        if owner != name and unused and not group.options.center:
            raise ValueError(
                f"{table}: {owner} and {name} share an image and have no position, while "
                f"{', '.join(unused)} are not used. Call the positions `ra` and `dec`."
            )
    if unused:
        logger.warning("%s: these columns are not used: %s.", table, ", ".join(unused))
    return [ObjectFiles(name, tuple(own)) for name, own in objects.items()]


def _names(rows: list[dict[str, str]], groups: list[FileGroup], table: Path) -> list[str]:
    """A row with no name takes its image's, with its position if that image has several."""
    stems = [object_name(group.files[0]) for group in groups]
    places, images = defaultdict(set), defaultdict(set)
    for stem, row, group in zip(stems, rows, groups, strict=True):
        if "name" not in row:
            places[stem].add(row.get("center", ""))
            images[stem].add((group.files[0].path.parent, group.files[0].key))
            if len(images[stem]) > 1:
                raise ValueError(f"{table}: two images are called {stem}. Give each a `name`.")
    return [
        " ".join(row.get("name", "").split())
        or (f"{stem}_{row['center'].replace(' ', '')}" if len(places[stem]) > 1 else stem)
        for stem, row in zip(stems, rows, strict=True)
    ]


def _meaning(column: str) -> str | None:
    words = words_of(re.sub(r"[(\[].*", "", column))
    word = "".join(word for word in words if word not in FILLER_WORDS)
    if not word and words and words[0] in FILLER_WORDS[:3]:
        return "image"
    meaning = MEANINGS.get(word)
    return None if meaning == "other" else meaning


def _rows(path: Path) -> tuple[list[dict[str, str]], list[str]]:
    """The cells that are not empty, by the meaning of their column, and the unused columns."""
    table = open_table(
        path, lambda names: "image" in map(_meaning, names), as_text=True, wanted="name and image"
    )
    columns: dict[str, str] = {}
    for name in table.names:
        meaning = _meaning(name)
        if meaning == "name" and meaning in columns:  # such as `id` beside `name`
            columns[meaning] = name if "name" in name.lower() else columns[meaning]
        elif meaning in columns:
            raise ValueError(f"{path}: `{columns[meaning]}` and `{name}` are alike. Keep one.")
        elif meaning:
            columns[meaning] = name
        elif any(IMAGE_SUFFIX.search(cell.split("[")[0]) for cell in texts(table.column(name))):
            raise ValueError(
                f"{path}: column `{name}` holds files of an unknown kind. Call it one of "
                f"{', '.join(FILE_COLUMNS)}, or remove it."
            )
    if "image" not in columns:
        raise ValueError(f"{path}: has no `image` column. Give name, image, noise, psf and so on.")
    cells = {key: strict_texts(table.column(name), path) for key, name in columns.items()}
    fix = "Give them in several parts."
    limits.check(len(cells["image"]), limits.MOST_OBJECTS, f"rows in {path}", fix)
    rows = [
        {key: cell for key, cell in zip(cells, row, strict=True) if _is_given(key, cell)}
        for row in zip(*cells.values(), strict=True)
    ]
    used = list(columns.values())
    if names_positions(table.names, {}):
        used += (named := position_columns(table, {}))
        written = zip(*(texts(table.column(name)).tolist() for name in named), strict=True)
        for row, own, ra, dec in zip(rows, written, *sky.table_positions(table), strict=True):
            if math.isnan(ra) and any(_is_given("center", cell) for cell in own):
                raise ValueError(f"{path}: {' '.join(own)!r} is not an RA and Dec. Mend that row.")
            if row:
                row["center"] = BLANK_POSITION if math.isnan(ra) else f"{ra:.8f} {dec:+.8f}"
    return list(filter(None, rows)), [name for name in table.names if name not in used]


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
            stated[key] = float(row[key].replace(",", ".").translate(DASHES))
        except ValueError:
            raise ValueError(f"`{key}` holds {row[key]!r}, which is not a number.") from None
    if "center" in row:
        stated["center"] = row["center"] or options.center or BLANK_POSITION
    return replace(options, **stated)
