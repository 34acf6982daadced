"""The image finder against lenstronomy's two solvers, in CPU time and in images found.

The lenses are power laws with shear, which both solvers take. Each source is placed by one of its
images, at a known distance from the critical curve. A solver fails if it lacks that image,
or any true one above 1% of the source's flux that another solver found.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.lens_equation_solver import LensEquationSolver
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from sbilens.runtime.files import to_json
from sbilens.simulators.lensing.images import find_images
from sbilens.simulators.lensing.mass import Mass, PowerLaw, Shear

DISTANCES = {"typical": 0.2, "near": 1e-2, "merging": 1e-4}  # as a share of the critical radius
SAME_IMAGE = 2e-5  # arcsec
SOLVER = LensEquationSolver(LensModel(["EPL_NUMBA", "SHEAR"]))


def lens_and_image(rng: np.random.Generator, distance: float) -> tuple[Mass, np.ndarray]:
    (e1, e2), (gamma1, gamma2) = rng.normal(0, 0.1, 2), rng.normal(0, 0.04, 2)
    radius, angle = rng.uniform(0.6, 1.6), rng.uniform(0, 2 * np.pi)
    mass = Mass((PowerLaw(radius, rng.uniform(1.8, 2.2), e1, e2), Shear(gamma1, gamma2)))
    outward = radius * np.array([np.cos(angle), np.sin(angle)])

    def tangential(r: float) -> float:
        return np.linalg.eigvalsh(np.eye(2) - mass.hessian(*r * outward))[0]

    return mass, outward * brentq(tangential, 0.3, 3, xtol=1e-13) * (1 + distance)


def ours(mass: Mass, x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
    found = find_images(mass, x, y)
    return found.x, found.y


def theirs(mass: Mass, x: float, y: float, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    arguments = [dict(vars(each)) for each in mass.components]
    return SOLVER.image_position_from_source(x, y, arguments, **options)


def true_images(mass: Mass, known: np.ndarray, answers: list[np.ndarray]) -> np.ndarray:
    """(2, N), with repeats: those of the solvers' answers that are bright and hit the source."""
    images = np.column_stack([known, *answers])
    sources = images - mass.deflection(*images)
    determinants = np.linalg.det(np.eye(2) - mass.hessian(*images).T)
    hit = np.hypot(*(sources - sources[:, :1])) < SAME_IMAGE * np.abs(determinants) / 10
    return images[:, hit & (np.abs(determinants) < 100)]


def compare(solvers: dict[str, Callable], cases: list[tuple[Mass, np.ndarray]]) -> dict[str, Any]:
    problems = [(mass, *image - mass.deflection(*image)) for mass, image in cases]
    answers, scores = {}, {}
    for name, solve in solvers.items():
        solve(*problems[0])  # compiles
        start = time.process_time()
        answers[name] = [np.array(solve(*problem)) for problem in problems]
        scores[name] = {"milliseconds": 1e3 * (time.process_time() - start) / len(cases)}
    truths = [
        true_images(mass, known, own)
        for (mass, known), *own in zip(cases, *answers.values(), strict=True)
    ]
    for name, found in answers.items():
        gaps = (
            cdist(truth.T, own.T).min(1, initial=1)
            for truth, own in zip(truths, found, strict=True)
        )
        scores[name]["failures"] = sum(bool(gap.max() > SAME_IMAGE) for gap in gaps)
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lenses", type=int, default=200)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    solvers: dict[str, Callable] = {
        "sbilens": ours,
        "lenstronomy, grid": theirs,
        "lenstronomy, analytical": partial(theirs, solver="analytical"),
    }
    rng, results = np.random.default_rng(arguments.seed), {}
    with threadpool_limits(1):
        for label, distance in DISTANCES.items():
            cases = [lens_and_image(rng, distance) for _ in range(arguments.lenses)]
            results[label] = compare(solvers, cases)
    print(to_json({"lenses": arguments.lenses, "sources": results}))
