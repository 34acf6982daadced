"""Lenses and their imaging, drawn from a recipe's priors. Angles are in arcseconds."""

from dataclasses import dataclass

import numpy as np

from sbilens.images.lenses.simulation.priors import BUILT_IN, Dice, Priors

Columns = dict[str, np.ndarray]

NEIGHBOURS = CLUMPS = 4


@dataclass(frozen=True)
class DrawnLenses:
    """N systems; every array is (N,).

    Each light has a `flux` in the bluest band, and a `colour`: log10 of its flux in the reddest
    band over that. The galaxy's and the source's fluxes are relative; a neighbour's is its S/N.
    """

    priors: Priors
    survey: Columns
    mass: Columns
    satellite: Columns
    galaxy: list[Columns]
    neighbours: list[Columns]
    source: list[Columns]


def draw_population(
    count: int, rng: np.random.Generator, priors: Priors | None = None, *, most_bands: int = 2
) -> DrawnLenses:
    """Independent systems, by default of the built-in model's population."""
    dice = Dice(priors or BUILT_IN["population"], count, rng)
    theta_e, far = dice("mass.theta_E"), dice.turned(dice("galaxy.off_centre_distance"))
    near = dice.scatter(dice("galaxy.centre_scatter"))
    centre = dice.either("galaxy.off_centre_share", far, near)
    survey = _survey(dice, theta_e, np.abs(centre), most_bands)
    galaxy, shape = _galaxy(dice, centre)
    mass, crowding = _mass(dice, theta_e, centre, shape), dice("neighbours.share")
    first, *_ = neighbours = [_neighbour(dice, centre, crowding) for _ in range(NEIGHBOURS)]
    weighs = (first["flux"] > dice("satellite.least_snr")) & dice.chance(dice("satellite.share"))
    satellite = {key: first[key] for key in ("center_x", "center_y")}
    satellite["theta_E"] = theta_e * dice("satellite.relative_radius") * np.where(weighs, 1, 1e-6)
    source = _source(dice, mass, survey)
    return DrawnLenses(dice.priors, survey, mass, satellite, galaxy, neighbours, source)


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
    arc_snr = dice.log_uniform(dice("source.least_snr"), by_site("greatest_arc_snr"))
    arc_snr *= np.maximum(galaxy_snr / dice("source.snr_pivot"), 1) ** dice("source.snr_power")
    arc_snr *= dice("source.snr_factor") * np.where(quasar, dice("quasar.snr_factor"), 1)
    several = dice.chance(by_site("several_bands_share"))
    return {
        "pixel": pixel,
        "fwhm": np.maximum(fwhm, pixel),
        "moffat_beta": by_site("moffat_beta"),
        "half_width": half_width.clip(narrowest, widest),
        "depth": by_site("depth"),
        "galaxy_snr": galaxy_snr,
        "arc_snr": arc_snr * (quasar | ~dice.chance(dice("source.absent_share"))),
        "quasar": quasar,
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


def _galaxy(dice: Dice, centre: np.ndarray) -> tuple[list[Columns], np.ndarray]:
    """A spheroid, a core and an envelope or disc, and their overall ellipticity."""
    disc, shape = dice.chance(dice("disc.share")), dice.ellipticity("galaxy.axis_ratio")
    q = dice("disc.axis_ratio")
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
        radius * np.where(disc, dice("disc.radius"), dice("envelope.radius")),
        dice("galaxy.outer_index"),
        flux=np.where(disc, dice("disc.flux"), dice("envelope.flux")),
        disc=disc,
    )
    for light in (lights := [spheroid, core, outskirts]):
        light["colour"] = colour + dice("galaxy.part_colour")
    outskirts["colour"] -= disc * dice("disc.bluer_colour")
    return lights, np.where(disc, (shape + outer) / 2, shape)


def _mass(dice: Dice, theta_e: np.ndarray, centre: np.ndarray, light: np.ndarray) -> Columns:
    shape = light * dice("mass.ellipticity") + dice.scatter(dice("mass.ellipticity_scatter"))
    shape = _capped(shape, dice("mass.largest_ellipticity"))
    centre = centre + dice.scatter(dice("mass.centre_scatter"))
    shear = _capped(dice.scatter(dice("mass.shear_scatter")), dice("mass.largest_shear"))
    power_law = {"theta_E": theta_e, "gamma": dice("mass.slope")} | _placed(centre, shape)
    return power_law | {"gamma1": shear.real, "gamma2": shear.imag}


def _neighbour(dice: Dice, centre: np.ndarray, crowding: np.ndarray) -> Columns:
    return _light(
        centre + dice.turned(dice("neighbours.distance")),
        dice.ellipticity("neighbours.axis_ratio"),
        dice("neighbours.radius"),
        dice("neighbours.index"),
        flux=dice.chance(crowding) * dice("neighbours.snr"),
        colour=dice("neighbours.colour"),
    )


def _source(dice: Dice, mass: Columns, survey: Columns) -> list[Columns]:
    """A galaxy and its clumps. The last may lie far out, and the first may be a quasar."""
    place = mass["center_x"] + 1j * mass["center_y"]
    place = place + dice.turned(mass["theta_E"] * dice("source.distance"))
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
    nucleus = _light(place, 0j * ones, 0.003 * ones, 0.5 * ones, flux=dice("quasar.flux"))
    lights[1] |= {k: np.where(survey["quasar"], v, lights[1][k]) for k, v in nucleus.items()}
    return lights
