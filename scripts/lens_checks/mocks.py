"""Write lenses and lensed quasars that lenstronomy makes, and that no model was trained on.

PYTHONPATH=scripts python -m lens_checks.mocks FOLDER CASE... -n 20 --seeds design

Each case gives FOLDER/CASE/ for `infer lens`, and CASE_truths.csv. Quasars also get
CASE_lenses.csv and CASE_delays.csv. SBILENS_REFERENCE_DATA must name the public reference data.
"""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from astropy.cosmology import FlatLambdaCDM
from astropy.io import fits
from lenstronomy.Cosmo.lens_cosmo import LensCosmo

from lens_checks import lights, telescopes
from lens_checks.masses import Mass, Profiles, at, multipoles, shaped, stars_and_halo
from lens_checks.telescopes import ZERO_POINT, Telescope, scattered
from sbilens.runtime.seeds import derive_seed

H0 = 70.0
COSMOLOGY = FlatLambdaCDM(H0, 0.3)
QUADS, ASTROMETRY, MICROLENSING = 0.7, 0.003, 0.35  # a share, arcsec and magnitudes
Range = tuple[float, float]


@dataclass(frozen=True)
class Case:
    """A population of lenses. Each draws one of the `telescopes` and one of the `sources`.

    Attributes:
        slope: The mean and scatter of the power laws' slopes.
        halo: The range of the dark share of the mass within θ_E, for stars in an NFW halo.
        satellites: The share of lenses with one, and `multipoles` of those with them.
        arc_snr: Of a galaxy's arcs. A quasar's host has a magnitude instead.
        galaxy: The ranges of the deflector's magnitude, effective radius and Sérsic index.
    """

    name: str
    telescopes: tuple[Telescope, ...] = (telescopes.ACS,)
    sources: tuple[str, ...] = ("smooth",)
    slope: Range = (2.0, 0.16)
    halo: Range | None = None
    satellites: float = 0
    multipoles: float = 0
    arc_snr: Range = (120, 250)
    galaxy: tuple[Range, Range, Range] = ((17.2, 18.2), (1.2, 2.2), (3, 5))
    psf_given: bool = True
    quasar: bool = False

    def with_mean_slope(self, mean: float | None) -> "Case":
        if mean is None or self.halo:
            return self
        return replace(self, name=f"{self.name}_{100 * mean:.0f}", slope=(mean, self.slope[1]))


_QUASARS = Case(
    "quasars",
    telescopes.HUBBLE,
    ("clumpy", "real"),
    slope=(2.03, 0.16),
    satellites=0.2,
    multipoles=0.4,
    galaxy=((17.2, 18.9), (0.6, 1.2), (2, 4)),  # the challenge's
    quasar=True,
)
GALAXIES = (
    Case("base"),
    Case("satellite", satellites=1),
    Case("multipoles", multipoles=1),
    Case("halo", halo=(0.3, 0.5)),
    Case("real_sources", sources=("real",)),
    Case("no_psf", telescopes.OF_MANY_WIDTHS, arc_snr=(120, 400), psf_given=False),
)
QUASARS = (
    _QUASARS,
    replace(_QUASARS, name="quasars_ground", telescopes=(telescopes.GROUND,)),
    replace(
        _QUASARS, name="quasars_halo", halo=(0.3, 0.6), galaxy=((17.2, 18.9), (0.6, 2.2), (2, 4))
    ),
)
OTHERS = (
    Case("steep", slope=(2.3, 0)),
    Case("shallow", slope=(1.75, 0)),
    Case("scattered", slope=(2.0, 0.145)),
    Case("euclid_lumpy", (telescopes.EUCLID,), ("clumpy",), multipoles=1, arc_snr=(50, 200)),
    Case("any_halo", halo=(0.15, 0.75)),
)
CASES = {case.name: case for case in (*GALAXIES, *QUASARS, *OTHERS)}


@dataclass(frozen=True)
class Mock:
    """`planes` are what an observer has, by the name of their file. `psf` is the true one."""

    telescope: Telescope
    mass: Mass
    galaxy: Profiles
    source: Profiles
    psf: np.ndarray
    clean: np.ndarray
    planes: dict[str, np.ndarray]
    truth: dict[str, Any]
    delays: list[dict[str, Any]]

    def write(self, folder: Path) -> Path:
        (own := folder / self.truth["name"]).mkdir(parents=True, exist_ok=True)
        header = fits.Header({"PIXSCALE": self.telescope.pixel, "MAGZERO": ZERO_POINT})
        for name, plane in self.planes.items():
            fits.writeto(own / f"{name}.fits", plane.astype("f4"), header, overwrite=True)
        return own


def make(case: Case, seeds: str, row: int) -> Mock:
    rng = np.random.default_rng(derive_seed(seeds, case.name, row))
    telescope = case.telescopes[rng.integers(len(case.telescopes))]
    kind, rays = str(rng.choice(case.sources)), telescope.rays
    psf, given = telescope.psfs(telescope.pixel, rng)
    mass, galaxy, truth = deflector(case, telescope.dimming[0], rng)
    light, delays = lights.brightness(galaxy, rays), []
    if case.quasar:
        place, images, magnifications, known = _quasar(mass, rng)
        source = lights.source(kind, place, rng.uniform(0.15, 0.45), rng.uniform(1, 3), rng)
    else:
        place = mass.centre + rng.uniform(0.05, 0.3) * np.exp(2j * np.pi * rng.random())
        radius = rng.uniform(0.1, 0.3) if kind == "real" else rng.uniform(0.08, 0.2)
        source = lights.source(kind, place, radius, rng.uniform(0.8, 1.8), rng)
    flux, radius = lights.flux_and_radius(source, place)
    arcs = telescope.see(lights.brightness(source, mass.trace(rays)), psf)
    if case.quasar:
        host = rng.uniform(20.2, 22.4)  # the challenge's range
        gain = lights.flux_of(host + telescope.dimming[1]) / flux
        fluxes = lights.flux_of(host + telescope.dimming[2] + rng.uniform(-0.75, 0.4))
        fluxes *= magnifications * 10 ** rng.normal(0, 0.4 * MICROLENSING, len(images))
        light += telescope.points(images, fluxes)
        truth |= known | {f"image{k + 1}_flux": fluxes[k] for k in range(known["images"])}
        delays = measured_delays(known, rng)
    unlensed = telescope.see(light, psf)
    snr = np.linalg.norm(arcs / telescope.noise(unlensed))
    gain = gain if case.quasar else rng.uniform(*case.arc_snr) / snr
    clean = unlensed + gain * arcs
    planes = {"noise": telescope.noise(clean)} | ({"psf": given} if case.psf_given else {})
    planes["image"] = rng.normal(clean, planes["noise"])
    named = {"name": f"{case.name}_{row:04}"}
    truth = named | truth | {
        "source_magnitude": ZERO_POINT - 2.5 * np.log10(gain * flux),
        "source_radius": radius,
        "source": kind,
        "arc_snr": gain * np.linalg.norm(arcs / planes["noise"]),
        "pixel": telescope.pixel,
    }  # fmt: skip
    delays = [named | own for own in delays]
    source = lights.scaled(source, gain)
    return Mock(telescope, mass, galaxy, source, psf, clean, planes, truth, delays)


def deflector(
    case: Case, dimming: float, rng: np.random.Generator
) -> tuple[Mass, Profiles, dict[str, Any]]:
    """The mass, the light and their truths."""
    magnitude, radius, index = (rng.uniform(*own) for own in case.galaxy)
    theta_e, centre = rng.uniform(1, 1.5), scattered(0.04, rng)
    light_angle, light_ratio = rng.uniform(0, np.pi), rng.uniform(0.6, 0.9)
    flux = lights.flux_of(magnitude + dimming)
    galaxy = lights.sersic(flux, centre, radius, index, light_angle, light_ratio)
    angle, ratio = rng.normal(light_angle, 0.14), np.clip(rng.normal(light_ratio, 0.06), 0.5, 0.97)
    form, shear = at(centre) | shaped(angle, ratio), scattered(0.035, rng)
    if case.halo:
        parts = stars_and_halo(theta_e, radius, rng.uniform(*case.halo), rng.uniform(6, 14), form)
        truth = Mass(parts).radius_and_slopes(angle, ratio)
    else:
        slope = np.clip(rng.normal(*case.slope), 1.45, 2.65)
        parts = [("EPL_NUMBA", form | {"theta_E": theta_e, "gamma": slope})]
        truth = {"theta_E": theta_e, "slope": slope, "lensing_slope": slope}
    parts.append(("SHEAR", {"gamma1": shear.real, "gamma2": shear.imag}))
    truth |= form | parts[-1][1] | {"axis_ratio": ratio, "shear": abs(shear)}
    if lumpy := rng.random() < case.multipoles:
        parts += multipoles(theta_e, centre, rng)
    if accompanied := rng.random() < case.satellites:
        place = centre + theta_e * rng.uniform(0.9, 1.6) * np.exp(2j * np.pi * rng.random())
        parts.append(("SIS", at(place) | {"theta_E": rng.uniform(0.1, 0.2)}))
        galaxy += lights.sersic(flux * rng.uniform(0.015, 0.045), place, rng.uniform(0.12, 0.3), 3)
        truth |= {f"satellite_{key}": value for key, value in parts[-1][1].items()}
    mass = Mass(parts)
    truth |= {
        "theta_E_effective": mass.effective_radius(),
        "satellites": int(accompanied),
        "multipoles": int(lumpy),
        "lens_magnitude": magnitude + dimming,
        "lens_radius": radius,
        "lens_axis_ratio": light_ratio,
        "lens_angle": (np.degrees(light_angle) + 90) % 180,  # east of north, with +x west
    }
    return mass, galaxy, truth


def _quasar(
    mass: Mass, rng: np.random.Generator
) -> tuple[complex, np.ndarray, np.ndarray, dict[str, Any]]:
    """Its place, its images' places and magnifications, and truths.

    Maxima and the faint images beside a satellite are drawn too, but come last and have no truths.
    """
    caustic, quad = Mass([own for own in mass.profiles if own[0] != "SIS"]).caustic(), rng.random()
    middle = caustic.mean()
    pull = sum(
        own["theta_E"] * np.exp(1j * np.angle(complex(own["center_x"], own["center_y"])))
        for name, own in mass.profiles
        if name == "SIS"
    )
    while True:
        edge = rng.choice(caustic) - middle
        beyond = 1 + rng.uniform(0.05, 0.3) / abs(edge)
        place = middle + pull + edge * (0.9 * rng.random() ** 0.5 if quad < QUADS else beyond)
        images, magnifications, fermat, maxima = mass.images(place)
        seen = ~maxima & (np.abs(magnifications) > 0.1)
        if seen.sum() in (2, 4) and np.sign(magnifications[seen]).sum() == 0:
            break
    order = np.argsort(~seen, kind="stable")
    images, magnifications, fermat = images[order], magnifications[order], fermat[order]
    images += [scattered(ASTROMETRY, rng) for _ in images]  # as substructure moves them
    redshifts = {
        "z_lens": round(rng.uniform(0.2, 0.8), 3),
        "z_source": round(rng.uniform(1.2, 2.5), 3),
    }
    cosmos = LensCosmo(**redshifts, cosmo=COSMOLOGY)
    truth: dict[str, Any] = redshifts | {"ddt": cosmos.ddt, "images": int(seen.sum())}
    for k in range(seen.sum()):
        own = {"x": images[k].real, "y": images[k].imag, "magnification": magnifications[k]}
        own["fermat"] = fermat[k] - fermat[0]
        own["delay"] = cosmos.time_delay_units(own["fermat"])
        truth |= {f"image{k + 1}_{key}": value for key, value in own.items()}
    return place, images, np.abs(magnifications), truth


def measured_delays(
    truth: dict[str, Any], rng: np.random.Generator, kappa: float = 0
) -> list[dict[str, Any]]:
    """As a monitoring campaign gives them: from any one image, in any order, with rough places."""
    cosmos = LensCosmo(truth["z_lens"], truth["z_source"], cosmo=COSMOLOGY)
    order, floor, rows = rng.permutation(int(truth["images"])) + 1, rng.uniform(0.25, 1), []
    for label, k in zip("ABCD", order, strict=False):
        potential = truth[f"image{k}_fermat"] - truth[f"image{order[0]}_fermat"]
        delay = cosmos.time_delay_units(potential, kappa)
        error = max(floor, 0.01 * abs(delay)) * (label != "A")
        place = {axis: rng.normal(truth[f"image{k}_{axis}"], 0.02) for axis in "xy"}
        rows.append(
            {"image": label, **place, "delay": rng.normal(delay, error), "delay_err": error}
        )
    return rows


def write(case: Case, seeds: str, rows: Iterable[int], stem: Path) -> None:
    """The folder `stem` of cutouts, and its tables beside it."""
    truths, delays = [], []
    for row in rows:
        (mock := make(case, seeds, row)).write(stem)
        truths.append(mock.truth)
        delays += mock.delays
    table = pandas.DataFrame(truths)
    table.to_csv(f"{stem}_truths.csv", index=False)
    if case.quasar:
        table[["name", "z_lens", "z_source"]].to_csv(f"{stem}_lenses.csv", index=False)
        pandas.DataFrame(delays).round(4).to_csv(f"{stem}_delays.csv", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("-n", "--count", type=int, default=20)
    parser.add_argument("--seeds", default="design", help="any word; the checks use `report`")
    parser.add_argument("--slope", type=float, help="the mean, where it is not the case's own")
    given = parser.parse_args()
    for chosen in (CASES[name].with_mean_slope(given.slope) for name in given.cases):
        write(chosen, given.seeds, range(given.count), given.folder / chosen.name)
