"""From simulations to a stored lens model."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sbilens import __version__
from sbilens.calibration.verdict import judge
from sbilens.data.architecture import Architecture
from sbilens.images.dataset import ImageData
from sbilens.images.lenses.kind import LensKind
from sbilens.images.lenses.labels import PARAMETERS
from sbilens.images.lenses.model import LensModel
from sbilens.images.lenses.network.reading import Reader
from sbilens.images.lenses.quantities import DERIVED, with_derived
from sbilens.images.lenses.training import stages as training
from sbilens.models.card import Card
from sbilens.models.folder import check_model_folder, save_model
from sbilens.runtime import files
from sbilens.runtime.journal import open_journal
from sbilens.runtime.shards import Workers, resolve_workers
from sbilens.training.checkpoint import Checkpoint

log = logging.getLogger(__name__)

VIEWS, FITS, EPOCHS = 136_000, 8000, 8
VIEWS_PER_SHARD, FITS_PER_SHARD = 4000, 250
LEAST_VIEWS, LEAST_FITS = 100, 40
JUDGED_SHARE = 1 / 6  # of the fits, which nothing is trained on


def train_lens_model(
    output: Path | str,
    *,
    source: Path | None = None,
    views: int = VIEWS,
    fits: int = FITS,
    epochs: int = EPOCHS,
    seed: int = 0,
    workers: Workers | None = None,
) -> LensModel:
    """Train the network on `views` lenses and its fusion with the fit on `fits` others.

    They are rows of `source`, a file from `sbilens simulate`, or by default the built-in
    population. A small `source` gives a fifth of its rows to the fits. A killed run resumes.
    """
    output, workers = Path(output), resolve_workers(workers)
    check_model_folder(output)
    if source is not None:
        count = len(ImageData.read(source))
        fits = min(fits, count // 5)
        views = min(views, count - fits)
    if views < LEAST_VIEWS or fits < LEAST_FITS:
        raise ValueError(
            f"{views} views and {fits} fits are too few: the least are {LEAST_VIEWS} and "
            f"{LEAST_FITS}. Raise --views and --fits, or simulate more."
        )
    provenance: dict[str, Any] = {"seed": seed, "views": views, "fits": fits, "epochs": epochs}
    with open_journal(output, [provenance, source and files.stamp(source)]) as journal:
        run = partial(journal.map_shards, workers=workers)
        tasks = training.shards("views", range(views), VIEWS_PER_SHARD, seed, source)
        reader, provenance["history"] = training.train_reader(
            training.joined(
                run("views", training.shard_views, tasks, description="Simulating"), views
            ),
            epochs=epochs,
            seed=seed,
            checkpoint=Checkpoint(journal.folder / "checkpoint", "network"),
        )
        tasks = training.shards("fits", range(views, views + fits), FITS_PER_SHARD, seed, source)
        work = partial(training.shard_findings, reader)
        findings = training.joined(run("fits", work, tasks, description="Fitting"), fits)
        model = assemble(reader, findings, provenance, any_survey=source is None)
        save_model(model, output)
    log.info("Wrote %s. On held-out simulations: %s", output, model.card.calibration_summary)
    return model


def assemble(
    reader: Reader, findings: training.Arrays, provenance: dict[str, Any], *, any_survey: bool
) -> LensModel:
    """Train the fusion on most of the findings, and judge it on the rest."""
    rng, theta = np.random.default_rng(provenance["seed"]), findings["theta"]
    judged, rows = np.split(rng.permutation(len(theta)), [int(JUDGED_SHARE * len(theta))])
    seen, seed = training.taken(findings, rows), provenance["seed"]
    fusion = training.train_fusion(seen, seed=seed)
    fusion.network.widening = torch.tensor(training.cross_widening(seen, seed=seed)).float()
    draws = training.fused_draws(fusion, training.taken(findings, judged), rng)
    verdict = judge(draws, theta[judged], prior_samples=theta[rows], names=PARAMETERS, rng=rng)
    radii = (round(float(theta[:, 0].min()), 2), round(float(theta[:, 0].max()), 2))
    names = (*PARAMETERS, *DERIVED)
    card = Card(
        inputs=LensKind() if any_survey else LensKind(einstein_radii=radii, any_survey=False),
        parameters=names,
        bounds=[(None, None)] * len(names),
        architecture=Architecture(method="chain"),
        calibration_verdict=verdict.verdict,
        calibration_summary=verdict.summary,
        provenance={"version": __version__} | provenance,
    )
    prior = torch.from_numpy(with_derived(theta)).float()
    return LensModel(card, {"prior_samples": prior}, reader, fusion)
