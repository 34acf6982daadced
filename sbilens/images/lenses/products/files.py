"""The files for print of one lens."""

import gc
from collections.abc import Mapping

import numpy as np

from sbilens.images.fitting.result import LensFit
from sbilens.observations.native import ObservedObject


def print_files(
    fit: LensFit, draws: Mapping[str, np.ndarray], observed: ObservedObject, *, flagged: bool
) -> dict[str, bytes]:
    """Each one's contents, by the end of its name."""
    # A survey's workers make none, and are spared these imports.
    from sbilens.images.lenses.products.corner import corner_figure
    from sbilens.images.lenses.products.figure import lens_figure
    from sbilens.images.lenses.products.fits_images import fits_images
    from sbilens.images.lenses.products.sheet import png

    title = observed.name[:50] + " (flagged)" * flagged
    files = {
        ".png": png(lens_figure(fit, title, north_assumed=observed.north_assumed)),
        ".corner.png": png(corner_figure(draws, title)),
        ".fits": fits_images(fit, observed.position),
    }
    gc.collect(0)  # a figure's cycles hold its pixels, and our processes seldom collect
    return files
