"""What goes beside the posteriors of real fields: the error budget, the page and pictures."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.data.kinds import ExtraFile, Inference, Request
from sbilens.data.posteriors import Posteriors
from sbilens.observations.fields.cutting import Fields
from sbilens.observations.galaxies.observing import Observing
from sbilens.populations.convergence import describe_kappa, redshift_ranges, redshifts
from sbilens.populations.distributions import centres
from sbilens.populations.reweighting import reweight
from sbilens.reports.estimates import summarise
from sbilens.sightlines.controls import AREA_POWER, Sampling, one_square_degree_error
from sbilens.simulators.sightlines.settings import Survey

log = logging.getLogger(__name__)

COMPARED = "κ of random fields, before they are tied"


def with_budget(posteriors: Posteriors, sampling: Sampling | None) -> Posteriors:
    """With what a report needs to say how more controls would shrink the shared error."""
    rows = np.isfinite(posteriors.samples[:, 0, 0])
    budget = {"control_area": sampling.area if sampling else 0.0, "control_error_power": AREA_POWER}
    if sampling is None and rows.any():
        own = posteriors.row_prior_samples
        natural: Any = posteriors.natural_samples if own is None else own[rows]
        z_source = float(np.median(redshifts(posteriors)["z_source"][rows]))
        budget["control_error_1deg2"] = one_square_degree_error(z_source, float(natural.std()))
    return replace(posteriors, config=posteriors.config.updated(**budget))


@dataclass(frozen=True)
class Review:
    """Real fields and their posteriors. `comparisons` has values of controls and simulation."""

    posteriors: Posteriors
    fields: Fields
    observing: Observing
    sampling: Sampling | None
    relative_count: np.ndarray
    comparisons: Mapping[str, Any]
    remarks: Sequence[str] = ()

    def inference(self, request: Request) -> Inference:
        posteriors = with_budget(self.posteriors, self.sampling)
        counts = {"relative_count": self.relative_count, "covered": self.fields.covered}
        config = {"observing": vars(self.observing), "table_columns": list(counts)}
        posteriors = replace(
            posteriors,
            conditions={**posteriors.conditions, **counts},
            config=posteriors.config.updated(**config),
        )
        for statement in (statements := self._statements())[1:]:
            log.info("%s", statement)
        return Inference(posteriors, self._files(posteriors, statements, request))

    def _statements(self) -> list[str]:
        posteriors, sampling = self.posteriors, self.sampling
        rows = np.isfinite(posteriors.samples[:, 0, 0])
        which = describe_kappa(posteriors.config.label, redshift_ranges(posteriors, rows))
        if len(self.fields.modelled.x):
            which += " It leaves out the halos of the modelled galaxies."
        if sampling is not None:
            zero = f"{sampling.count:,} control fields over {sampling.area:.1f} deg² set its zero."
        else:
            zero = (
                "There are no control fields, so its zero point rests on the simulated sky, and "
                "the intervals allow for that. Give --controls, or a wider catalog, to narrow them."
            )
        return [str(self.observing), f"{which} {zero}", *self.remarks]

    def _files(
        self, posteriors: Posteriors, statements: list[str], request: Request
    ) -> Iterator[ExtraFile]:
        from sbilens.reports.fields import write_fields_page
        from sbilens.reports.pictures import picture_files

        def write_page(path: Path) -> None:
            write_fields_page(
                path,
                posteriors,
                summarise(posteriors),
                self.fields,
                self.observing,
                relative_count=self.relative_count,
                statements=statements,
                comparisons=self.comparisons,
                control_area=posteriors.config.control_area or 0.0,
            )

        def draw(row: int, title: str) -> Any:
            from sbilens.reports.objects import field_picture

            kappa = reweight(posteriors.take(np.array([row])))
            curves = centres(kappa.edges), kappa.density[0], kappa.prior / np.diff(kappa.edges)
            return field_picture(self.fields.catalogs, row, survey, *curves, title=title)

        cuts = ("bands", "depth", "aperture", "inner_mask")
        survey = Survey(**{name: getattr(self.observing, name) for name in cuts})
        yield ".html", write_page
        yield from picture_files(posteriors, request, draw)
