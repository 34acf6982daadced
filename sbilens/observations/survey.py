"""A survey's catalog as fields around the lenses and around controls, all read alike."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from sbilens.observations import sky
from sbilens.observations.fields import saved
from sbilens.observations.fields.controls import Lattice
from sbilens.observations.fields.cutting import Cuts, Cutter, Fields, too_shallow
from sbilens.observations.fields.footprints import Footprint, read_footprint
from sbilens.observations.fields.pointings import Pointings, lens_pointings, read_pointings
from sbilens.observations.galaxies import completeness, tiles, zones
from sbilens.observations.galaxies.observing import Observing, Sample, cut_radius
from sbilens.observations.galaxies.reading import Catalog, Galaxies
from sbilens.observations.options import CATALOG_OPTIONS, ReadOptions
from sbilens.runtime import hdf5
from sbilens.runtime.shards import Workers
from sbilens.simulators.sightlines.settings import Survey

logger = logging.getLogger(__name__)

VIEW_OBJECTS, VIEW_APERTURES = 1000, (1.25, 3.0)  # around a field, among which gaps are sought
APERTURE_STEP = 15.0  # arcsec
READ_WHOLE = 1_000_000  # rows


@dataclass(frozen=True, kw_only=True)
class Accepted:
    """What a model takes. Radii are in arcsec, and `least_covered` is a share of the aperture."""

    ring_edges: tuple[float, ...] = (0, 2.5, 5, 8, 12, 17, 24, 33, 45, 60, 78, 98, 120)
    inner_mask: float = 5.0
    depths: tuple[float, float] = (22.0, 26.0)
    apertures: tuple[float, float] = (45.0, 120.0)
    least_covered: float = 0.5
    least_controls: int = 200
    most_controls: int = 8000
    most_control_galaxies: int = 3_000_000


@dataclass(frozen=True)
class SurveyFields:
    """`controls` holds only those that are fit to use, and is None if there are none."""

    observing: Observing
    lenses: Fields
    controls: Fields | None


def read_survey(
    paths: Sequence[Path | str],
    options: ReadOptions,
    accepted: Accepted | None = None,
    *,
    survey: Survey | None = None,
    seed: int = 0,
    workers: Workers = 1,
) -> SurveyFields:
    """Read all files as tiles of one catalog.

    The bands, depth and aperture come from `options`, or else from the catalog. A `survey` fixes
    them instead, for a model that knows no masks. Without `options.controls`, controls are drawn
    if the catalog is wide enough. An unfit lens is flagged; if all are, the first reason is raised.
    """
    accepted = accepted or Accepted()
    _check_options(options, accepted, survey)
    files = tiles.catalog_files(paths, options)
    if survey and options.center and len(files) > 1 and not options.controls:
        raise ValueError(
            f"--center: is one field, and there are {len(files)} files. If each is a field, run "
            "them one at a time. If they are tiles of one catalog, give --pointings."
        )
    lenses = lens_pointings(options, Path(Path(paths[0]).absolute().name.removesuffix(".gz")).stem)
    job = _Job(Catalog(files, options, workers), options, accepted, survey, read_footprint(options))
    if options.controls and hdf5.kind_of(Path(options.controls)) == saved.KIND:
        cutter, controls = job.with_saved_controls(lenses)
    else:
        cutter, controls = job.with_new_controls(lenses, seed)
    logger.info("%s", cutter.observing)
    fields = _checked_lenses(cutter.cut(lenses, lenses=True), files[0], options)
    if options.save_controls:
        if controls is None:
            raise ValueError("--save-controls: there are none. Give --controls or a wider catalog.")
        cuts = replace(cutter.cuts, randoms=job.footprint.level if job.footprint else None)
        job.file(options.save_controls).write(controls, cuts, job.catalog, seed)
    return SurveyFields(cutter.observing, fields, controls)


@dataclass
class _Job:
    catalog: Catalog
    options: ReadOptions
    accepted: Accepted
    survey: Survey | None
    footprint: Footprint | None

    def __post_init__(self) -> None:
        given, accepted = self.survey or self.options, self.accepted
        self.widest = given.aperture or accepted.apertures[1]
        self.faintest = (given.depth or accepted.depths[1]) + 1.5

    def file(self, path: Path) -> saved.SavedControls:
        options = self.options
        settings = {
            "--zero-point": options.zero_point,
            "--depth": options.depth,
            "--aperture": options.aperture,
            "--bands": sorted(options.catalog_bands),
            "--column": options.mapping,
            "--drop": sorted(options.drop),
            "--footprint": options.footprint and tiles.mark(Path(options.footprint)),
            "model": [asdict(self.accepted), self.survey and self.survey.model_dump()],
        }
        return saved.SavedControls(Path(path), settings)

    def with_saved_controls(self, lenses: Pointings) -> tuple[Cutter, Fields | None]:
        """One pass, over the tiles that are near a lens."""
        controls, cuts = self.file(Path(self.options.controls or "")).read(self.catalog)
        if self.footprint:
            self.footprint.level = cuts.randoms
        galaxies = self._read(zones.Discs(lenses.ra, lenses.dec, max(cuts.view, self.widest)))
        return self._cutter(galaxies, cuts), controls

    def with_new_controls(self, lenses: Pointings, seed: int) -> tuple[Cutter, Fields | None]:
        """One pass over all positions, and one over the tiles that are near a field."""
        options, accepted, widest = self.options, self.accepted, self.widest
        named = read_pointings(Path(options.controls)) if options.controls else None
        lattice = self.catalog.scan(Lattice(widest, seed))
        density = min(lattice.density, completeness.sky_density(self.faintest)) + 1e-9
        view = np.sqrt(VIEW_OBJECTS / np.pi / density)
        view = np.clip(view, *np.multiply(VIEW_APERTURES, widest))
        affordable = int(2 * accepted.most_control_galaxies / (density * np.pi * widest**2))
        places = named or lattice.draw(min(accepted.most_controls, affordable))
        if not named and len(places) < accepted.least_controls:
            places = places.take(slice(0))
        ra, dec = np.hstack([(own.ra, own.dec) for own in (lenses, places)])
        whole = lattice.rows <= READ_WHOLE
        galaxies = self._read(None if whole else zones.Discs(ra, dec, view))

        reach, all_around = np.min(
            [cut_radius(galaxies, own, view) for own in (lenses, named) if own], axis=0
        )
        if not named and np.isfinite(reach):  # it was cut around the lenses: that sky is not random
            nearest, _ = lenses.tree().query(sky.unit_vectors(places.ra, places.dec))
            places = places.take(nearest * sky.ARCSEC_PER_RADIAN > reach + widest)
        # The controls alone show the bands and depth, so that no lens changes another's result.
        shown = None if whole else zones.Discs(places.ra, places.dec, widest)
        sample = Sample(galaxies, options, self.survey.bands if self.survey else (), shown)
        try:
            if self.survey:
                observing = _as_trained(self.survey, sample)
            else:
                aperture = _aperture(options, accepted, reach, all_around)
                observing = _as_found(options, accepted, sample, aperture)
        except ValueError as error:
            raise ValueError(f"{self.catalog.files[0]}: {error}") from None
        if not named:
            each = completeness.sky_density(observing.depth, observing.band) * np.pi * widest**2
            places = places.take(slice(max(int(accepted.most_control_galaxies / each), 1)))
        aperture = observing.aperture
        view = float(max(min(view, reach, VIEW_APERTURES[1] * aperture), aperture + 1e-3))
        cuts = Cuts(observing, view, sample.sky_density, sample.bright(observing.depth), None)
        cutter = self._cutter(galaxies, cuts)
        if not places:
            return cutter, None
        return cutter, _usable(cutter.cut(places, lenses=False), accepted, options)

    def _cutter(self, galaxies: Galaxies, cuts: Cuts) -> Cutter:
        least = 1.0 if self.survey else self.accepted.least_covered
        return Cutter(galaxies, self.footprint, cuts, self.accepted.ring_edges, least)

    def _read(self, within: zones.Discs | None) -> Galaxies:
        galaxies = self.catalog.read(within, self.faintest)
        files, options = self.catalog.files, self.options
        if options.modelled and not galaxies.modelled.any():
            raise ValueError(f"--modelled {options.modelled!r}: no galaxy of {files[0]} meets it.")
        if options.center and len(files) > 1 and galaxies.repeats > 0.6 * len(galaxies.ra):
            raise ValueError(
                f"{files[0]} and {files[1]}: are catalogs of the same sky, not tiles. Give one."
            )
        return galaxies


def _check_options(options: ReadOptions, accepted: Accepted, survey: Survey | None) -> None:
    options.refuse_others(CATALOG_OPTIONS, "catalogs")
    if options.save_controls:
        hdf5.check_replaceable(Path(options.save_controls), saved.KIND)
    for name, (low, high) in (("depth", accepted.depths), ("aperture", accepted.apertures)):
        given = getattr(options, name)
        if given is not None and survey and given != getattr(survey, name):
            raise ValueError(
                f"--{name}: this model was trained for {getattr(survey, name):g}. Leave it out, or "
                "use the built-in kappa model."
            )
        if given is not None and not survey and not low <= given <= high:
            raise ValueError(f"--{name}: must be from {low:g} to {high:g}, not {given:g}.")
    if options.bands and survey and set(options.catalog_bands) != set(survey.bands):
        raise ValueError(f"--bands: this model was trained for {','.join(survey.bands)}.")


def _as_trained(survey: Survey, sample: Sample) -> Observing:
    measured = sample.measured_bands(survey.depth)
    if missing := [band for band in survey.bands if band not in measured]:
        kept = ",".join(band for band in survey.bands if band in measured)
        advice = "" if {"r", "i"} & set(kept) else "use the built-in kappa model"
        raise ValueError(
            f"the model needs band {', '.join(missing)}, which the catalog lacks or has mostly "
            f"missing. Name the column with --column {missing[0]}=NAME, or "
            f"{advice or f'retrain with bands=[{kept}]'}."
        )
    observing = Observing.of(survey, sample.limits(survey.bands))
    if completeness.is_too_shallow(sample.magnitudes, survey.depth):
        raise ValueError(too_shallow(sample.magnitudes, observing, retrain=True))
    return observing


def _as_found(
    options: ReadOptions, accepted: Accepted, sample: Sample, aperture: float
) -> Observing:
    (brightest, faintest), magnitudes = accepted.depths, sample.magnitudes
    depth = options.depth or max(completeness.complete_depth(magnitudes, faintest), brightest)
    bands = sample.measured_bands(depth, options.catalog_bands)
    limits = sample.limits(bands)
    observing = Observing(bands, sample.band, depth, aperture, accepted.inner_mask, limits)
    if completeness.is_too_shallow(magnitudes, depth):
        if (complete := completeness.complete_depth(magnitudes)) < brightest:
            raise ValueError(
                f"the catalog is too shallow: it is complete to {sample.band} = {complete:.1f}, "
                f"and the model needs {brightest:g} at least."
            )
        raise ValueError(too_shallow(magnitudes, observing, retrain=False))
    return observing


def _aperture(options: ReadOptions, accepted: Accepted, reach: float, all_around: float) -> float:
    least, most = accepted.apertures
    fitting = min(APERTURE_STEP * np.floor((all_around + 0.5) / APERTURE_STEP), most)
    aperture = options.aperture or max(fitting, least)
    if aperture > 1.02 * reach:
        fix = f"--aperture {fitting:g}" if fitting >= least else f"one out to {least:g}″ at least"
        raise ValueError(
            f"the catalog does not cover the {aperture:g}″ aperture: it ends about {reach:.0f}″ "
            f"from each position. Give {fix}."
        )
    return float(aperture)


def _checked_lenses(fields: Fields, path: Path, options: ReadOptions) -> Fields:
    reversed_ = np.where(fields.z_source <= fields.z_lens, "z_source is not above z_lens.", "")
    flags = [flag or str(other) for flag, other in zip(fields.flags, reversed_, strict=True)]
    if all(flags):
        which = f", pointing {fields.names[0]}" if options.pointings else ""
        others = f" The other {len(flags) - 1} fields fail too." if len(flags) > 1 else ""
        raise ValueError(f"{path}{which}: {flags[0]}{others}")
    partial = sum(
        share < 0.99 and not flag for share, flag in zip(fields.covered, flags, strict=True)
    )
    if partial:
        logger.info(
            "%d of %d fields are partly covered, which is allowed for.", partial, len(flags)
        )
    return replace(fields, flags=flags)


def _usable(controls: Fields, accepted: Accepted, options: ReadOptions) -> Fields | None:
    fit = np.array([not flag for flag in controls.flags])
    if options.controls and not fit.any():
        raise ValueError(f"{options.controls}: no control can be used: {controls.flags[0]}")
    # Where most places fail, the catalog was cut around objects, and the rest are not random.
    if not options.controls and (fit.sum() < accepted.least_controls or fit.mean() < 0.4):
        return None
    if options.controls and not fit.all():
        reason = next(filter(None, controls.flags))
        logger.warning("%d controls are left out. In the first, %s", np.sum(~fit), reason)
    how = "read" if options.controls else "drawn from the catalog"
    logger.info("%s control fields are %s.", f"{fit.sum():,}", how)
    return controls if fit.all() else controls.take(fit)
