"""What may be said of a model on its target, when no row of the target has labels."""

import numpy as np

from sbilens.data.feeds import Feed
from sbilens.data.training_set import POOR_FIT
from sbilens.models.card import SHIFT_FALSE_ALARMS
from sbilens.models.model import Model

ROWS, DRAWS = 200, 50
MATERIAL = 1.0  # shared errors this large, beside a row's own, leave the verdict open
ADVICE = "Give --labelled rows to settle it."


def judge_on_target(model: Model, target: Feed | None, seed: int) -> None:
    """Withhold a `pass` that holds for the source, and cannot be shown to hold for the target."""
    card = model.card
    if reason := _doubt(model, target, seed):
        card.target_doubt = reason
        if card.calibration_verdict == "pass":
            card.calibration_verdict = "inconclusive"
            card.calibration_summary = "It passes on simulations, but may not on its target."


def _doubt(model: Model, target: Feed | None, seed: int) -> str:
    card, adaptation = model.card, model.card.adaptation
    if adaptation is None or card.aligned:
        how = "aligned with" if card.aligned else "not matched to"
        return f"its source was {how} its target, so its simulations say little of that. {ADVICE}"
    if adaptation.p_value is None:
        if (card.shift_p_value or 1) >= SHIFT_FALSE_ALARMS:
            return ""
        return (
            f"it can tell its target from its source (p = {card.shift_p_value:.3f}). Their "
            f"conditions or their populations differ. {ADVICE}"
        )
    if adaptation.p_value < POOR_FIT:
        return (
            "no change of noise, blur, gain, offset and population turns its source into its "
            f"target (p = {adaptation.p_value:.0e}). Mend the simulator, or give --labelled rows."
        )
    if target is None or not adaptation.shared_errors:
        return ""
    rows = np.sort(np.random.default_rng(seed).permutation(target.usable_rows())[:ROWS])
    found = model.posteriors([target.take(rows)], draws=DRAWS, seed=seed)
    widths, open_effects = found.samples.std(axis=1), []
    for effect, errors in found.shared_errors.items():
        sizes = np.nanmedian(np.abs(errors) / widths, axis=0)
        if sizes.max() > MATERIAL:
            moved = model.parameters[sizes.argmax()]
            open_effects.append(f"{effect} (which moves {moved} by {sizes.max():.1f}σ)")
    if not open_effects:
        return ""
    return (
        f"its target cannot tell another population from a change of {' or '.join(open_effects)}. "
        f"That is carried as a shared error, which `population` includes. {ADVICE}"
    )
