"""An object's arrays, sorted into bands: each image with its noise map, masks and PSF."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sbilens.observations.exposures.headers import celestial_wcs, is_placeholder, position_at
from sbilens.observations.exposures.layouts import FileGroup, ObjectFiles, is_npy
from sbilens.observations.exposures.planes import Plane, read_planes
from sbilens.observations.exposures.roles import NOISE_ROLES
from sbilens.observations.filters import band_name
from sbilens.observations.options import ReadOptions

NAME_THE_ARRAYS = "Name the arrays to use in a --manifest, as in lens.fits[SCI] or lens.fits[1]."
POSITION_KEYS = ("CRPIX1", "CRPIX2", "CRVAL1", "CRVAL2")


@dataclass(frozen=True)
class Layer:
    """One band's planes, and the options that hold for them."""

    band: str | None
    image: Plane
    noise: Plane | None
    masks: tuple[Plane, ...]
    psf: Plane | None
    options: ReadOptions

    @property
    def maps(self) -> list[Plane]:
        """The planes that share the image's pixels."""
        return [*([self.noise] if self.noise else []), *self.masks]


def read_layers(files: ObjectFiles, own_bands: Sequence[str] = ()) -> list[Layer]:
    """Every band of an object, or the model's `own_bands` in their order."""
    layers = [layer for group in files.groups for layer in _group_layers(group, own_bands)]
    if own_bands:
        return _for_model(layers, own_bands)
    names = [layer.band for layer in layers]
    is_one_file = len(files.groups) == len({layer.image.file for layer in layers}) == 1
    if not is_one_file and len(set(names)) < len(names):
        raise ValueError(
            f"{files.path}: the object's images have bands {_listed(names)}. Keep one for each "
            "band, or give each its own name or band in a --manifest."
        )
    return layers


def _group_layers(group: FileGroup, own_bands: Sequence[str]) -> list[Layer]:
    given = [band_name(band) for band in group.options.band_names]
    count = len(given or own_bands) or 1
    planes = [plane for file in group.files for plane in read_planes(file, own_bands, count)]
    images = _images(planes, given)
    if not images:
        raise ValueError(
            f"{group.files[0].path}: is named as a map or PSF, and no image goes with it. Add the "
            "image, or say what goes with what in a --manifest."
        )
    stated = _bands(images)
    layers = []
    for index, band in _labelled(images, stated, given):
        where = (images, index, stated[index] or band)
        noise = _companions(planes, NOISE_ROLES, *where)
        masks = [] if group.options.mask == "ignore" else _companions(planes, ["mask"], *where)
        psf = _companions(planes, ["psf"], *where)
        layer = Layer(band, images[index], _only(noise), tuple(masks), _only(psf), group.options)
        layers.append(layer)
    return layers


def _images(planes: list[Plane], given: Sequence[str]) -> list[Plane]:
    """An array of unknown meaning is an image only if nothing else can be, or the user says so."""
    images = [plane for plane in planes if plane.role in ("image", "unknown")]
    for file in dict.fromkeys(plane.file for plane in images):
        own = [plane for plane in images if plane.file == file]
        if len(own) in (1, len(given)) or len({plane.band for plane in own} - {None}) == len(own):
            continue
        unknown = [plane for plane in own if plane.role == "unknown"]
        if unknown and len({plane.name for plane in own}) > 1:
            raise ValueError(
                f"{file.path}: holds an array {unknown[0].name.upper()} of unknown meaning. "
                + NAME_THE_ARRAYS
            )
        if not is_npy(file.path) and not _show_one_object(own):
            raise ValueError(
                f"{file.path}: nothing shows that its {len(own)} planes are bands of one object. "
                "If they are, name them in order, as in --bands g,r,i. If they are objects, save "
                f"them as an .npy stack. If some are maps: {NAME_THE_ARRAYS}"
            )
    names = {plane.band or plane.file.band for plane in images}
    by_letter = {"i"} < names <= set("hijkv") and not any(plane.band for plane in images)
    if by_letter and not given and not _show_one_object(images):
        raise ValueError(
            f"{images[0].file.path}: the letters in its name and {images[1].file.path.name}'s may "
            "be bands, or may number objects. Name them in --bands, or in a --manifest."
        )
    return images


def _show_one_object(planes: list[Plane]) -> bool:
    """Whether each has a WCS of its own, for one real place, and none looks like a map."""
    wcs, middle = celestial_wcs(planes[0].header), np.array(planes[0].data.shape[:0:-1]) / 2
    return (
        len({id(plane.header) for plane in planes}) == len(planes)
        and len({(*map(p.header.get, POSITION_KEYS), *_appearance(p)) for p in planes}) == 1
        and wcs is not None
        and not is_placeholder(position_at(wcs, middle))
    )


def _appearance(plane: Plane) -> tuple[object, ...]:
    """What the bands of one cutout share, and an image and its mask or weights do not."""
    height, width = plane.data.shape[1:]
    sample = plane.data[0, :: 1 + height // 256, :: 1 + width // 256]
    return (height, width), sample.dtype.kind, (sample < 0).any(), len(np.unique(sample)) > 2


def _bands(planes: list[Plane]) -> list[str | None]:
    """Headers outrank file names, unless they repeat a band: then one was copied to all."""
    stated = [plane.band or plane.file.band for plane in planes]
    if len(set(stated)) == len(planes):
        return stated
    if len({plane.file for plane in planes}) == 1:
        return [None] * len(planes)
    named = [plane.file.band for plane in planes]
    return named if len(set(named)) == len(planes) else stated


def _labelled(
    images: list[Plane], stated: list[str | None], given: list[str]
) -> list[tuple[int, str | None]]:
    """--bands names all of a file's planes, in order, or picks some of an object's named ones."""
    if not given:
        return list(enumerate(stated))
    if len(images) == len(given) and len({image.file for image in images}) == 1:
        return list(enumerate(given))
    if all(stated.count(band) == 1 for band in given):
        return [(stated.index(band), band) for band in given]
    raise ValueError(
        f"{images[0].file.path}: has bands {_listed(stated)}, and --bands names {_listed(given)}. "
        "Name each of a file's planes, in order, or some of the bands that it has."
    )


def _companions(
    planes: list[Plane], kinds: Sequence[str], images: list[Plane], index: int, band: str | None
) -> list[Plane]:
    """The planes of the best of these roles that go with one image. A manifest's come first."""
    image = images[index]
    found = [plane for plane in planes if plane.role in kinds]
    found = [plane for plane in found if plane.file.listed and plane.file.role != "image"] or found
    for role in kinds:
        matched = []
        for file in dict.fromkeys(plane.file for plane in found):
            own = [plane for plane in found if plane.file == file and plane.role == role]
            if own and (file.role != "image" or file == image.file):
                matched += _within_file(own, images, index, band)
        of_this_band = [plane for plane in matched if plane.file.band or plane.band]
        if matched:
            return matched if role == "mask" else of_this_band or matched
    return []


def _within_file(
    own: list[Plane], images: list[Plane], index: int, band: str | None
) -> list[Plane]:
    """Of one file's planes: by the files' names, by band, by place, or one for all bands."""
    file, image = own[0].file, images[index]
    if file == image.file:
        images = [each for each in images if each.file == file]
    elif file.band and image.file.band and not file.listed:
        return own if file.band == image.file.band else []
    if len(images) == len(own) == 1 and (file.listed or file == image.file):
        return own
    bands = _bands(own)
    if len(own) == 1 and not file.band and bands[0] == image.band and band != image.band:
        return own  # it has the header that was copied to every band
    if band and any(bands):
        matched = [plane for plane, its in zip(own, bands, strict=True) if its in (band, None)]
        if not matched and not file.band and not set(bands) & set(_bands(images)):
            raise ValueError(
                f"{file.path}: its {own[0].role} is for {_listed(bands)}, and the image is in "
                f"{band}. Remove it, or name it in a --manifest if it is right."
            )
        return matched
    return [own[images.index(image)]] if len(own) == len(images) else own


def _only(planes: list[Plane]) -> Plane | None:
    if len(planes) > 1:
        raise ValueError(
            f"{planes[0].file.path}: {len(planes)} {planes[0].role} arrays could go with one "
            f"image. Keep one for each band, with the band in its name. Or: {NAME_THE_ARRAYS}"
        )
    return planes[0] if planes else None


def _for_model(layers: list[Layer], own_bands: Sequence[str]) -> list[Layer]:
    names, path = [layer.band for layer in layers], layers[0].image.file.path
    wanted = [band.lower() if band.lower() in names else band_name(band) for band in own_bands]
    if all(names.count(band) == 1 for band in wanted):
        return [layers[names.index(band)] for band in wanted]
    if len(wanted) == 1 and names.count(None) == 1 and wanted[0] not in names:
        return [layers[names.index(None)]]
    in_one_file = len({layer.image.file for layer in layers}) == 1
    if in_one_file and not any(names) and len(layers) == len(wanted):
        return layers
    example = own_bands[0] if len(layers) == 1 else "g,r,i"
    raise ValueError(
        f"{path}: has bands {_listed(names)}, and the model needs one image each of "
        f"{','.join(own_bands)}. Give those, retrain for these bands, or name a file's planes in "
        f"order, as in --bands {example}."
    )


def _listed(bands: Sequence[str | None]) -> str:
    return ",".join(band or "(unnamed)" for band in bands)
