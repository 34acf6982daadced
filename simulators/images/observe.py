"""From parameters to finished images: both engines, then one noise model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..lensing.kernels import repeatable
from .conditions import count_rate, observing_conditions
from .render import PIXELS_PER_BATCH, render
from .scene import Camera, Scene, Values


def observe(
    scene: Scene,
    camera: Camera,
    values: Values,
    *,
    rng: np.random.Generator | None,
    kernels: np.ndarray | None = None,
) -> np.ndarray:
    """Images (rows, bands, y, x) in nanomaggies, float32; noise-free if `rng` is None."""
    batched, rest = scene.split()
    with one_torch_thread():
        images = render(batched, camera, values, kernels=kernels)
        if not rest.is_empty:
            from .fallback import draw_with_lenstronomy

            images += torch.from_numpy(draw_with_lenstronomy(rest, camera, values))
        if rng is not None and camera.noise:
            add_noise(images, observing_conditions(values, camera), rng)
            for source in scene.noise_sources:
                counts = rng.poisson(values[source][..., None, None], images.shape)
                unit = count_rate(values, in_adu=camera.in_adu)[..., None, None]
                images += torch.from_numpy(counts * unit)
    return images.numpy()


def add_noise(images: Tensor, conditions: Values, rng: np.random.Generator) -> None:
    """Add Gaussian noise in place, at the levels that `observing_conditions` gives."""
    generator = torch.Generator().manual_seed(int(rng.integers(2**32)))
    floor, slope = (
        np.ascontiguousarray(value, np.float32)
        for value in (conditions["background_noise"] ** 2, conditions["shot_noise"])
    )
    step = max(1, PIXELS_PER_BATCH // images[0].numel())
    for start in range(0, len(images), step):
        batch = slice(start, start + step)
        part = images.numpy()[batch]
        normal = torch.randn(part.shape, generator=generator).numpy()
        _add_scaled(part, normal, floor[batch], slope[batch])


@repeatable
def noise_level(light: Any, floor: Any, slope: Any) -> Any:
    """σ of pixels, from the sky's variance and the shot noise's for each unit of light."""
    return np.sqrt(floor + slope * np.maximum(light, np.float32(0)))


@repeatable
def _add_scaled(
    images: np.ndarray, normal: np.ndarray, floor: np.ndarray, slope: np.ndarray
) -> None:
    for row, band in np.ndindex(images.shape[:2]):
        pixels, draws = images[row, band].reshape(-1), normal[row, band].reshape(-1)
        constant, per_flux = floor[row, band], slope[row, band]
        for i in range(len(pixels)):
            pixels[i] += noise_level(pixels[i], constant, per_flux) * draws[i]


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Rounding depends on how torch divides work among threads, and batches are too small to."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
