"""Flags that come from comparing a posterior on θ_E with its prior."""

from dataclasses import replace

import numpy as np

from sbilens.data.posteriors import Posteriors

UNCONSTRAINED_WIDTH = 0.7  # of the prior's
EDGE_SIGMAS = 2.0
NO_ARCS = "no arcs are found in the model's field, so theta_E is barely constrained"
AT_AN_END = "outside the prior: theta_E is at an end of its range, and may lie beyond it"


def flag_missing_arcs(posteriors: Posteriors) -> Posteriors:
    """With a flag where θ_E is nearly as wide as its prior.

    A galaxy that is no lens, or whose arcs are outside the field, looks like one with faint arcs.
    """
    column, prior = posteriors.parameters.index("theta_E"), np.asarray(posteriors.prior_samples)
    wide = (
        posteriors.samples[..., column].std(axis=1) > UNCONSTRAINED_WIDTH * prior[:, column].std()
    )
    pairs = zip(posteriors.flags, wide.tolist(), strict=True)
    return replace(posteriors, flags=tuple(flag or NO_ARCS * unseen for flag, unseen in pairs))


def flag_prior_edge(posteriors: Posteriors) -> Posteriors:
    """With a flag where θ_E is pressed against an end of its prior, as one beyond it would be."""
    column = posteriors.parameters.index("theta_E")
    draws, prior = posteriors.samples[..., column], np.asarray(posteriors.prior_samples)[:, column]
    mean, margin = draws.mean(axis=1), EDGE_SIGMAS * draws.std(axis=1)
    pressed = (mean - margin < prior.min()) | (mean + margin > prior.max())
    pairs = zip(posteriors.flags, pressed.tolist(), strict=True)
    return replace(posteriors, flags=tuple(flag or AT_AN_END * edge for flag, edge in pairs))
