"""The named positions around which a catalog is cut."""

from pathlib import Path

import numpy as np

from sbilens.observations import columns, limits, sky, tables

NAME_COLUMNS = ("name", "lensname", "lens", "object", "objectname", "target", "field", "id")


def read_pointings(path: Path) -> tuple[list[str], np.ndarray]:
    """Names, and (N, 2) RA and Dec in degrees, NaN where missing. Unnamed rows are numbered."""
    table = tables.read_table(path, lambda names: columns.names_positions(names, {}), as_text=True)
    limits.check(len(table), limits.MOST_OBJECTS, f"pointings in {path}", "Split them.")
    ra, dec = (table[columns.position_column(table, axis, {}, path)] for axis in ("ra", "dec"))
    by_name = {columns.bare(name): name for name in table.colnames}
    named = [by_name[name] for name in NAME_COLUMNS if name in by_name]
    named += [name for plain, name in by_name.items() if plain.endswith(("name", "id"))]
    names = tables.texts(table[named[0]]).tolist() if named else [""] * len(table)
    return (
        [name or f"pointing {row + 1}" for row, name in enumerate(names)],
        np.column_stack(sky.positions(ra, dec, path)),
    )
