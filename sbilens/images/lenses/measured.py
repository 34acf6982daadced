"""What a lens's row holds beside its parameters: its light, and the images of a point."""

from collections.abc import Mapping

import numpy as np

from sbilens.images.fitting.masses import SLOPE, THETA_E
from sbilens.images.fitting.measures import restored
from sbilens.images.fitting.result import LensFit
from sbilens.images.fitting.satellites import SATELLITE
from sbilens.images.lenses.quantities import axis_ratio_and_angle

MOST_IMAGES = 4
IMAGE_FACTS = ("x", "y", "place_error", "flux", "flux_error", "magnitude", "parity")
COLUMNS = (
    "satellites",
    "images",
    *(f"image{k + 1}_{n}" for k in range(MOST_IMAGES) for n in IMAGE_FACTS),
)


def quantities_of(
    fit: LensFit, measures: Mapping[str, np.ndarray], theta: np.ndarray
) -> dict[str, np.ndarray]:
    """(S,) draws by name, from (S, K) draws of the measures and (S, 11) of the parameters."""
    own = {name: restored(name, values, theta[:, SLOPE, None]) for name, values in measures.items()}
    radius = theta[:, THETA_E]
    if "theta_E_effective" in own:
        radius = (
            own["theta_E_effective"][:, 0] * radius ** fit.measures["theta_E_effective"].follows
        )
    found = {"theta_E_effective": radius}
    found |= {name: own[name][:, 0] for name in ("lens_radius", "source_radius") if name in own}
    for part, band in (("lens", fit.reddest), ("source", fit.leading)):
        if f"{part}_flux" in own and (zero_point := fit.bands[band].zero_point) is not None:
            found[f"{part}_magnitude"] = zero_point - 2.5 * np.log10(own[f"{part}_flux"][:, 0])
    if "lens_shape" in own:
        found["lens_axis_ratio"], found["lens_angle"] = axis_ratio_and_angle(own["lens_shape"])
    if "magnification" in own:
        signed = own["magnification"] * np.sign(fit.images.magnification)
        found |= {f"image{k}_magnification": values for k, values in enumerate(signed.T, 1)}
    if "fermat" in own:
        found |= {f"image{k}_fermat": values for k, values in enumerate(own["fermat"].T, 2)}
    return {name: values.astype(np.float32) for name, values in found.items()}


def facts_of(fit: LensFit) -> dict[str, float]:
    """What is known of COLUMNS. Fluxes are in the band where the arcs are clearest."""
    if not fit.ok:
        return {}
    images, satellites = fit.images, sum(name.startswith(SATELLITE) for name in fit.model.extras)
    found: dict[str, float] = {"satellites": satellites, "images": len(images)}
    if len(images):
        flux, zero_point = images.fluxes[fit.leading], fit.bands[fit.leading].zero_point
        magnitude = (zero_point or np.nan) - 2.5 * np.log10(np.where(flux > 0, flux, np.nan))
        columns = images.x, images.y, images.place_error, flux, images.flux_errors[fit.leading]
        for k, row in enumerate(
            zip(*columns, magnitude, np.sign(images.magnification), strict=True), 1
        ):
            found |= {
                f"image{k}_{name}": float(value)
                for name, value in zip(IMAGE_FACTS, row, strict=True)
            }
    return found
