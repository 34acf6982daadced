"""What is measured once a network is trained: its last fits, prior, outlier limits, verdict."""

import logging
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from sbilens.calibration.recalibration import Recalibration
from sbilens.calibration.verdict import judge
from sbilens.embeddings.alignment import shift_p_value
from sbilens.feeds import Feed, batches
from sbilens.models import outliers
from sbilens.models.model import ROWS_PER_PASS
from sbilens.models.neural import NeuralModel
from sbilens.populations.distributions import centres
from sbilens.seeds import derive_seed
from sbilens.training.refinement import refine
from sbilens.training.training_set import TrainingSet

log = logging.getLogger(__name__)

GRID_POINTS = 512
CHECK_DRAWS = 250
VERDICT_ROWS = 1000
SHIFT_ROWS = 500
# Forward passes spent on averaging the posterior over the prior.
MARGINAL_PASSES = {"images": 20_000, "sightlines": 200_000}
REFINEMENT_PASSES = 100_000
MARGINAL_DRAWS = 50_000


@torch.no_grad()
def finish(model: NeuralModel, data: TrainingSet, rows: np.ndarray, held_out: np.ndarray) -> None:
    """Fill in the model's card and arrays from its training rows and its held-out ones."""
    card, members = model.card, model.network.count_members()
    generator = torch.Generator().manual_seed(derive_seed(card.seed, "finish"))
    rows = np.random.default_rng(derive_seed(card.seed, "finish")).permutation(rows)
    held_out = held_out[: max(8000 // members, VERDICT_ROWS)]
    embeddings, theta, statistics = _embedded(model, data, held_out)
    reference, _, more = _embedded(
        model, data, rows[: max(outliers.REFERENCE_ROWS // members, 500)]
    )
    statistics = {name: torch.cat([values, more[name]]) for name, values in statistics.items()}
    detector = outliers.fit_detector(reference.mean(dim=1), embeddings.mean(dim=1), statistics)
    model.arrays |= {f"outliers/{name}": value for name, value in detector.items()}

    if card.training.refine:
        model.estimator.add_adjustment(card.seed)
        examples = _embedded(model, data, rows[: REFINEMENT_PASSES // members], measure=False)[:2]
        refine(model.estimator, examples, (embeddings, theta), generator)

    judged = min(VERDICT_ROWS, len(held_out) // 2 if card.training.recalibrate else len(held_out))
    noise = torch.randn(len(held_out), CHECK_DRAWS, len(card.parameters) + 2, generator=generator)
    if card.training.recalibrate:
        draws = _in_parts(model.estimator.unbounded_draws, noise[judged:], embeddings[judged:])
        truth, _ = model.estimator.support.to_unbounded(theta[judged:])
        card.recalibration = model.estimator.recalibration = Recalibration.fit(
            draws.numpy(), truth.numpy()
        )
    samples = _in_parts(model.estimator.from_noise, noise[:judged], embeddings[:judged])
    card.calibration_verdict = judge(
        samples.numpy(),
        theta[:judged].numpy(),
        prior_samples=data.theta[rows[:20_000]],
        rng=np.random.default_rng(card.seed),
    ).verdict

    if card.training.interim_prior == "measured":
        passes = MARGINAL_PASSES[card.instrument.kind] // members
        _measure_prior(model, data, rows[:passes], generator)
    if data.target is not None:
        _check_shift(model, data.target, embeddings[:SHIFT_ROWS].mean(dim=1), generator)


def _in_parts(
    function: Callable[[Tensor, Tensor], Tensor], noise: Tensor, embeddings: Tensor
) -> Tensor:
    pairs = zip(noise.split(ROWS_PER_PASS), embeddings.split(ROWS_PER_PASS), strict=True)
    return torch.cat([function(*pair) for pair in pairs])


def _embedded(
    model: NeuralModel, data: TrainingSet, rows: np.ndarray, *, measure: bool = True
) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    """Embeddings, labels and plain statistics of rows as training sees them, under new noise."""
    embeddings, labels, statistics = [], [], []
    for batch in batches(rows, model.network.rows_per_pass):
        inputs, theta = data.source.examples(
            batch, derive_seed(model.card.seed, "finish", batch[0])
        )
        embeddings.append(model.network.members(inputs))
        labels.append(torch.from_numpy(theta).float())
        statistics.append(data.instrument.statistics(inputs) if measure else {})
    joined = {name: torch.cat([part[name] for part in statistics]) for name in statistics[0]}
    return torch.cat(embeddings), torch.cat(labels), joined


def _measure_prior(
    model: NeuralModel, data: TrainingSet, rows: np.ndarray, generator: torch.Generator
) -> None:
    """The model's posterior averaged over its training set.

    This, not the prior that was aimed at, is what its posteriors hold, and so what population
    inference must divide out.
    """
    dimensions = len(model.parameters)
    embeddings, _, _ = _embedded(model, data, rows, measure=False)
    noise = torch.randn(
        len(rows), -(-MARGINAL_DRAWS // len(rows)), dimensions + 2, generator=generator
    )
    model.arrays["marginal_samples"] = _in_parts(
        model.estimator.from_noise, noise, embeddings
    ).flatten(0, 1)
    if dimensions == 1:
        labels, (low, high) = data.labels, data.bounds[0]
        edges = np.linspace(
            max(low, labels.min() - labels.std()),
            min(high, labels.max() + labels.std()),
            GRID_POINTS + 1,
        )
        model.arrays["grid"] = torch.from_numpy(centres(edges))
        sums = [model.grid_density(part).sum(dim=0) for part in embeddings.split(ROWS_PER_PASS)]
        model.arrays["marginal_density"] = torch.stack(sums).double().sum(dim=0) / len(rows)


def _check_shift(
    model: NeuralModel, feed: Feed, source: Tensor, generator: torch.Generator
) -> None:
    rows = np.random.default_rng(model.card.seed).permutation(feed.usable_rows())[:SHIFT_ROWS]
    parts = batches(rows, model.network.rows_per_pass)
    target = torch.cat([model.network.members(feed.inputs(part)).mean(dim=1) for part in parts])
    model.card.shift_p_value = shift_p_value(source, target, generator=generator)
    if model.card.shift_p_value < 0.01:
        log.warning(
            "The network still tells the target from the source (p = %.3f). Their conditions or "
            "their populations differ.",
            model.card.shift_p_value,
        )
