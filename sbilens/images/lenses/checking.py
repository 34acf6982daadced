"""The pixel fit as a check on a user's own model, whose posteriors it flags but never changes."""

from dataclasses import replace
from functools import partial

import numpy as np

from sbilens.data.kinds import Inference, Request
from sbilens.data.posteriors import Posteriors, flag_of
from sbilens.images.fitting.bands import chosen_bands
from sbilens.images.fitting.fit import fit_lens
from sbilens.images.fitting.result import LensFit
from sbilens.images.fitting.scene import MASS
from sbilens.images.lenses import flags
from sbilens.images.lenses.batch import Record, fit_record, map_objects, page_record
from sbilens.images.lenses.findings import STARTS
from sbilens.images.lenses.frames import with_measured_noise, with_psf
from sbilens.images.lenses.page import lens_files
from sbilens.images.prior_flags import AT_AN_END, NO_ARCS
from sbilens.images.trained_scene import TrainedScene
from sbilens.observations.cutouts import Cutouts
from sbilens.observations.exposures.band import Band
from sbilens.runtime.seeds import derive_seed

LEAST_ARC_GAIN = 25.0  # in χ², which one simulated galaxy in ten reaches with no arcs
POINT_SOURCE_SNR = 15.0
UNDERSTATEMENT = 1.5  # of the fit's formal errors
RADIUS_ERROR, PLACE_ERROR = 0.02, 0.04  # a share of θ_E, and arcsec, that no fit gets below
CENTRED_PRIOR = 0.2  # arcsec: a prior on the centre this narrow has the light there too
FWHM_IN_PIXELS = 2.5  # where neither the cutout nor the training set says
# A training set's own faint and small rings get these, so they do not show that data are foreign.
ORDINARY_FLAGS = [flags.NO_LENS, NO_ARCS, AT_AN_END]
_UNINFERRED = np.array([1, 0, 0, 0, 0, 0, 0, 2.0])


def checked(
    posteriors: Posteriors,
    cutouts: Cutouts,
    request: Request,
    *,
    scene: TrainedScene,
) -> Inference:
    """The posteriors with the fit's flags, and the page and exports of the fits."""
    rows = np.flatnonzero(np.isfinite(posteriors.samples[:, 0, 0]) & request.options.fit).tolist()
    if scene.mass_follows_light is None:
        prior = _masses(np.asarray(posteriors.prior_samples), posteriors.parameters)
        centred = bool(prior[:, 3].std() < CENTRED_PRIOR)
        scene = scene.model_copy(update={"mass_follows_light": centred})
    tasks = [
        (
            chosen_bands(cutouts.bands(row)),
            _masses(posteriors.samples[row, :STARTS], posteriors.parameters),
        )
        for row in rows
    ]
    given = (cutouts.images, cutouts.mask, cutouts.noise, *(k for own in cutouts.psfs for k in own))
    parts = [part.tobytes() for part in (*given, posteriors.samples[:, :2]) if part is not None]
    identity = [scene.model_dump(), f"{derive_seed(*parts):x}"]
    found = map_objects(partial(_check, scene), tasks, request, identity)
    records: list[Record] = [{} for _ in posteriors.names]
    reasons = list(posteriors.flags)
    for row, record in zip(rows, found, strict=True):
        records[row] = record
        reasons[row] = flag_of(reasons[row], str(record["flag"]))
    config = posteriors.config.updated(ordinary_flags=ORDINARY_FLAGS)
    posteriors = replace(posteriors, flags=tuple(reasons), config=config)
    return Inference(posteriors, lens_files(posteriors, list(map(page_record, records))))


def _masses(samples: np.ndarray, parameters: tuple[str, ...]) -> np.ndarray:
    """(S, 8) values of MASS. What the model does not infer is round, centred and isothermal."""
    masses = np.tile(_UNINFERRED, (len(samples), 1))
    for column, name in enumerate(parameters):
        if name in MASS:
            masses[:, MASS.index(name)] = samples[:, column]
    masses[:, 0] = masses[:, 0].clip(0.05)
    return masses


def _check(scene: TrainedScene, task: tuple[list[Band], np.ndarray]) -> Record:
    frames, masses = task
    fwhm = scene.seeing or FWHM_IN_PIXELS * frames[0].pixel_scale
    try:
        bands = [with_psf(with_measured_noise(frame), fwhm) for frame in frames]
    except ValueError as error:
        return {"flag": np.array(f"unusable: {error}")}
    fit = fit_lens(bands, masses, follows_light=bool(scene.mass_follows_light))
    return {"flag": np.array(flag_of(*check_flags(fit, masses, scene)))} | fit_record(fit)


def check_flags(fit: LensFit, masses: np.ndarray, scene: TrainedScene) -> list[str]:
    """What a fit says against a network's (S, 8) draws, and against what it was trained on."""
    if fit.evidence.arc_gain < LEAST_ARC_GAIN:
        return [flags.NO_LENS]
    reasons = flags.poor_fit_flags(fit)
    if not fit.ok:
        return reasons
    reasons += [flags.POINT_SOURCE] * bool(fit.evidence.point_source > POINT_SOURCE_SNR)
    middle, errors = np.median(masses, axis=0), UNDERSTATEMENT * fit.mass_error
    floors = np.array([RADIUS_ERROR * middle[0], 0, 0, PLACE_ERROR, PLACE_ERROR, 0, 0, 0])
    sigmas = np.sqrt(masses.var(axis=0) + errors**2 + floors**2)
    far = np.abs(fit.mass - middle) > flags.DISAGREEMENT_SIGMAS * sigmas
    if far[0]:
        reasons.append(flags.disagreement(fit.mass[0], middle[0]))
    # A centre that the model does not infer may have varied in training.
    if (far[3:5] & (masses[:, 3:5].std(axis=0) > 0)).any():
        distance = np.hypot(*(fit.mass - middle)[3:5])
        reasons.append(f"fit and network disagree: their lens centres are {distance:.2f}″ apart")
    if scene.source_box is not None:
        low, high = np.reshape(scene.source_box, (2, 2)).T
        beyond = np.hypot(*(fit.source_position - fit.source_position.clip(low, high)))
        error = np.sqrt(np.mean(fit.source_position_error**2) + PLACE_ERROR**2)
        if beyond > flags.DISAGREEMENT_SIGMAS * error:
            reasons.append(f"outside the prior: the source is {beyond:.2f}″ from any in training")
    return reasons
