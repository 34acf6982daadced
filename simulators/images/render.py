"""The batched renderer: noise-free images of a scene for many rows of parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from . import psf
from .light import Sersic
from .mass import Lens
from .pixels import pixel_fluxes
from .scene import Camera, Profile, Scene, Values, in_band, nanomaggies

PIXELS_PER_BATCH = 100_000  # small enough to stay in cache, large enough to hide Python
PIXELS_PER_ADAPTIVE_BATCH = 400_000  # the deeper levels have few cells in each image
FINE_FACTOR = 3  # sub-pixels per side when blurring comes before binning
INVISIBLE = 1e-15  # nanomaggies: configs switch a light off with a magnitude of 99 or so
MIN_MOFFAT_RADIUS = 16  # pixels

Painter = Callable[[slice], Iterator[tuple[Tensor, Tensor]]]
"""For some rows, each light's unit-flux image (rows, 1, y, x) and flux (rows, bands, 1, 1)."""


def render(
    scene: Scene,
    camera: Camera,
    values: Values,
    *,
    kernels: np.ndarray | None = None,
    device: torch.device | str = "cpu",
) -> Tensor:
    """Images (rows, bands, y, x) in nanomaggies. `kernels` is (bands, count, k, k), for PIXEL."""
    device = torch.device(device)
    rows, bands = len(values["exposure_time"]), len(camera.bands)
    if bands > 1 and _shapes_differ_by_band(scene, values):
        planes = [
            render(
                scene,
                replace(camera, bands=(name,)),
                {key: in_band(value, band)[:, None] for key, value in values.items()},
                kernels=None if kernels is None else kernels[band : band + 1],
                device=device,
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
        _painter(scene.masses, scene.source_lights, fine, values, device),
        *(_painter((), [light], fine, values, device) for light in scene.lens_lights),
    ]
    convolve = _convolver(fine, values, kernels, device)
    images = torch.empty(rows, bands, camera.num_pix, camera.num_pix, device=device)
    pixels = PIXELS_PER_BATCH if camera.supersampling else PIXELS_PER_ADAPTIVE_BATCH
    kernel_side = 0 if kernels is None else int(kernels.shape[-1] * values["psf_stretch"].max())
    step = max(1, pixels // max(fine.num_pix, kernel_side) ** 2)
    for start in range(0, rows, step):
        batch = slice(start, min(start + step, rows))
        sharp = images.new_zeros(batch.stop - start, bands, fine.num_pix, fine.num_pix)
        for paint in painters:
            for image, flux in paint(batch):
                sharp.addcmul_(image, flux)
        blurred = convolve(sharp, batch)
        if factor > 1:
            blurred = torch.nn.functional.avg_pool2d(blurred, factor, divisor_override=1)
        images[batch] = blurred
    return images


def _shapes_differ_by_band(scene: Scene, values: Values) -> bool:
    return any(
        values[f"{profile.prefix}-{name}"].shape[1] > 1
        for profile in (*scene.masses, *scene.lens_lights, *scene.source_lights)
        for name in profile.parameters
        if name != "magnitude"
    )


def _painter(
    masses: Sequence[Profile],
    profiles: Sequence[Profile],
    camera: Camera,
    values: Values,
    device: torch.device,
) -> Painter:
    """Lights that share their rays. Their shapes are drawn once for all bands."""
    fluxes, shapes = [], []
    for profile in profiles:
        flux = nanomaggies(values[f"{profile.prefix}-magnitude"])
        if flux.max() > INVISIBLE:
            fluxes.append(_tensor(flux * (flux > INVISIBLE), device)[..., None, None])
            shapes.append({k: v for k, v in profile.columns(values).items() if k != "magnitude"})
    if not shapes:
        return lambda batch: iter(())
    deflectors = [(mass.name, mass.columns(values)) for mass in masses]
    lens = Lens.build(deflectors, device)
    lights = [Sersic.build(shape, camera.pixel_scale, device) for shape in shapes]

    def draw(batch: slice) -> list[Tensor]:
        return pixel_fluxes(
            lens.select(lambda coefficients: coefficients[:, batch]),
            [light.rows(batch) for light in lights],
            camera.num_pix,
            camera.pixel_scale,
            camera.supersampling,
        )

    # Light that differs between rows only in magnitude needs drawing just once.
    geometry = [*shapes, *(columns for _, columns in deflectors)]
    is_fixed = not any(np.ptp(column) for columns in geometry for column in columns.values())
    shared = draw(slice(0, 1)) if is_fixed else None

    def paint(batch: slice) -> Iterator[tuple[Tensor, Tensor]]:
        for image, flux in zip(shared or draw(batch), fluxes, strict=True):
            yield image[:, None], flux[batch]

    return paint


def _convolver(
    camera: Camera, values: Values, kernels: np.ndarray | None, device: torch.device
) -> Callable[[Tensor, slice], Tensor]:
    if camera.psf_type == "NONE":
        return lambda images, batch: images
    if kernels is not None:
        stack, stretch = _tensor(kernels, device).transpose(0, 1), values["psf_stretch"]
        index = torch.as_tensor(values["psf_index"][:, 0].astype(int), device=device)
        return lambda images, batch: psf.blur(
            images, psf.stretched_kernels(stack[index[batch]], _tensor(stretch[batch], device))
        )
    fwhm = values["seeing"] / camera.pixel_scale
    if camera.psf_type == "MOFFAT":
        width, beta = _tensor(fwhm, device), _tensor(values["moffat_beta"], device)
        radius = max(camera.num_pix // 2, MIN_MOFFAT_RADIUS)
        return lambda images, batch: psf.blur(
            images, psf.moffat_kernels(width[batch], beta[batch], radius)
        )
    weights = _tensor(psf.gaussian_weights(fwhm, camera.num_pix), device)
    return lambda images, batch: psf.blur_separable(images, weights[batch])


def _tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(array, dtype=torch.float32, device=device)
