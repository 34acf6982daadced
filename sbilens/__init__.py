"""Calibrated simulation-based inference for gravitational lensing.

Each command of the CLI is the function of the same name here. Names load on first use, so that
only the commands that need torch import it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sbilens.commands.calibrate import calibrate
    from sbilens.commands.infer import infer
    from sbilens.commands.init import init
    from sbilens.commands.population import population
    from sbilens.commands.simulate import simulate
    from sbilens.commands.train import train
    from sbilens.data.posteriors import Posteriors
    from sbilens.images.dataset import ImageData
    from sbilens.images.own_data import write_images
    from sbilens.models.folder import load_model
    from sbilens.observations.options import ReadOptions
    from sbilens.sightlines.dataset import SightlineData
    from sbilens.studies.run import run

__version__ = "0.1.0"
__all__ = [
    "ImageData",
    "Posteriors",
    "ReadOptions",
    "SightlineData",
    "calibrate",
    "infer",
    "init",
    "load_model",
    "population",
    "run",
    "simulate",
    "train",
    "write_images",
]

_MODULES = {
    "ImageData": "images.dataset",
    "Posteriors": "data.posteriors",
    "ReadOptions": "observations.options",
    "SightlineData": "sightlines.dataset",
    "load_model": "models.folder",
    "run": "studies.run",
    "write_images": "images.own_data",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'sbilens' has no attribute {name!r}")
    return getattr(import_module(f"sbilens.{_MODULES.get(name, f'commands.{name}')}"), name)
