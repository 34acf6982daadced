"""What noise maps and masks say about each pixel, whichever convention they follow."""

import logging

import numpy as np
from scipy import ndimage

logger = logging.getLogger(__name__)

# A sigma this many times the usual one is a marker for a bad pixel, such as 1e8.
MARKER_RATIO = 1e4
LENS_RADIUS = 2.0  # arcsec
SMALLEST_FILL = 6  # pixels; noise does not give one value to so many neighbours

warned: set[str] = set()  # emptied whenever objects are listed


def warn_once(message: str, *values: object) -> None:
    """A thousand files that follow one convention deserve one line."""
    if message not in warned:
        warned.add(message)
        logger.warning(message, *values)


def check_linear(image: np.ndarray) -> None:
    """Refuse a (y, x) picture of 256 levels, also after it was turned into floats."""
    top = image.max(initial=0)
    levels = np.unique(image) * (255 / top) if top in (1, 255) else np.empty(0)
    if image.itemsize == 1 or (len(levels) > 16 and np.allclose(levels, levels.round(), 0, 1e-3)):
        raise ValueError(
            "has 8-bit pixels, as a stretched picture does. Give the survey's linear fluxes."
        )


def filled_pixels(pixels: np.ndarray) -> np.ndarray:
    """Where (N, y, x) images hold a filler for missing data, as at a tile's edge or a chip gap.

    That is a patch of zeros, or of a corner's negative value: −999, or zero less the sky.
    """
    filled = pixels == 0
    for y, x in ((0, 0), (0, -1), (-1, 0), (-1, -1)):
        corners = pixels[:, y, x, None, None]
        filled |= (pixels == corners) & (corners < 0)
    many = np.count_nonzero(filled, axis=(1, 2)) >= SMALLEST_FILL
    filled[~many] = False
    for row in np.flatnonzero(many):
        patches, _ = ndimage.label(filled[row])
        filled[row] &= np.bincount(patches.ravel())[patches] >= SMALLEST_FILL
    return filled


def has_bits(mask: np.ndarray, bits: int) -> np.ndarray:
    """Pan-STARRS leaves the good pixels of a mask blank, so NaN has no bit set."""
    return np.nan_to_num(mask).astype(np.int64) & bits != 0


def sigma_from_map(
    role: str, values: np.ndarray, pixels: np.ndarray, *, relative_weights: bool = False
) -> np.ndarray:
    """1σ noise (N, y, x) from a "sigma", "variance" or "weight" map; NaN on bad pixels."""
    if (values < 0).mean() > 0.25:
        raise ValueError(
            f"its {role} map is often negative, so it is not one. Rename or remove it."
        )
    values = np.where(np.isfinite(values) & (values > 0), values, np.nan).astype(float)
    sigma = np.broadcast_to(
        values ** {"sigma": 1, "variance": 0.5, "weight": -0.5}[role], pixels.shape
    )
    usual = _quantile(sigma, 0.1)
    if role == "weight":
        # Weights such as exposure times are only proportional to the inverse variance.
        # Pixels two apart are compared, since a coadd's noise is correlated between neighbours.
        steps = (pixels[..., 2:] - pixels[..., :-2]) / np.hypot(sigma[..., 2:], sigma[..., :-2])
        scatter = _quantile(np.abs(steps), 0.5) / 0.6745
        relative = (scatter > 0) & (relative_weights | (scatter > 3) | (scatter < 1 / 3))
        if relative.any() and not relative_weights:
            warn_once("A weight map is not an inverse variance; it is scaled to the pixels.")
        factor = np.where(relative, scatter, 1)
        sigma, usual = sigma * factor, usual * factor
    peak = _quantile(np.abs(pixels), 1)
    return np.where(sigma > MARKER_RATIO * np.minimum(usual, peak), np.nan, sigma)


def _quantile(images: np.ndarray, share: float) -> np.ndarray:
    """(N, 1, 1), over each image's finite pixels; NaN if it has none."""
    ordered = np.sort(np.where(np.isfinite(images), images, np.nan).reshape(len(images), -1))
    ranks = (share * (np.isfinite(ordered).sum(axis=1, keepdims=True) - 1)).astype(int)
    return np.take_along_axis(ordered, ranks, axis=1)[..., None]


def offsets_from(center: np.ndarray, shape: tuple[int, ...], pixel_scale: float) -> np.ndarray:
    """Each pixel's x + iy from the (x, y) `center`, in arcsec."""
    y, x = np.indices(shape)
    return (x - center[0] + 1j * (y - center[1])) * pixel_scale


def bad_pixels(
    mask: np.ndarray, meaning: str | None, center: np.ndarray, pixel_scale: float
) -> np.ndarray:
    """The pixels that a (y, x) mask leaves out, around the lens at the (x, y) `center`.

    Nonzero means bad unless `meaning` says otherwise, or the mask is plainly one of the two kinds
    made for lens modelling, which mark the pixels to fit or the arcs.
    """
    marked = mask != 0
    if meaning is not None:
        return marked if meaning == "bad" else ~marked
    offsets = offsets_from(center, mask.shape, pixel_scale)
    on_lens = np.abs(offsets) < max(LENS_RADIUS, pixel_scale)
    covered = marked[on_lens].mean() if on_lens.any() else 0
    if covered > 0.9:
        if marked.all() or mask.max() != 1 or marked.mean() < 0.25:
            raise ValueError(
                "its mask is nonzero all over the lens. Say what nonzero means, with --mask good, "
                "--mask bad or --mask ignore."
            )
        warn_once("A mask is 1 over the lens, so 1 is taken as good; --mask overrides this.")
        return ~marked
    sectors = np.unique(np.angle(offsets[marked & on_lens], deg=True) // 15)
    at_center = marked.flat[np.abs(offsets).argmin()]
    at_border = marked.sum() > marked[1:-1, 1:-1].sum()
    if covered > 0.15 and len(sectors) > 12 and not at_center and not at_border:
        warn_once("A mask outlines the arcs, so it is not applied; --mask overrides this.")
        return np.zeros_like(marked)
    return marked
