"""Checked access to the parts of a data set. Large arrays stay on disk, mapped into memory."""

import shutil
import tempfile
from collections.abc import Iterable
from math import prod
from typing import TypeVar

import h5py
import numpy as np
from numpy.typing import DTypeLike
from pydantic import BaseModel, ValidationError

from sbilens.runtime.large import row_blocks

Model = TypeVar("Model", bound=BaseModel)


def damaged(path: object, problem: str) -> ValueError:
    return ValueError(f"{path}: is damaged: {problem}. Copy or simulate it again.")


def attributes(file: h5py.File, model: type[Model]) -> Model:
    """The root attributes that `model` names."""
    given = {name: file.attrs[name] for name in model.model_fields if name in file.attrs}
    try:
        return model(**{name: np.asarray(value).tolist() for name, value in given.items()})
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise damaged(file.filename, f"attribute `{field}`: {first['msg']}") from None


def dataset(file: h5py.File, name: str, *shape: int | None, integers: bool = False) -> h5py.Dataset:
    """A wholly written array of numbers with this shape, where None is any length."""
    found = file.get(name)
    if not isinstance(found, h5py.Dataset):
        raise damaged(file.filename, f"`{name}` is missing")
    if found.dtype.kind not in ("iu" if integers else "iuf"):
        raise damaged(file.filename, f"`{name}` does not hold {'whole ' * integers}numbers")
    if found.ndim != len(shape) or any(
        wanted not in (None, length) for wanted, length in zip(shape, found.shape, strict=True)
    ):
        wanted = str(shape).replace("None", "any")
        raise damaged(file.filename, f"`{name}` has shape {found.shape}, where {wanted} fits")
    # HDF5 gives zeros for what was never written, so a few bytes can claim any size.
    if found.chunks is None:
        is_whole = found.id.get_storage_size() == found.nbytes
    else:
        counts = (-(-n // chunk) for n, chunk in zip(found.shape, found.chunks, strict=True))
        is_whole = found.id.get_num_chunks() == prod(counts)
    if not is_whole:
        raise damaged(file.filename, f"part of `{name}` was never written")
    return found


def read(found: h5py.Dataset, rows: slice = slice(None)) -> np.ndarray:
    try:
        return found[rows]
    except OSError as error:
        raise damaged(found.file.filename, f"`{found.name[1:]}`: {error}") from None


def mapped(found: h5py.Dataset, dtype: DTypeLike = np.float32) -> np.ndarray:
    """The array, mapped where it lies if it is of that type and in one piece, else unpacked."""
    offset = found.id.get_offset()
    if offset is not None and found.dtype == dtype:
        return np.memmap(found.file.filename, dtype, "r", offset, found.shape)
    blocks = (read(found, rows) for rows in row_blocks(found.shape))
    return unpacked(blocks, found.shape, dtype, origin=found.file.filename)


def unpacked(
    blocks: Iterable[np.ndarray], shape: tuple[int, ...], dtype: DTypeLike, *, origin: object
) -> np.ndarray:
    """The blocks end to end, mapped from a temporary file that lives as long as the array."""
    size, folder = np.dtype(dtype).itemsize * prod(shape), tempfile.gettempdir()
    if not size:
        return np.empty(shape, dtype)
    if size > (free := shutil.disk_usage(folder).free):
        raise ValueError(
            f"{origin}: needs {size / 1e9:,.1f} GB to unpack, and {folder} has "
            f"{free / 1e9:,.1f} GB free. Set TMPDIR to a larger disk."
        )
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)
        file.flush()
        return np.memmap(file, dtype, "r", 0, shape)
