"""What lenstronomy makes of the mocks: its errors with the true profiles, and its time to fit."""

import contextlib
import io
import time
from itertools import cycle
from typing import Any

import numpy as np
from lenstronomy.Util.class_creator import create_im_sim
from lenstronomy.Workflow.fitting_sequence import FittingSequence

from lens_checks.lights import brightness
from lens_checks.masses import Mass, at, shaped
from lens_checks.mocks import Mock
from lens_checks.telescopes import FINE, plane

BEYOND_ARCS, EDGE = 0.8, 4  # arcsec that are fitted outside θ_E, and pixels drawn outside those
SWARM = {"n_particles": 60, "n_iterations": 100}
SWARM_SCALES = (0.3, 0.1, 0.03, 0.01)  # one swarm stalls, so each restarts from the best
# Each parameter's starting spread, and its lower and upper bounds.
RANGES = {
    "theta_E": (0.15, 0.3, 3.5),
    "gamma": (0.1, 1.5, 2.5),
    **dict.fromkeys(("e1", "e2"), (0.1, -0.5, 0.5)),
    **dict.fromkeys(("gamma1", "gamma2"), (0.05, -0.3, 0.3)),
    **dict.fromkeys(("center_x", "center_y"), (0.1, -1.0, 1.0)),
    **dict.fromkeys(("ra_image", "dec_image"), (0.01, -5.0, 5.0)),
    "R_sersic": (0.15, 0.01, 6.0),
    "n_sersic": (0.5, 0.5, 6.0),
}
ROUND, ORIGIN = at(0j) | shaped(0, 1), {"ra_0": 0.0, "dec_0": 0.0}


def with_true_profiles(mock: Mock) -> dict[str, tuple[float, float]]:
    """The slope's miss and σ, from least squares linearised about the true parameters.

    All are `free`; or the mass is `centred` on the light; or that light is `known` as well.
    """
    parts = [mock.mass.profiles, mock.source, mock.galaxy]
    free = [(part, own, key) for part in parts for _, own in part for key in own]
    rays, noise = mock.telescope.rays, mock.planes["noise"]
    traced, columns = mock.mass.trace(rays), []

    def light(part: list) -> np.ndarray:
        if part is mock.galaxy:
            return brightness(part, rays)
        return brightness(mock.source, traced if part is mock.source else Mass(part).trace(rays))

    galaxy, arcs = light(mock.galaxy), light(mock.source)
    for part, own, key in free:
        value, step = own[key], 1e-5 * (own[key] if key == "amp" else 1)
        own[key] += step
        change = light(part) - (galaxy if part is mock.galaxy else arcs)
        own[key] = value
        columns.append((mock.telescope.see(change, mock.psf) / step / noise).ravel())
    keys, design = np.array([key for *_, key in free]), np.array(columns)
    of_galaxy = np.array([part is mock.galaxy for part, *_ in free])
    mass_centre = np.flatnonzero(np.isin(keys, list(at(0j))))[:2]
    tied, others = design.copy(), ~np.isin(np.arange(len(keys)), mass_centre)
    tied[of_galaxy & np.isin(keys, list(at(0j)))] += design[mass_centre]
    residual, found = (mock.planes["image"] - mock.clean) / noise, {}
    for way, rows in {
        "free": design,
        "centred": tied[others],
        "known": design[others & ~of_galaxy],
    }.items():
        solver = np.linalg.pinv(rows.T)[
            list(keys if way == "free" else keys[others]).index("gamma")
        ]
        found[way] = solver @ residual.ravel(), float(np.linalg.norm(solver))
    return found


def swarm(mock: Mock, most_seconds: float) -> dict[str, Any]:
    """The usual `FittingSequence`, until its χ² is as low as the truth's.

    From a blind start the swarms stall far from that. So it is given the true galaxy's light and
    the places of the source and of a quasar's images, and an isothermal mass of the light's shape.
    A quasar's PSF is corrected after each swarm.
    """
    pixel, truth = mock.telescope.pixel, mock.truth
    radius = np.abs(plane(mock.telescope.side, pixel))
    inside = radius < truth["theta_E"] + BEYOND_ARCS
    cut = inside.any(axis=0).argmax() - EDGE
    window = (slice(cut, -cut),) * 2
    image, noise, mask = mock.planes["image"][window], mock.planes["noise"][window], inside[window]
    corner = -(len(image) - 1) / 2 * pixel
    data = {"image_data": image, "noise_map": noise, "transform_pix2angle": pixel * np.eye(2)}
    numerics = {"compute_mode": "adaptive", "supersampled_indexes": radius[window] < 0.3}
    band = [
        data | {"ra_at_xy_0": corner, "dec_at_xy_0": corner},
        {"psf_type": "PIXEL", "kernel_point_source": mock.planes["psf"]},
        numerics | {"supersampling_factor": FINE},
    ]
    models = {
        "lens_model_list": ["EPL_NUMBA", "SHEAR"],  # the quickest of its power laws
        "source_light_model_list": ["SERSIC_ELLIPSE"],
        "lens_light_model_list": ["SERSIC_ELLIPSE"],
    }
    shear = ORIGIN | {"gamma1": 0.0, "gamma2": 0.0}
    light = {key: value for key, value in mock.galaxy[0][1].items() if key != "amp"}
    place = {key: mock.source[0][1][key] for key in at(0j)}
    mass = {key: light[key] for key in ROUND} | {"theta_E": 1.02 * truth["theta_E"], "gamma": 2.0}
    starts: dict[str, list[dict[str, Any]]] = {
        "lens_model": [mass, shear],
        "source_model": [ROUND | place | {"R_sersic": 0.2, "n_sersic": 1.5}],
        "lens_light_model": [light],
    }
    constraints: dict[str, Any] = {}
    likelihood: dict[str, Any] = {"image_likelihood_mask_list": [mask.astype(float)]}
    if count := truth.get("images", 0):
        x, y = (np.array([truth[f"image{k + 1}_{axis}"] for k in range(count)]) for axis in "xy")
        starts["point_source_model"] = [{"ra_image": x, "dec_image": y}]
        models["point_source_model_list"] = ["LENSED_POSITION"]
        constraints = {"num_point_source_list": [count], "joint_source_with_point_source": [[0, 0]]}
        likelihood |= {"source_position_likelihood": True, "image_position_uncertainty": 0.004}

    def settings(profiles: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
        spread, low, high = (
            [
                {key: RANGES[key][i] + 0 * own[key] for key in own if key in RANGES}
                for own in profiles
            ]
            for i in range(3)
        )
        return [profiles, spread, [dict(ORIGIN) if p is shear else {} for p in profiles], low, high]

    joint = {"multi_band_list": [band], "multi_band_type": "single-band"}
    parameters = {name: settings(profiles) for name, profiles in starts.items()}
    sequence = FittingSequence(joint, models, constraints, likelihood, parameters)

    def chi2(model: np.ndarray) -> float:
        return float(np.sum(((image - model) / noise)[mask] ** 2))

    def best_chi2() -> float:
        best, bands = sequence.best_fit(), sequence.multi_band_list
        simulator = create_im_sim(bands, "single-band", models, None, [mask])
        parts = (best[f"kwargs_{part}"] for part in ("lens", "source", "lens_light", "ps"))
        return chi2(simulator.image_linear_solve(*parts)[0])

    history, true_chi2 = [best_chi2()], chi2(mock.clean[window])  # which also compiles
    psf_step = [["psf_iteration", {"num_iter": 10, "keep_psf_variance_map": True}]] * bool(count)
    np.random.seed(0)
    start = time.process_time()
    for swarms, scale in enumerate(cycle(SWARM_SCALES), 1):
        with contextlib.redirect_stdout(io.StringIO()):
            sequence.fit_sequence([["PSO", SWARM | {"sigma_scale": scale}], *psf_step])
        history.append(best_chi2())
        seconds = time.process_time() - start
        converged = history[-1] <= true_chi2
        if converged or seconds * (1 + 1 / swarms) > most_seconds:
            break
    return {
        "seconds": seconds,
        "converged": converged,
        "chi2": history[-1] / mask.sum(),
        "true_chi2": true_chi2 / mask.sum(),
        "chi2_by_swarm": np.array(history[1:]) / mask.sum(),
        "slope_miss": sequence.best_fit()["kwargs_lens"][0]["gamma"] - truth["slope"],
        "pixels": mask.sum(),
    }
