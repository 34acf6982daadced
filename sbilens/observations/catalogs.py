"""A catalog as a model of your own sees it, and the survey for which to train one."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.observations.fields.controls import Lattice
from sbilens.observations.fields.cutting import Fields
from sbilens.observations.galaxies import completeness
from sbilens.observations.galaxies.observing import Sample
from sbilens.observations.galaxies.reading import Catalog
from sbilens.observations.galaxies.tiles import catalog_files
from sbilens.observations.galaxies.zones import Discs
from sbilens.observations.options import CATALOG_OPTIONS, ReadOptions
from sbilens.observations.survey import READ_WHOLE, Accepted, read_survey
from sbilens.simulators.sightlines.settings import Survey

logger = logging.getLogger(__name__)

DEPTH_RANGE = (18.0, 27.0)  # what a Survey accepts


def read_fields(paths: Sequence[Path], survey: Survey, options: ReadOptions) -> Fields:
    """The lenses of `read_survey`, with no controls."""
    honoured = set(CATALOG_OPTIONS) - {"controls", "save_controls", "modelled", "centred_on"}
    options.refuse_others(honoured, "this model")
    return read_survey(paths, options, Accepted(most_controls=0), survey=survey).lenses


def survey_from_catalog(path: Path, options: ReadOptions) -> dict[str, Any]:
    """The `bands`, `depth` and `limiting_magnitudes` of a `Survey` that describes a catalog.

    `options.depth` outranks the depth to which the counts keep rising.
    """
    catalog = Catalog(catalog_files([path], options), options)
    lattice = catalog.scan(Lattice(120, 0))
    some = lattice.draw(1000, in_survey=False)
    galaxies = catalog.read(Discs(some.ra, some.dec, 120) if lattice.rows > READ_WHOLE else None)
    sample = Sample(galaxies, options)
    found = float(np.clip(completeness.complete_depth(sample.magnitudes), *DEPTH_RANGE))
    depth = options.depth or found
    bands = sample.measured_bands(depth, options.catalog_bands)
    limits = sample.limits(bands)
    if assumed := ", ".join(band for band in bands if band not in limits):
        logger.warning("%s: no errors for band %s, so LSST's are assumed.", path, assumed)
    logger.info(
        "%s: the survey has bands %s, to %s < %g.", path, "".join(bands), sample.band, depth
    )
    return {"bands": list(bands), "depth": depth, "limiting_magnitudes": limits or None}
