"""A fit's images as one FITS file."""

import io

import numpy as np
from astropy.io import fits

from sbilens.images.fitting.panels import source_image
from sbilens.images.fitting.result import LensFit

SOURCE_SIDE = 128


def fits_images(fit: LensFit, origin: tuple[float, float] | None) -> bytes:
    """MODEL, RESIDUAL, NOISE and SOURCE of each band, the one with the clearest arcs first.

    `origin` is the RA and Dec of x = y = 0. Without it the coordinates are x and y themselves.
    """
    hdus = [fits.PrimaryHDU(header=fits.Header([("ORIGIN", "sbilens")]))]
    step = fit.source_field / SOURCE_SIDE
    bands = [fit.bands[fit.leading], *fit.bands[: fit.leading], *fit.bands[fit.leading + 1 :]]
    for version, band in enumerate(bands, 1):
        fitted, grid = np.isfinite(band.noise), (band.matrix, band.middle)
        source = source_image(fit, SOURCE_SIDE, band=band) * step**2
        images = {
            "MODEL": (band.model, *grid),
            "RESIDUAL": (np.where(fitted, band.data - band.model, np.nan), *grid),
            "NOISE": (np.where(fitted, band.noise, np.nan), *grid),
            "SOURCE": (source, step * np.eye(2), fit.source_position),
        }
        own = {"FILTER": band.name.encode("ascii", "replace").decode(), "MAGZERO": band.zero_point}
        for name, (image, matrix, middle) in images.items():
            cards = _wcs(image.shape, matrix, middle, origin) | own
            header = fits.Header([card for card in cards.items() if card[1] not in (None, "")])
            hdus.append(fits.ImageHDU(image.astype(np.float32), header, name, ver=version))
    fits.HDUList(hdus).writeto(buffer := io.BytesIO(), output_verify="ignore")
    return buffer.getvalue()


def _wcs(
    shape: tuple[int, ...],
    matrix: np.ndarray,
    middle: np.ndarray,
    origin: tuple[float, float] | None,
) -> dict[str, object]:
    reference = (np.array(shape[::-1]) + 1) / 2 - np.linalg.solve(matrix, middle)
    steps = matrix * [[-1], [1]] / 3600 if origin else matrix
    axes = {
        "CTYPE": ("RA---TAN", "DEC--TAN") if origin else ("X", "Y"),
        "CUNIT": ("deg" if origin else "arcsec",) * 2,
        "CRVAL": origin or (0.0, 0.0),
        "CRPIX": reference.tolist(),
        "CD1_": steps[0].tolist(),
        "CD2_": steps[1].tolist(),
    }
    cards = {f"{key}{k}": value for key, pair in axes.items() for k, value in enumerate(pair, 1)}
    return cards | {"RADESYS": origin and "ICRS"}
