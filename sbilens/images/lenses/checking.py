"""The pixel fit as a check on a user's own model, whose posteriors it flags but never changes."""

from dataclasses import replace
from functools import partial

import numpy as np

from sbilens.data.feeds import batches
from sbilens.data.kinds import Inference, Request
from sbilens.data.posteriors import Posteriors, flag_of
from sbilens.images.fitting.bands import chosen_bands
from sbilens.images.fitting.fit import LEAST_ARC_GAIN, UNRESOLVED_SNR, fit_lens
from sbilens.images.fitting.masses import CENTER, MASS, THETA_E, mass_vector
from sbilens.images.fitting.result import LensFit
from sbilens.images.lenses import flags, page
from sbilens.images.lenses.findings import NO_FIT, STARTS
from sbilens.images.lenses.frames import with_measured_noise, with_psf
from sbilens.images.prior_flags import AT_AN_END, NO_ARCS
from sbilens.images.trained_scene import TrainedScene
from sbilens.models.passes import WORKER_STARTUP_SECONDS
from sbilens.observations.cutouts import Cutouts
from sbilens.observations.exposures.band import Band
from sbilens.runtime.journal import Arrays, open_journal
from sbilens.runtime.seeds import derive_seed

Task = tuple[list[Band], np.ndarray]

OBJECTS_PER_SHARD = 4
UNDERSTATEMENT = 1.5  # of the fit's formal errors
RADIUS_ERROR, PLACE_ERROR = 0.02, 0.04  # a share of θ_E, and arcsec, that no fit gets below
CENTRED_PRIOR = 0.2  # arcsec: a prior on the centre this narrow has the light there too
FWHM_IN_PIXELS = 2.5  # where neither the cutout nor the training set says
# A training set's own faint and small rings get these, so they do not show that data are foreign.
ORDINARY_FLAGS = [flags.NO_LENS, NO_ARCS, AT_AN_END]


def checked(
    posteriors: Posteriors, cutouts: Cutouts, request: Request, *, scene: TrainedScene
) -> Inference:
    """The posteriors with the fit's flags, and the page and exports of the fits."""
    if scene.mass_follows_light is None:
        prior = _masses(np.asarray(posteriors.prior_samples), posteriors.parameters)
        centred = bool(prior[:, CENTER[0]].std() < CENTRED_PRIOR)
        scene = scene.model_copy(update={"mass_follows_light": centred})
    wanted, pictures = posteriors.estimated & request.options.fit, request.pictures is not False

    def objects(rows: np.ndarray) -> list[Task | None]:
        draws, names = posteriors.samples[:, :STARTS], posteriors.parameters
        return [(cutouts.bands(n), _masses(draws[n], names)) if wanted[n] else None for n in rows]

    given = (cutouts.images, cutouts.mask, cutouts.noise, *(k for own in cutouts.psfs for k in own))
    parts = [part.tobytes() for part in (*given, posteriors.samples[:, :2]) if part is not None]
    identity = [scene.model_dump(), pictures, f"{derive_seed(wanted.tobytes(), *parts):x}"]
    records, reasons = page.spool(request.output), []
    with open_journal(request.output, identity) as journal:
        for found in journal.map_shards(
            "checks",
            partial(_check_shard, scene, pictures),
            list(batches(np.arange(len(posteriors)), OBJECTS_PER_SHARD)),
            prepare=objects,
            workers=request.workers,
            description="Fitting",
            startup_seconds=WORKER_STARTUP_SECONDS,
        ):
            reasons += found["flags"].tolist()
            records.writelines(found["records"])
    config = posteriors.config.updated(ordinary_flags=ORDINARY_FLAGS)
    reasons = list(map(flag_of, posteriors.flags, reasons))
    posteriors = replace(posteriors, flags=tuple(reasons), config=config)
    return Inference(posteriors, page.lens_files(posteriors, records, request.output))


def _masses(samples: np.ndarray, parameters: tuple[str, ...]) -> np.ndarray:
    """(S, 8) values of MASS. What the model does not infer is round, centred and isothermal."""
    masses = np.tile(mass_vector(1), (len(samples), 1))
    for column, name in enumerate(parameters):
        if name in MASS:
            masses[:, MASS.index(name)] = samples[:, column]
    masses[:, THETA_E] = masses[:, THETA_E].clip(0.05)
    return masses


def _check_shard(scene: TrainedScene, pictures: bool, tasks: list[Task | None]) -> Arrays:
    found = [_check(scene, *task) if task else ("", NO_FIT) for task in tasks]
    records = [page.record(fit, pictures=pictures) for _, fit in found]
    return {"flags": np.array([flag for flag, _ in found]), "records": np.array(records)}


def _check(scene: TrainedScene, bands: list[Band], masses: np.ndarray) -> tuple[str, LensFit]:
    fwhm = scene.seeing or FWHM_IN_PIXELS * bands[0].pixel_scale
    try:
        bands = [with_psf(with_measured_noise(band), fwhm) for band in chosen_bands(bands)]
    except ValueError as error:
        return f"unusable: {error}", NO_FIT
    fit = fit_lens(bands, masses, follows_light=bool(scene.mass_follows_light), points=False)
    return flag_of(*check_flags(fit, masses, scene)), fit


def check_flags(fit: LensFit, masses: np.ndarray, scene: TrainedScene) -> list[str]:
    """What a fit says against a network's (S, 8) draws, and against what it was trained on."""
    if fit.evidence.arc_gain < LEAST_ARC_GAIN:
        return [flags.NO_LENS]
    reasons = flags.fit_flags(fit)
    if not fit.ok:
        return reasons
    reasons += [flags.POINT_SOURCE] * bool(fit.evidence.point_source > UNRESOLVED_SNR)
    middle, errors = np.median(masses, axis=0), UNDERSTATEMENT * fit.mass_error
    floors = mass_vector(RADIUS_ERROR * middle[THETA_E], center=PLACE_ERROR, slope=0)
    sigmas = np.sqrt(masses.var(axis=0) + errors**2 + floors**2)
    far = np.abs(fit.mass - middle) > flags.DISAGREEMENT_SIGMAS * sigmas
    if far[THETA_E]:
        reasons.append(flags.disagreement(fit.mass[THETA_E], middle[THETA_E]))
    # A centre that the model does not infer may have varied in training.
    if (far[CENTER] & (masses[:, CENTER].std(axis=0) > 0)).any():
        distance = np.hypot(*(fit.mass - middle)[CENTER])
        reasons.append(f"fit and network disagree: their lens centres are {distance:.2f}″ apart")
    if scene.source_box is not None:
        low, high = np.reshape(scene.source_box, (2, 2)).T
        beyond = np.hypot(*(fit.source_position - fit.source_position.clip(low, high)))
        error = np.sqrt(np.mean(fit.source_position_error**2) + PLACE_ERROR**2)
        if beyond > flags.DISAGREEMENT_SIGMAS * error:
            reasons.append(f"outside the prior: the source is {beyond:.2f}″ from any in training")
    return reasons
