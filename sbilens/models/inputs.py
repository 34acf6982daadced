"""Telling what kind of data a path holds, and reading it for a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.images.feed import ImageFeed
from sbilens.images.kind import ImageKind
from sbilens.observations.options import ReadOptions
from sbilens.runtime import hdf5
from sbilens.sightlines.kind import SightlineKind
from sbilens.training.settings import Kind

Instrument = ImageKind | SightlineKind


def simulated_kind(path: Path) -> Kind | None:
    """What a data set from sbilens or deeplenstronomy holds; None for real observations."""
    if not path.exists():
        raise ValueError(f"{path}: no such file or folder.")
    if path.is_dir():
        return "images" if any(path.glob("CONFIGURATION_*_images.*")) else None
    kind = hdf5.kind_of(path)
    if kind == "posteriors":
        raise ValueError(f"{path}: holds posteriors. Give images or sightlines.")
    return kind


def read_feed(
    instrument: Instrument,
    paths: Sequence[Path],
    options: ReadOptions,
    parameters: Sequence[str] = (),
) -> Any:
    """One simulated set, or any number of real observations, as the instrument's kind of Feed."""
    kinds = [simulated_kind(path) for path in paths]
    if not any(kinds):
        return instrument.read_observed(paths, options)
    if len(paths) > 1:
        raise ValueError(f"{paths[0]}: simulated sets and real observations cannot be mixed.")
    if kinds[0] != instrument.kind:
        raise ValueError(f"{paths[0]}: holds {kinds[0]}, and the model takes {instrument.kind}.")
    return instrument.read_simulated(paths[0], parameters)


def observations_of(feed: Any, rows: np.ndarray) -> Any:
    """These rows alone and in memory, as an instrument's `feed` takes them."""
    return np.asarray(feed.images[rows]) if isinstance(feed, ImageFeed) else feed.catalogs(rows)
