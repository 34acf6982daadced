"""Observed fields of galaxies, cut from a user's catalog as the model's training fields were."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.observations.fields.controls import Lattice
from sbilens.observations.fields.cutting import Fields
from sbilens.observations.fields.pointings import places
from sbilens.observations.galaxies import completeness
from sbilens.observations.galaxies.observing import Sample
from sbilens.observations.galaxies.reading import Catalog, catalog_files, file_stem
from sbilens.observations.galaxies.zones import Discs
from sbilens.observations.options import CATALOG_OPTIONS, ReadOptions
from sbilens.observations.survey import READ_WHOLE, Accepted, read_survey
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.settings import Survey

logger = logging.getLogger(__name__)

DEPTH_RANGE = (18.0, 27.0)  # what a Survey accepts


def read_fields(paths: Sequence[Path], survey: Survey, options: ReadOptions) -> Fields:
    """One field per file around `options.center`, or one per pointing from all files together.

    A field that is uncovered, too shallow or lacks a band is flagged and keeps the galaxies it
    has. If no field is left unflagged, the first reason is raised. For controls, see `read_survey`.
    """
    options.refuse_others(set(CATALOG_OPTIONS) - {"controls", "modelled"}, "this model")
    files, accepted = catalog_files(paths, options), Accepted(most_controls=0)
    if options.center is None:
        return read_survey(files, options, accepted, survey=survey).lenses
    found: list[Fields | ValueError] = []
    for path in files:
        try:
            found.append(read_survey([path], options, accepted, survey=survey).lenses)
        except ValueError as error:
            found.append(error)
    good = next((one for one in found if isinstance(one, Fields)), None)
    if good is None:
        others = f" The other {len(files) - 1} fields fail too." if len(files) > 1 else ""
        raise ValueError(f"{found[0]}{others}")
    none = replace(good.catalogs.take([]), offsets=np.zeros(2, np.int64))
    empty = replace(good, catalogs=none, covered=0 * good.covered)
    return _concatenated(
        [
            one
            if isinstance(one, Fields)
            else replace(empty, names=[file_stem(path)], flags=[str(one)])
            for path, one in zip(files, found, strict=True)
        ]
    )


def _concatenated(parts: Sequence[Fields]) -> Fields:
    def join(own: list) -> Any:
        if isinstance(own[0], Catalogs):
            return Catalogs.concatenate(own)
        return (
            [item for one in own for item in one]
            if isinstance(own[0], list)
            else np.concatenate(own)
        )

    return Fields(
        **{f.name: join([getattr(part, f.name) for part in parts]) for f in fields(Fields)}
    )


def survey_from_catalog(path: Path, options: ReadOptions) -> dict[str, Any]:
    """The `bands`, `depth` and `limiting_magnitudes` of a `Survey` that describes a catalog.

    `options.depth` outranks the depth to which the counts keep rising.
    """
    catalog = Catalog(catalog_files([path], options), options)
    lattice = Lattice(catalog.positions(), 120, 0)
    some = lattice.draw(places([np.nan], [np.nan]), 1000)
    galaxies = catalog.read(Discs(some.ra, some.dec, 120) if lattice.rows > READ_WHOLE else None)
    sample = Sample(galaxies, options.catalog_bands)
    found = float(np.clip(completeness.complete_depth(sample.magnitudes), *DEPTH_RANGE))
    depth = options.depth or found
    bands = list(sample.measured_bands(depth, options.catalog_bands))
    limits = {band: galaxies.limits[band] for band in bands if band in galaxies.limits}
    if assumed := [band for band in bands if band not in limits]:
        logger.warning(
            "%s: no errors for band %s, so LSST's are assumed.", path, ", ".join(assumed)
        )
    logger.info(
        "%s: the survey has bands %s, to %s < %g.", path, "".join(bands), sample.band, depth
    )
    return {"bands": bands, "depth": depth, "limiting_magnitudes": limits or None}
