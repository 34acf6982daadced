"""Adapt a simulator of light curves to other instruments, beside MMD and the target's own labels.

    python scripts/adaptation/arrays.py -o adapted_arrays.json

Every model is scored on new rows from the target's instrument and the source's prior. Where the
target has another population, a method that erased the difference would be biased on those.
"""

import argparse
import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage, signal, special
from scoring import Score, run_jobs, score

import sbilens

# The method was designed on the line, among other problems, and never on the light curve.
PRIORS = {
    "curve": {"amplitude": (1, 3), "start": (12, 28), "rise": (1, 3), "fall": (5, 15)},
    "line": {"height": (1, 3), "width": (2, 5)},
}
INSTRUMENTS: dict[str, dict[str, float]] = {
    "noise": {"noise": 0.3},
    "correlated noise": {"correlated": 0.2},
    "blur": {"blur": 1.5},
    "offset": {"offset": 0.2},
    "all four": {"noise": 0.2, "correlated": 0.15, "blur": 1.5, "offset": 0.2},
    "gain": {"gain": 1.1},
}
CORRELATION = 0.7  # between neighbouring values
TARGET_ROWS, LABELLED_ROWS, TEST_ROWS = 2000, 100, 1000


def simulate(
    problem: str, count: int, seed: list[int], instrument: dict[str, float], shifted: bool = False
) -> dict[str, Any]:
    """A shifted population is brighter, and much narrower in its brightness."""
    rng, bounds = np.random.default_rng(seed), np.array([*PRIORS[problem].values()])
    theta = rng.uniform(bounds[:, 0], bounds[:, 1], (count, len(bounds)))
    if shifted:
        theta[:, 0] = rng.normal(2.4, 0.15, count).clip(1, 3)
    if problem == "curve":  # Bazin et al. 2009
        amplitude, start, rise, fall = theta.T[..., None]
        days = np.arange(64) - start
        x = amplitude * np.exp(-days / fall) * special.expit(days / rise)
    else:
        x = theta[:, :1] * np.exp(-0.5 * (np.arange(-15, 15) / theta[:, 1:]) ** 2)
    if "blur" in instrument:
        x = ndimage.gaussian_filter1d(x, instrument["blur"], mode="nearest")
    x = instrument.get("gain", 1) * x + instrument.get("offset", 0)
    white = np.sqrt(1 - CORRELATION**2) * rng.normal(size=(count, 2 * x.shape[1]))
    red = signal.lfilter([1], [1, -CORRELATION], white)[:, x.shape[1] :]
    x += (
        rng.normal(0, instrument.get("noise", 0.1), x.shape) + instrument.get("correlated", 0) * red
    )
    return {"x": x, "theta": theta, "bounds": bounds, "parameters": list(PRIORS[problem])}


def job(problem: str, rows: int, seed: int, change: str, shifted: bool, method: str) -> Score:
    instrument, start = INSTRUMENTS[change], time.process_time()
    case = [seed, list(INSTRUMENTS).index(change)]
    given: dict[str, Any] = {"source": simulate(problem, rows, [*case, 0], {})}
    overrides = [f"seed={seed}"]
    target = simulate(problem, TARGET_ROWS, [*case, 1], instrument, shifted)
    if method == "target's labels":
        given["source"] = simulate(problem, rows, [*case, 0], instrument)
    elif method != "none":
        given["target"] = target["x"]
    if method == "labelled":
        given["labelled"] = simulate(problem, LABELLED_ROWS, [*case, 2], instrument, shifted)
    if method.startswith("MMD"):
        weight = method.split()[1]
        overrides += ["alignment=mmd", f"alignment_weight={weight}", "match_conditions=false"]
    model = sbilens.train(overrides=overrides, workers=1, device="cpu", **given)
    seconds, test = (
        time.process_time() - start,
        simulate(problem, TEST_ROWS, [*case, 3], instrument),
    )
    found = sbilens.infer(model, target["x"][:500], draws=50, workers=1)
    shared = np.linalg.norm([own[:, 0].mean() for own in found.shared_errors.values()])
    return score(model, test["x"], test["theta"]) | {
        "seconds": seconds,
        "brightness_bias": float(found.samples[..., 0].mean() - target["theta"][:500, 0].mean()),
        "brightness_shared_error": float(shared),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("-n", type=int, default=5000, help="simulations to train on")
    parser.add_argument("--problem", choices=list(PRIORS), default="curve")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--changes", choices=list(INSTRUMENTS), nargs="+", default=INSTRUMENTS)
    # Of the weights 1 and 100, MMD did better on the line with the first, which is the default.
    methods = ["target's labels", "adapted", "labelled", "MMD 1"]
    parser.add_argument("--methods", nargs="+", default=methods, help="`none`, or MMD's weight too")
    half = "shift the population in every other case, and try MMD on all four changes alone"
    parser.add_argument("--half", action="store_true", help=half)
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    jobs = []
    for seed, change, method in product(given.seeds, given.changes, given.methods):
        shifts = [False, True]
        if given.half:
            shifts = [(seed + list(INSTRUMENTS).index(change)) % 2 == 0]
            if (method, change) == ("adapted", "gain") or (
                method[:3] == "MMD" and change != "all four"
            ):
                continue
        if method in ("target's labels", "none"):
            shifts = [False]
        if method != "labelled" or change == "gain":
            case = {"problem": given.problem, "rows": given.n, "seed": seed, "change": change}
            jobs += [case | {"method": method, "shifted": shifted} for shifted in shifts]
    run_jobs(job, jobs, given.output, given.workers)


if __name__ == "__main__":
    main()
