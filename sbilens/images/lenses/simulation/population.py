"""Lenses and their imaging, drawn from a recipe's priors. Angles are in arcseconds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbilens.images.lenses.simulation.deflectors import (
    ORDERS,
    Columns,
    deflectors,
    equivalent_slope,
)
from sbilens.images.lenses.simulation.priors import BUILT_IN, Dice, Priors
from sbilens.images.lenses.simulation.truths import enclosed
from sbilens.simulators.lensing.mass import Mass

NEIGHBOURS = CLUMPS = 4
APERTURE = 1.0  # in which a galaxy's signal-to-noise is given


@dataclass(frozen=True)
class DrawnLenses:
    """N systems; every array is (N,).

    Each light has a `flux` in the bluest band, and a `colour`: log10 of its flux in the reddest
    band over that. Fluxes are in units of a pixel's noise, but the source's are relative.
    """

    priors: Priors
    survey: Columns
    mass: Columns
    galaxy: list[Columns]
    neighbours: list[Columns]
    source: list[Columns]
    quasar: Columns

    @cached_property
    def deflectors(self) -> Mass:
        return deflectors(self.mass, self.neighbours)


def draw_population(
    count: int, rng: np.random.Generator, priors: Priors | None = None, *, most_bands: int = 2
) -> DrawnLenses:
    """Independent systems, by default of the built-in model's population."""
    dice = Dice(priors or BUILT_IN["population"], count, rng)
    theta_e, far = dice("mass.theta_E"), dice.turned(dice("galaxy.off_centre_distance"))
    near = dice.scatter(dice("galaxy.centre_scatter"))
    centre = dice.either("galaxy.off_centre_share", far, near)
    survey = _survey(dice, theta_e, np.abs(centre), most_bands)
    galaxy, shape = _galaxy(dice, centre, survey)
    mass, crowding = _mass(dice, theta_e, centre, shape, galaxy[0]), dice("neighbours.share")
    neighbours = [_neighbour(dice, centre, crowding, survey) for _ in range(NEIGHBOURS)]
    _weigh(dice, neighbours, galaxy, theta_e, survey)
    source = _source(dice, mass, survey)
    place = source[0]["center_x"] + 1j * source[0]["center_y"]
    place += dice.either("quasar.supernova_share", dice.scatter(0.6 * source[0]["R_sersic"]), 0)
    quasar = {"center_x": place.real, "center_y": place.imag, "colour": dice("quasar.colour")}
    return DrawnLenses(dice.priors, survey, mass, galaxy, neighbours, source, quasar)


def _survey(dice: Dice, theta_e: np.ndarray, offset: np.ndarray, most_bands: int) -> Columns:
    place = dice.uniform(0, 1)
    space, ground = place < dice("space.share"), place > 1 - dice("ground.share")

    def by_site(name: str) -> np.ndarray:
        return np.where(ground, dice(f"ground.{name}"), dice(f"space.{name}"))

    fwhm, pixel = (
        np.select([space, ground], [dice(f"space.{n}"), dice(f"ground.{n}")], dice(f"between.{n}"))
        for n in ("fwhm", "pixel")
    )
    narrowest, widest = dice("field.narrowest"), dice("field.widest")
    tight = theta_e * dice("field.tight") + offset + 0.6 * fwhm + 0.2
    roomy = dice.either("field.widest_share", widest, tight + dice.uniform(0, 1) * (widest - tight))
    arbitrary = dice.uniform(narrowest, widest)
    suited = dice.either("field.roomy_share", roomy, tight)
    half_width = dice.either("field.arbitrary_share", arbitrary, suited)
    galaxy_snr, quasar = by_site("galaxy_snr"), dice.chance(dice("quasar.share"))
    spiral = dice.chance(dice("spiral.share")) & ~quasar
    absent = np.select(
        [quasar, spiral],
        [dice("quasar.no_host_share"), dice("spiral.absent_share")],
        dice("source.absent_share"),
    )
    arc_snr = dice.log_uniform(dice("source.least_snr"), by_site("greatest_arc_snr"))
    arc_snr *= np.maximum(galaxy_snr / dice("source.snr_pivot"), 1) ** dice("source.snr_power")
    arc_snr *= np.where(quasar, dice("quasar.snr_factor"), dice("source.snr_factor"))
    several = dice.chance(by_site("several_bands_share"))
    return {
        "pixel": pixel,
        "fwhm": np.maximum(fwhm, pixel),
        "moffat_beta": by_site("moffat_beta"),
        "half_width": half_width.clip(narrowest, widest),
        "depth": by_site("depth"),
        "galaxy_snr": np.where(
            quasar, dice.either("quasar.no_galaxy_share", 3, galaxy_snr), galaxy_snr
        ),
        "arc_snr": arc_snr * ~dice.chance(absent),
        "point_snr": quasar * dice("quasar.image_snr"),
        "spiral": spiral,
        "bands": np.where(several, dice.rng.integers(2, most_bands + 1, dice.count), 1),
    }


def _light(
    place: np.ndarray, shape: np.ndarray, radius: np.ndarray, index: np.ndarray, **rest: np.ndarray
) -> Columns:
    return _placed(place, _capped(shape, 0.75)) | {"R_sersic": radius, "n_sersic": index} | rest


def _placed(place: np.ndarray, shape: np.ndarray) -> Columns:
    return {"center_x": place.real, "center_y": place.imag, "e1": shape.real, "e2": shape.imag}


def _capped(vector: np.ndarray, longest: float | np.ndarray) -> np.ndarray:
    """Shortened smoothly, so that no values pile up at the limit."""
    return vector / (1 + (np.abs(vector) / longest) ** 8) ** (1 / 8)


def _galaxy(dice: Dice, centre: np.ndarray, survey: Columns) -> tuple[list[Columns], np.ndarray]:
    """A spheroid, a core and an envelope or disc, and their overall ellipticity."""
    spiral, shape = survey["spiral"], dice.ellipticity("galaxy.axis_ratio")
    disc = spiral | dice.chance(dice("disc.share"))
    q = np.where(spiral, dice("spiral.axis_ratio"), dice("disc.axis_ratio"))
    flat = np.exp(1j * np.angle(shape)) * (1 - q) / (1 + q)
    outer = np.where(disc, flat, shape * dice("envelope.ellipticity"))
    outer += dice.scatter(dice("galaxy.outer_ellipticity_scatter"))
    radius = dice("galaxy.radius") * np.where(disc, dice("disc.bulge_radius"), 1)
    colour = dice("galaxy.colour")
    spheroid = _light(centre, shape, radius, dice("galaxy.index"), flux=np.ones(len(centre)))
    inner = shape * dice("core.ellipticity") + dice.scatter(dice("core.ellipticity_scatter"))
    size = radius * dice("core.radius")
    core = _light(centre, inner, size, dice("core.index"), flux=dice("core.flux"))
    outskirts = _light(
        centre + dice.scatter(dice("galaxy.outer_centre_scatter") * radius),
        outer,
        np.select(
            [spiral, disc],
            [dice("spiral.radius"), radius * dice("disc.radius")],
            radius * dice("envelope.radius"),
        ),
        dice("galaxy.outer_index"),
        flux=np.select(
            [spiral, disc], [dice("spiral.flux"), dice("disc.flux")], dice("envelope.flux")
        ),
        disc=disc,
    )
    for light in (lights := [spheroid, core, outskirts]):
        light["colour"] = colour + dice("galaxy.part_colour")
    outskirts["colour"] -= disc * dice("disc.bluer_colour")
    inner = sum(_reddest(light, survey) * enclosed(light, APERTURE) for light in lights)
    for light in lights:
        light["flux"] = (
            light["flux"] * survey["galaxy_snr"] * np.pi**0.5 * APERTURE / survey["pixel"] / inner
        )
    return lights, np.where(disc, (shape + outer) / 2, shape)


def _reddest(light: Columns, survey: Columns) -> np.ndarray:
    return light["flux"] * 10 ** (light["colour"] * (survey["bands"] > 1))


def _mass(
    dice: Dice, theta_e: np.ndarray, centre: np.ndarray, light: np.ndarray, spheroid: Columns
) -> Columns:
    shape = light * dice("mass.ellipticity") + dice.scatter(dice("mass.ellipticity_scatter"))
    shape = _capped(shape, dice("mass.largest_ellipticity"))
    centre = centre + dice.scatter(dice("mass.centre_scatter"))
    shear = _capped(dice.scatter(dice("mass.shear_scatter")), dice("mass.largest_shear"))
    mass = {"theta_E": theta_e, "gamma1": shear.real, "gamma2": shear.imag} | _placed(centre, shape)
    for order in ORDERS:
        wave = theta_e * dice.scatter(dice(f"multipoles.order_{order}_scatter"))
        mass |= {f"a_{order}": np.abs(wave), f"phi_{order}": np.angle(wave) / order}
    mass |= {"dark_share": dice("halo.dark_share"), "halo_slope": dice("halo.slope")}
    mass["stars_radius"] = spheroid["R_sersic"]
    # Only where they lens like a slope that was drawn, so that the slope's prior is as it is given.
    slope, equivalent = dice("mass.slope"), equivalent_slope(mass)
    mass["starry"] = np.abs(equivalent - slope) < dice("halo.slope_gap")
    return mass | {"gamma": np.where(mass["starry"], equivalent, slope)}


def _neighbour(dice: Dice, centre: np.ndarray, crowding: np.ndarray, survey: Columns) -> Columns:
    radius, colour = (
        np.maximum(dice("neighbours.radius"), 0.7 * survey["pixel"]),
        dice("neighbours.colour"),
    )
    width = 3.5 * np.hypot(0.5 * survey["fwhm"], 0.7 * radius) / survey["pixel"]
    flux = dice.chance(crowding) * dice("neighbours.snr") * width
    return _light(
        centre + dice.turned(dice("neighbours.distance")),
        dice.ellipticity("neighbours.axis_ratio"),
        radius,
        dice("neighbours.index"),
        flux=flux * 10 ** (-colour * (survey["bands"] > 1) / 2),
        colour=colour,
        theta_E=dice("neighbours.mass"),
    )


def _weigh(
    dice: Dice,
    neighbours: list[Columns],
    galaxy: list[Columns],
    theta_e: np.ndarray,
    survey: Columns,
) -> None:
    """Make some first neighbours satellites, and give the near ones mass by their light."""
    spheroid, ratio = galaxy[0], dice("satellite.flux")
    centre = spheroid["center_x"] + 1j * spheroid["center_y"]
    satellite = _light(
        centre + dice.turned(theta_e * dice("satellite.distance")),
        dice.ellipticity("satellite.axis_ratio"),
        np.maximum(
            spheroid["R_sersic"] * ratio**0.5 * dice("satellite.radius"), 0.7 * survey["pixel"]
        ),
        dice("satellite.index"),
        flux=ratio * sum(light["flux"] for light in galaxy),
        colour=spheroid["colour"] + dice("galaxy.part_colour"),
        theta_E=dice("satellite.mass"),
    )
    chosen = dice.chance(
        np.where(survey["spiral"], dice("spiral.merger_share"), dice("satellite.share"))
    )
    neighbours[0] |= {k: np.where(chosen, v, neighbours[0][k]) for k, v in satellite.items()}
    total = sum(_reddest(light, survey) for light in galaxy)
    for light in neighbours:
        ratio = _reddest(light, survey) / total
        distance = np.abs(light["center_x"] + 1j * light["center_y"] - centre)
        weighs = (distance < dice("neighbours.weighed_within") * theta_e) & (ratio < 1)
        light["theta_E"] = weighs * theta_e * np.minimum(light["theta_E"] * ratio**0.5, 0.7)


def _source(dice: Dice, mass: Columns, survey: Columns) -> list[Columns]:
    """A galaxy and its clumps, of which the last may lie far out."""
    place = mass["center_x"] + 1j * mass["center_y"]
    distance = np.where(survey["point_snr"], dice("quasar.distance"), dice("source.distance"))
    place = place + dice.turned(mass["theta_E"] * distance)
    radius, colour = dice("source.radius"), dice("source.colour")
    shape, ones = dice.ellipticity("source.axis_ratio"), np.ones(len(place))
    lights = [_light(place, shape, radius, dice("source.index"), flux=ones, colour=colour)]
    clumpiness = dice("clumps.share")
    for number in range(1, CLUMPS + 1):
        step = dice.scatter(radius * dice("clumps.scatter") + 0.02)
        step = step + shape * step.conj()
        if number == CLUMPS:
            step = dice.either("clumps.far_share", dice.scatter(dice("clumps.far_scatter")), step)
        clump = _light(
            place + step,
            dice.ellipticity("clumps.axis_ratio"),
            (radius * dice("clumps.radius")).clip(0.025),
            dice("clumps.index"),
            flux=dice.chance(clumpiness) * dice("clumps.flux"),
            colour=colour + dice("clumps.colour"),
        )
        lights.append(clump)
    return lights
