"""`sbilens train arrays` beside sbi's NPE with its MAF and its spline flow, all with defaults.

    python scripts/benchmarks/densities.py runs.jsonl --workers 16

Each run has one thread, and is added to the file as it ends. Runs that the file has are not
repeated. Times are seconds of CPU, and ours include the checks that end a training.
"""

import argparse
import json
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import chdir, redirect_stdout
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from sbi.inference import NPE
from sbi.utils import BoxUniform
from tasks import TASKS, Task

import sbilens
import sbilens.models.fitting  # so that no run is timed while it loads
from sbilens.calibration.verdict import judge
from sbilens.runtime.files import to_json

METHODS = ("nsf", "maf", "sbilens")  # from slowest to fastest
TEST_ROWS = 1000
LEAKAGE_DRAWS = 100
TIMED_TASK = "SLCP"


class Run(NamedTuple):
    task: str
    size: int
    method: str
    seed: int


Pairs = tuple[np.ndarray, np.ndarray]


def ours(run: Run, task: Task, training: Pairs, test: Pairs) -> dict[str, Any]:
    bounds = {} if task.bounds is None else {"bounds": task.bounds}
    arrays: dict[str, Any] = {"theta": training[0], "x": training[1], **bounds}
    np.savez("train.npz", **arrays)
    start = time.process_time()
    overrides = [f"seed={run.seed}"]
    model = sbilens.train("arrays", source="train.npz", output="model", overrides=overrides)
    trained = time.process_time()
    draws = model.sample(test[1], 1000 if run.task == TIMED_TASK else 250)
    drawn = time.process_time()
    found = judge(draws, test[0], rng=np.random.default_rng(run.seed))
    return {
        "log_posterior": model.log_prob(*test).mean(dtype=float),
        "seconds": trained - start,
        "drawing_seconds": drawn - trained,
        "held_out": model.card.calibration_verdict,
        "verdict": found.verdict,
        "faults": found.faults[:3],
    }


def theirs(run: Run, task: Task, training: Pairs, test: Pairs) -> dict[str, Any]:
    """The flow is renormalised to the prior, as sbi's posterior is, which raises its score."""
    torch.manual_seed(run.seed)
    theta, x, true, observed = (torch.tensor(own).float() for own in (*training, *test))
    prior = None if task.bounds is None else BoxUniform(*torch.tensor(task.bounds).float().T)
    start = time.process_time()
    trainer = NPE(prior, density_estimator=run.method, show_progress_bars=False)
    flow = trainer.append_simulations(theta, x).train().eval()
    seconds = time.process_time() - start
    with torch.no_grad():
        log_posterior = flow.log_prob(true[None], observed)[0]
        if prior is not None:
            draws = torch.cat([flow.sample((LEAKAGE_DRAWS,), own) for own in observed.split(40)], 1)
            inside = prior.support.check(draws).sum(dim=0).clamp_min(1)
            log_posterior -= (inside / LEAKAGE_DRAWS).log()
    return {"log_posterior": float(log_posterior.mean()), "seconds": seconds}


def measure(run: Run) -> dict[str, Any]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    task = TASKS[run.task]
    training = task.simulate(run.size, np.random.default_rng([run.seed, run.size]))
    test = task.simulate(TEST_ROWS, np.random.default_rng([run.seed, run.size, 1]))
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), redirect_stdout(None):
        found = (ours if run.method == "sbilens" else theirs)(run, task, training, test)
    return run._asdict() | found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path, help="a file with a line of JSON for each run")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 2000])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2, 3, 4])
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    given.record.touch()
    done = [json.loads(line) for line in given.record.read_text().splitlines()]
    known = {Run(*(own[field] for field in Run._fields)) for own in done}
    wanted = product(given.sizes, given.methods, given.seeds, given.tasks)
    runs = [Run(task, size, method, seed) for size, method, seed, task in wanted]
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as pool:
        for future in as_completed(pool.submit(measure, run) for run in runs if run not in known):
            done.append(json.loads(to_json(future.result())))
            with given.record.open("a") as record:
                print(json.dumps(done[-1]), file=record)
    print(to_json(sorted(done, key=lambda own: list(TASKS).index(own["task"]))))


if __name__ == "__main__":
    main()
