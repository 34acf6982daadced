"""Versioned HDF5 files: telling their kind, writing them whole, and opening them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sbilens.runtime import files

# Format 1 had no attribute `kind`, so its files are told apart by a dataset.
FORMAT_1_KINDS = {"images": "images", "offsets": "sightlines", "samples": "posteriors"}


def kind_of(path: Path) -> str | None:
    """What an sbilens HDF5 file holds; None for any other path."""
    if not (Path(path).is_file() and h5py.is_hdf5(path)):
        return None
    with opened(path) as file:
        return _kind(file) if "format_version" in file.attrs else None


def _kind(file: h5py.File) -> str | None:
    sniffed = (kind for name, kind in FORMAT_1_KINDS.items() if name in file)
    return file.attrs.get("kind") or next(sniffed, None)


def check_replaceable(path: Path, kind: str) -> None:
    """Refuse an output path that holds anything but an earlier file of the same kind."""
    if Path(path).exists() and kind_of(path) != kind:
        raise files.foreign_output(path, f"a file of {kind}")


@contextmanager
def create(
    path: Path, kind: str, *, parameters: Sequence[str], config: Mapping[str, Any], seed: int
) -> Iterator[h5py.File]:
    """Write an sbilens HDF5 file atomically."""
    check_replaceable(path, kind)
    with files.atomic_path(path) as draft, writable(draft) as file:
        write_header(file, kind, parameters=parameters, config=config, seed=seed)
        yield file
        check_replaceable(path, kind)  # again, as hours may have passed


def write_header(
    file: h5py.File, kind: str, *, parameters: Sequence[str], config: Mapping[str, Any], seed: int
) -> None:
    """The root attributes that every sbilens file has."""
    file.attrs["format_version"] = files.FORMAT_VERSION
    file.attrs["kind"] = kind
    file.attrs.create("parameters", list(parameters), dtype=h5py.string_dtype())
    file.attrs["config"] = files.to_json(config)
    file.attrs["seed"] = seed


@contextmanager
def writable(path: Path) -> Iterator[h5py.File]:
    """Open or create a file without data buffers: HDF5 crashes if it cannot flush one."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_LATEST)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 0, 0, 0)
    opener = h5py.h5f.open if path.exists() else h5py.h5f.create
    file = h5py.File(opener(os.fsencode(path), fapl=access))
    try:
        yield file
    except BaseException:
        with suppress(OSError, RuntimeError):  # which would hide the first error
            file.close()
        raise
    file.close()


@contextmanager
def reading(path: Path, kind: str) -> Iterator[h5py.File]:
    """Open an sbilens HDF5 file of the given kind for reading."""
    with opened(path) as file:
        files.check_version(path, file.attrs.get("format_version"))
        if (held := _kind(file)) != kind:
            raise ValueError(f"{path}: holds {held or f'no {kind}'}. Give a file of {kind}.")
        yield file


def parameter_names(file: h5py.File) -> tuple[str, ...]:
    return tuple(np.atleast_1d(file.attrs.get("parameters", [])).astype(str).tolist())


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """Damage within a file shows only when that part of it is read."""
    if not Path(path).exists():
        raise ValueError(f"{path}: no such file.")
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (KeyError, OSError, RuntimeError) as error:
        if getattr(error, "errno", None):  # the system's fault, not the file's
            raise
        raise ValueError(
            f"{path}: is not a whole HDF5 file ({error}). Copy or write it again."
        ) from None
