"""Cutouts of the training population, as users would hand them in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sbilens.images.fitting.masses import MASS
from sbilens.images.lenses.simulation.population import Columns, DrawnLenses, draw_population
from sbilens.images.lenses.simulation.priors import Dice, Priors
from sbilens.observations.exposures.band import Band
from sbilens.simulators.images import flaws
from sbilens.simulators.images.observe import noise_level
from sbilens.simulators.images.psf import blur, moffat
from sbilens.simulators.images.render import render
from sbilens.simulators.images.scene import Camera, Profile, Scene

Layers = tuple[np.ndarray, np.ndarray, np.ndarray]

BANDS, BAND_PLACES = "gir", np.array([0.0, 1.0, 0.5])  # from blue to red
SHARP, SHARPEST = 0.3, 0.15  # arcsec of FWHM, as the recipe's comments give them
SIDE_STEP = 8  # pixels: images of about one size are drawn together
_LENGTHS = ("theta_E", "R_sersic", "center_x", "center_y", "ra_0", "dec_0")
_SHAPE = ("R_sersic", "n_sersic", "e1", "e2", "center_x", "center_y")


@dataclass(frozen=True)
class SimulatedLens:
    """`theta` follows PARAMETERS. `arcs` is the lensed light alone, on the first frame's pixels."""

    frames: list[Band]
    theta: np.ndarray
    arcs: np.ndarray
    light_centre: np.ndarray
    fwhm: float
    is_lens: bool
    is_quasar: bool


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
    pixel, mass = population.survey["pixel"], population.mass
    fwhm = population.survey["fwhm"]
    shear = {k: mass[k] for k in ("gamma1", "gamma2")}
    masses = {
        "EPL": {k: v for k, v in mass.items() if k not in shear},
        "SHEAR": shear | {"ra_0": mass["center_x"], "dec_0": mass["center_y"]},
        "SIS": population.satellite,
    }
    neighbours = []
    for light in population.neighbours:
        # Sampled once in each pixel, so none may be much smaller than one.
        radius = np.maximum(light["R_sersic"], 0.7 * pixel)
        flux = light["flux"] * 3.5 * np.hypot(0.5 * fwhm, 0.7 * radius) / pixel
        index = np.minimum(light["n_sersic"], radius / pixel)
        flux = flux * 10 ** (-light["colour"] * (bands > 1) / 2)
        neighbours.append(light | {"R_sersic": radius, "n_sersic": index, "flux": flux})

    def draw(
        lights: Sequence[Columns], lens: dict[str, Columns], sampling: int | None
    ) -> np.ndarray:
        values: dict[str, np.ndarray] = {"exposure_time": np.ones((len(rows), 1))}

        def profile(name: str, columns: Columns) -> Profile:
            prefix = str(len(values))
            for key, column in columns.items():
                column = column / pixel if key in _LENGTHS else column
                values[f"{prefix}-{key}"] = column[rows].reshape(len(rows), -1)
            return Profile(name, prefix, tuple(columns))

        drawn = []
        for light in lights:
            magnitude = 22.5 - 2.5 * np.log10(light["flux"] + 1e-20)[:, None]
            magnitude = magnitude - 2.5 * light["colour"][:, None] * BAND_PLACES[:bands]
            shape = {key: light[key] for key in _SHAPE}
            drawn.append(profile("SERSIC_ELLIPSE", shape | {"magnitude": magnitude}))
        deflectors = tuple(profile(name, columns) for name, columns in lens.items())
        camera = Camera(int(side), 1.0, tuple(BANDS[:bands]), "NONE", sampling)
        return render(Scene(deflectors, (), tuple(drawn)), camera, values).numpy()

    return (
        draw(population.galaxy, {}, None),
        draw(neighbours, {}, 1),
        draw(population.source, masses, None),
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
    """Give the layers their texture, brightness, PSF, noise and mask."""
    survey = {key: column[row].item() for key, column in population.survey.items()}
    pixel, side, shots = survey["pixel"], galaxy.shape[-1], np.float32(1 / survey["depth"])
    theta = true_parameters(population, row, float(arcs[0].sum()))
    spheroid, _, outer = ({k: v[row].item() for k, v in part.items()} for part in population.galaxy)
    centre = complex(spheroid["center_x"], spheroid["center_y"])
    z = flaws.offsets(side) - centre / pixel
    shaped, part = (outer, "disc") if outer["disc"] else (spheroid, "envelope")
    shape = complex(shaped["e1"], shaped["e2"])
    factor, dust = _texture(z / (shaped["R_sersic"] / pixel), shape, part, dice)
    aperture = np.abs(z) < 1 / pixel
    brightest = galaxy[min(len(galaxy) - 1, 1)][aperture].sum()
    galaxy = galaxy * factor * float(survey["galaxy_snr"] * aperture.sum() ** 0.5 / brightest)
    blobs = [
        (
            (complex(light["center_x"][row], light["center_y"][row]) - centre) / pixel,
            (2 * light["R_sersic"][row] + survey["fwhm"] + 0.1) / pixel,
        )
        for light in population.neighbours
        if light["flux"][row] > 8
    ]
    shares = {name: dice(f"masks.{name}_share") for name in flaws.MASKS}
    bad = flaws.draw_mask(z, theta[0] / pixel, shares, dice.rng, blobs)
    known = ("psf.known_share", "noise.known_share", "noise.shot_noise_mapped_share")
    knows_psf, knows_noise, maps_shots = (dice.chance(dice(name)) for name in known)
    frames, sharp, one = [], survey["fwhm"] < SHARP, np.float32(1)
    for band, name in enumerate(BANDS[: len(galaxy)]):
        fwhm = survey["fwhm"] / pixel * (dice("psf.redder_fwhm") if band else 1)
        shape, beta = dice.scatter(dice("psf.ellipticity_scatter")), survey["moffat_beta"]
        radius = int(min(3 * fwhm + 4, 16))
        dimmed = np.exp(-dust * float(1 - 0.4 * BAND_PLACES[band])).astype(np.float32)
        light, lensed = layers = np.stack([galaxy[band], arcs[band]]).astype("f4") * dimmed
        light += neighbours[band]
        blur(layers[None], torch.from_numpy(moffat(fwhm, beta, radius, shape)))
        if band == 0:
            signal = np.linalg.norm(lensed / noise_level(light, one, shots))
            brightness = survey["arc_snr"] / (float(signal) + 1e-20)
            first_arcs = brightness * lensed
        light += brightness * lensed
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
        psf = moffat(
            fwhm * dice("psf.sharp_fwhm_error" if sharp else "psf.fwhm_error"),
            beta * dice("psf.beta_error"),
            int(radius * dice("psf.kept_radius")),
            shape + dice.scatter(dice("psf.ellipticity_error_scatter")),
        )
        frames.append(Band(image, noise, psf if knows_psf else None, pixel, name=name, mask=bad))
    where, is_lens = np.array([centre.real, centre.imag]), survey["arc_snr"] > 0
    return SimulatedLens(
        frames, theta, first_arcs, where, survey["fwhm"], is_lens, survey["quasar"]
    )


def _texture(z: np.ndarray, shape: complex, part: str, dice: Dice) -> tuple[np.ndarray, Any]:
    """A factor on a galaxy's light, and its dust's optical depth, at offsets z in its radii.

    The factor has boxy or lopsided isophotes, and at times spiral arms, a bar or a ring.
    """
    rng, q = dice.rng, (1 - abs(shape)) / (1 + abs(shape))
    z = z * np.complex64(np.exp(-0.5j * np.angle(shape)))
    x, y = z.real * q**0.5, z.imag / q**0.5
    r, angle = np.sqrt(x * x + y * y) + 1e-3, np.arctan2(y, x)
    log_r, rising = np.log(r), r / (r + 0.3)
    boxy, lopsided = dice("galaxy.boxiness"), dice("galaxy.lopsidedness")
    wound = angle * int(rng.choice([1, 2, 3])) + rng.normal(0, 1.5) * log_r + rng.uniform(0, 7)
    factor = 1 + rising * (boxy * np.cos(4 * angle) + lopsided * np.cos(wound))
    if dice.chance(dice(f"{part}.arms_share")):
        arms = np.cos(2 * angle + rng.normal(0, 4) * log_r + rng.uniform(0, 7))
        factor *= 1 + dice("galaxy.arm_contrast") * rising**2 * arms
    if dice.chance(dice(f"{part}.ring_share")):
        ring = (log_r - rng.normal(-0.2, 0.5)) / rng.uniform(0.15, 0.4)
        factor *= 1 + dice(f"{part}.ring_contrast") * np.exp(-0.5 * (ring**2).clip(0, 60))
    if not dice.chance(dice(f"{part}.dust_share")):
        return factor, 0.0
    across = z.imag - rng.normal(0, 0.15) - rng.normal(0, 0.15) * x**2
    along = (x - rng.normal(0, 0.3)) / rng.uniform(0.2, 1.2)
    lane = ((across / rng.uniform(0.04, 0.18)) ** 2 + along**2).clip(0, 60)
    return factor, dice("galaxy.dust_depth") * np.exp(-0.5 * lane)
