"""Cutouts of the training population, as users would hand them in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from sbilens.images.fitting.masses import MASS
from sbilens.images.lenses.simulation import truths
from sbilens.images.lenses.simulation.deflectors import Columns, one_of
from sbilens.images.lenses.simulation.optics import draw_optics
from sbilens.images.lenses.simulation.population import DrawnLenses, draw_population
from sbilens.images.lenses.simulation.priors import Dice, Priors
from sbilens.images.lenses.simulation.textures import texture
from sbilens.observations.exposures.band import Band
from sbilens.simulators.images import flaws
from sbilens.simulators.images.observe import noise_level
from sbilens.simulators.images.psf import blur
from sbilens.simulators.images.render import render
from sbilens.simulators.images.scene import Camera, Profile, Scene
from sbilens.simulators.lensing.images import find_images
from sbilens.simulators.lensing.mass import Component

Layers = tuple[np.ndarray, np.ndarray, np.ndarray]

BANDS, BAND_PLACES = "gir", np.array([0.0, 1.0, 0.5])  # from blue to red
SHARP, SHARPEST = 0.3, 0.15  # arcsec of FWHM, as the recipe's comments give them
SIDE_STEP = 8  # pixels: images of about one size are drawn together
# The power of a length that each parameter is.
_LENGTHS = dict.fromkeys(("theta_E", "R_sersic", "center_x", "center_y", "ra_0", "dec_0"), 1)
_LENGTHS |= {"a_m": 1, "s": 1, "a": 3}
_SHAPE = ("R_sersic", "n_sersic", "e1", "e2", "center_x", "center_y")


@dataclass(frozen=True)
class SimulatedLens:
    """`theta` follows PARAMETERS. `arcs` is the lensed light alone, on the first frame's pixels.

    `measures` follows `truths.MEASURES`, and `images` is a `truths.image_table`.
    """

    frames: list[Band]
    theta: np.ndarray
    arcs: np.ndarray
    light_centre: np.ndarray
    fwhm: float
    is_lens: bool
    is_quasar: bool
    measures: np.ndarray = field(default_factory=lambda: np.full(len(truths.MEASURES), np.nan))
    images: np.ndarray = field(default_factory=lambda: truths.image_table(None))


def simulate_lenses(
    count: int, rng: np.random.Generator, priors: Priors | None = None, *, native: bool = False
) -> Iterator[SimulatedLens]:
    """Independent cutouts, grouped by size.

    The network needs only binned pixels and two bands. With `native`, which is slower, cutouts
    from space come on pixels of half that size, and there may be three bands.
    """
    population = draw_population(count, rng, priors, most_bands=3 if native else 2)
    survey = population.survey
    if native:
        dice = Dice(population.priors, count, rng)
        finer = 1 + (survey["fwhm"] < SHARPEST) * dice.chance(dice("space.half_pixel_share"))
        survey |= {"pixel": survey["pixel"] / finer, "depth": survey["depth"] / finer}
        for light in (*population.galaxy, *population.neighbours):
            light["flux"] = light["flux"] * finer
    return observe_population(population, rng)


def observe_population(
    population: DrawnLenses, rng: np.random.Generator, *, draw: Callable[..., Layers] | None = None
) -> Iterator[SimulatedLens]:
    """Its cutouts, grouped by size. `draw` may stand in for `draw_layers`."""
    survey = population.survey
    sides = SIDE_STEP * np.ceil(2 * survey["half_width"] / survey["pixel"] / SIDE_STEP).clip(3)
    for side, bands in np.unique(np.stack([sides, survey["bands"]], axis=1).astype(int), axis=0):
        rows = np.flatnonzero((sides == side) & (survey["bands"] == bands))
        for part in np.array_split(rows, 1 + len(rows) * side**2 // 1_000_000):
            layers = (draw or draw_layers)(population, part, side, bands)
            for row, *own in zip(part, *layers, strict=True):
                yield _observe(population, row, *own, dice=Dice(population.priors, None, rng))


def draw_layers(population: DrawnLenses, rows: np.ndarray, side: int, bands: int) -> Layers:
    """Unblurred (rows, bands, y, x) images of the galaxy, its neighbours and the lensed source."""
    pixel = population.survey["pixel"]
    # Sampled once in each pixel, so none may have a sharp cusp.
    neighbours = [
        light | {"n_sersic": np.minimum(light["n_sersic"], light["R_sersic"] / pixel)}
        for light in population.neighbours
    ]

    def draw(
        lights: Sequence[Columns], lens: Sequence[Component], sampling: int | None
    ) -> np.ndarray:
        values: dict[str, np.ndarray] = {"exposure_time": np.ones((len(rows), 1))}

        def profile(name: str, columns: Columns) -> Profile:
            prefix = str(len(values))
            for key, column in columns.items():
                column = column / pixel ** _LENGTHS[key] if key in _LENGTHS else column
                values[f"{prefix}-{key}"] = column[rows].reshape(len(rows), -1)
            return Profile(name, prefix, tuple(columns))

        drawn = []
        for light in lights:
            magnitude = 22.5 - 2.5 * np.log10(light["flux"] + 1e-20)[:, None]
            magnitude = magnitude - 2.5 * light["colour"][:, None] * BAND_PLACES[:bands]
            shape = {key: light[key] for key in _SHAPE}
            drawn.append(profile("SERSIC_ELLIPSE", shape | {"magnitude": magnitude}))
        deflectors = tuple(profile(part.profile, vars(part)) for part in lens)
        camera = Camera(int(side), 1.0, tuple(BANDS[:bands]), "NONE", sampling)
        return render(Scene(deflectors, (), tuple(drawn)), camera, values).numpy()

    return (
        draw(population.galaxy, (), None),
        draw(neighbours, (), 1),
        draw(population.source, population.deflectors.components, None),
    )


def true_parameters(population: DrawnLenses, row: int, lensed_flux: float) -> np.ndarray:
    """A row's PARAMETERS, given the flux of its lensed source in the first band."""
    flux, x, y = np.array(
        [
            [light[key][row] for light in population.source]
            for key in ("flux", "center_x", "center_y")
        ]
    )
    source = np.array([flux @ x, flux @ y, max(lensed_flux, flux.sum())]) / flux.sum()
    return np.array([*(population.mass[name][row] for name in MASS), *source])


def _observe(
    population: DrawnLenses,
    row: int,
    galaxy: np.ndarray,
    neighbours: np.ndarray,
    arcs: np.ndarray,
    *,
    dice: Dice,
) -> SimulatedLens:
    """Give the layers their texture, brightness, points, PSF, noise and mask."""
    survey = {key: column[row].item() for key, column in population.survey.items()}
    pixel, side, shots = survey["pixel"], galaxy.shape[-1], np.float32(1 / survey["depth"])
    theta = true_parameters(population, row, float(arcs[0].sum()))
    spheroid, _, outer = parts = _row_of(population.galaxy, row)
    centre = complex(spheroid["center_x"], spheroid["center_y"])
    z = flaws.offsets(side) - centre / pixel
    shaped, part = (outer, "disc") if outer["disc"] else (spheroid, "envelope")
    shape, part = complex(shaped["e1"], shaped["e2"]), "spiral" if survey["spiral"] else part
    factor, dust = texture(z / (shaped["R_sersic"] / pixel), shape, part, dice)
    mass, images = one_of(population.deflectors, row), truths.image_table(None)
    if quasar := survey["point_snr"] > 0:
        (nucleus,) = _row_of([population.quasar], row)
        images = truths.image_table(find_images(mass, nucleus["center_x"], nucleus["center_y"]))
        seen = images[np.isfinite(images[:, 0])]
        theta[len(MASS) :] = nucleus["center_x"], nucleus["center_y"], np.abs(seen[:, 2]).sum()
        seen[:, :2] += dice.rng.normal(0, dice("quasar.place_scatter"), (len(seen), 2))
        fluxes = np.abs(seen[:, 2]) * [dice("quasar.microlensing") for _ in seen]
    blobs = [
        (
            (complex(light["center_x"][row], light["center_y"][row]) - centre) / pixel,
            (2 * light["R_sersic"][row] + survey["fwhm"] + 0.1) / pixel,
        )
        for light in population.neighbours
        if light["flux"][row] > 8 * (survey["fwhm"] + 2 * light["R_sersic"][row]) / pixel
    ]
    shares = {name: dice(f"masks.{name}_share") for name in flaws.MASKS}
    bad = flaws.draw_mask(z, theta[0] / pixel, shares, dice.rng, blobs)
    known = ("psf.known_share", "noise.known_share", "noise.shot_noise_mapped_share")
    knows_psf, knows_noise, maps_shots = (dice.chance(dice(name)) for name in known)
    frames, sharp, one = [], survey["fwhm"] < SHARP, np.float32(1)
    for band, name in enumerate(BANDS[: len(galaxy)]):
        fwhm = survey["fwhm"] / pixel * (dice("psf.redder_fwhm") if band else 1)
        optics = draw_optics(fwhm, survey["moffat_beta"], dice, sharp=sharp, points=quasar)
        dimmed = np.exp(-dust * float(1 - 0.4 * BAND_PLACES[band])).astype(np.float32)
        light, lensed = layers = np.stack([galaxy[band] * factor, arcs[band]]).astype("f4") * dimmed
        light += neighbours[band]
        blur(layers[None], torch.from_numpy(optics.true))
        if band == 0:
            signal = np.linalg.norm(lensed / noise_level(light, one, shots))
            brightness = survey["arc_snr"] / (float(signal) + 1e-20)
        lensed *= brightness
        if quasar:
            if band == 0:
                fluxes *= survey["point_snr"] / np.linalg.norm(optics.true) / fluxes.max()
            colour = 10 ** (nucleus["colour"] * BAND_PLACES[band])
            lensed += optics.points(seen[:, :2] / pixel, fluxes * colour, side)
        if band == 0:
            first_arcs = lensed
        light += lensed
        normal = torch.from_numpy(dice.rng.standard_normal(light.shape, np.float32))
        if dice.chance(dice("noise.correlated_share")):
            normal = flaws.correlated(normal, dice("noise.correlation"))
        image = light + noise_level(light, one, shots) * normal.numpy()
        # Users' maps are made from the noisy image, and their PSFs are a little wrong.
        noise = noise_level(image, one, maps_shots * shots) if knows_noise else None
        if sharp and dice.chance(dice("noise.cosmic_rays_share")):
            flaws.add_cosmic_rays(image, dice.rng)
        image += dice("noise.sky_level")
        image += dice.chance(dice("noise.unsubtracted_share")) * dice("noise.unsubtracted_level")
        frame = Band(image, noise, optics.given if knows_psf else None, pixel, name=name, mask=bad)
        if band and dice.chance(dice("field.misaligned_share")):
            frame = replace(
                frame, offset=tuple(dice.rng.normal(0, dice("field.misalignment") * pixel, 2))
            )
        frames.append(frame)
    sources = _row_of(population.source, row)
    of_source = np.array([light["flux"] for light in sources]) * (brightness or np.nan)
    of_galaxy = np.array([own["flux"] * 10 ** (own["colour"] * (len(frames) > 1)) for own in parts])
    measures = [
        mass.einstein_radius(),
        of_galaxy.sum() * np.average(factor * dimmed, weights=galaxy[-1]),
        *truths.shape_of(parts, of_galaxy),
        of_source.sum(),
        truths.shape_of(sources, of_source)[0] if brightness else np.nan,
    ]
    where, is_lens = np.array([centre.real, centre.imag]), quasar or survey["arc_snr"] > 0
    return SimulatedLens(
        frames,
        theta,
        first_arcs,
        where,
        survey["fwhm"],
        is_lens,
        quasar,
        np.array(measures),
        images,
    )


def _row_of(lights: Sequence[Columns], row: int) -> list[dict[str, float]]:
    return [{key: column[row].item() for key, column in light.items()} for light in lights]
