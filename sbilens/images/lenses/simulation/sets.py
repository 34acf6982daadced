"""The rows of a set from `sbilens simulate`, as cutouts to model or to train on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sbilens.images.dataset import ImageData
from sbilens.images.fitting.bands import chosen_bands
from sbilens.images.fitting.scene import MASS
from sbilens.images.lenses.frames import moffat
from sbilens.images.lenses.simulation.cutouts import SimulatedLens
from sbilens.observations.exposures.band import Band
from sbilens.simulators.images.observe import observe
from sbilens.simulators.images.scene import Profile, Scene, in_band, nanomaggies
from sbilens.simulators.images.targets import short_names

GAUSSIAN_BETA = 100.0  # a Moffat profile that is as good as Gaussian
JITTER = 2e-3  # on every label, since a density cannot learn one that the config fixes
_ROUND_ISOTHERMAL = {"e1": 0.0, "e2": 0.0, "gamma1": 0.0, "gamma2": 0.0, "gamma": 2.0}


def row_frames(data: ImageData, row: int) -> list[Band]:
    """A row with its noise map and PSF, where the set records them."""
    frames = []
    for index, band in enumerate(data.bands):
        image = np.array(data.images[row, index], np.float32)
        known = {name: float(table[row, index]) for name, table in data.conditions.items()}
        noise = psf = None
        if known.get("background_noise"):
            noise = np.sqrt(known["background_noise"] ** 2 + known["shot_noise"] * image.clip(0))
        if known.get("seeing") and "psf_stretch" not in known:
            fwhm = known["seeing"] / data.pixel_scale
            psf = moffat(fwhm, known.get("moffat_beta", GAUSSIAN_BETA), int(3 * fwhm + 4))
        frames.append(Band(image, noise, psf, data.pixel_scale, name=band))
    return chosen_bands(frames)


def labelled_lenses(
    data: ImageData, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[SimulatedLens]:
    """The lenses among these rows. Their source's place and magnification are worked out."""
    camera, scenes, kernels = data.optics()
    names = short_names([*data.drawn, *data.fixed])
    if "theta_E" not in names:
        raise ValueError(f"{data.path}: has no lens with a theta_E. Give its config one.")
    for index in np.unique(data.configuration[rows]):
        scene, mine = scenes[index], rows[data.configuration[rows] == index]
        if not (scene.masses and scene.source_lights):
            continue
        values = data.values(mine)
        lensed = replace(scene, lens_lights=(), unlensed_points=(), noise_sources=())
        arcs = observe(lensed, camera, values, rng=None, kernels=kernels)
        for place, row in enumerate(mine):
            frames = row_frames(data, row)
            band = data.bands.index(frames[0].name)
            own = {name: in_band(value, band)[place] for name, value in values.items()}
            theta = _parameters(scene, names, own, float(arcs[place, band].sum()))
            yield SimulatedLens(
                frames,
                theta + rng.normal(0, JITTER, len(theta)),
                arcs[place, band],
                _centre(scene.lens_lights[0], own) if scene.lens_lights else np.zeros(2),
                frames[0].fwhm or 2 * data.pixel_scale,
                is_lens=True,
                is_quasar=bool(scene.lensed_points),
            )


def _centre(profile: Profile, values: dict[str, float]) -> np.ndarray:
    return np.array([values.get(f"{profile.prefix}-center_{axis}", 0.0) for axis in "xy"])


def _parameters(
    scene: Scene, names: dict[str, str], values: dict[str, float], lensed_flux: float
) -> np.ndarray:
    own = _ROUND_ISOTHERMAL | {short: values[full] for short, full in names.items()}
    fluxes = nanomaggies(np.array([values[f"{p.prefix}-magnitude"] for p in scene.source_lights]))
    source = fluxes @ [_centre(light, values) for light in scene.source_lights] / fluxes.sum()
    # The config's shear is about (ra_0, dec_0), and ours about the lens.
    x, y = own["center_x"] - own.get("ra_0", 0), own["center_y"] - own.get("dec_0", 0)
    source += [own["gamma1"] * x + own["gamma2"] * y, own["gamma2"] * x - own["gamma1"] * y]
    return np.array([*(own[name] for name in MASS), *source, max(lensed_flux / fluxes.sum(), 1)])
