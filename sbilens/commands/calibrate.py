"""`sbilens calibrate`: a verdict and a report on posteriors whose truths are known."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.calibration import scores
from sbilens.calibration.checks import Check
from sbilens.calibration.likelihood import likelihood_scores
from sbilens.calibration.verdict import Judgement, judge, worst
from sbilens.data.posteriors import Posteriors
from sbilens.reports.calibration import calibration_sections
from sbilens.reports.page import check_report_folder, write_report
from sbilens.runtime import files

logger = logging.getLogger(__name__)

Source = Path | str | Posteriors


@dataclass(frozen=True)
class Assessment:
    """A run's verdict and scores, with what its figures need.

    Attributes:
        metrics: What `metrics.json` holds for this run; an undefined score is None.
        example: (S, D) draws for the first usable observation, which is named `example_name`.
    """

    judgement: Judgement
    metrics: dict[str, Any]
    example: np.ndarray
    example_name: str

    @property
    def verdict(self) -> str:
        return self.judgement.verdict

    @property
    def faults(self) -> tuple[str, ...]:
        return self.judgement.faults


def calibrate(
    posteriors: Source | Sequence[Source] | Mapping[str, Source],
    output: Path | str,
    *,
    seed: int = 0,
) -> dict[str, Any]:
    """Write `report.html`, `figures/*.pdf` and `metrics.json` into `output`; return the metrics.

    Several runs, as a sequence or by name, are shown side by side. Their metrics are then under
    `runs`, and `verdict` is the worst of theirs.
    """
    check_report_folder(Path(output))
    runs = {name: _assess_source(source, seed) for name, source in _named(posteriors).items()}
    if len(runs) == 1:
        metrics = next(iter(runs.values())).metrics
    else:
        metrics = {
            "verdict": worst(run.verdict for run in runs.values()),
            "faults": [f"{name}: {fault}" for name, run in runs.items() for fault in run.faults],
            "runs": {name: run.metrics for name, run in runs.items()},
        }
    write_report(Path(output), "Calibration report", calibration_sections(runs), metrics)
    for name, run in runs.items():
        logger.info("%s: %s. %s", name, run.verdict, run.judgement.summary)
        for sentence in (*run.faults, *run.metrics["notes"]):
            logger.info("  %s", sentence)
    return metrics


def assess(posteriors: Posteriors, *, seed: int = 0) -> Assessment:
    """The verdict and every score, without figures. Flagged rows count like any other."""
    if posteriors.truth is None:
        raise ValueError(
            "there is no `truth`, and calibration needs it. Infer on labelled simulations, or "
            "save the true parameters as `truth`, of shape (observations, parameters)."
        )
    rng = np.random.default_rng(seed)
    judgement = judge(
        posteriors.samples,
        posteriors.truth,
        prior_samples=posteriors.prior_samples,
        names=posteriors.parameters,
        conditions=posteriors.conditions,
        rng=rng,
    )
    flagged = sum(map(bool, posteriors.flags))
    notes = list(judgement.notes)
    if flagged:
        notes.append(
            f"{flagged:,} of {len(posteriors):,} observations are flagged. Those with a "
            "posterior are tested too, since leaving them out would flatter the model"
        )
    metrics = {
        "verdict": judgement.verdict,
        "summary": judgement.summary,
        "faults": judgement.faults,
        "notes": notes,
        "observations": len(judgement.truth),
        "left_out": len(posteriors) - len(judgement.truth),
        "flagged": flagged,
        "draws": posteriors.samples.shape[1],
        "seed": seed,
        "parameters": {
            name: _parameter_metrics(posteriors, judgement, index, rng)
            for index, name in enumerate(posteriors.parameters)
        },
        "checks": [_check_metrics(check) for check in judgement.checks],
    }
    first = int(judgement.usable.argmax())
    example = posteriors.samples[first].copy()  # a view would keep every run's samples in memory
    plain = json.loads(files.to_json(metrics))
    return Assessment(judgement, plain, example, posteriors.names[first])


def _parameter_metrics(
    posteriors: Posteriors, judgement: Judgement, index: int, rng: np.random.Generator
) -> dict[str, Any]:
    name, truth = judgement.names[index], judgement.truth[:, index]
    samples = posteriors.samples[judgement.usable, :, index]
    prior = None if posteriors.prior_samples is None else posteriors.prior_samples[:, index]
    density = None
    if posteriors.density is not None and len(posteriors.parameters) == 1:
        density = posteriors.density[judgement.usable]
    likelihood = likelihood_scores(samples, truth, prior, grid=posteriors.grid, density=density)
    own = {check.kind: check for check in judgement.checks if check.subject == name}
    width = np.exp(-own["width"].size)
    ranks, quantiles = judgement.ranks[:, index], judgement.quantiles[:, index]
    return {
        "bias": own["bias"].size,
        "bias_error": own["bias"].error,
        "width": width,
        "width_error": width * own["width"].error,
        "narrowing": judgement.narrowing[index],
        **scores.accuracy_scores(judgement.mean[:, index], judgement.std[:, index], truth, prior),
        **scores.rank_scores(ranks, quantiles, draws=samples.shape[1], rng=rng),
        **scores.averaged_posterior_scores(samples, truth, prior, rng=rng),
        **scores.recovery_scores(likelihood, truth),
        "bins": [
            {"of": part.key, "low": part.low, "high": part.high, "count": part.count}
            | {check.kind: _check_metrics(check) for check in (part.bias, part.width)}
            for part in judgement.bins
            if part.bias.subject == name
        ],
    }


def _check_metrics(check: Check) -> dict[str, Any]:
    fields = ("kind", "subject", "size", "error", "p", "level", "failed")
    return {field: getattr(check, field) for field in fields}


def _named(posteriors: Source | Sequence[Source] | Mapping[str, Source]) -> dict[str, Source]:
    """Runs by name: a file's stem, or as much more as it takes to tell them apart."""
    if not isinstance(posteriors, Source) and not posteriors:
        raise ValueError("There are no posteriors to calibrate. Give at least one file.")
    if isinstance(posteriors, Mapping):
        return {str(name): source for name, source in posteriors.items()}
    sources = [posteriors] if isinstance(posteriors, Source) else list(posteriors)
    paths = [Path("posteriors" if isinstance(source, Posteriors) else source) for source in sources]
    names = [path.stem for path in paths]
    if len(set(names)) < len(names):
        names = [str(Path(*path.parts[-2:])) for path in paths]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return dict(zip(names, sources, strict=True))


def _assess_source(source: Source, seed: int) -> Assessment:
    if isinstance(source, Posteriors):
        return assess(source, seed=seed)
    posteriors = Posteriors.read(source)
    try:
        return assess(posteriors, seed=seed)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
