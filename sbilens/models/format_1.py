"""Reading a model of format 1 as one of today's."""

from typing import Any

from torch import Tensor

KEPT = ("parameters", "bounds", "aligned", "calibration_verdict", "shift_p_value")
RENAMED = {"density.output.": "density.net.", "density.flow.": "density."}


def upgraded_card(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 rebuilt a model from its training settings."""
    training = stored["training"]
    options = {"contrast": True} if training["contrast"] else {}
    if stored["instrument"]["kind"] == "sightlines":
        options = {"averaging": True} if training["network"] == "paper" else {}
    architecture = {
        "method": "network" if training["recipe"] in ("default", "paper") else training["recipe"],
        "network": "own" if stored["own_network"] else training["network"],
        "options": options,
        "adjustment": training["refine"],
        "recalibration": stored["recalibration"],
        **{name: training[name] for name in ("width", "dropout", "estimator")},
    }
    provenance = {name: stored[name] for name in ("seed", "training", "history")}
    return {name: stored[name] for name in KEPT} | {
        "inputs": stored["instrument"],
        "architecture": architecture,
        "provenance": {"version": "0.1.0"} | provenance,
    }


def upgraded_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Its densities were not yet sbi's estimators, which keep their layers in `net`."""
    for old, new in RENAMED.items():
        tensors = {
            name.replace(f"net/estimator.{old}", f"net/estimator.{new}"): value
            for name, value in tensors.items()
        }
    return tensors
