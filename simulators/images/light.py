"""Elliptical Sérsic light of unit total flux, in lenstronomy's conventions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .mass import as_coefficients
from .scene import Columns

CORE_RADIUS = 1e-4  # arcsec: lenstronomy holds the brightness constant inside this
LOG2_FLOOR = -60.0  # far wings stop here, short of the slow subnormal numbers


@dataclass(frozen=True)
class Sersic:
    """I(r) ∝ exp(−b (r / R)^(1/n)), with r and R product-averaged radii, for many rows."""

    coefficients: Tensor
    central_flux: Tensor  # (rows,): the flux within one pixel's area of the centre
    width: Tensor  # (rows,): the minor half-light radius, arcsec

    @classmethod
    def build(cls, p: Columns, pixel_scale: float, device: torch.device) -> "Sersic":
        """A profile whose brightness is in flux per pixel."""
        radius, n = np.maximum(p["R_sersic"], CORE_RADIUS), p["n_sersic"]
        e1, e2 = p.get("e1", 0.0), p.get("e2", 0.0)
        b = np.maximum(1.9992 * n - 0.3271, 1e-5)
        shape = torch.from_numpy(2 * n)
        log_peak = 2 * n * np.log(b) - torch.lgamma(shape).numpy()
        log_peak += np.log(pixel_scale**2 / (2 * np.pi * n * radius**2))
        norm = np.sqrt(1 - e1**2 - e2**2)
        axes = [(1 - e1) / norm, -e2 / norm, (1 + e1) / norm]
        # The factor (1/R)^(1/n) joins b, so that r stays in arcseconds.
        steepness = -b * radius ** (-1 / n)
        logs = [value / np.log(2) for value in (0.5 / n, steepness, log_peak)]
        aperture = b * (pixel_scale / np.sqrt(np.pi) / radius) ** (1 / n)
        central_flux = torch.special.gammainc(shape, torch.from_numpy(aperture)).numpy()
        width = radius * norm / (1 + np.hypot(e1, e2))
        return cls(
            as_coefficients([p["center_x"], p["center_y"], *axes, *logs], device),
            *as_coefficients([central_flux, width], device),
        )

    def rows(self, rows: slice) -> "Sersic":
        return Sersic(self.coefficients[:, rows], self.central_flux[rows], self.width[rows])

    def brightness(self, x: Tensor, y: Tensor, pick: Callable[[Tensor], Tensor]) -> Tensor:
        """The brightness at source-plane positions; `pick` lines the rows up with them."""
        center_x, center_y, xx, xy, yy, slope, steepness, log_peak = pick(self.coefficients)
        dx, dy = x - center_x, y - center_y
        major = (dx * xx).addcmul_(dy, xy)
        minor = dy.mul_(yy).addcmul_(dx, xy)
        radius_squared = major.square_().addcmul_(minor, minor).clamp_(min=CORE_RADIUS**2)
        power = radius_squared.log_().mul_(slope).exp2_()
        return power.mul_(steepness).add_(log_peak).clamp_(min=LOG2_FLOOR).exp2_()

    def distance(self, x: Tensor, y: Tensor, pick: Callable[[Tensor], Tensor]) -> Tensor:
        """The distance from the centre, arcsec."""
        center_x, center_y = pick(self.coefficients[:2])
        return torch.hypot(x - center_x, y - center_y)
