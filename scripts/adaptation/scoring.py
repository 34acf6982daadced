"""What the studies of adaptation share: the score of a model, and running their jobs."""

import json
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import sbilens
from sbilens.calibration.verdict import judge

Score = dict[str, Any]


def score(model: Any, x: np.ndarray, truth: np.ndarray) -> Score:
    """On rows of the target whose parameters follow the prior."""
    draws = sbilens.infer(model, x, draws=250, workers=1).samples
    found = judge(draws, truth, names=model.parameters, rng=np.random.default_rng(0))
    low, high = np.quantile(draws, [0.16, 0.84], axis=1, method="median_unbiased")
    return {
        "log_posterior": float(model.log_prob(truth, x).clip(-100).mean()),
        "coverage_68": ((low < truth) & (truth < high)).mean(axis=0).tolist(),
        "verdict": found.verdict,
        "faults": list(found.faults[:2]),
        "own_verdict": model.card.calibration_verdict,
        "target_verdict": model.card.target_verdict,
        "target_doubt": bool(model.card.target_doubt),
        "changes": model.card.adaptation and model.card.adaptation.changes,
    }


def run_jobs(
    job: Callable[..., Score], jobs: Sequence[dict[str, Any]], output: Path, workers: int
) -> None:
    """Keep the scores in a JSON list as they come, and skip the jobs that it already has."""
    done = json.loads(output.read_bytes()) if output.exists() else []
    left = [own for own in jobs if not any(own.items() <= row.items() for row in done)]
    with ProcessPoolExecutor(workers, get_context("spawn"), logging.disable, (30,)) as pool:
        for own, result in zip(left, [pool.submit(job, **own) for own in left], strict=True):
            done.append(own | result.result())
            output.write_text(json.dumps(done))
            print(done[-1], flush=True)
