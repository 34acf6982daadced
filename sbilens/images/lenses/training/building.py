"""From simulations to a stored lens model."""

from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from sbilens.calibration.verdict import judge
from sbilens.data.feeds import batches
from sbilens.data.kinds import TrainingRequest
from sbilens.images.fitting import FIT_VERSION
from sbilens.images.fitting.masses import SLOPE
from sbilens.images.lenses.findings import EVIDENCE
from sbilens.images.lenses.labels import PARAMETERS
from sbilens.images.lenses.model import LensModel
from sbilens.images.lenses.network.reading import Reader
from sbilens.images.lenses.part import LEAST_FITS, LensPart
from sbilens.images.lenses.quantities import QUANTITIES, with_derived
from sbilens.images.lenses.simulation.sets import open_set
from sbilens.images.lenses.training import stages
from sbilens.models.card import Card
from sbilens.models.fitting import provenance
from sbilens.populations.response import measure_response
from sbilens.runtime import files
from sbilens.runtime.journal import Arrays, open_journal
from sbilens.runtime.shards import resolve_workers
from sbilens.training.checkpoint import Checkpoint

VIEWS_PER_SHARD, FITS_PER_SHARD = 4000, 100
QUASAR_SHARE = 1 / 3  # of the fits, which are added for bright quasars
JUDGED_SHARE = 1 / 6  # of the fits, which nothing is trained on


def train_chain(kind: Any, part: LensPart, request: TrainingRequest) -> LensModel:
    """A small source gives a fifth of its rows to the fits. A killed training resumes."""
    source = cast(Path | None, request.source)  # arrays in memory go to their own kind
    seed, views, fits = request.seed, part.views, part.fits
    if request.output is None:
        raise ValueError("output: a lens chain trains for long and resumes there. Give a folder.")
    for name in ("target", "galaxies"):
        if getattr(request, name):
            raise ValueError(f"--{name}: a lens chain takes none. Give its recipe your imaging.")
    if source is not None:
        if (count := len(open_set(source))) < 5 * LEAST_FITS:
            raise ValueError(
                f"{source}: {count} lenses are too few. Give {5 * LEAST_FITS} or more."
            )
        fits = min(fits, count // 5)
        views = min(views, count - fits)
    start, width = request.start, part.training.width
    if start and not (isinstance(start, LensModel) and start.reader.architecture.width == width):
        raise ValueError(
            f"start: is not a lens chain of width {width}. Set training.width to its own."
        )
    supply = stages.Supply(part.population, source, seed)
    made = provenance(seed, part.training) | {"views": views, "fits": fits}
    made |= {"source": source.name} if source else {"population": part.population}
    if start:
        made["start"] = start.card.provenance | {"history": [], "population": None}
    with open_journal(request.output, [made, source and files.stamp(source)]) as journal:
        run = partial(journal.map_shards, workers=resolve_workers(request.workers))
        tasks = list(batches(np.arange(views), VIEWS_PER_SHARD))
        examples = stages.joined(run("views", supply.views, tasks, description="Simulating"), views)
        checkpoint = Checkpoint(journal.folder / "checkpoint", "network")
        reader, made["history"] = stages.train_reader(
            examples,
            part.training,
            seed,
            checkpoint,
            request.device,
            start and deepcopy(start.reader),
        )
        del examples
        work = partial(supply.findings, reader)
        tasks = list(batches(views + np.arange(fits), FITS_PER_SHARD))
        findings = stages.joined(run("fits", work, tasks, description="Fitting"), fits)
        more = None
        if (quasars := supply.of_bright_quasars()) and (count := int(QUASAR_SHARE * fits)):
            tasks = list(batches(views + fits + np.arange(count), FITS_PER_SHARD))
            work = partial(quasars.findings, reader)
            more = stages.joined(run("quasars", work, tasks, description="Fitting quasars"), count)
        return finished_chain(kind, reader, findings, more, made, built_in=supply.is_built_in)


def finished_chain(
    kind: Any,
    reader: Reader,
    findings: Arrays,
    more: Arrays | None,
    made: dict[str, Any],
    *,
    built_in: bool,
) -> LensModel:
    """With a fusion that is trained on most of the findings, and judged on the rest.

    It learns from any `more` too, which are no part of the prior.
    """
    seed, theta = made["seed"], findings["theta"]
    rng = np.random.default_rng(seed)
    judged, rows = np.split(rng.permutation(len(theta)), [int(JUDGED_SHARE * len(theta))])
    seen = stages.taken(findings, rows)
    seen = stages.joined([seen, more], len(rows) + len(more["labels"])) if more else seen
    fusion = stages.train_fusion(seen, seed=seed)
    fusion.network.widening, crossed = stages.cross_validated(seen, seed=seed)
    stages.learn_spreads(fusion, seen)
    draws = stages.fused_draws(fusion, stages.taken(findings, judged), rng)
    verdict = judge(draws, theta[judged], prior_samples=theta[rows], names=PARAMETERS, rng=rng)
    response = measure_response(draws, theta[judged], PARAMETERS, theta[rows])
    # Too few quasars are judged, so theirs is measured across the folds.
    quasars = seen["evidence"][:, list(EVIDENCE).index("images")] > 0
    slopes = crossed[quasars][..., [SLOPE]], seen["theta"][quasars][:, [SLOPE]]
    response |= measure_response(*slopes, ["quasar_slope"], theta[:, [SLOPE]])
    seen_in = np.column_stack([theta[:, 0], findings["imaging"]])
    radii, *imaging = np.percentile(seen_in, [0, 100], axis=0).T.round(3).tolist()
    own = {"einstein_radii": radii, "any_survey": False, "imaging": imaging}
    card = Card(
        inputs=kind(fit_version=FIT_VERSION, **({} if built_in else own)),
        parameters=QUANTITIES,
        bounds=[(None, None)] * len(QUANTITIES),
        architecture=reader.architecture,
        calibration_verdict=verdict.verdict,
        calibration_summary=verdict.summary,
        response=response,
        provenance=made,
    )
    prior = torch.from_numpy(with_derived(theta)).float()
    return LensModel(card, {"prior_samples": prior}, reader, fusion)
