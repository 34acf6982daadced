"""Output that appears whole or not at all, its locks, and what identifies it."""

import errno
import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.runtime.seeds import derive_seed

FORMAT_VERSION = 3


def hidden_sibling(path: Path, suffix: str) -> Path:
    """`.NAME.suffix` beside the path, and so on its disk."""
    path = Path(path).resolve()
    return path.with_name(f".{path.name}.{suffix}")


@contextmanager
def locked_folder(folder: Path, *, name: Path | None = None) -> Iterator[None]:
    """Create `folder` and keep other processes out of it. The lock dies with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have deleted the folder since it was opened here.
            held = os.path.samestat(os.fstat(descriptor), folder.stat())
        except (BlockingIOError, FileNotFoundError):
            held = False
        if not held:
            raise ValueError(
                f"{name or folder}: another run is writing here. Wait, or choose another output."
            )
        yield
    finally:
        os.close(descriptor)


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Refuse a second command for this output from the start, not when it comes to write."""
    lock = hidden_sibling(path, "lock")
    with locked_folder(lock, name=path):
        try:
            yield
        finally:
            lock.rmdir()


@contextmanager
def explaining_full_disk(path: Path) -> Iterator[None]:
    """Name the output and the fix, in place of a scratch file and a library's internals."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        # HDF5 gives some errors' numbers only in their text.
        in_text = re.search(r"errno = (\d+)", str(error))
        number = int(in_text[1]) if in_text else getattr(error, "errno", None)
        if number not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        message = f"{path}: {os.strerror(number)}. Make room, and run the same command again."
        raise OSError(number, message) from None


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of files, would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` if the block succeeds."""
    scratch, final = hidden_sibling(path, "partial"), Path(path).resolve()
    draft, old = scratch / "new" / final.name, scratch / "old"

    def clear() -> None:
        # Replacing a folder takes two renames, and a run may have stopped between them.
        if old.exists() and not final.exists() and draft.exists():
            old.rename(final)
        for leftover in (old, draft.parent):
            shutil.rmtree(leftover, ignore_errors=True)

    with explaining_full_disk(path), locked_folder(scratch, name=path):
        try:
            clear()
            draft.parent.mkdir()
            yield draft
            for written in draft.parent.rglob("*"):
                sync(written)
            if draft.is_dir() and final.is_dir():
                final.rename(old)
            draft.replace(final)
        finally:
            clear()
            shutil.rmtree(scratch)


def check_space(
    path: Path, size: float, fix: str = "Make room, lower n, or write elsewhere."
) -> None:
    """Refuse an output that needs `size` more bytes than its disk has."""
    folder = next(parent for parent in Path(path).resolve().parents if parent.exists())
    if size > (free := shutil.disk_usage(folder).free):
        raise ValueError(
            f"{path}: needs {size / 1e9:,.3g} GB more, and {free / 1e9:,.3g} GB is free. {fix}"
        )


def foreign_output(path: Path, what: str) -> ValueError:
    """The error for an output path that holds something sbilens did not put there."""
    return ValueError(
        f"{path}: exists and is not {what} written by sbilens, so it is left alone. "
        "Move it, or choose another output."
    )


def check_version(path: Path, version: Any) -> None:
    if not str(version).isdecimal():
        raise ValueError(f"{path}: has no format_version number, so sbilens did not write it.")
    if int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{path}: format_version is {version}, and this sbilens reads up to "
            f"{FORMAT_VERSION}. Upgrade sbilens."
        )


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


def fingerprint(settings: Any, paths: Iterable[Path] = ()) -> str:
    """Changes with the settings, the files and the code. Work is resumed only under its own."""
    stamps = [stamp(path) for path in paths]
    return f"{derive_seed(code_digest(), to_json(settings), stamps):x}"


def stamp(path: Path) -> list[tuple[str, int, int]]:
    """The names, sizes and times of a file or of a folder's files, which change when they do."""
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in paths if p.is_file()]


@cache
def code_digest() -> str:
    """A digest of the package's source. Work that was saved under another is not reused."""
    package = Path(__file__).parents[1]
    folders = os.walk(package, followlinks=True)
    sources = [
        Path(home, name) for home, _, names in folders for name in names if name.endswith(".py")
    ]
    digest = hashlib.sha256()
    for source in sorted(sources):
        digest.update(f"{source.relative_to(package)}\0".encode() + source.read_bytes())
    return digest.hexdigest()
