"""The batched renderer: noise-free images of a scene for many rows of parameters."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..lensing.mass import PROFILES, Mass
from . import psf
from .light import sersic_table
from .pixels import add_light
from .scene import Camera, Profile, Scene, Values, in_band, nanomaggies

PIXELS_PER_BATCH = 100_000  # small enough to stay in cache, large enough to hide Python
FINE_FACTOR = 3  # sub-pixels per side when blurring comes before binning
INVISIBLE = 1e-15  # nanomaggies: configs switch a light off with a magnitude of 99 or so
MIN_MOFFAT_RADIUS = 16  # pixels

Painter = Callable[[np.ndarray, slice], None]
"""Adds some light to the images (rows, bands, y, x) of some rows."""


def render(
    scene: Scene,
    camera: Camera,
    values: Values,
    *,
    kernels: np.ndarray | None = None,
) -> Tensor:
    """Images (rows, bands, y, x) in nanomaggies. `kernels` is (bands, count, k, k), for PIXEL."""
    rows, bands = len(values["exposure_time"]), len(camera.bands)
    if bands > 1 and _shapes_differ_by_band(scene, values):
        planes = [
            render(
                scene,
                replace(camera, bands=(name,)),
                {key: in_band(value, band)[:, None] for key, value in values.items()},
                kernels=None if kernels is None else kernels[band : band + 1],
            )
            for band, name in enumerate(camera.bands)
        ]
        return torch.cat(planes, dim=1)
    if camera.fine_convolution:
        factor = camera.supersampling or FINE_FACTOR
        fine = replace(
            camera,
            num_pix=camera.num_pix * factor,
            pixel_scale=camera.pixel_scale / factor,
            supersampling=camera.supersampling and 1,
        )
    else:
        factor, fine = 1, camera

    painters = [
        _painter(scene.masses, scene.source_lights, fine, values),
        *(_painter((), [light], fine, values) for light in scene.lens_lights),
    ]
    convolve = _convolver(fine, values, kernels)
    images = np.zeros((rows, bands, camera.num_pix, camera.num_pix), np.float32)
    kernel_side = 0 if kernels is None else int(kernels.shape[-1] * values["psf_stretch"].max())
    step = max(1, PIXELS_PER_BATCH // max(fine.num_pix, kernel_side) ** 2)
    for start in range(0, rows, step):
        batch = slice(start, start + step)
        part = images[batch]
        sharp = part if factor == 1 else part.repeat(factor, 2).repeat(factor, 3)
        for paint in painters:
            paint(sharp, batch)
        convolve(sharp, batch)
        if factor > 1:
            torch.from_numpy(part)[:] = F.avg_pool2d(
                torch.from_numpy(sharp), factor, divisor_override=1
            )
    return torch.from_numpy(images)


def _shapes_differ_by_band(scene: Scene, values: Values) -> bool:
    return any(
        values[f"{profile.prefix}-{name}"].shape[1] > 1
        for profile in (*scene.masses, *scene.lens_lights, *scene.source_lights)
        for name in profile.parameters
        if name != "magnitude"
    )


def _painter(
    masses: Sequence[Profile], profiles: Sequence[Profile], camera: Camera, values: Values
) -> Painter:
    """Lights that share their rays. Their shapes are drawn once for all bands."""
    rows, bands = len(values["exposure_time"]), len(camera.bands)
    visible, shapes = [], []
    for profile in profiles:
        flux = nanomaggies(values[f"{profile.prefix}-magnitude"])
        if flux.max() > INVISIBLE:
            visible.append(np.broadcast_to(flux * (flux > INVISIBLE), (rows, bands)))
            shapes.append(sersic_table(profile.columns(values), camera.pixel_scale))
    if not shapes:
        return lambda images, batch: None
    mass = Mass(tuple(PROFILES[each.name](**each.columns(values)) for each in masses))
    tables = mass.table((rows,)), np.stack(shapes, axis=1)
    fluxes = np.ascontiguousarray(np.stack(visible, axis=1), np.float32)

    def draw(images: np.ndarray, batch: slice, flux: np.ndarray) -> None:
        lenses, lights = (table[batch] for table in tables)
        sampling = camera.supersampling or 0
        add_light(images, lenses, lights, flux, float(camera.pixel_scale), sampling)

    if any((table != table[0]).any() for table in tables):
        return lambda images, batch: draw(images, batch, fluxes[batch])

    # Light that differs between rows only in magnitude needs drawing just once.
    each = np.zeros((1, len(shapes), camera.num_pix, camera.num_pix), np.float32)
    draw(each, slice(0, 1), np.eye(len(shapes), dtype=np.float32)[None])

    def scale(images: np.ndarray, batch: slice) -> None:
        for index, image in enumerate(each[0]):
            images += fluxes[batch, index, :, None, None] * image

    return scale


def _convolver(
    camera: Camera, values: Values, kernels: np.ndarray | None
) -> Callable[[np.ndarray, slice], object]:
    """Blurs the images of some rows in place."""
    if camera.psf_type == "NONE":
        return lambda images, batch: None
    if kernels is not None:
        stack, stretch = _tensor(kernels).transpose(0, 1), _tensor(values["psf_stretch"])
        index = torch.as_tensor(values["psf_index"][:, 0].astype(int))
        return lambda images, batch: psf.blur(
            images, psf.stretched_kernels(stack[index[batch]], stretch[batch])
        )
    fwhm = values["seeing"] / camera.pixel_scale
    if camera.psf_type == "MOFFAT":
        width, beta = _tensor(fwhm), _tensor(values["moffat_beta"])
        radius = max(camera.num_pix // 2, MIN_MOFFAT_RADIUS)
        return lambda images, batch: psf.blur(
            images, psf.moffat_kernels(width[batch], beta[batch], radius)
        )
    fwhm = np.ascontiguousarray(fwhm * np.ones(len(camera.bands)))
    return lambda images, batch: psf.blur_gaussian(images, fwhm[batch])


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)
