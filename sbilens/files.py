"""Output that appears whole or not at all, and versioned HDF5 files."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np

FORMAT_VERSION = 1

Kind = Literal["images", "sightlines", "posteriors"]
DEFINING_DATASET: dict[Kind, str] = {
    "images": "images",
    "sightlines": "offsets",
    "posteriors": "samples",
}


@contextmanager
def locked_folder(folder: Path, *, name: Path | None = None) -> Iterator[None]:
    """Create `folder` and keep other processes out of it. The lock dies with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(
                f"{name or folder}: another run is writing here. Wait, or choose another output."
            ) from None
        yield
    finally:
        os.close(descriptor)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` if the block succeeds."""
    path = Path(path).resolve()
    scratch = path.with_name(f".{path.name}.partial")
    with locked_folder(scratch, name=path):
        try:
            for leftover in ("new", "old"):
                shutil.rmtree(scratch / leftover, ignore_errors=True)
            draft = scratch / "new" / path.name
            draft.parent.mkdir()
            yield draft
            if draft.is_dir() and path.is_dir():
                path.rename(scratch / "old")
            draft.replace(path)
        finally:
            shutil.rmtree(scratch)


def foreign_output(path: Path, what: str) -> ValueError:
    """The error for an output path that holds something sbilens did not put there."""
    return ValueError(
        f"{path}: exists and is not {what} written by sbilens, so it is left alone. "
        "Move it, or choose another output."
    )


def check_version(path: Path, version: Any) -> None:
    if version is None:
        raise ValueError(f"{path}: has no format_version, so sbilens did not write it.")
    if int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{path}: format_version is {version}, and this sbilens reads up to "
            f"{FORMAT_VERSION}. Upgrade sbilens."
        )


def hdf5_kind(path: Path) -> Kind | None:
    """What an sbilens HDF5 file holds; None for any other path."""
    if not (Path(path).is_file() and h5py.is_hdf5(path)):
        return None
    with _read_hdf5(path) as file:
        if "format_version" not in file.attrs:
            return None
        return next((kind for kind, name in DEFINING_DATASET.items() if name in file), None)


def check_replaceable(path: Path, kind: Kind) -> None:
    """Refuse an output path that holds anything but an earlier file of the same kind."""
    if Path(path).exists() and hdf5_kind(path) != kind:
        raise foreign_output(path, f"a file of {kind}")


@contextmanager
def create_hdf5(
    path: Path, kind: Kind, *, parameters: Sequence[str], config: Mapping[str, Any], seed: int
) -> Iterator[h5py.File]:
    """Write an HDF5 file atomically, with the root attributes that every sbilens file has."""
    check_replaceable(path, kind)
    with atomic_path(path) as draft, h5py.File(draft, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs.create("parameters", list(parameters), dtype=h5py.string_dtype())
        file.attrs["config"] = to_json(config)
        file.attrs["seed"] = seed
        yield file


@contextmanager
def open_hdf5(path: Path, kind: Kind) -> Iterator[h5py.File]:
    """Open an sbilens HDF5 file of the given kind for reading."""
    with _read_hdf5(path) as file:
        check_version(path, file.attrs.get("format_version"))
        if DEFINING_DATASET[kind] not in file:
            raise ValueError(
                f"{path}: has no `{DEFINING_DATASET[kind]}` dataset. Give a file of {kind}."
            )
        yield file


def parameter_names(file: h5py.File) -> tuple[str, ...]:
    return tuple(np.atleast_1d(file.attrs.get("parameters", [])).astype(str).tolist())


def _read_hdf5(path: Path) -> h5py.File:
    if not Path(path).exists():
        raise ValueError(f"{path}: no such file.")
    try:
        return h5py.File(path, "r")
    except OSError as error:
        raise ValueError(
            f"{path}: is not a whole HDF5 file ({error}). Copy or write it again."
        ) from None


def to_json(value: Any, *, indent: int | None = None) -> str:
    """Strict JSON: arrays become lists, paths text, and NaN and infinities null."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8")


def stamp(path: Path) -> list[tuple[str, int, int]]:
    """The names, sizes and times of a file or of a folder's files, which change when they do."""
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in paths if p.is_file()]
