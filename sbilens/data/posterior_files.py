"""The named arrays in a file of posteriors: an .npz, any tool's HDF5, or ArviZ's netCDF."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sbilens.data.arviz import read_arviz
from sbilens.data.posterior_fields import check_names, known_name
from sbilens.runtime import files, hdf5

MAX_VALUES = 2**31
"""The most sample values (N × S × D) that a file may hold."""

SLASH = "\N{DIVISION SLASH}"
"""Stands for the / of a name such as M/L, which HDF5 would take for a group."""

# What h5py and numpy raise for a file that opens, but is spoilt within.
_DAMAGE = (AttributeError, json.JSONDecodeError, zipfile.BadZipFile, zlib.error)


def read_arrays(path: Path) -> dict[str, Any]:
    """What `Posteriors.from_arrays` takes. Errors leave it to the caller to name the file."""
    if not path.exists():
        raise ValueError("no such file.")
    try:
        if path.is_file() and path.suffix.lower() == ".npz":
            return _read_npz(path)
        if path.is_file() and h5py.is_hdf5(path):
            return _read_hdf5(path)
    except _DAMAGE as error:
        raise ValueError(f"is damaged ({error}). Copy or write it again.") from None
    raise ValueError(
        "is not a file of posteriors. Give the .h5 that `sbilens infer` wrote, an .npz or HDF5 "
        "file with `samples`, or ArviZ's netCDF."
    )


def _check_size(values: int) -> None:
    if values > MAX_VALUES:
        raise ValueError(f"holds over {MAX_VALUES:,} sample values. Keep fewer draws.")


def _read_npz(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(max((member.file_size for member in archive.infolist()), default=0) // 8)
    except zipfile.BadZipFile:
        raise ValueError("is not a whole .npz file. Save it with numpy.savez.") from None
    with np.load(path, allow_pickle=False) as stored:
        files.check_version(path, stored.get("format_version", files.FORMAT_VERSION))
        check_names(stored.files)
        arrays = {}
        for name in stored.files:
            try:
                arrays[name] = stored[name]
            except ValueError:
                raise ValueError(
                    f"`{name}` holds Python objects, or rows of different lengths. "
                    "Save plain arrays of numbers or text."
                ) from None
    return arrays


def _read_hdf5(path: Path) -> dict[str, Any]:
    with hdf5.opened(path) as file:
        files.check_version(path, file.attrs.get("format_version", files.FORMAT_VERSION))
        if isinstance(file.get("posterior"), h5py.Group):
            _check_size(sum(own.size or 0 for own in _datasets(file["posterior"]).values()))
            return read_arviz(path)
        check_names(list(file))
        datasets = _datasets(file)
        _check_size(max((dataset.size or 0 for dataset in datasets.values()), default=0))
        arrays = {name: value for name, value in file.attrs.items() if known_name(name)}
        if "config" in arrays:
            arrays["config"] = json.loads(arrays["config"])
        return arrays | {name.replace(SLASH, "/"): data[()] for name, data in datasets.items()}


def _datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """By path, without netCDF's coordinates."""
    names: list[str] = []
    group.visit(names.append)
    members = {name: group[name] for name in names}
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, h5py.Dataset) and not member.is_scale
    }
