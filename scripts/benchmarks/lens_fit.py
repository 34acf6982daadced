"""Time a finished lens against lenstronomy's particle swarm and MCMC, on one core each.

Both are given the same 70 × 70 pixels, noise and PSF. The simulated lens is drawn from the very
profiles that lenstronomy fits, and lenstronomy starts within 5% of the true θ_E. Both χ² come
from lenstronomy's images, over the pixels that sbilens fitted; ours is of the exported model.
"""

import argparse
import contextlib
import io
import json
import logging
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from lenstronomy.Util.class_creator import create_im_sim
from lenstronomy.Workflow.fitting_sequence import FittingSequence
from threadpoolctl import threadpool_limits

import sbilens
from sbilens.runtime.files import to_json

SIDE, COPIES = 70, 10
EDGE = 5  # pixels left out of χ², since lenstronomy blurs no light in from beyond the image
SWARM_SCALES = (1.0, 0.3, 0.1, 0.03)  # one swarm stalls, so each restarts nearer the best
MASS_MODELS = ["EPL_NUMBA", "SHEAR"]  # the quickest of lenstronomy's power laws
# Each parameter's starting spread, and its lower and upper bounds.
RANGES = {
    "theta_E": (0.15, 0.3, 3.5),
    "gamma": (0.1, 1.5, 2.5),
    **dict.fromkeys(("e1", "e2"), (0.1, -0.5, 0.5)),
    **dict.fromkeys(("gamma1", "gamma2"), (0.05, -0.3, 0.3)),
    **dict.fromkeys(("center_x", "center_y"), (0.1, -1.0, 1.0)),
    "R_sersic": (0.15, 0.01, 6.0),
    "n_sersic": (0.5, 0.5, 6.0),
}
ROUND = {"e1": 0.0, "e2": 0.0, "center_x": 0.0, "center_y": 0.0}
ORIGIN = {"ra_0": 0.0, "dec_0": 0.0}

Images = dict[str, np.ndarray]


def band(images: Images, pixel: float) -> list[dict[str, Any]]:
    corner = -(len(images["image"]) - 1) / 2 * pixel
    data = {"image_data": images["image"], "noise_map": images["noise"]}
    grid = {"ra_at_xy_0": corner, "dec_at_xy_0": corner, "transform_pix2angle": pixel * np.eye(2)}
    psf = {"psf_type": "PIXEL", "kernel_point_source": images["psf"] / images["psf"].sum()}
    return [data | grid, psf, {"supersampling_factor": 2}]


def draw(images: Images, pixel: float, models: dict[str, Any], *parts: Any) -> np.ndarray:
    return create_im_sim([band(images, pixel)], "single-band", models).image(*parts)


def sersic_models(lens_lights: int) -> dict[str, Any]:
    return {
        "lens_model_list": MASS_MODELS,
        "source_light_model_list": ["SERSIC_ELLIPSE"],
        "lens_light_model_list": ["SERSIC_ELLIPSE"] * lens_lights,
    }


def simulated_lens(pixel: float, theta_e: float) -> Images:
    y, x = np.mgrid[-5:6, -5:6]
    ones = np.ones((SIDE + 2 * EDGE,) * 2)
    images = {"image": ones, "noise": ones, "psf": (1 + (x**2 + y**2) / 3.5) ** -3}
    mass = ROUND | {"theta_E": theta_e, "gamma": 2.05, "e1": 0.1, "e2": -0.06}
    shear = ORIGIN | {"gamma1": 0.02, "gamma2": 0.03}
    source = {"amp": 2000, "R_sersic": 0.2, "n_sersic": 1.2, "center_x": 0.12, "center_y": 0.08}
    light = {"amp": 900, "R_sersic": 1.2, "n_sersic": 3.5, "e1": 0.12, "e2": -0.08}
    parts = [mass, shear], [ROUND | source | {"e1": 0.15}], [ROUND | light]
    clean = draw(images, pixel, sersic_models(1), *parts)[EDGE:-EDGE, EDGE:-EDGE]
    noise = np.sqrt(1 + clean / 30)
    image = clean + noise * np.random.default_rng(0).normal(size=clean.shape)
    return images | {"image": image, "noise": noise, "truth": clean}


def real_lens(folder: Path) -> Images:
    """The middle of image.fits and noise.fits, and psf.fits."""
    images = {
        k: fits.getdata(folder / f"{k}.fits").astype(float) for k in ("image", "noise", "psf")
    }
    window = tuple(slice((n - SIDE) // 2, (n + SIDE) // 2) for n in images["image"].shape)
    return images | {name: images[name][window] for name in ("image", "noise")}


def ours(model: str, images: Images, pixel: float) -> tuple[float, float, dict[str, Any]]:
    """CPU seconds a lens for all of `infer` once it is warm, θ_E, and the exported model."""
    loaded, options = sbilens.load_model(model), sbilens.ReadOptions(pixel_scale=pixel)
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, f"lens{copy}") for copy in range(COPIES + 1)]
        for folder in folders:
            folder.mkdir()
            for name, values in images.items():
                fits.writeto(folder / f"{name}.fits", values)
        sbilens.infer(loaded, folders[:1], Path(scratch, "warm.h5"), workers=1, options=options)
        start = time.process_time()
        found = sbilens.infer(
            loaded, folders[1:], Path(scratch, "out.h5"), workers=1, options=options
        )
        seconds = (time.process_time() - start) / COPIES
        exported = json.loads(min(Path(scratch).glob("out_models/*.lenstronomy.json")).read_text())
    return seconds, float(np.median(found.samples[0, :, 0])), exported


def theirs(
    images: Images, pixel: float, mask: np.ndarray, theta_e: float, lights: int, steps: list[int]
) -> tuple[float, float, np.ndarray]:
    """CPU seconds for the swarms and the chain, and the best θ_E and image of either."""
    shear = ORIGIN | {"gamma1": 0.0, "gamma2": 0.0}
    starts = {
        "lens_model": [ROUND | {"theta_E": 1.05 * theta_e, "gamma": 2.0}, shear],
        "source_model": [ROUND | {"R_sersic": 0.25, "n_sersic": 1.5}],
        "lens_light_model": [
            ROUND | {"R_sersic": radius, "n_sersic": 3.0} for radius in (1.0, 0.3)[:lights]
        ],
    }

    def settings(profiles: list[dict[str, float]]) -> list[list[dict[str, float]]]:
        spread, low, high = (
            [{key: RANGES[key][i] for key in each if key in RANGES} for each in profiles]
            for i in range(3)
        )
        return [profiles, spread, [dict(ORIGIN) if p is shear else {} for p in profiles], low, high]

    data = {"multi_band_list": [band(images, pixel)], "multi_band_type": "single-band"}
    tied = [[0, 1, ["center_x", "center_y"]]] * (lights - 1)
    sequence = FittingSequence(
        data,
        sersic_models(lights),
        {"joint_lens_light_with_lens_light": tied},
        {"image_likelihood_mask_list": [mask]},
        {name: settings(profiles) for name, profiles in starts.items()},
    )
    likelihood, parameters = sequence.likelihoodModule, sequence.param_class
    likelihood.logL(
        np.array(parameters.kwargs2args(**sequence.best_fit(bijective=True)))
    )  # compile
    particles, iterations, chain_steps = steps
    np.random.seed(0)
    start = time.process_time()
    size = {"n_particles": particles, "n_iterations": iterations}
    sequence.fit_sequence([["PSO", size | {"sigma_scale": scale}] for scale in SWARM_SCALES])
    found = sequence.best_fit(bijective=True)
    chain = {"n_burn": 0, "n_run": chain_steps, "walkerRatio": 3, "sigma_scale": 0.002}
    [(_, samples, _, log_likelihood)] = sequence.fit_sequence(
        [["emcee", chain | {"progress": False}]]
    )
    seconds = time.process_time() - start
    vectors = [np.array(parameters.kwargs2args(**found)), samples[np.argmax(log_likelihood)]]
    best = parameters.args2kwargs(max(vectors, key=likelihood.logL))
    simulator = create_im_sim(*data.values(), sersic_models(lights), None, [mask])
    parts = (best[f"kwargs_{part}"] for part in ("lens", "source", "lens_light"))
    return (
        seconds,
        best["kwargs_lens"][0]["theta_E"],
        simulator.image_linear_solve(*parts)[0],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="lens")
    parser.add_argument("--real", type=Path, help="a folder with image, noise and psf.fits")
    parser.add_argument("--pixel-scale", type=float, default=0.08)
    parser.add_argument("--theta-e", type=float, default=1.5, help="where lenstronomy starts")
    parser.add_argument(
        "--steps", type=int, nargs=3, default=[60, 130, 200], help="particles, moves, MCMC steps"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    pixel, real = arguments.pixel_scale, arguments.real
    images = real_lens(real) if real else simulated_lens(pixel, arguments.theta_e)

    truth = images.pop("truth", None)
    seconds, theta_e, exported = ours(arguments.model, images, pixel)
    fitted = exported["bands"][0]
    lights = [
        [{key: np.array(value) for key, value in light.items()} for light in fitted[part]]
        for part in ("kwargs_source", "kwargs_lens_light")
    ]
    image = draw(images, pixel, fitted["kwargs_model"], exported["kwargs_lens"], *lights)
    fitted_pixel = fitted["kwargs_data"]["transform_pix2angle"][0][0]
    image += fitted["sky"] * (pixel / fitted_pixel) ** 2
    radius = np.hypot(*(np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2))
    mask = (radius < fitted["side"] * fitted_pixel / pixel / 2 - EDGE) & (images["noise"] < 1e6)

    def chi2(model: np.ndarray) -> float:
        return float(np.sum(((images["image"] - model) / images["noise"])[mask] ** 2))

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        their_seconds, radius_found, best = theirs(
            images, pixel, mask.astype(float), arguments.theta_e, 2 if real else 1, arguments.steps
        )
    found = {
        "pixels": mask.sum(),
        "sbilens": {"seconds": seconds, "chi2": chi2(image), "theta_E": theta_e},
        "lenstronomy": {"seconds": their_seconds, "chi2": chi2(best), "theta_E": radius_found},
    }
    print(to_json(found | {"true_chi2": None if truth is None else chi2(truth)}))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
