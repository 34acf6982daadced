"""Reading IMAGE and SURVEY: the camera, its PSF and the observing conditions."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .builder import PriorBuilder
from .fields import Block
from .inputs import Inputs
from .prior import SMALLEST
from .rules import Constant, Derived, Index, Lookup, Reference
from .scene import MAX_BANDS, MAX_PIXELS, MAX_SAMPLES, Camera

MAX_PSF_BYTES = 16 * 2**20
MAX_PSF_SIDE = 255
MAX_SEEING_PIXELS = 200

PSF_KEYS = {
    "GAUSSIAN": ("seeing",),
    "MOFFAT": ("seeing", "moffat_beta"),
    "PIXEL": ("psf_file", "psf_stretch"),
    "NONE": (),
}
_EXPOSURE = ("exposure_time", "num_exposures", "magnitude_zero_point")
_BACKGROUND = ("sky_brightness", "read_noise")
_CAMERA = ("numPix", "pixel_scale", "BANDS", "psf_type", "noise", "data_count_unit")
_NUMERICS = ("supersampling_factor", "supersampling_convolution")
_SUPERSEDED = (
    "compute_mode",
    "supersampling_kernel_size",
    "convolution_kernel_size",
    "point_source_supersampling_factor",
)
_PSF = ("seeing", "moffat_beta", "psf_file", "psf_stretch")
_KEYS = (*_EXPOSURE, *_BACKGROUND, *_CAMERA, *_NUMERICS, *_SUPERSEDED, *_PSF)
_IN_SURVEY = ("BANDS", "seeing", "magnitude_zero_point", "sky_brightness", "num_exposures")


@dataclass(frozen=True)
class InstrumentBlocks:
    """The PARAMETERS of IMAGE and SURVEY. deeplenstronomy accepts a key in either."""

    image: Block
    survey: Block

    @classmethod
    def read(cls, document: Block) -> "InstrumentBlocks":
        blocks = []
        for name in ("IMAGE", "SURVEY"):
            if name not in document:
                made = "if you gave deeplenstronomy survey='des', use the des_*.yaml that it wrote"
                raise document.error(name, f"is missing; add it or, {made}")
            document.block(name).allow("PARAMETERS", "NAME")
            blocks.append(document.block(name).block("PARAMETERS"))
            blocks[-1].allow(*_KEYS, "ccd_gain", "background_noise")
        for key in sorted(blocks[0].content.keys() & blocks[1].content.keys()):
            raise blocks[1].error(key, "is also set under IMAGE; keep one")
        return cls(*blocks)

    def __contains__(self, key: str) -> bool:
        return key in self.image or key in self.survey

    def at(self, key: str) -> tuple[Block, str]:
        """The block that holds `key`, or ought to, and the key."""
        in_survey = key in self.survey or (key in _IN_SURVEY and key not in self.image)
        return self.survey if in_survey else self.image, key


def read_camera(settings: InstrumentBlocks, notes: list[str]) -> Camera:
    at = settings.at
    factor = None
    if "supersampling_factor" in settings:
        factor = Block.integer(*at("supersampling_factor"), 1, 64)
    camera = Camera(
        num_pix=Block.integer(*at("numPix"), 2, MAX_PIXELS),
        pixel_scale=Block.number(*at("pixel_scale"), 1e-4, 60),
        bands=_read_bands(*at("BANDS")),
        psf_type=Block.choice(*at("psf_type"), PSF_KEYS),
        supersampling=factor,
        fine_convolution=Block.flag(*at("supersampling_convolution"), False),
        noise=Block.flag(*at("noise"), True),
        in_adu=Block.choice(*at("data_count_unit"), ("e-", "ADU"), "e-") == "ADU",
    )
    if camera.fine_convolution and camera.psf_type == "PIXEL":
        problem = "a PIXEL PSF is known only on whole pixels; set this to false"
        raise Block.error(*at("supersampling_convolution"), problem)
    if camera.num_pix * (factor or 1) > MAX_SAMPLES:
        problem = f"times numPix must be at most {MAX_SAMPLES}; lower it, or leave it out"
        raise Block.error(*at("supersampling_factor"), problem)
    idle = dict.fromkeys(_SUPERSEDED, "is chosen by the renderer")
    for key in _PSF:
        if key not in PSF_KEYS[camera.psf_type]:
            idle[key] = f"has no effect when psf_type is {camera.psf_type}"
    if "background_noise" in settings:
        idle |= dict.fromkeys(_BACKGROUND, "background_noise is used instead")
    notes += [f"{Block.where(*at(key))}: {why}" for key, why in idle.items() if key in settings]
    return camera


def _read_bands(block: Block, key: str) -> tuple[str, ...]:
    given = block.get(key)
    names = given if isinstance(given, list) else block.text(key).split(",")
    bands = tuple(str(name).strip() for name in names)
    is_plain = all(re.fullmatch(r"[\w.+]{1,32}", band) for band in bands)
    if not (is_plain and 1 <= len(set(bands)) == len(bands) <= MAX_BANDS):
        raise block.error(key, f"list up to {MAX_BANDS} different bands, such as g,r,i")
    return bands


def read_conditions(
    settings: InstrumentBlocks, camera: Camera, kernels: np.ndarray | None, builder: PriorBuilder
) -> None:
    required = [*_EXPOSURE, *["ccd_gain"] * camera.in_adu]
    required += ["background_noise"] if "background_noise" in settings else _BACKGROUND
    required += PSF_KEYS[camera.psf_type] if kernels is None else ()
    optional = [*_BACKGROUND, "ccd_gain"]
    if kernels is not None:
        origin = Block.where(*settings.at("psf_file"))
        builder.set("psf_index", Index(kernels.shape[1]), origin)
        builder.set("psf_stretch", Constant(1.0), origin)
        # The FWHM of the Gaussian that spreads a point over the same effective area.
        fwhm = np.sqrt(2 * np.log(2) / np.pi / (kernels**2).sum((-2, -1))).T * camera.pixel_scale
        seeing = Derived(np.multiply, (Lookup("psf_index", fwhm), Reference("psf_stretch")))
        builder.set("seeing", seeing, origin)
        optional.append("psf_stretch")
    elif "seeing" in required:
        builder.prior.domains["seeing"] = (SMALLEST, MAX_SEEING_PIXELS * camera.pixel_scale)
    for key in dict.fromkeys([*required, *(key for key in optional if key in settings)]):
        builder.read("", *settings.at(key))


def read_kernels(settings: InstrumentBlocks, camera: Camera, inputs: Inputs) -> np.ndarray:
    """PSFs of unit sum, (bands, count, k, k), from `psf_file` with {band} filled in."""
    block, key = settings.at("psf_file")
    stacks = []
    for band in camera.bands:
        name = block.text(key).replace("{band}", band)
        stack = read_image_stack(inputs.find(name, block, key, max_bytes=MAX_PSF_BYTES))
        totals = stack.sum((1, 2), keepdims=True, dtype=float)
        if not (stack.shape[1] == stack.shape[2] <= MAX_PSF_SIDE and (totals > 0).all()):
            problem = f"must hold squares of up to {MAX_PSF_SIDE} pixels, each with a positive sum"
            raise block.error(key, f"{name} {problem}")
        stacks.append(stack / totals)
    if len({stack.shape for stack in stacks}) > 1:
        raise block.error(key, "the bands' PSFs differ in size or number; make them alike")
    return np.stack(stacks)


def read_image_stack(path: Path, *, check: bool = True) -> np.ndarray:
    """One image or a stack, as (count, y, x), mapped from .npy or a FITS file's first data."""
    from astropy.io import fits

    try:
        stack = np.load(path, mmap_mode="r") if path.suffix == ".npy" else fits.getdata(path)
    except (OSError, ValueError, IndexError, TypeError, EOFError) as error:
        raise ValueError(f"{path}: is not a FITS or .npy image ({error})") from None
    if np.ndim(stack) not in (2, 3) or stack.dtype.kind not in "fiu" or not stack.size:
        raise ValueError(f"{path}: must hold one image or a stack of them")
    stack = stack.reshape(-1, *stack.shape[-2:])
    if check and not all(np.isfinite(image).all() for image in stack):
        raise ValueError(f"{path}: has NaN or infinite pixels; fill them in")
    return stack
