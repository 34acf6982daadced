"""Measuring a target's instrument, without taking another population for another instrument."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import StandardScaler

from sbilens.adaptation.comparison import DomainComparison, Explanation
from sbilens.adaptation.features import Features
from sbilens.adaptation.instrument import EFFECTS, KNOTS, NO_CHANGE, Grid, Instrument
from sbilens.adaptation.populations import PopulationWaves
from sbilens.adaptation.regression import Emulator
from sbilens.data.training_set import POOR_FIT, Adaptation

MIMICS = ("gain", "blur", "offset")
"""The effects that another population can imitate."""

NOISES = [(), *(("noise", *a, *b) for a, b in product([(), ["correlation"]], [(), ["spread"]]))]
CHANGES = [
    (*gain, *blur, *offset)
    for gain, blur, offset in product(
        [(), ["gain"]], [(), ["blur"], ["blur", "kernel"]], [(), ["offset"]]
    )
]
MOST_VALUES, LEAST_ROWS, MOST_ROWS = 2_000_000, 900, 9000  # of each domain that are compared
GROSS = 0.7  # of the signal: so large a change is not put down to the population
# For derivatives. A blur renews the finest noise, which would swamp the response to a short step.
STEPS = {"gain": 0.015, "blur": 0.04, "offset": 0.015, "kernel": 0.05}  # of the signal
LEAST_NOISE = 1e-3  # of the signal: a source with none is taken to have this
NOISE_STEP = 0.2  # in its log variance
MOST_ROUNDS = 3
NEAR_STRIDE = 4  # steps from the change that the features were made for
LEAST_SOURCE, LEAST_TARGET = 300, 20


class DomainRows(NamedTuple):
    """(N, ...) observations, with (N, C) context and, if they are known, (N, D) parameters."""

    x: np.ndarray
    context: np.ndarray
    theta: np.ndarray | None = None


@dataclass(frozen=True)
class Match:
    """How a target was observed.

    Attributes:
        scatter: The source's spectrum about its expected values, for `Instrument`.
        errors: For each mimic, (1 + D, D) such that [1, θ] @ it is how far θ seems to move at +1σ.
            They are independent, so each has some of the later effects in it.
        deviations: The error of each mimic itself.
    """

    found: Explanation
    scatter: np.ndarray
    errors: dict[str, np.ndarray]
    deviations: dict[str, float]

    def adaptation(self, causes: Sequence[str], unit: float = 1.0) -> Adaptation:
        """`causes` names the parameters, and then the context. Values were in `unit`."""
        found, size = self.found, {name: self.found.change[own][0] for name, own in EFFECTS.items()}
        noise = unit * np.sqrt(self.scatter.min() * np.exp([0, size["noise"]]))
        said = {
            "gain": f"a gain of {np.exp(size['gain']):.4g}",
            "blur": f"a blur of {size['blur']:.2g} samples²",
            "offset": f"an offset of {unit * size['offset']:.3g}",
            "noise": f"noise of {noise[1]:.3g}, where the source has {noise[0]:.3g}",
            "correlation": "correlations in its noise",
            "spread": "noise that varies between rows",
        }
        parts = [words for name, words in said.items() if name in found.effects]
        parts = parts or ["the source's instrument"]
        if changed := [name for name, free in zip(causes, found.free, strict=True) if free]:
            parts.append(f"another population of {', '.join(changed)}")
        errors = {name: values.tolist() for name, values in self.errors.items()}
        return Adaptation(changes="; ".join(parts), p_value=found.p_value, shared_errors=errors)


def rows_to_compare(rows: np.ndarray, values: int, seed: int) -> np.ndarray:
    """As many as are quick to compare, if each has this many values."""
    count = np.clip(MOST_VALUES // values, LEAST_ROWS, MOST_ROWS)
    return np.sort(np.random.default_rng(seed).permutation(rows)[:count])


def expected_rows(source: DomainRows, seed: int) -> np.ndarray:
    """Each row's expected value, given its parameters and context."""
    assert source.theta is not None
    causes = StandardScaler().fit_transform(np.hstack([source.theta, source.context]))
    causes = causes.astype(np.float32)
    rows = rows_to_compare(np.arange(len(causes)), source.x[0].size, seed)
    rows = np.random.default_rng(seed).permutation(rows)
    return Emulator(causes[rows], source.x[rows], seed)(causes)


def match_instrument(
    source: DomainRows,
    target: DomainRows | None,
    labelled: DomainRows | None = None,
    *,
    seed: int,
    effects: Collection[str] = tuple(EFFECTS),
    unseen: float = 0.1,
) -> Match:
    """The simplest change of instrument that, with some change of population, gives the target.

    A gain, blur or offset is adopted only if it is the likeliest explanation, and no mere move or
    narrowing of the parameters could stand in for it.
    `unseen` is the share of the signal by which each might differ, before any data.
    """
    study = _Study(source, target, labelled, effects, seed)
    mimics = [name for name in MIMICS if name in study.priors]
    # The features are sharpest, and most nearly linear, under the target's own conditions.
    change, moves = study.first_guess(), np.zeros(len(study.populations.mean))
    rough = frozenset(study.priors) - {"kernel", "gain"}
    comparison = study.comparison(change)
    # Features saturate far from the answer, and a blur would run off to make up for a large offset.
    for tried in (rough & {"offset", "noise"}, rough - {"blur"}, rough, rough):
        comparison.linearise(change, moves, tried)
        found = comparison.explain(change, tried)
        change, moves = found.change + change * (found.change == 0), found.moves
    for _ in range(MOST_ROUNDS):
        comparison = study.comparison(change)
        comparison.linearise(change, moves, study.priors)
        found = _simplest(comparison, change, study.units(change))
        stride = np.abs((found.change - change) / comparison.steps).max()
        change, moves = found.change, found.moves
        if stride < NEAR_STRIDE and found.p_value > 10 * POOR_FIT:
            break
    if not unseen:
        return Match(found, study.scatter, {}, dict.fromkeys(mimics, 0.0))
    units = study.units(found.change)
    squares = comparison.uncertainty(found, {name: unseen * units[name] for name in mimics})
    errors = {}
    for name, column in zip(mimics, np.linalg.cholesky(squares).T, strict=True):
        step = NO_CHANGE.copy()
        step[[EFFECTS[other].start for other in mimics]] = column
        errors[name] = study.apparent_move(comparison, found.change, step)
    deviations = dict(zip(mimics, np.sqrt(squares.diagonal()).tolist(), strict=True))
    return Match(found, study.scatter, errors, deviations)


def _simplest(
    comparison: DomainComparison, start: np.ndarray, units: dict[str, float]
) -> Explanation:
    explain, allowed = cache(partial(comparison.explain, start)), comparison.priors.keys()

    def ranked(choices: Iterable[Iterable[str]], others: Iterable[str]) -> list[Explanation]:
        tried = [explain(frozenset({*own, *others} & allowed)) for own in choices]
        return sorted(tried, key=lambda explanation: -explanation.log_evidence)

    def credible(found: Explanation) -> bool:
        return all(
            abs(found.change[EFFECTS[name]][0]) > GROSS * units[name]
            or comparison.is_distinct(found, name)
            for name in found.effects.intersection(MIMICS)
        )

    changes = [*MIMICS, "kernel"]
    noises = ranked(NOISES, changes)[0].effects.difference(changes)
    best = next(filter(credible, ranked(CHANGES, noises)))
    best = ranked(NOISES, best.effects.intersection(changes))[0]
    if "kernel" not in best.effects:
        return best
    # From afar, a Gaussian blur alone can settle on a broader population instead.
    plain = comparison.explain(best.change, best.effects - {"kernel"})
    return plain if plain.log_evidence > best.log_evidence and credible(plain) else best


class _Study:
    """A source in two parts: a third to fit the regressions, and the rest to be compared."""

    def __init__(
        self,
        source: DomainRows,
        target: DomainRows | None,
        labelled: DomainRows | None,
        effects: Collection[str],
        seed: int,
    ) -> None:
        assert source.theta is not None
        self.source, self.target, self.labelled, self.seed = source, target, labelled, seed
        self.grid, self.dimensions = Grid(source.x.shape[1:]), source.theta.shape[1]
        self.scaler = StandardScaler().fit(np.hstack([source.theta, source.context]))
        self.causes = self._causes(source)
        order = np.random.default_rng(seed).permutation(len(source.x))
        self.fitted, self.compared = np.split(order, [len(order) // 3])
        self.emulator = Emulator(self.causes[self.fitted], source.x[self.fitted], seed)
        # The features' emulator must not have seen the compared rows. This one should see all.
        self.expected = expected_rows(source, seed)
        self.scatter = self.grid.spectrum(source.x - self.expected).clip(
            LEAST_NOISE**2 * source.x.var() + 1e-30
        )
        self.populations = PopulationWaves(self.causes[self.compared])
        apart = np.subtract.outer(*[np.arange(len(KNOTS))] * 2)
        smooth = np.exp(-(apart**2) / 18) + 0.05**2 * (apart == 0)
        centred, fine = np.eye(len(KNOTS)) - 1 / len(KNOTS), KNOTS[1:].clip(0, 1) ** 2
        units, guess = self.units(NO_CHANGE), self.first_guess()
        priors = {
            "noise": np.maximum(guess[EFFECTS["noise"]], 3.0) ** 2,
            "spread": 0.5**2,
            "correlation": 2.0**2 * centred @ smooth @ centred,
            "kernel": 0.15**2 * np.outer(fine, fine) * np.exp(-abs(apart[1:, 1:]) / 3),
        }
        for name in MIMICS:
            priors[name] = (0.3 * units[name]) ** 2 + guess[EFFECTS[name]] ** 2
        unordered = () if self.grid.axes else ("blur", "kernel", "correlation")
        self.priors = {name: priors[name] for name in effects if name not in unordered}

    def _causes(self, rows: DomainRows) -> np.ndarray:
        """Standardised parameters and context. Unknown parameters are zeros."""
        theta = np.zeros((len(rows.x), self.dimensions)) if rows.theta is None else rows.theta
        return self.scaler.transform(np.hstack([theta, rows.context])).astype(np.float32)

    def units(self, change: np.ndarray) -> dict[str, float]:
        """The size of each mimic that would change the signal by as much as itself."""
        signal = self.source.x - self.source.x.mean()
        power = (self.grid.spectrum(signal) - self.scatter.min()).clip(1e-30)
        fineness = float(np.average(self.grid.wavenumbers**2, weights=power))
        size = float(np.exp(change[EFFECTS["gain"]][0]) * signal.std())
        return {"gain": 1.0, "blur": 2 / (fineness + 1e-4), "offset": size}

    def first_guess(self) -> np.ndarray:
        """The noise, and any gain or offset too large to be a population's, such as other units."""
        other = self.target or self.labelled
        assert other is not None
        own, theirs = self.source.x, other.x
        floors = [self.grid.spectrum(x - x.mean(axis=0)).min() for x in (own, theirs)]
        signals = [x.var() - floor for x, floor in zip((own, theirs), floors, strict=True)]
        clear = all(signal > 0.2 * floor for signal, floor in zip(signals, floors, strict=True))
        gain = np.sqrt(signals[1] / signals[0]) if clear else 1.0
        gain = gain if abs(np.log(gain)) > GROSS else 1.0
        offset = theirs.mean() - gain * own.mean()
        added = (floors[1] - gain**2 * floors[0]) / self.scatter.min()
        guess = NO_CHANGE.copy()
        guess[EFFECTS["gain"]] = np.log(gain)
        guess[EFFECTS["offset"]] = offset * (abs(offset) > GROSS * gain * own.std())
        guess[EFFECTS["noise"]] = np.log(max(gain**2 + added, gain**2 / 4))
        return guess

    def _observed(self, rows: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Twice, under opposite noise, so that means are smooth where little noise is added."""
        instrument = Instrument(change, self.grid, self.scatter)
        degraded = instrument.degraded(self.source.x[rows], self.expected[rows])
        noise = instrument.noise(len(rows), np.random.default_rng(self.seed))
        return np.stack([degraded + noise, degraded - noise], axis=1).reshape(-1, *self.grid.shape)

    def comparison(self, reference: np.ndarray) -> DomainComparison:
        """By features that are made for this change."""
        features = Features(
            self._observed(self.fitted, reference),
            self.causes[self.fitted.repeat(2)],
            self.source.context.shape[1],
            self.emulator,
            Instrument(reference, self.grid, self.scatter),
            self.seed,
        )

        def of(rows: DomainRows) -> np.ndarray:
            return features(rows.x, self._causes(rows)[:, self.dimensions :])

        def simulate(change: np.ndarray) -> np.ndarray:
            context = self.causes[self.compared.repeat(2), self.dimensions :]
            both = features(self._observed(self.compared, change), context)
            return both.reshape(len(self.compared), 2, -1).swapaxes(0, 1)

        steps, units = NO_CHANGE + NOISE_STEP, self.units(reference)
        for name, step in STEPS.items():
            steps[EFFECTS[name]] = step * units.get(name, 1)
        target = of(self.target) if self.target else None
        labelled = (of(self.labelled), self._causes(self.labelled)) if self.labelled else None
        return DomainComparison(
            simulate, self.populations, reference, target, labelled, self.priors, steps
        )

    def apparent_move(
        self, comparison: DomainComparison, change: np.ndarray, step: np.ndarray
    ) -> np.ndarray:
        """(1 + D, D): the move of θ that looks most like a step in the change, linear in θ."""
        count, share = self.dimensions, 0.2  # a whole step might leave the prior
        low, high = (comparison.means(change + own * step)[:, :count] for own in (-share, share))
        design = np.column_stack([np.ones(len(low)), self.causes[self.compared, :count]])
        # An estimate follows only part of a true move, where the prior pulls on it.
        following = np.linalg.lstsq(design, (low + high) / 2)[0][1:]
        seen = np.linalg.lstsq(design, (high - low) / (2 * share))[0]
        mean, scale = self.scaler.mean_[:count], self.scaler.scale_[:count]
        moves = seen @ np.linalg.pinv(following, rtol=0.1) * scale
        slopes = moves[1:] / scale[:, None]
        return np.vstack([moves[0] - mean @ slopes, slopes])
