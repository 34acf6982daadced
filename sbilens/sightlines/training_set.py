"""Source sightlines made ready for training, and matched to a target survey."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.data.kinds import Kind
from sbilens.data.training_set import Adaptation, TrainingSet
from sbilens.observations.options import ReadOptions
from sbilens.runtime import hdf5
from sbilens.sightlines.condition_matching import MEASURED_ROWS, match_survey
from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.feed import SightlineFeed, feed_with_own_errors, simulated_feed
from sbilens.sightlines.part import SightlinePart, changed_survey
from sbilens.simulators.sightlines.settings import SightlineSettings, Survey

log = logging.getLogger(__name__)


def sightline_training_set(
    make_kind: Callable[..., Kind],
    part: SightlinePart,
    source: Path,
    target: Path | None,
    options: ReadOptions,
    seed: int,
) -> TrainingSet:
    data, settings = SightlineData.read(source), part.training
    if settings.context:
        raise ValueError("context: is a setting for images. The built-in `kappa` has its own.")
    survey = _survey(part.simulation, data)
    unlabelled: Any = None
    if target is not None and hdf5.kind_of(target):
        unlabelled = _simulated_target(target, survey)
        if settings.match_conditions:
            catalogs = unlabelled.catalogs(unlabelled.usable_rows()[:MEASURED_ROWS])
            survey = match_survey(data, survey, catalogs, seed)
    elif target is not None and settings.match_conditions:
        from sbilens.observations.catalogs import survey_from_catalog

        measured = survey_from_catalog(target, options)
        measured["bands"] = [band for band in measured["bands"] if band in survey.bands]
        survey = changed_survey(survey, measured | {"depth": min(survey.depth, measured["depth"])})
    if target is not None and settings.match_conditions:
        log.info("The source is observed as the target is: %s.", survey)
    data.check_survey(survey)
    kind = make_kind(simulation=data.settings.model_copy(update={"survey": survey}))
    if target is not None and unlabelled is None and settings.alignment != "none":
        unlabelled = kind.read_observed([target], options)
    aim = data.settings.kappa
    return TrainingSet(
        kind,
        simulated_feed(data, survey),
        np.array([[-np.inf, np.inf]]),
        target=unlabelled,
        natural_samples=data.natural_kappa.reshape(-1, 1),
        adaptation=Adaptation() if target is not None and settings.match_conditions else None,
        nominal_prior=None if aim is None else (aim.mean, aim.std),
    )


def _survey(asked: SightlineSettings, data: SightlineData) -> Survey:
    """The file's survey, changed wherever the experiment departs from the defaults."""
    changes = asked.model_dump(exclude_defaults=True)
    for name in changes.keys() - {"survey"}:
        if getattr(asked, name) != getattr(data.settings, name):
            raise ValueError(
                f"{data.path}: was simulated with {name} = {getattr(data.settings, name)}, and the "
                f"experiment asks for {getattr(asked, name)}. Simulate again with that setting."
            )
    return changed_survey(data.settings.survey, changes.get("survey", {}))


def _simulated_target(path: Path, survey: Survey) -> SightlineFeed:
    """The target as its own survey sees it, in the source's bands and aperture."""
    data = SightlineData.read(path)
    cuts = survey.model_copy(update={"depth": min(data.settings.survey.depth, survey.depth)})
    return feed_with_own_errors(data, cuts).unlabelled()
