"""One band of one object: what the readers give, and what the network and the pixel fit take."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from sbilens.simulators.images.points import FINE


@dataclass(frozen=True)
class Band:
    """An image with its noise, PSF and place on the sky, in arcsec from the object's position.

    Attributes:
        image: (H, W), in any unit. The sky need not be subtracted.
        noise: (H, W), one σ, if it is known.
        psf: On the image's pixels, with odd sides, if it is known.
        transform: The pixel scale in arcsec, or the (2, 2) matrix in
            (x, y) = transform @ (column − (W − 1)/2, row − (H − 1)/2) + offset.
            The readers make +x west and +y north.
        offset: Where the middle of the image lies.
        name: The filter, in lower case.
        mask: (H, W), True where a pixel is not to be used.
        zero_point: The AB magnitude of a value of 1, if it is known.
        wavelength: In nm, where `name` does not tell it.
        fine_psf: If `psf` was oversampled: the same on pixels a third as wide, each value summed
            over a whole pixel. Points are drawn with it.
        psf_known: False if `psf` is our estimate.
        noise_known: False if `noise` is our estimate.
        noise_factor: `noise` is the map that was given, times this.
    """

    image: np.ndarray
    noise: np.ndarray | None = None
    psf: np.ndarray | None = None
    transform: float | np.ndarray = 0.0
    offset: tuple[float, float] = (0.0, 0.0)
    name: str = ""
    _: KW_ONLY
    mask: np.ndarray | None = None
    zero_point: float | None = None
    wavelength: float | None = None
    fine_psf: np.ndarray | None = None
    psf_known: bool = True
    noise_known: bool = True
    noise_factor: float = 1.0

    def __post_init__(self) -> None:
        shapes = [np.shape(own) for own in (self.image, self.noise, self.mask) if own is not None]
        if np.ndim(self.image) != 2 or len(set(shapes)) > 1:
            raise ValueError(f"a band needs a 2-D image, noise and mask of one shape, not {shapes}")
        if self.psf is not None and [side % 2 for side in np.shape(self.psf)] != [1, 1]:
            raise ValueError(f"a PSF must be 2-D with odd sides, not {np.shape(self.psf)}")
        if np.shape(self.transform) not in ((), (2, 2)) or not self.pixel_scale > 0:
            raise ValueError("transform must be a pixel scale or an invertible 2 × 2 matrix")

    @property
    def matrix(self) -> np.ndarray:
        """(2, 2): arcsec in x and y for a step in column and row."""
        transform = np.asarray(self.transform, float)
        return transform if transform.ndim else transform * np.eye(2)

    @cached_property
    def pixel_scale(self) -> float:
        (a, b), (c, d) = self.matrix
        return float(abs(a * d - b * c) ** 0.5)

    @cached_property
    def origin(self) -> np.ndarray:
        """The (column, row) of the object's position."""
        middle = (np.array(self.image.shape[::-1]) - 1) / 2
        return middle - np.linalg.solve(self.matrix, self.offset)

    @cached_property
    def good(self) -> np.ndarray:
        """(H, W): the pixels that count. They are finite and unmasked, with a positive noise."""
        good = np.isfinite(self.image)
        if self.noise is not None:
            good &= np.isfinite(self.noise) & (self.noise > 0)
        return good if self.mask is None else good & np.logical_not(self.mask)

    @cached_property
    def finest_psf(self) -> tuple[np.ndarray, int]:
        """The PSF, whose values at whole pixels sum to one, and how many it has to a pixel."""
        kernel, sampling = (self.psf, 1) if self.fine_psf is None else (self.fine_psf, FINE)
        assert kernel is not None
        return (kernel / np.sum(kernel) * sampling**2).astype(np.float32), sampling

    @property
    def fwhm(self) -> float | None:
        """Arcsec: that of the Gaussian with the PSF's noise-equivalent area."""
        if self.psf is None:
            return None
        width = self.psf.sum() / np.sqrt(np.square(self.psf).sum())
        return float(0.6643 * self.pixel_scale * width)
