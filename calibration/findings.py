"""What the checks amount to, in sentences: the faults, the obstacles and the caveats."""

from collections.abc import Sequence

import numpy as np

from .binned import Bin
from .checks import SHAPE_TOLERANCE, Check
from .prior_match import Mismatch

FEWEST_OBSERVATIONS = 100
FEWEST_DRAWS = 10
MOST_MISSING = 0.05


def faults(checks: Sequence[Check], bins: Sequence[Bin]) -> list[str]:
    """The failed checks, less the general ones that only echo a specific one."""
    failed = [check for check in checks if check.failed]
    named = [check for check in failed if check.kind in ("bias", "width", "correlation")]
    local = [check for part in bins for check in (part.bias, part.width) if check.failed]
    for check in sorted(local, key=lambda check: check.p):
        if not any((other.subject, other.kind) == (check.subject, check.kind) for other in named):
            named.append(check)
    for shape in (check for check in failed if check.kind == "shape"):
        if not any(check.subject == shape.subject for check in named):
            # In a handful of rows only the KS test can prove a fault, though its cause is plain.
            named += [
                check
                for check in checks
                if check.subject == shape.subject
                and check.kind in ("bias", "width")
                and abs(check.size) > max(1, 3 * check.error)
            ] or [shape]
    return [check.fault for check in named or failed]


def beyond_mismatch(shapes: Sequence[Check], mismatches: Sequence[Mismatch]) -> bool:
    """Whether ranks are further from uniform than truths off the prior could make them.

    An exact posterior's ranks cannot be further from uniform, in total variation, than the truths
    are from the prior.
    """
    explained = sum(mismatch.distance for mismatch in mismatches) + SHAPE_TOLERANCE
    return any(check.size - check.margin > explained for check in shapes)


def obstacle(usable: np.ndarray, draws: int, mismatches: Sequence[Mismatch]) -> str:
    """Why finding no fault would not show that there is none; empty if it would."""
    if mismatches:
        return (
            "The verdict is withheld: the truths do not follow the prior, so even an exact "
            "posterior could fail. Test on truths drawn from the training prior."
        )
    if usable.mean() < 1 - MOST_MISSING:
        return (
            f"The verdict is withheld: {1 - usable.mean():.0%} of the observations could not be "
            "tested, and they may be the hard ones."
        )
    if usable.sum() < FEWEST_OBSERVATIONS:
        return (
            f"There are too few observations to tell: {usable.sum()}. A pass takes at least "
            f"{FEWEST_OBSERVATIONS}, and it takes 1,000 to find error bars that are 10% off."
        )
    if draws < FEWEST_DRAWS:
        return f"There are too few draws to tell: {draws}. A pass takes at least {FEWEST_DRAWS}."
    return ""


def sensitivity(count: int, biases: Sequence[Check], widths: Sequence[Check]) -> str:
    bias, log_width = (
        max(max(check.margin, check.matters) + 0.84 * check.error for check in family)
        for family in (biases, widths)
    )
    return (
        f"No fault was found in {count:,} observations. A bias of {bias:.2f}σ, or error bars "
        f"{np.expm1(log_width):.0%} off, would have been caught four times in five."
    )


def caveats(usable: np.ndarray, shared: float, *, has_prior: bool) -> list[str]:
    notes = []
    if not usable.all():
        notes.append(
            f"{np.sum(~usable):,} of {len(usable):,} observations are left out, for NaN or "
            "infinite values in their draws or truth"
        )
    if shared:
        notes.append(
            "The posteriors were drawn with the same random numbers. The errors allow for that; "
            "independent draws would make the tests sharper"
        )
    if not has_prior:
        notes.append(
            "There are no prior_samples, so the truths are taken to follow the prior. If they do "
            "not, even an exact posterior can fail"
        )
    return notes
