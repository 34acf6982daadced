"""`sbilens infer` for any model of κ: its controls, its error budget, its page and pictures."""

import logging
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from sbilens.data.kinds import ExtraFile, Inference, Kind, Request
from sbilens.data.posteriors import Posteriors
from sbilens.observations.survey import Accepted, SurveyFields, read_survey
from sbilens.populations.convergence import describe_kappa, redshift_ranges, redshifts
from sbilens.populations.distributions import centres
from sbilens.populations.reweighting import reweight
from sbilens.sightlines.controls import (
    AREA_POWER,
    Sampling,
    check_enough,
    one_square_degree_error,
    unlike_any_sky,
)
from sbilens.simulators.sightlines.settings import Survey

log = logging.getLogger(__name__)

COMPARED = "κ of random fields, before they are tied"


@dataclass(frozen=True)
class FieldResults:
    """`relative_count` (N,) is each field's galaxies over the controls', or the average sky's.

    `compared` has κ of the controls before they are tied and of the simulation, under its label.
    """

    posteriors: Posteriors
    relative_count: np.ndarray
    compared: dict[str, np.ndarray]
    remarks: Sequence[str] = ()


class FieldKind(Kind):
    """A kind whose observations are the galaxies around sightlines.

    Attributes:
        trusted_density: The multiples of the average sky's that may do without controls.
    """

    trusted_density: ClassVar[tuple[float, float]]

    @abstractmethod
    def infer_sets(self, model: Any, request: Request) -> tuple[Posteriors, Sampling | None]:
        """The posteriors of simulated sets, and where the controls lie if they got any."""

    @abstractmethod
    def read_survey(self, request: Request) -> SurveyFields:
        """The fields as this model takes them."""

    @abstractmethod
    def infer_survey(
        self, model: Any, found: SurveyFields, sampling: Sampling | None, request: Request
    ) -> FieldResults:
        """The posteriors of real fields, tied to their controls if there are any."""

    def infer(self, model: Any, request: Request) -> Inference:
        if self.data_sets(request.paths, request.options):
            return Inference(_with_budget(*self.infer_sets(model, request)))
        found, sampling = self.read_survey(request), None
        if found.controls is not None:
            check_enough(len(found.controls), request.options.controls)
            sampling = Sampling.on_sky(found.controls.ra, found.controls.dec)
        results = self.infer_survey(model, found, sampling, request)
        posteriors, rows = _with_budget(results.posteriors, sampling), results.posteriors.estimated
        if sampling is None:
            galaxies = np.diff(found.lenses.catalogs.offsets)[rows].sum()
            relative = results.relative_count[rows]
            if problem := unlike_any_sky(relative, galaxies, self.trusted_density):
                raise ValueError(f"{request.paths[0]}: {problem}")
        counts = {"relative_count": results.relative_count, "covered": found.lenses.covered}
        conditions = {**posteriors.conditions, **counts}
        config = posteriors.config.updated(
            observing=vars(found.observing), table_columns=list(conditions)
        )
        posteriors = replace(posteriors, conditions=conditions, config=config)
        statements = [_meaning(posteriors, found, sampling), *results.remarks]
        for statement in statements:
            log.info("%s", statement)
        statements += config.warnings
        return Inference(posteriors, _files(posteriors, found, statements, results, request))


def read_request(
    request: Request, accepted: Accepted, survey: Survey | None = None
) -> SurveyFields:
    paths, options, seed = request.paths, request.options, request.seed
    return read_survey(paths, options, accepted, survey=survey, seed=seed, workers=request.workers)


def posteriors_of(model: Any, feeds: Sequence[Any], request: Request) -> Posteriors:
    settings = {name: getattr(request, name) for name in ("draws", "seed", "workers", "output")}
    return model.posteriors(feeds, **settings)


def _with_budget(posteriors: Posteriors, sampling: Sampling | None) -> Posteriors:
    """With what a report needs to say how more controls would shrink the shared error."""
    budget = {"control_area": sampling.area if sampling else 0.0, "control_error_power": AREA_POWER}
    if sampling is None and posteriors.shared_errors and (rows := posteriors.estimated).any():
        own = posteriors.row_prior_samples
        natural: Any = posteriors.natural_samples if own is None else own[rows]
        z_source = float(np.median(redshifts(posteriors)["z_source"][rows]))
        budget["control_error_1deg2"] = one_square_degree_error(z_source, float(natural.std()))
    return replace(posteriors, config=posteriors.config.updated(**budget))


def _meaning(posteriors: Posteriors, found: SurveyFields, sampling: Sampling | None) -> str:
    ranges = redshift_ranges(posteriors, posteriors.estimated)
    which = describe_kappa(posteriors.config.label, ranges, posteriors.config.centred_on)
    if len(found.lenses.modelled.x):
        which += " It leaves out the halos of the modelled galaxies."
    if sampling is not None:
        area = f"{sampling.area:.1f} deg²"
        return f"{which} {sampling.count:,} control fields over {area} set its zero."
    return (
        f"{which} There are no control fields, so its zero point rests on the simulated sky, and "
        "the intervals allow for that. Give --controls, or a wider catalog, to narrow them."
    )


def _files(
    posteriors: Posteriors,
    found: SurveyFields,
    statements: list[str],
    results: FieldResults,
    request: Request,
) -> Iterator[ExtraFile]:
    from sbilens.reports.fields import write_fields_page
    from sbilens.reports.pictures import picture_files

    def write_page(path: Path) -> None:
        fields, observing = found.lenses, found.observing
        write_fields_page(path, posteriors, fields, observing, statements, results.compared)

    def draw(row: int, title: str) -> Any:
        from sbilens.reports.objects import field_picture

        kappa = reweight(posteriors.take(np.array([row])))
        curves = centres(kappa.edges), kappa.density[0], kappa.prior / np.diff(kappa.edges)
        return field_picture(found.lenses.catalogs, row, survey, *curves, title=title)

    cuts = ("bands", "depth", "aperture", "inner_mask")
    survey = Survey(**{name: getattr(found.observing, name) for name in cuts})
    yield ".html", write_page
    yield from picture_files(posteriors, request, draw)
