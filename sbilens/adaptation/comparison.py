"""The evidence for a change of instrument, beside that for a change of population.

This is the simulated method of moments (McFadden 1989). The gap between the two domains' mean
features is close to Gaussian, and close to linear in both changes, so each explanation of it has
an evidence in closed form.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg, stats

from sbilens.adaptation.instrument import EFFECTS, NO_CHANGE
from sbilens.adaptation.populations import PopulationWaves

SWITCH_COST = 2.0  # nats of evidence that each effect, and each changed parameter, must bring
ANY_POPULATION = 5.0  # times the plausible changes
NEEDED = 9.0  # the χ² by which an effect must stand out from any change of population
# Where a population imitates all but this share of an effect, the rest may be our own error.
LEAST_SHARE = 0.05
TRUSTED_SHARE = 0.25  # the same for shrinking a shared error, where it is safer to doubt
MOST_THINNING = 6.0  # of the source by reweighting. More would excuse a target that it cannot give
ITERATIONS = 4
SETTLED_STRIDE, LONGEST_STRIDE = 0.4, 10  # in the steps that derivatives are taken over


@dataclass(frozen=True)
class Explanation:
    """Of the gap between the domains.

    Attributes:
        change: The likeliest vector of EFFECTS, in which only `effects` are not zero.
        free: Which parameters have another population than the source's.
        moves: Of the means of the population's waves.
        p_value: The chance of a fit as poor as this one.
    """

    change: np.ndarray
    effects: frozenset[str]
    free: np.ndarray
    moves: np.ndarray
    log_evidence: float
    p_value: float


class DomainComparison:
    """A target with a source.

    Args:
        simulate: The source's (views, N, F) features under a change, always with the same noise.
        reference: A change that is roughly right.
        target: The features of unlabelled rows, if there are any.
        labelled: Those of labelled rows, and their parameters, if there are any.
        priors: The covariance of each effect that is allowed.
        steps: For derivatives, in each element of a change.
    """

    def __init__(
        self,
        simulate: Callable[[np.ndarray], np.ndarray],
        populations: PopulationWaves,
        reference: np.ndarray,
        target: np.ndarray | None,
        labelled: tuple[np.ndarray, np.ndarray] | None,
        priors: Mapping[str, np.ndarray],
        steps: np.ndarray,
    ) -> None:
        self.simulate, self.populations, self.priors = simulate, populations, priors
        self.steps, views = steps, simulate(reference).astype(float)
        source = views.mean(axis=0)
        (count, features), self.has_labels = source.shape, labelled is not None
        # Each sample has its mean features, and its waves' moves if its labels give them.
        self.samples: list[tuple[np.ndarray, np.ndarray | None]] = []
        errors, scatter = [], np.cov(np.concatenate(views).T)
        if target is not None:
            share = len(target) / (len(target) + 3 * features)  # few rows give a poor covariance
            own = share * np.cov(target.T, ddof=0) + (1 - share) * scatter
            self.samples.append((target.mean(axis=0, dtype=float), None))
            errors.append(own / len(target) + np.cov(source.T) / count)
        if labelled is not None:
            seen, causes = labelled
            moves = populations.waves(causes).mean(axis=0) - populations.mean
            left = np.concatenate(views - source + populations.unexplained(source))
            leverage = np.square(populations.weights(moves)).sum()
            self.samples.append((seen.mean(axis=0, dtype=float), moves))
            errors.append(np.cov(left.T, ddof=2 * len(moves)) * (1 / len(seen) + leverage))
        # Some features are functions of others, and no mean is trusted to a 300th of its scatter.
        floor = np.tile(scatter.diagonal() / 300**2 + 1e-12, len(errors))
        self.errors = self.unweighted_errors = linalg.block_diag(*errors) + np.diag(floor)
        self.row_errors = np.zeros_like(self.errors)
        if target is not None:
            self.row_errors[:features, :features] = np.cov(populations.unexplained(source).T)
        self.response = np.zeros((len(floor), len(reference)))

    def means(self, change: np.ndarray) -> np.ndarray:
        """(N, F): each row's features, averaged over its views."""
        return self.simulate(change).mean(axis=0, dtype=float)

    def linearise(self, change: np.ndarray, moves: np.ndarray, effects: Collection[str]) -> None:
        """Measure how the means respond to these effects, about this change and population."""
        each = [moves if own is None else own for _, own in self.samples]
        weights, here = self.populations.weights(np.array(each)), self.means(change)
        # A narrow population is like few of the source's rows, whose mean is then the noisier.
        thinning = min(len(here) * np.square(weights[0]).sum(), MOST_THINNING)
        self.errors = self.unweighted_errors + (thinning - 1) / len(here) * self.row_errors
        for name in effects:
            for index in range(len(change))[EFFECTS[name]]:
                moved = self.means(change + self.steps * (np.arange(len(change)) == index))
                self.response[:, index] = (weights @ (moved - here)).ravel() / self.steps[index]

    def explain(self, start: np.ndarray, effects: frozenset[str]) -> Explanation:
        """The best explanation with these effects, and whichever parameters it needs to differ."""
        prior, free = self._prior(effects), np.ones(self.populations.involved.shape[1], bool)
        change = np.where(prior.diagonal() > 0, start, 0)
        for _ in range(ITERATIONS):
            gap, slopes = self._gap(change)
            gap = gap + self.response @ change
            evidence = partial(self._evidence, gap, slopes, effects)
            best = evidence(free)
            for switch in np.tile(np.eye(len(free), dtype=bool), (2, 1)):
                if (other := evidence(free ^ switch)) > best:
                    best, free = other, free ^ switch
            pull = np.linalg.solve(self._covariance(slopes, effects, free), gap)
            step = prior @ self.response.T @ pull - change
            stride = np.abs(step / self.steps).max()
            change = change + step * LONGEST_STRIDE / max(stride, LONGEST_STRIDE)
            if stride < SETTLED_STRIDE:
                break
        moves = self.populations.variances(free) * (slopes @ pull)
        p_value = float(stats.chi2.sf(gap @ pull, len(gap)))
        return Explanation(change, effects, free, moves, best, p_value)

    def is_distinct(self, found: Explanation, effect: str) -> bool:
        """Whether no population could stand in for an effect, but by coincidence.

        It would be one if a parameter had the source's distribution, sharp edges and all, only
        moved as the effect moves it. A distribution with no edges may well just move.
        """
        _, slopes = self._gap(found.change)
        free = found.free | ~self.populations.edged
        loose, fixed = (self._covariance(slopes, (), free, own) for own in (ANY_POPULATION, 0.0))
        # A kernel may undo most of the Gaussian beside it, so a blur is judged by their sum.
        part = np.r_[EFFECTS[effect], EFFECTS["kernel"]] if effect == "blur" else EFFECTS[effect]
        response = self.response[:, part] @ found.change[part]
        left, whole = (response @ np.linalg.solve(own, response) for own in (loose, fixed))
        return bool(left > NEEDED and (self.has_labels or left > LEAST_SHARE * whole))

    def uncertainty(self, found: Explanation, deviations: Mapping[str, float]) -> np.ndarray:
        """The mean square errors of these effects, which had these deviations before the data.

        An effect that was left out, but that the data lean towards, has that lean in its error.
        """
        self.linearise(found.change, found.moves, deviations)
        gap, slopes = self._gap(found.change)
        others = found.effects - deviations.keys()
        response = self.response[:, [EFFECTS[name].start for name in deviations]]
        response = response * (sizes := np.array([*deviations.values()]))
        loose, fixed = (
            np.linalg.solve(self._covariance(slopes, others, found.free, freedom), response).T
            for freedom in (ANY_POPULATION, 0.0)
        )
        unit, information = np.eye(len(deviations)), loose @ response
        lean = np.linalg.solve(information + unit, loose @ gap)
        if not self.has_labels:
            whole = fixed @ response + unit
            shares, axes = linalg.eigh(information, whole)
            information = whole @ axes * (shares * (shares > TRUSTED_SHARE)) @ axes.T @ whole
        covariance = np.linalg.inv(information + unit) + np.outer(lean, lean)
        return covariance * np.outer(sizes, sizes)

    def _gap(self, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The target's means less the source's, and their slopes with the waves' means."""
        source = self.means(change)
        slopes = self.populations.projection @ source
        gaps = [
            mean - source.mean(axis=0) - (0 if moves is None else moves @ slopes)
            for mean, moves in self.samples
        ]
        return np.concatenate(gaps), np.hstack([slopes * (own is None) for _, own in self.samples])

    def _prior(self, effects: Collection[str]) -> np.ndarray:
        prior = np.diag(NO_CHANGE)
        for name in effects:
            prior[EFFECTS[name], EFFECTS[name]] = self.priors[name]
        return prior

    def _covariance(
        self, slopes: np.ndarray, effects: Collection[str], free: np.ndarray, freedom: float = 1.0
    ) -> np.ndarray:
        variances = freedom**2 * self.populations.variances(free)
        instrument = self.response @ self._prior(effects) @ self.response.T
        return self.errors + instrument + (slopes.T * variances) @ slopes

    def _evidence(
        self, gap: np.ndarray, slopes: np.ndarray, effects: Collection[str], free: np.ndarray
    ) -> float:
        root = np.linalg.cholesky(self._covariance(slopes, effects, free))
        scaled = linalg.solve_triangular(root, gap, lower=True)
        costs = SWITCH_COST * (len(effects) + free.sum())
        return -scaled @ scaled / 2 - np.log(root.diagonal()).sum() - costs
