"""The arrays in an object's files, sorted by role and matched to the model's bands."""

import logging
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from sbilens.observations import limits
from sbilens.observations.layouts import ImageFile, Source, band_of, is_npy, role_of, words_of

logger = logging.getLogger(__name__)

BAND_KEYS = ("BAND", "FILTER", "FILTER1", "FILTER2", "FILTNAM1")
SMALLEST_SIDE = 8


@dataclass(frozen=True)
class Plane:
    """One band of an image, map or PSF: (N, y, x) as on disk, with N = 1 unless it is a stack."""

    path: Path
    role: str
    band: str | None
    data: np.ndarray
    header: fits.Header


def read_planes(
    source: Source, bands: Sequence[str], file_bands: Sequence[str]
) -> list[dict[str, Plane]]:
    """For each of the model's `bands`, the planes by role. `file_bands` is the --bands option."""
    planes: list[Plane] = []
    for file in source.files:
        try:
            if is_npy(file.path):
                planes += _npy_planes(file, len(file_bands or bands))
            else:
                planes += _fits_planes(file, bands)
        except limits.TooLarge as error:
            raise ValueError(f"{file.path}: {error}") from None
        except (OSError, ValueError, TypeError, EOFError, KeyError, fits.VerifyError) as error:
            reason = " ".join(str(error).split()).split(". ")[0].rstrip(".")[:200]
            raise ValueError(
                f"{file.path}: cannot be read as an image ({reason}). Copy or write it again."
            ) from None
    by_role = {
        role: _without_repeated_bands([plane for plane in planes if plane.role == role])
        for role in dict.fromkeys(plane.role for plane in planes)
    }
    if "image" not in by_role:
        raise ValueError(
            f"{source.path}: is named as a map or PSF, and no image goes with it. Add the image, "
            "or rename this file if it is one."
        )
    images = by_role.pop("image")
    labelled = _labelled(images, file_bands)
    layers = []
    for index in _band_indices(labelled, bands):
        band = images[index].band or labelled[index].band
        layer = {"image": images[index]}
        for role, others in by_role.items():
            if role != "other" and (plane := _companion(others, band, index, len(images))):
                layer[role] = plane
        layers.append(layer)
    return layers


def _npy_planes(file: ImageFile, band_count: int) -> list[Plane]:
    array = np.asarray(np.lib.format.open_memmap(file.path, mode="r"))
    if array.dtype.kind not in "biuf" or not 2 <= array.ndim <= 4 or not array.size:
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not (N, bands, y, x)")
    if file.role != "psf" and min(array.shape[-2:]) < SMALLEST_SIDE:
        raise ValueError(f"its shape is {array.shape}, and the last two axes must be y and x")
    if array.ndim == 3 and (len(array) != band_count or file.band):
        array = array[:, None]
    array = array.reshape((1,) * (4 - array.ndim) + array.shape)
    _check_planes(array.shape[1])
    return [
        Plane(file.path, file.role, file.band, array[:, index], fits.Header())
        for index in range(array.shape[1])
    ]


def _fits_planes(file: ImageFile, bands: Sequence[str]) -> list[Plane]:
    planes: list[Plane] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        with fits.open(file.path) as hdus:
            for hdu in filter(holds_image, hdus):
                fix = "Cut out the lens first."
                limits.check(math.prod(hdu.shape), limits.MOST_HDU_PIXELS, "pixels", fix)
                _check_planes(len(planes) + math.prod(hdu.shape[:-2]))
                header = hdu.header.copy()
                if not holds_image(hdus[0]):
                    header.extend(hdus[0].header, unique=True)
                words = words_of(hdu.name)
                role = role_of(words) if file.role == "image" else file.role
                band = file.band or band_of(words, bands) or _stated_band(header, bands)
                cube = hdu.data.reshape(-1, *hdu.data.shape[-2:])
                for index in range(len(cube)):
                    named = str(header.get(f"BAND{index}", "")).lower() if len(cube) > 1 else ""
                    planes.append(Plane(file.path, role, named or band, cube[index, None], header))
    if not planes:
        raise ValueError("it has no image HDU")
    return planes


def _check_planes(count: int) -> None:
    fix = "Give a file for each object, or an .npy stack of shape (N, bands, y, x)."
    limits.check(count, limits.MOST_PLANES, "planes", fix)


def holds_image(hdu: fits.PrimaryHDU) -> bool:
    return bool(hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape))


def _stated_band(header: fits.Header, bands: Sequence[str]) -> str | None:
    """The band in a value such as `g.MP9401`, `HSC-I` or `F814W`."""
    stated = (band_of(words_of(str(header.get(key, ""))), bands) for key in BAND_KEYS)
    return next(filter(None, stated), None)


def _in_one_file(planes: list[Plane]) -> bool:
    return len({plane.path for plane in planes}) == 1


def _without_repeated_bands(planes: list[Plane]) -> list[Plane]:
    """HDUs that were all saved with one band's header say nothing about their bands."""
    if _in_one_file(planes) and len({plane.band for plane in planes}) < len(planes):
        return [replace(plane, band=None) for plane in planes]
    return planes


def _labelled(images: list[Plane], file_bands: Sequence[str]) -> list[Plane]:
    if not file_bands or not _in_one_file(images):
        return images
    if len(images) != len(file_bands):
        raise ValueError(
            f"{images[0].path}: holds {len(images)} bands, and --bands names {len(file_bands)}. "
            "Name each of the file's bands, in order."
        )
    return [replace(p, band=band.lower()) for p, band in zip(images, file_bands, strict=True)]


def _band_indices(images: list[Plane], bands: Sequence[str]) -> list[int]:
    names = [image.band for image in images]
    wanted = [band.lower() for band in bands]
    if all(names.count(band) == 1 for band in wanted):
        return [names.index(band) for band in wanted]
    if len(wanted) == 1 and names.count(None) == 1 and wanted[0] not in names:
        return [names.index(None)]
    if _in_one_file(images) and not any(names):
        if len(images) == len(bands):
            if not is_npy(images[0].path):
                logger.warning("Unnamed planes are taken as %s, in order.", ",".join(bands))
            return list(range(len(bands)))
        raise ValueError(
            f"{images[0].path}: holds {len(images)} planes without distinct band names, and "
            f"the model needs {','.join(bands)}. Name them in order, as in --bands g,r,i."
        )
    fix = f"--bands {bands[0]} takes it as that band" if len(images) == len(bands) == 1 else ""
    raise ValueError(
        f"{images[0].path}: has bands {','.join(name or '(unnamed)' for name in names)}, and the "
        f"model needs one image each of {','.join(bands)}. Give those, or retrain for these bands"
        + (f"; {fix}." if fix else ".")
    )


def _companion(others: list[Plane], band: str | None, index: int, count: int) -> Plane | None:
    """The map or PSF of image `index` of `count`: by band, by place, or one for all bands."""
    named = [plane for plane in others if band and plane.band == band]
    if len(named) == 1:
        return named[0]
    unnamed = not band or not any(plane.band for plane in others)
    if _in_one_file(others) and len(others) == count and unnamed:
        return others[index]
    general = named or [plane for plane in others if plane.band is None]
    if len(general) > 1:
        raise ValueError(
            f"{general[0].path}: {len(general)} {general[0].role} planes could go with one image. "
            "Keep one for each band, with the band in its name."
        )
    return general[0] if general else None
