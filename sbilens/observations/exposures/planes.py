"""The arrays in one file, each with its role and band."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from sbilens.observations import filters, limits
from sbilens.observations.exposures import roles
from sbilens.observations.exposures.layouts import ImageFile, is_npy
from sbilens.observations.image_products import (
    RUBIN,
    UNKNOWN,
    Product,
    named_bits,
    named_product,
    recognise,
)

SMALLEST_SIDE = 8
RUBIN_CELL = 150  # pixels
ASINH_SCALE = 2.5 / np.log(10)

Window = tuple[slice, slice]  # rows and columns


@dataclass(frozen=True, eq=False)
class Plane:
    """One band of an image, map or PSF: (N, y, x) as on disk, with N = 1 unless it is a stack.

    A PSF for each cell of the image is (1, rows of cells, columns of cells, y, x).

    `band` is the one that the file's contents state, and `name` is that of the HDU.
    """

    file: ImageFile
    role: str
    data: np.ndarray
    band: str | None = None
    name: str = ""
    header: fits.Header = field(default_factory=fits.Header)
    product: Product = UNKNOWN

    def cut(self, rows: slice, window: Window) -> np.ndarray:
        """Linear values. A lone plane serves all the rows of a stack."""
        values = self.data[rows if len(self.data) > 1 else slice(None), *window]
        if "BSOFTEN" in self.header and self.role != "mask":  # Pan-STARRS's whole stacks
            softening, offset = self.header["BSOFTEN"], self.header.get("BOFFSET", 0)
            return offset + 2 * softening * np.sinh(values / ASINH_SCALE)
        return values

    def psfs_at(self, rows: slice, center: np.ndarray, image: "Plane") -> np.ndarray:
        """(N, y, x) kernels, for the (x, y) `center` of their image."""
        if self.data.ndim == 3:
            return self.cut(rows, (slice(None), slice(None)))
        cells, sides = np.array(self.data.shape[2:0:-1]), np.array(image.data.shape[:0:-1])
        # A cutout starts within a cell, at the pixel of the tract that its second WCS gives.
        start = np.array([image.header.get(f"CRVAL{axis}A", 0) for axis in (1, 2)]) % RUBIN_CELL
        place = (start + center + 0.5) / RUBIN_CELL
        if (np.ceil((start + sides) / RUBIN_CELL) != cells).any():  # cells of another size
            place = (center + 0.5) * cells / sides
        column, row = place.astype(int).clip(0, cells - 1)
        return self.data[:, row, column]


def read_planes(file: ImageFile, own_bands: Sequence[str], band_count: int) -> list[Plane]:
    """An `.npy` array of three axes is one object if it has `band_count` planes, else a stack."""
    if not file.path.is_file():
        raise ValueError(f"{file.path}: no such file.")
    try:
        if is_npy(file.path):
            return _npy_planes(file, band_count)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            with fits.open(file.path) as hdus:
                return _fits_planes(file, hdus, own_bands)
    except (limits.TooLarge, _NoSuchHDU) as error:
        raise ValueError(f"{file.path}: {error}") from None
    except (OSError, ValueError, TypeError, EOFError, KeyError, fits.VerifyError) as error:
        reason = " ".join(str(error).split()).split(". ")[0].rstrip(".")[:200]
        raise ValueError(
            f"{file.path}: cannot be read as an image ({reason}). Give a whole FITS or .npy file."
        ) from None


class _NoSuchHDU(ValueError):
    pass


def _npy_planes(file: ImageFile, band_count: int) -> list[Plane]:
    array = np.asarray(np.lib.format.open_memmap(file.path, mode="r"))
    if array.dtype.kind not in "biuf" or not 2 <= array.ndim <= 4 or not array.size:
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not (N, bands, y, x)")
    *others, last = array.shape[-3:]
    if (
        len(others) == 2
        and min(others) >= SMALLEST_SIDE
        and last < max(SMALLEST_SIDE, others[1] / 4)
    ):
        array = np.moveaxis(array.reshape(-1, *array.shape[-3:]), -1, 1)  # its bands were last
    if file.role != "psf" and min(array.shape[-2:]) < SMALLEST_SIDE:
        raise ValueError(f"its shape is {array.shape}, and the last two axes must be y and x")
    if array.ndim == 3 and (len(array) != band_count or file.band):
        array = array[:, None]
    array = array.reshape((1,) * (4 - array.ndim) + array.shape)
    _check_planes(array.shape[1])
    role = _role(file, "image")
    return [Plane(file, role, array[:, index]) for index in range(array.shape[1])]


def _fits_planes(file: ImageFile, hdus: fits.HDUList, own_bands: Sequence[str]) -> list[Plane]:
    names = {hdu: roles.hdu_name(hdu.header) for hdu in hdus if _holds_image(hdu)}
    own_roles = {hdu: roles.hdu_role(name, own_bands) for hdu, name in names.items()}
    planes: list[Plane] = []
    for hdu in _chosen(file, hdus, own_roles):
        fix = "Cut out the lens first."
        limits.check(math.prod(hdu.shape), limits.MOST_HDU_PIXELS, "pixels", fix)
        header = hdu.header.copy()
        if hdus[0] not in names:
            header.extend(hdus[0].header, unique=True)
        product = recognise(file.path.name, header, names.values())
        role = _role(file, own_roles[hdu])
        if role != own_roles[hdu] and role in ("mask", "weight") and not named_bits(header):
            product = named_product(file.path.name)  # a user's own map, with the image's header
        band = filters.band_among(filters.words_of(names[hdu]), own_bands)
        band = band or filters.stated_band(header)
        by_cell = role == "psf" and len(hdu.shape) == 4 and product is RUBIN
        _check_planes(len(planes) + (1 if by_cell else math.prod(hdu.shape[:-2])))
        cube = hdu.data[None] if by_cell else hdu.data.reshape(-1, *hdu.data.shape[-2:])
        for index in range(len(cube)):
            own = filters.band_name(str(header.get(f"BAND{index}", ""))) or band
            planes.append(Plane(file, role, cube[index, None], own, names[hdu], header, product))
    if not planes:
        raise ValueError("it has no image HDU")
    return planes


def _holds_image(hdu: fits.ImageHDU) -> bool:
    return bool(hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape))


def _chosen(
    file: ImageFile, hdus: fits.HDUList, own_roles: dict[fits.ImageHDU, str]
) -> list[fits.ImageHDU]:
    """The HDU that a manifest names; else all of an image's, or those of a map's own kind."""
    if file.hdu is not None:
        name, _, version = (part.strip() for part in file.hdu.partition(","))
        found = [
            hdu
            for hdu in own_roles
            if name.lower() in (str(hdus.index(hdu)), hdu.name.lower(), roles.hdu_name(hdu.header))
            and version in ("", str(hdu.ver))
        ]
        if not found:
            listed = ", ".join(f"{hdus.index(hdu)} {hdu.name}".strip() for hdu in own_roles)
            raise _NoSuchHDU(f"has no image in HDU [{file.hdu}]. Name one of: {listed}.")
        return found
    used = [hdu for hdu, role in own_roles.items() if role != "other"]
    kinds = roles.NOISE_ROLES if file.role == "noise" else (file.role,)
    own_kind = [hdu for hdu in used if own_roles[hdu] in kinds]
    return (own_kind if file.role != "image" else []) or used or list(own_roles)


def _role(file: ImageFile, own_role: str) -> str:
    if file.role == "noise":
        return own_role if own_role in roles.NOISE_ROLES else "sigma"
    return own_role if file.role == "image" and file.hdu is None else file.role


def _check_planes(count: int) -> None:
    fix = "Give a file for each object, or an .npy stack of shape (N, bands, y, x)."
    limits.check(count, limits.MOST_PLANES, "planes", fix)
