"""Cutouts of any survey, at their own pixels, as a kind of observation."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from sbilens.data.architecture import Architecture
from sbilens.data.feeds import numbered
from sbilens.data.kinds import Inference, Kind, Request, SimulationRequest, TrainingRequest
from sbilens.embeddings.base import Embedding
from sbilens.images.inputs import is_image_set
from sbilens.images.lenses import flags, page
from sbilens.images.lenses.feed import LensFeed
from sbilens.images.lenses.known import fixed_values, steering_of
from sbilens.images.lenses.network.layers import PolarNetwork
from sbilens.images.lenses.part import LensPart
from sbilens.images.lenses.products.physical import UNITS
from sbilens.images.lenses.quantities import DERIVED, PERIODS
from sbilens.images.lenses.simulation.sets import open_set, write_lens_set
from sbilens.observations.exposures.band import Band
from sbilens.observations.native import ObservedObject, find_objects, read_object
from sbilens.observations.options import ReadOptions
from sbilens.reports.pictures import wants_pictures
from sbilens.runtime import files
from sbilens.runtime.seeds import derive_seed

HALF_WIDTH = 6.0  # arcsec that are read on each side of an object


class LensKind(Kind):
    """What a chain of network and fit takes.

    Attributes:
        einstein_radii: Arcseconds. A lens outside them is flagged.
        any_survey: Whether it was trained on the built-in population, and not on a user's.
        imaging: If on a user's, the ranges of `Reading.imaging` that it saw.
        fit_version: That of the fit whose errors it learnt. Cards that lack it had the first.
    """

    kind: Literal["lenses"] = "lenses"
    einstein_radii: tuple[float, float] = (0.4, 3.0)
    any_survey: bool = True
    imaging: tuple[tuple[float, float], ...] = ()
    fit_version: int = 1

    part: ClassVar = LensPart
    data_set_options: ClassVar = ("fit", "fix", "lenses")

    @classmethod
    def holds(cls, path: Path) -> bool:
        return super().holds(path) or is_image_set(path)

    @classmethod
    def simulate(cls, part: LensPart, request: SimulationRequest) -> Path:
        return write_lens_set(part.population, request)

    @classmethod
    def fit(cls, part: LensPart, request: TrainingRequest) -> Any:
        from sbilens.images.lenses.training.building import train_chain

        return train_chain(cls, part, request)

    def build_network(self, architecture: Architecture) -> Embedding:
        return PolarNetwork(architecture.width)

    def own_model(self, method: str) -> Any:
        from sbilens.images.lenses.model import LensModel

        return LensModel if method == "chain" else super().own_model(method)

    def feed(self, observations: Any) -> LensFeed:
        """A list of objects, each a `Band` or a list of them."""
        objects = [(own,) if isinstance(own, Band) else tuple(own) for own in observations]
        if not all(own and all(isinstance(band, Band) for band in own) for own in objects):
            raise ValueError(
                "observations: a lens model needs each image's pixel scale. Give a list of "
                f"{Band.__module__}.Band, or use sbilens.infer on files."
            )
        return LensFeed(names=numbered(len(objects)), read=lambda n: ObservedObject("", objects[n]))

    def read_simulated(self, path: Path, parameters: Sequence[str] = ()) -> LensFeed:
        data = open_set(path)
        columns = [data.labels[name] for name in parameters if name in data.labels]
        return LensFeed(
            names=numbered(len(data)),
            read=lambda row: ObservedObject("", tuple(data.bands(row))),
            theta=np.column_stack(columns) if 0 < len(columns) == len(parameters) else None,
            version=files.fingerprint(None, [path]),
        )

    def read_observed(self, paths: Sequence[Path], options: ReadOptions) -> LensFeed:
        entries = find_objects(paths, replace(options, lenses=None, fix={}))
        groups = [group for entry in entries if entry.row == 0 for group in entry.files.groups]
        names, paths = [e.name for e in entries], [f.path for group in groups for f in group.files]
        return LensFeed(
            names=tuple(names),
            read=lambda row: read_object(entries[row], half_width=HALF_WIDTH),
            observed=True,
            version=files.fingerprint([names, repr(groups)], paths),
        )

    def describe(self) -> dict[str, Any]:
        ordinary = flags.ordinary_flags(self.einstein_radii)
        return {"ordinary_flags": ordinary, "periods": PERIODS, "derived": DERIVED, "units": UNITS}

    def infer(self, model: Any, request: Request) -> Inference:
        """A labelled set gives the parameters that it has truths of, and a page only if asked."""
        fit, pictures = request.options.fit, request.pictures
        if pictures and not fit:
            raise ValueError("--pictures: are of the fit, so leave out --no-fit.")
        fixed_values(request.options)  # so that a bad one is refused before files are listed
        if sets := self.data_sets(request.paths, request.options):
            model = model.restricted(open_set(sets[0]).labels)
        feeds: list[Any] = self.read(request.paths, request.options, model.parameters)
        names = [name for feed in feeds for name in feed.names]
        steering = steering_of(names, request.options)
        asked: dict[str, Any] = {"fit": fit, "pictures": pictures is not False}
        asked["records"] = bool(pictures) or not sets
        asked["figures"] = wants_pictures(request, len(names))
        records, left = page.spool(request.output), iter(steering)
        posteriors = model.posteriors(
            [replace(feed, steering=list(islice(left, len(feed))), **asked) for feed in feeds],
            draws=request.draws,
            seed=request.seed,
            workers=request.workers,
            output=request.output,
            identity=[asked, [feed.version for feed in feeds], derive_seed(repr(steering))],
            each=lambda _, rows: records.writelines(rows.attachments),
        )
        extra = page.lens_files(posteriors, records, request.output) if asked["records"] else ()
        return Inference(posteriors, extra)
