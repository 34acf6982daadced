"""Cutouts of the training population, as users would hand them in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from sbilens.images.fitting.scene import MASS
from sbilens.images.lenses.frames import moffat
from sbilens.images.lenses.simulation.population import Columns, Population, draw_population
from sbilens.observations.exposures.band import Band
from sbilens.simulators.images import flaws
from sbilens.simulators.images.render import render
from sbilens.simulators.images.scene import Camera, Profile, Scene

Layers = tuple[np.ndarray, np.ndarray, np.ndarray]

BAND_PLACES = np.array([0.0, 1.0, 0.5])  # from blue to red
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
    count: int, rng: np.random.Generator, *, native: bool = False
) -> Iterator[SimulatedLens]:
    """Independent cutouts, grouped by size.

    The network needs only binned pixels and two bands. With `native`, which is slower, cutouts
    from space come on pixels of half that size, and there may be three bands.
    """
    population = draw_population(count, rng, most_bands=3 if native else 2)
    survey = population.survey
    if native:
        finer = np.where((survey["fwhm"] < 0.15) & (rng.random(count) < 0.75), 2, 1)
        survey |= {"pixel": survey["pixel"] / finer, "depth": survey["depth"] / finer}
    return observe_population(population, rng)


def observe_population(
    population: Population, rng: np.random.Generator, *, draw: Callable[..., Layers] | None = None
) -> Iterator[SimulatedLens]:
    """Its cutouts, grouped by size. `draw` may stand in for `draw_layers`."""
    survey = population.survey
    sides = SIDE_STEP * np.ceil(2 * survey["half_width"] / survey["pixel"] / SIDE_STEP).clip(3)
    for side, bands in np.unique(np.stack([sides, survey["bands"]], axis=1).astype(int), axis=0):
        rows = np.flatnonzero((sides == side) & (survey["bands"] == bands))
        for part in np.array_split(rows, 1 + len(rows) * side**2 // 1_000_000):
            layers = (draw or draw_layers)(population, part, side, bands)
            for row, *own in zip(part, *layers, strict=True):
                yield _observe(population, row, *own, rng=rng)


def draw_layers(population: Population, rows: np.ndarray, side: int, bands: int) -> Layers:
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
        camera = Camera(int(side), 1.0, tuple("bri"[:bands]), "NONE", sampling)
        return render(Scene(deflectors, (), tuple(drawn)), camera, values).numpy()

    return (
        draw(population.galaxy, {}, None),
        draw(neighbours, {}, 1),
        draw(population.source, masses, None),
    )


def blurred(images: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Square images (..., y, x) seen through a PSF, with the edge pixels repeated beyond them."""
    side, radius = images.shape[-1], len(kernel) // 2
    length = fft.next_fast_len(side + 2 * radius, real=True)
    nearest = (np.arange(length) - radius).clip(0, side - 1)
    spectrum = fft.rfft2(images.take(nearest, -1).take(nearest, -2))
    keep = slice(2 * radius, 2 * radius + side)
    return fft.irfft2(spectrum * fft.rfft2(kernel, (length, length)), (length, length))[
        ..., keep, keep
    ]


def true_parameters(population: Population, row: int, lensed_flux: float) -> np.ndarray:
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
    population: Population,
    row: int,
    galaxy: np.ndarray,
    neighbours: np.ndarray,
    arcs: np.ndarray,
    *,
    rng: np.random.Generator,
) -> SimulatedLens:
    """Give the layers their texture, brightness, PSF, noise and mask."""
    survey = {key: column[row].item() for key, column in population.survey.items()}
    pixel, side = survey["pixel"], galaxy.shape[-1]
    theta = true_parameters(population, row, float(arcs[0].sum()))
    spheroid, _, outer = ({k: v[row].item() for k, v in part.items()} for part in population.galaxy)
    centre = complex(spheroid["center_x"], spheroid["center_y"])
    steps = np.arange(side, dtype=np.float32) - (side - 1) / 2
    z = steps + 1j * steps[:, None] - centre / pixel
    shaped = outer if outer["disc"] else spheroid
    factor, dust = flaws.galaxy_texture(
        z, complex(shaped["e1"], shaped["e2"]), shaped["R_sersic"] / pixel, rng, disc=outer["disc"]
    )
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
    bad = flaws.draw_mask(z, theta[0] / pixel, blobs, rng)
    knows_psf, knows_noise, maps_shots = rng.random(3) < [0.85, 0.85, 0.8]
    frames, brightness, first_arcs = [], 0.0, arcs[0]
    for band in range(len(galaxy)):
        fwhm = survey["fwhm"] / pixel * (1 if band == 0 else rng.uniform(0.72, 1.2))
        shape, beta = complex(*rng.normal(0, 0.025, 2)), survey["moffat_beta"]
        radius = int(min(3 * fwhm + 4, 16))
        dimmed = np.exp(-dust * float(1 - 0.4 * BAND_PLACES[band])).astype(np.float32)
        layers = np.stack([galaxy[band] * dimmed + neighbours[band], arcs[band] * dimmed])
        light, lensed = blurred(layers, moffat(fwhm, beta, radius, shape))
        if band == 0:
            power = (lensed**2 / (1 + light.clip(0) / survey["depth"])).sum()
            brightness = survey["arc_snr"] / (float(power) ** 0.5 + 1e-20)
            first_arcs = brightness * lensed
        light = light + brightness * lensed
        sigma = np.sqrt(1 + light.clip(0) / survey["depth"])
        image = light + sigma * flaws.pixel_noise(light.shape, rng)
        # Users' maps are made from the noisy image, and their PSFs are a little wrong.
        noise = np.sqrt(1 + maps_shots * image.clip(0) / survey["depth"])
        if survey["fwhm"] < 0.3 and rng.random() < 0.12:
            flaws.add_cosmic_rays(image, rng)
        image += rng.normal(0, 0.2) + (rng.random() < 0.15) * rng.uniform(0, 100)
        psf = moffat(
            fwhm * np.exp(rng.normal(0, 0.1 if survey["fwhm"] < 0.3 else 0.04)),
            beta * np.exp(rng.normal(0, 0.1)),
            int(radius * rng.uniform(0.6, 1.05)),
            shape + complex(*rng.normal(0, 0.012, 2)),
        )
        frames.append(
            Band(
                image,
                noise if knows_noise else None,
                psf if knows_psf else None,
                pixel,
                name="gir"[band],
                mask=bad,
            )
        )
    where = np.array([centre.real, centre.imag])
    return SimulatedLens(
        frames, theta, first_arcs, where, survey["fwhm"], survey["arc_snr"] > 0, survey["quasar"]
    )
