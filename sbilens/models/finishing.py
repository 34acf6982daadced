"""What is measured once a network is trained: its last fits, prior, outlier limits, verdict."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from sbilens.calibration.recalibration import Recalibration
from sbilens.calibration.verdict import judge
from sbilens.data.feeds import Feed, batches
from sbilens.data.training_set import TrainingSet
from sbilens.embeddings.alignment import shift_p_value
from sbilens.models import outliers
from sbilens.models.model import ROWS_PER_PASS
from sbilens.models.neural import NeuralModel
from sbilens.populations.distributions import centres
from sbilens.runtime.seeds import derive_seed
from sbilens.training.refinement import Examples, refine

GRID_POINTS = 512
CHECK_DRAWS = 250
HELD_OUT_PASSES = 8000
LEAST_HELD_OUT = 1000
# Sightlines share their patches' large-scale κ, which more of them would show as a bias.
VERDICT_ROWS = {"images": 4000, "sightlines": 1000}
SHIFT_ROWS = 500
# Forward passes spent on averaging the posterior over the prior.
MARGINAL_PASSES = {"images": 20_000, "sightlines": 200_000}
REFINEMENT_PASSES = 200_000
REFINEMENT_VIEWS = 3  # of each row, under new noise, so that a small set is not memorised
MARGINAL_DRAWS = 50_000


@torch.no_grad()
def finish(model: NeuralModel, data: TrainingSet, rows: np.ndarray, held_out: np.ndarray) -> None:
    """Fill in the model's card and arrays from its training rows and its held-out ones."""
    card, settings, members = model.card, model.card.training, model.network.count_members()
    kind = card.instrument.kind
    generator = torch.Generator().manual_seed(derive_seed(card.seed, "finish"))
    rows = np.random.default_rng(derive_seed(card.seed, "finish")).permutation(rows)
    held_out = held_out[: max(HELD_OUT_PASSES // members, LEAST_HELD_OUT)]
    embeddings, theta, statistics = _embedded(model, data, held_out)
    _fit_outliers(model, data, rows, embeddings, statistics)

    measured = settings.interim_prior == "measured"
    marginal = min(len(rows), MARGINAL_PASSES[kind] // members) if measured else 1
    refined = min(REFINEMENT_VIEWS * len(rows), REFINEMENT_PASSES // members)
    count = max(marginal, refined) if settings.refine else marginal
    examples = _embedded(model, data, np.resize(rows, count), measure=False)[:2]

    # The first held-out rows give the verdict, so only the others may guide the last fits.
    fitting = settings.refine or settings.recalibrate
    judged = min(VERDICT_ROWS[kind], len(held_out) // 2 if fitting else len(held_out))
    spare = embeddings[judged:], theta[judged:]
    if settings.refine:
        model.estimator.add_adjustment(card.seed)
        refine(model.estimator, examples, spare, generator)
    noise = torch.randn(len(held_out), CHECK_DRAWS, len(card.parameters) + 2, generator=generator)
    if settings.recalibrate:
        _recalibrate(model, spare, noise[judged:])
    card.calibration_verdict = judge(
        _in_parts(model.estimator.from_noise, noise[:judged], embeddings[:judged]).numpy(),
        theta[:judged].numpy(),
        prior_samples=data.theta[rows[:20_000]],
        rng=np.random.default_rng(card.seed),
    ).verdict

    if measured:
        _measure_prior(model, data, examples[0][:marginal], generator)
    if data.target is not None:
        _check_shift(model, data.target, embeddings[:SHIFT_ROWS].mean(dim=1), generator)


def _fit_outliers(
    model: NeuralModel,
    data: TrainingSet,
    rows: np.ndarray,
    held_out: Tensor,
    statistics: dict[str, Tensor],
) -> None:
    count = max(outliers.REFERENCE_ROWS // held_out.shape[1], 500)
    reference, _, more = _embedded(model, data, rows[:count])
    statistics = {name: torch.cat([values, more[name]]) for name, values in statistics.items()}
    detector = outliers.fit_detector(reference.mean(dim=1), held_out.mean(dim=1), statistics)
    model.arrays |= {f"outliers/{name}": value for name, value in detector.items()}


def _recalibrate(model: NeuralModel, held_out: Examples, noise: Tensor) -> None:
    embeddings, theta = held_out
    draws = _in_parts(model.estimator.unbounded_draws, noise, embeddings)
    truth, _ = model.estimator.support.to_unbounded(theta)
    found = Recalibration.fit(draws.numpy(), truth.numpy())
    model.card.recalibration = model.estimator.recalibration = found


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
    for index, batch in enumerate(batches(rows, model.network.rows_per_pass)):
        seed = derive_seed(model.card.seed, "finish", index, batch[0])
        inputs, theta = data.source.examples(batch, seed)
        embeddings.append(model.network.members(inputs))
        labels.append(torch.from_numpy(theta).float())
        statistics.append(data.instrument.statistics(inputs) if measure else {})
    joined = {name: torch.cat([part[name] for part in statistics]) for name in statistics[0]}
    return torch.cat(embeddings), torch.cat(labels), joined


def _measure_prior(
    model: NeuralModel, data: TrainingSet, embeddings: Tensor, generator: torch.Generator
) -> None:
    """The model's posterior averaged over its training set.

    This, not the prior that was aimed at, is what its posteriors hold, and so what population
    inference must divide out.
    """
    count, dimensions = len(embeddings), len(model.parameters)
    noise = torch.randn(count, -(-MARGINAL_DRAWS // count), dimensions + 2, generator=generator)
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
        model.arrays["marginal_density"] = torch.stack(sums).double().sum(dim=0) / count


def _check_shift(
    model: NeuralModel, feed: Feed, source: Tensor, generator: torch.Generator
) -> None:
    rows = np.random.default_rng(model.card.seed).permutation(feed.usable_rows())[:SHIFT_ROWS]
    parts = batches(rows, model.network.rows_per_pass)
    target = torch.cat([model.network.members(feed.inputs(part)).mean(dim=1) for part in parts])
    model.card.shift_p_value = shift_p_value(source, target, generator=generator)
