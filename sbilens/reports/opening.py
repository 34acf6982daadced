"""The box that opens a page of real objects: what was found, and how much of it can be used."""

from collections import Counter

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.reports.page import Verdict

MOST_REASONS = 6


def opening(posteriors: Posteriors, noun: str, label: str, estimates: np.ndarray) -> Verdict:
    """`estimates` (N,) are of the quantity `label`, and `noun` is what one row is called."""
    usable = estimates[np.array([not flag for flag in posteriors.flags])]
    count, flagged = len(estimates), len(estimates) - len(usable)
    sentences = []
    if len(usable) == 1:
        sentences.append(f"{label} is {usable[0]:.3f}.")
    elif len(usable):
        sentences.append(f"{label} runs from {usable.min():.3f} to {usable.max():.3f}.")
    reasons = Counter(reason for own in posteriors.reasons for reason in own)
    details = [f"{reason} ({rows:,})" for reason, rows in reasons.most_common(MOST_REASONS)]
    if flagged:
        sentences.append(f"{flagged:,} of {count:,} {noun}{'s' * (count > 1)} cannot be used.")
    if posteriors.config.calibration_verdict == "fail":
        sentences.append("The model failed calibration, so do not quote its error bars.")
        return Verdict("fail", " ".join(sentences), details)
    if not flagged:
        which = f"All {count:,} {noun}s" if count > 1 else f"The {noun}"
        sentences.append(f"{which} can be used: nothing is flagged.")
    return Verdict("check" if flagged else "pass", " ".join(sentences), details)
