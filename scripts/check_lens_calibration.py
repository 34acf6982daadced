"""Test the built-in lens model on fresh simulations, and behind real galaxies.

python scripts/check_lens_calibration.py REFERENCE_DATA -o out/calibration
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from lens_checks import lights
from lens_checks.masses import Mass, at
from lens_checks.telescopes import FINE, binned, plane, scattered
from scipy import ndimage
from scipy.signal import fftconvolve

import sbilens
from sbilens.calibration.verdict import judge
from sbilens.images.fitting.bands import chosen_bands
from sbilens.images.lenses.frames import with_measured_noise
from sbilens.images.lenses.labels import PARAMETERS
from sbilens.images.lenses.network.centres import candidate_centres
from sbilens.images.lenses.simulation import cutouts as simulation
from sbilens.images.lenses.simulation.cutouts import SimulatedLens
from sbilens.observations.exposures.band import Band
from sbilens.observations.native import find_objects, read_object
from sbilens.runtime import files
from sbilens.runtime.seeds import derive_seed

DRAWS = 500
DES_PIXEL, ARC_SNR = 0.263, (15, 150)
FROM_SPACE = 0.25  # arcsec of FWHM


def galaxy_shape(frame: Band) -> tuple[complex, complex]:
    """A galaxy's centre, and its ellipticity from moments within its inner isophote."""
    centre = complex(*candidate_centres(frame)[0])
    rows, columns = np.indices(frame.image.shape)
    z = (columns - frame.origin[0] + 1j * (rows - frame.origin[1])) * frame.pixel_scale - centre
    smooth = ndimage.gaussian_filter(frame.image, 1) * (np.abs(z) < 3)
    weight = (smooth - 0.15 * smooth.max()).clip(0)
    distortion = (weight * z**2).sum() / (weight * np.abs(z) ** 2).sum()
    return centre, distortion / (1 + np.sqrt(1 - abs(distortion) ** 2))


def real_galaxies(reference: Path, count: int, rng: np.random.Generator) -> Iterator[SimulatedLens]:
    """Arcs from lenstronomy added to real galaxies, by masses of about each galaxy's shape."""
    options = sbilens.ReadOptions(pixel_scale=DES_PIXEL)
    entries = find_objects([reference / "lenses/des_galaxies"], options)
    for entry in entries:
        frames = chosen_bands(read_object(entry).bands)
        centre, shape = galaxy_shape(frames[1])
        sigmas = [np.median(np.asarray(with_measured_noise(frame).noise)) for frame in frames]
        for _ in range(count // len(entries)):
            theta, sharp = _arcs(centre, shape, len(frames[0].image), rng)
            seen = [fftconvolve(sharp, frame.psf, "same") for frame in frames]
            gain = np.exp(rng.uniform(*np.log(ARC_SNR))) / np.linalg.norm(seen[0])
            lensed = [
                replace(frame, image=(frame.image + gain * sigma * own).astype("f4"))
                for frame, sigma, own in zip(frames, sigmas, seen, strict=True)
            ]
            yield SimulatedLens(
                lensed, theta, seen[0], theta[3:5], frames[0].fwhm or 1.0, True, False
            )


def _arcs(
    centre: complex, shape: complex, side: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The PARAMETERS of a lens, and its unblurred arcs."""
    theta_e, slope, shear = rng.uniform(0.9, 2.4), rng.normal(2, 0.16), scattered(0.035, rng)
    centre, shape = centre + scattered(0.03, rng), shape + scattered(0.04, rng)
    power_law = {"theta_E": theta_e, "gamma": slope, "e1": shape.real, "e2": shape.imag} | at(0j)
    mass = Mass([("EPL_NUMBA", power_law), ("SHEAR", {"gamma1": shear.real, "gamma2": shear.imag})])
    offset = theta_e * 0.5 * rng.random() ** 0.5 * np.exp(2j * np.pi * rng.random())
    source = lights.source("smooth", offset, rng.uniform(0.1, 0.4), rng.uniform(0.8, 1.8), rng)
    step = DES_PIXEL / FINE
    arcs = (
        binned(lights.brightness(source, mass.trace(plane(side * FINE, step) - centre))) * step**2
    )
    pairs = np.array([shape, centre, shear, centre + offset]).view(float)
    return np.array([theta_e, *pairs[:6], slope, *pairs[6:], arcs.sum()]), arcs


def study(model: Any, lenses: Iterator[SimulatedLens], output: Path) -> dict[str, Any]:
    """Posteriors with and without the fit, stored for `sbilens calibrate`, and their figures."""
    rows = []
    for lens in lenses:
        alone, start = model.model_lens(lens.frames, draws=DRAWS, fit=False), time.process_time()
        both = model.model_lens(lens.frames, draws=DRAWS)
        seconds = time.process_time() - start
        draws = [result.samples[:, : len(PARAMETERS)] for result in (both, alone)]
        known = [lens.fwhm, lens.is_lens, lens.is_quasar, both.fit.mass_error[0] / lens.theta[0]]
        rows += [(*draws, lens.theta, both.flag, [*known, seconds])] * bool(
            np.isfinite(draws[0]).all()
        )
    samples, alone, truth, flags, facts = map(np.array, zip(*rows, strict=True))
    prior = model.arrays["prior_samples"].numpy()[:, : len(PARAMETERS)]
    stored = {"truth": truth, "prior_samples": prior, "flags": tuple(flags.tolist())}
    sbilens.Posteriors(samples, PARAMETERS, **stored).write(output)
    rng, flagged = np.random.default_rng(0), flags != ""
    verdicts = {
        name: judge(
            draws[..., :d], truth[:, :d], prior_samples=prior[:, :d], names=PARAMETERS[:d], rng=rng
        )
        for name, draws, d in [
            ("all", samples, None),
            ("theta_E", samples, 1),
            ("no fit", alone, None),
        ]
    }
    quantiles = np.abs((samples < truth[:, None]).mean(axis=1) - 0.5)
    metrics: dict[str, Any] = {
        "count": len(truth),
        "verdicts": {name: [v.verdict, v.summary, *v.faults] for name, v in verdicts.items()},
        "coverage_68": dict(zip(PARAMETERS, (quantiles < 0.3413).mean(axis=0), strict=True)),
        "coverage_95": dict(zip(PARAMETERS, (quantiles < 0.475).mean(axis=0), strict=True)),
    }
    seeing, is_lens, is_quasar = facts[:, 0], facts[:, 1] > 0, facts[:, 2] > 0
    errors = [np.abs(np.median(d[..., 0], axis=1) / truth[:, 0] - 1) for d in (samples, alone)]
    low, middle, high = np.percentile(samples[..., 0], [15.87, 50, 84.13], axis=1)
    missed = np.abs(middle - truth[:, 0]) > 1.5 * (high - low)
    ordinary = is_lens & ~is_quasar
    for name, rows_in in {
        "lenses": ordinary,
        "from space": ordinary & (seeing < FROM_SPACE),
        "from the ground": ordinary & (seeing >= 0.5),
        "unflagged": ordinary & ~flagged,
        "non-lenses": ~is_lens,
        "quasars": is_quasar,
    }.items():
        if rows_in.any():
            metrics[name] = {
                "count": rows_in.sum(),
                "flagged": flagged[rows_in].mean(),
                "seconds": np.median(facts[rows_in, 4]),
                "theta_E_error": np.median(errors[0][rows_in]),
                "theta_E_error_without_fit": np.median(errors[1][rows_in]),
                # What the fit would reach if its model were exact, and its errors Gaussian.
                "formal_error": 0.6745 * np.nanmedian(facts[rows_in, 3]),
                "over_3_sigma_unflagged": (missed & ~flagged)[rows_in].mean(),
            }
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder of public reference data")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--model", default="lens")
    parser.add_argument("--simulated", type=int, default=1000)
    parser.add_argument("--galaxies", type=int, default=300, help="lenses behind DES galaxies")
    arguments = parser.parse_args()
    model = sbilens.load_model(arguments.model)
    arguments.output.mkdir(parents=True, exist_ok=True)
    makers = {
        "simulated": partial(simulation.simulate_lenses, native=True),
        "galaxies": partial(real_galaxies, arguments.reference),
    }
    metrics = {}
    for name, make in makers.items():
        if count := getattr(arguments, name):
            lenses = make(count, np.random.default_rng(derive_seed("check", name)))
            metrics[name] = study(model, lenses, arguments.output / f"{name}.h5")
    print(files.to_json(metrics))


if __name__ == "__main__":
    main()
