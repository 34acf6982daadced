"""One band of an object, as the fit is given it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Band:
    """An image with its noise, PSF and place on the sky.

    Attributes:
        image: (H, W), in any unit. The sky need not be subtracted.
        noise: (H, W), one σ. A pixel is ignored where it is not positive and finite.
        psf: On the image's pixels, with odd sides.
        transform: The pixel scale in arcsec, or the (2, 2) matrix in
            (x, y) = transform @ (column − (W − 1)/2, row − (H − 1)/2) + offset.
        offset: Where the middle of the image lies, arcsec.
    """

    image: np.ndarray
    noise: np.ndarray
    psf: np.ndarray
    transform: float | np.ndarray
    offset: tuple[float, float] = (0.0, 0.0)
    name: str = ""

    def __post_init__(self) -> None:
        if np.ndim(self.image) != 2 or np.shape(self.noise) != np.shape(self.image):
            raise ValueError(
                f"a band needs a 2-D image and noise of one shape, not {np.shape(self.image)} "
                f"and {np.shape(self.noise)}"
            )
        if np.ndim(self.psf) != 2 or not all(side % 2 for side in np.shape(self.psf)):
            raise ValueError(f"a PSF must be 2-D with odd sides, not {np.shape(self.psf)}")
        if np.shape(self.transform) not in ((), (2, 2)) or not self.pixel_scale > 0:
            raise ValueError("transform must be a pixel scale or an invertible 2 × 2 matrix")

    @property
    def matrix(self) -> np.ndarray:
        """(2, 2): arcsec in x and y for a step in column and row."""
        transform = np.asarray(self.transform, float)
        return transform if transform.ndim else transform * np.eye(2)

    @property
    def pixel_scale(self) -> float:
        return float(np.sqrt(abs(np.linalg.det(self.matrix))))

    @property
    def good(self) -> np.ndarray:
        """(H, W): the pixels that count."""
        return np.isfinite(self.image) & np.isfinite(self.noise) & (self.noise > 0)
