"""One verdict from all the checks, with the false-alarm rate held under 5%."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from . import checks as tests
from . import findings
from .binned import Bin, binned_checks
from .checks import FALSE_ALARMS, Check
from .findings import FEWEST_DRAWS
from .joint import joint_ranks, tarp_ranks
from .prior_match import prior_mismatches
from .ranks import moments, sbc_ranks, shared_variance, standardise, to_quantiles, usable_rows

VERDICTS = ("pass", "uninformative", "inconclusive", "fail")
"""From best to worst."""

MOST = {"observations": 1_000_000, "draws": 1_000_000, "parameters": 64}
MOST_CONDITIONS = 64
FAULTS_NAMED = 4  # in a model's card
ENOUGH_HELD_OUT = 1000
"""How many held-out rows a model needs to pass, as it takes that many to find widths 10% off."""


@dataclass(frozen=True)
class Judgement:
    """A verdict and its evidence. Arrays hold the usable observations only.

    Attributes:
        summary: A sentence that explains the verdict.
        faults: A sentence for each fault; empty unless the verdict is `fail`.
        notes: What else a reader should know.
        checks: Every test of the whole sample; `bins` holds those of its parts.
        usable: Mask of the observations that have a finite truth and finite draws.
        ranks: (N, D) SBC ranks, and `quantiles` the same on (0, 1).
        joint_quantiles: (N,) for each joint test by name; empty in one dimension.
        mean: (N, D) posterior means, and `std` their standard deviations.
        narrowing: (D,), see `narrowing`.
        shared: See `shared_variance`.
    """

    verdict: str
    summary: str
    faults: tuple[str, ...]
    notes: tuple[str, ...]
    checks: tuple[Check, ...]
    bins: tuple[Bin, ...]
    names: tuple[str, ...]
    usable: np.ndarray
    truth: np.ndarray
    ranks: np.ndarray
    quantiles: np.ndarray
    joint_quantiles: Mapping[str, np.ndarray]
    mean: np.ndarray
    std: np.ndarray
    narrowing: np.ndarray
    shared: float


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index)


def held_out_verdict(
    found: Judgement, enough_simulations: int, *, fitted: bool = False
) -> tuple[str, str]:
    """A trained model's verdict and its reason.

    Rows that are too few, or that a correction was `fitted` to, can prove a fault but not a pass.
    """
    if found.faults:
        more = len(found.faults[FAULTS_NAMED:])
        return "fail", "; ".join(found.faults[:FAULTS_NAMED]) + f"; and {more} more" * bool(more)
    if len(found.usable) >= ENOUGH_HELD_OUT and not fitted:
        return found.verdict, found.summary
    if found.verdict == "uninformative":
        return found.verdict, "The posteriors are no narrower than the prior."
    return "inconclusive", (
        f"No fault was found in {len(found.usable):,} held-out rows, but a pass takes "
        f"{ENOUGH_HELD_OUT:,}{' that no correction was fitted to' * fitted}. Train on "
        f"{enough_simulations:,} simulations, or run `calibrate` on {ENOUGH_HELD_OUT:,} new ones."
    )


def judge(
    samples: np.ndarray,
    truth: np.ndarray,
    *,
    rng: np.random.Generator,
    prior_samples: np.ndarray | None = None,
    names: Sequence[str] = (),
    conditions: Mapping[str, np.ndarray] | None = None,
) -> Judgement:
    """Test posteriors against the truth, without the scores and classifiers of a full report.

    `conditions` are (N,) numbers known from the data alone, such as the seeing, to bin on.
    `prior_samples` is (M, D), or (N, M, D) where each observation has its own prior.
    """
    usable = usable_rows(samples, truth)
    row_priors = None
    if prior_samples is not None and prior_samples.ndim == 3:
        row_priors = prior_samples = prior_samples[usable]
    _check_input(samples.shape, prior_samples, conditions or {})
    if not usable.all():
        samples, truth = samples[usable], truth[usable]
    _, draws, dimensions = samples.shape
    names = names or [f"theta_{index + 1}" for index in range(dimensions)]

    ranks = sbc_ranks(samples, truth, rng=rng)
    quantiles = to_quantiles(ranks, draws, rng=rng)
    mean, std = moments(samples)
    shared = shared_variance(samples)
    errors = standardise(mean, truth, std)
    biases, widths = tests.marginal_checks(ranks, errors, names, draws=draws, shared=shared)
    level = FALSE_ALARMS["shape"] / dimensions
    problem = "the posteriors have the wrong shape"
    shapes = [
        tests.uniformity_check("shape", name, column, problem=problem, level=level, shared=shared)
        for name, column in zip(names, quantiles.T, strict=True)
    ]
    joint_quantiles, joint_checks = _joint_evidence(samples, truth, names, shared, rng)
    known = {key: np.asarray(values, float)[usable] for key, values in (conditions or {}).items()}
    bins = binned_checks(samples, truth, names, known, shared=shared, rng=rng)
    checks = (*biases, *widths, *shapes, *joint_checks)
    faults = findings.faults(checks, bins)
    gain = narrowing(samples, row_priors, rng=rng)

    mismatches = []
    if prior_samples is not None:
        mismatches = prior_mismatches(truth, prior_samples, names, rng=rng)
    if mismatches and not findings.beyond_mismatch(shapes, mismatches):
        faults = []
    obstacle = findings.obstacle(usable, draws, mismatches)
    # Three times the Monte Carlo error of `narrowing` for a model that returns the prior.
    informative = gain > tests.WIDTH_TOLERANCE + 3 / np.sqrt(len(truth) * min(draws, 100))
    if faults:
        verdict, summary = "fail", "The posteriors are not calibrated."
    elif obstacle:
        verdict, summary = "inconclusive", obstacle
    elif not informative.any():
        verdict = "uninformative"
        summary = "The posteriors are calibrated, but no narrower than the prior."
    else:
        verdict, summary = "pass", findings.sensitivity(len(truth), biases, widths)

    notes = [mismatch.sentence for mismatch in mismatches]
    if verdict == "pass":
        notes += [
            f"{name}: the posteriors are no narrower than the prior"
            for name, learnt in zip(names, informative, strict=True)
            if not learnt
        ]
    notes += findings.caveats(usable, shared, has_prior=prior_samples is not None)
    return Judgement(
        verdict=verdict,
        summary=summary,
        faults=tuple(faults),
        notes=tuple(notes),
        checks=checks,
        bins=tuple(bins),
        names=tuple(names),
        usable=usable,
        truth=truth.astype(float),
        ranks=ranks,
        quantiles=quantiles,
        joint_quantiles=joint_quantiles,
        mean=mean,
        std=std,
        narrowing=gain,
        shared=shared,
    )


def narrowing(
    samples: np.ndarray, row_priors: np.ndarray | None = None, *, rng: np.random.Generator
) -> np.ndarray:
    """(D,) 1 − the mean distance between draws of one posterior over that between posteriors.

    This is 1 − σ_posterior / σ_prior for Gaussians. Unlike a ratio of variances, it also credits
    a posterior with two sharp modes, and it needs no prior samples. Rows that have their own
    priors (N, M, D) are compared with those, since their context alone sets them apart.
    """
    draws = samples[:, rng.permutation(samples.shape[1])[:100]][rng.permutation(len(samples))]
    others = np.roll(draws, 1, axis=1)
    within = np.abs(draws - others).mean(axis=(0, 1), dtype=float)
    others = np.roll(others, 1, axis=0)
    if row_priors is not None:
        draws = row_priors[:, rng.permutation(row_priors.shape[1])[:100]]
        others = np.roll(draws, 1, axis=1)
    between = np.abs(draws - others).mean(axis=(0, 1), dtype=float)
    return 1 - np.divide(within, between, out=np.ones_like(within), where=between > 0)


def _check_input(
    shape: tuple[int, ...],
    prior_samples: np.ndarray | None,
    conditions: Mapping[str, np.ndarray],
) -> None:
    count, _, dimensions = shape
    for size, (axis, most) in zip(shape, MOST.items(), strict=True):
        if size > most:
            raise ValueError(
                f"`samples` has {size:,} {axis}, and the limit is {most:,}. "
                f"Give (observations, draws, parameters), with fewer {axis}."
            )
    if len(conditions) > MOST_CONDITIONS:
        raise ValueError(
            f"there are {len(conditions):,} `conditions`, and the limit is {MOST_CONDITIONS}. "
            "Keep those of interest."
        )
    if prior_samples is not None and not (
        prior_samples.ndim > 1
        and prior_samples.shape[-1] == dimensions
        and prior_samples.shape[-2] >= FEWEST_DRAWS
        and np.isfinite(prior_samples).all()
    ):
        raise ValueError(
            f"`prior_samples`, of shape {prior_samples.shape}, must be at least {FEWEST_DRAWS} "
            f"draws of {dimensions} parameters, with no NaN or infinity. Mend it or leave it out."
        )
    for key, values in conditions.items():
        if np.shape(values) != (count,) or np.asarray(values).dtype.kind not in "fiub":
            raise ValueError(f"`conditions/{key}` must be {count} numbers, one per observation.")


def _joint_evidence(
    samples: np.ndarray,
    truth: np.ndarray,
    names: Sequence[str],
    shared: float,
    rng: np.random.Generator,
) -> tuple[dict[str, np.ndarray], list[Check]]:
    _, draws, dimensions = samples.shape
    if dimensions == 1:
        return {}, []
    joint = joint_ranks(samples, truth, rng=rng)
    everything = np.concatenate([truth, samples[:, 0]], dtype=float)
    references = rng.normal(everything.mean(axis=0), everything.std(axis=0), truth.shape)
    quantiles = {
        "TARP": to_quantiles(tarp_ranks(samples, truth, references, rng=rng), draws, rng=rng),
        "ellipsoids": to_quantiles(joint.ellipsoid, draws, rng=rng),
    }
    pairs = tests.correlation_checks(joint, names, draws=draws, shared=shared, rng=rng)
    return quantiles, pairs + [
        tests.uniformity_check(
            "joint",
            f"all parameters ({method})",
            values,
            problem="the joint coverage is wrong",
            level=FALSE_ALARMS["joint"] / len(quantiles),
            shared=shared,
            # Tolerated faults in each parameter add in quadrature.
            tolerance=tests.SHAPE_TOLERANCE * np.sqrt(dimensions / 2),
        )
        for method, values in quantiles.items()
    ]
