"""The study of Park et al. 2022: single sightlines, then populations of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sbilens.data.kinds import Request
from sbilens.data.posteriors import Posteriors
from sbilens.models.folder import load_model
from sbilens.models.model import Model
from sbilens.models.neural import NeuralModel
from sbilens.observations.options import ReadOptions
from sbilens.populations.inference import Population, h0_bias, infer_population
from sbilens.reports.calibration import calibration_sections
from sbilens.reports.page import Block, Plot, Section
from sbilens.reports.population import population_sections
from sbilens.reports.study import (
    binned_table,
    learning_curves,
    mismatch_table,
    population_table,
    sightline_table,
)
from sbilens.runtime.seeds import derive_seed
from sbilens.sightlines.dataset import SightlineData
from sbilens.sightlines.part import SightlinePart
from sbilens.sightlines.simulate import simulate_test_sets
from sbilens.simulators.sightlines.settings import TEST_SETS, KappaDistribution, SightlineSettings
from sbilens.studies.study import Study
from sbilens.training.settings import Training

EXAMPLE_KAPPAS = (-0.04, 0.0, 0.04, 0.08)
PAPER_DRAWS = 20_000  # M of Eq. 23
PLOTTED_SETS = ("B3", "C3", "C4")  # the paper's Figures 6 to 8


def sightline_study(study: Study, part: SightlinePart) -> tuple[list[Section], dict[str, Any]]:
    """Run the stages, and return the report's sections and metrics."""
    study.train_all()
    test = study.data(study.domains[-1], test=True)
    runs = study.assess_all(test)
    models = {name: load_model(folder) for name, folder in study.models.items()}
    single = {name: run.metrics for name, run in runs.items()}
    overview: list[Block] = [
        sightline_table(single),
        Plot(
            "sightlines_examples",
            example_fields(SightlineData.read(test)),
            "Test sightlines. Larger dots are brighter galaxies.",
        ),
        Plot(
            "sightlines_learning",
            learning_curves({name: model.card.history for name, model in models.items()}),
            "Each network's best loss on κ so far in its validation set, over that of each epoch.",
        ),
        binned_table(single),
    ]
    sections = [Section("Sightlines", overview), *calibration_sections(runs, prefix="Sightlines")]
    metrics: dict[str, Any] = {
        "verdict": runs[study.main].verdict,
        "main": study.main,
        "single": single,
    }

    settings = part.config(study.domains[-1])
    wanted = {name: TEST_SETS[name] for name in part.test_sets}
    sets = _test_sets(study, "populations", settings, wanted, part.repeats)
    results = {name: _recover(models, paths, study) for name, paths in sets.items()}
    metrics["populations"] = {name: scores for name, (scores, _) in results.items()}
    tables: list[Block] = [population_table(metrics["populations"])] if results else []
    metrics["mismatches"] = {}
    for name, connection in part.mismatches.items():
        other = settings.model_copy(update={"galaxy_halo": connection})
        paths = _test_sets(study, name, other, {"A": TEST_SETS["A"]}, 1)["A"]
        metrics["mismatches"][name] = _recover(models, paths, study)[0]
    if part.mismatches:
        tables.append(mismatch_table(metrics["mismatches"]))
    if tables:
        sections.append(Section("Populations", tables))
    for name in [name for name in PLOTTED_SETS if name in results] or list(results)[:1]:
        scores, first_draw = results[name]
        if first_draw:
            truth = scores["truth"]["mu"], scores["truth"]["sigma"]
            sections += population_sections(first_draw, truth=truth, prefix=f"Set {name}")
    return sections, metrics


def _test_sets(
    study: Study,
    group: str,
    settings: SightlineSettings,
    wanted: Mapping[str, KappaDistribution],
    repeats: int,
) -> dict[str, list[Path]]:
    """`repeats` files of each distribution, all from one pool of new sky."""
    paths = {
        name: [study.path("data", f"{group}/{name}_{k + 1}.h5") for k in range(repeats)]
        for name in wanted
    }
    outputs = {path: wanted[name] for name, own in paths.items() for path in own}
    if outputs:
        size, seed = study.part.test_size, derive_seed(study.seed, group)
        study.stages.do(
            f"Simulating sightlines, {group}",
            lambda: simulate_test_sets(settings, outputs, n=size, seed=seed, workers=study.workers),
            outputs=list(outputs),
            inputs=study.external_files(),
            settings=[settings.model_dump(mode="json"), size, seed],
        )
    return paths


def _recover(
    models: Mapping[str, Model], paths: list[Path], study: Study
) -> tuple[dict[str, Any], dict[str, Population]]:
    """Each method's scores on draws of one population, and its result for the first draw.

    The truth is the distribution really reached, over all draws.
    """
    kappa = np.concatenate([SightlineData.read(path).theta for path in paths]).astype(float)
    truth = {"mu": kappa.mean(), "sigma": kappa.std()}
    methods, first_draw = {}, {}
    for name, model in models.items():
        found = []
        sigma_prior = model.card.provenance["training"].get("sigma_prior", Training().sigma_prior)
        for path in paths:
            posteriors = _posteriors(model, path, study.seed)
            try:
                found.append(
                    infer_population(posteriors, family="gaussian", sigma_prior=sigma_prior)
                )
            except ValueError as refusal:
                methods[name] = {"refused": str(refusal)}
                break
        else:
            first_draw[name] = found[0]
            methods[name] = _summary([own.metrics for own in found], truth)
    return {"truth": truth, "methods": methods}, first_draw


def _posteriors(model: Model, path: Path, seed: int) -> Posteriors:
    by_samples = isinstance(model, NeuralModel) and "grid" not in model.arrays
    draws = PAPER_DRAWS if by_samples else 1000
    request = Request([path], path, ReadOptions(), draws, seed, 1)
    return model.card.inputs.infer(model, request).posteriors


def _summary(draws: list[dict[str, Any]], truth: Mapping[str, float]) -> dict[str, Any]:
    summary: dict[str, Any] = {"draws": len(draws)}
    for name, true in truth.items():
        medians = np.array([own[name]["median"] for own in draws])
        summary[name] = {
            "median": medians.mean(),
            "std": np.mean([own[name]["std"] for own in draws]),
            "bias": medians.mean() - true,
            "covered": sum(own[name]["p2_5"] <= true <= own[name]["p97_5"] for own in draws),
        }
    mu = summary["mu"]
    return summary | {
        "h0": {"error": mu["std"] / (1 - mu["median"]), "bias": h0_bias(mu["median"], truth["mu"])}
    }


def example_fields(data: SightlineData) -> Figure:
    """Figure 2 of Park et al. 2022."""
    survey = data.settings.survey
    figure = Figure(figsize=(10, 2.6))
    grid = figure.subplots(1, len(EXAMPLE_KAPPAS))
    figure.subplots_adjust(0.01, 0.02, 1, 0.88, wspace=0.05)
    for axes, kappa in zip(grid, EXAMPLE_KAPPAS, strict=True):
        row = np.abs(data.theta[:, 0] - kappa).argmin()
        field = data.observe([row], seed=data.seed)
        brightness = survey.depth - field.magnitudes[:, survey.bands.index(survey.selection_band)]
        dots = axes.scatter(field.x, field.y, 2 + 3 * brightness**2, field.redshift, vmin=0, vmax=3)
        edge = 1.05 * survey.aperture
        axes.set(xlim=(edge, -edge), ylim=(-edge, edge), xticks=[], yticks=[], aspect=1)
        axes.set_title(f"κ = {data.theta[row, 0]:z.3f}, N = {len(field.x)}", fontsize=10)
    figure.colorbar(dots, ax=grid, label="Redshift", pad=0.01)
    return figure
