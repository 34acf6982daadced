"""The page in a model's folder: its verdict, and how its training went."""

import math
from typing import TYPE_CHECKING

from sbilens.models.card import Card
from sbilens.reports.page import Block, Plot, Section, Table, Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVES = {"training_loss": "Training", "validation_loss": "Held out"}


def model_sections(card: Card) -> list[Section]:
    blocks: list[Block] = []
    if card.calibration_verdict:
        doubts = [doubt[0].upper() + doubt[1:] for doubt in card.doubts()]
        blocks.append(Verdict(card.calibration_verdict, card.calibration_summary or "", doubts))
    if card.history:
        blocks.append(Plot("training", _curves(card), "The loss is −ln q(θ | x). Lower is better."))
    ranges = [
        [name, *("" if end is None else f"{end:g}" for end in ends)]
        for name, ends in zip(card.parameters, card.bounds, strict=True)
    ]
    blocks.append(Table(["Parameter", "Least", "Greatest"], ranges))
    if settings := card.provenance.get("training"):
        blocks.append(Table(["Setting", "Value"], list(settings.items()), folded="Settings"))
    return [Section("Model", blocks)]


def _curves(card: Card) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.2))
    figure.subplots_adjust(left=0.13, bottom=0.16, right=0.97, top=0.96)
    axes, epochs = figure.subplots(), range(1, len(card.history) + 1)
    for key, label in CURVES.items():
        axes.plot(epochs, [epoch.get(key, math.nan) for epoch in card.history], ".-", label=label)
    axes.set(xlabel="Epoch", ylabel="Loss (nats)")
    axes.legend(frameon=False, loc="upper right")
    return figure
