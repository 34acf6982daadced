"""What is true of a simulated lens, beside its eleven parameters."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import gammainc

from sbilens.images.lenses.measured import MOST_IMAGES
from sbilens.simulators.lensing.images import Images

Sersic = Mapping[str, float]

IMAGE_COLUMNS = ("x", "y", "magnification", "fermat")
MEASURES = (
    *("theta_E_effective", "lens_flux", "lens_radius", "lens_e1", "lens_e2"),
    *("source_flux", "source_radius"),
)
"""The lens's flux is in the reddest band, and the source's in the first."""


def enclosed(light: Mapping[str, np.ndarray] | Sersic, radius: np.ndarray | float) -> np.ndarray:
    """The share of a Sérsic profile's light within an ellipse of this intermediate radius."""
    n = light["n_sersic"]
    return gammainc(2 * n, (1.9992 * n - 0.3271) * (radius / light["R_sersic"]) ** (1 / n))


def shape_of(lights: Sequence[Sersic], fluxes: np.ndarray) -> tuple[float, float, float]:
    """The half-light radius of some profiles together, and their mean e1 and e2 within it."""
    places = np.array([complex(light["center_x"], light["center_y"]) for light in lights])
    offsets, radii = np.abs(places - fluxes @ places / fluxes.sum()), np.geomspace(0.005, 30, 90)
    # A profile off the centre counts as one that is as much larger.
    sizes = np.hypot([light["R_sersic"] for light in lights], offsets)[:, None]
    indices = np.array([light["n_sersic"] for light in lights])[:, None]
    within = fluxes[:, None] * enclosed({"R_sersic": sizes, "n_sersic": indices}, radii)
    place = np.interp(fluxes.sum() / 2, within.sum(axis=0), np.arange(len(radii)))
    shapes = [(light["e1"], light["e2"]) for light in lights]
    e1, e2 = np.average(shapes, 0, within[:, round(place)])
    return float(np.interp(place, np.arange(len(radii)), radii)), e1, e2


def image_table(images: Images | None) -> np.ndarray:
    """(MOST_IMAGES, 4) IMAGE_COLUMNS in order of arrival, and NaN where there are no more."""
    table = np.full((MOST_IMAGES, len(IMAGE_COLUMNS)), np.nan)
    if images is not None:
        columns = np.column_stack([getattr(images, name) for name in IMAGE_COLUMNS])
        kept = np.sort(np.argsort(-np.abs(images.magnification))[:MOST_IMAGES])
        table[: len(kept)] = columns[kept]
    return table
