"""Observed fields of galaxies, cut from a user's catalog as the model's training fields were."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from sbilens.observations import completeness, coverage, sky
from sbilens.observations.galaxies import Galaxies, merged, read_galaxies
from sbilens.observations.options import ReadOptions
from sbilens.observations.pointings import read_pointings
from sbilens.simulators.sightlines.photometry import MAX_GALAXIES, Catalogs
from sbilens.simulators.sightlines.settings import BANDS, Survey

logger = logging.getLogger(__name__)

TABLE_SUFFIXES = (".fits", ".fit", ".parquet", ".pq", ".h5", ".hdf5", ".ecsv", ".csv", ".cat")
DEPTH_RANGE = (18.0, 27.0)  # what a Survey accepts


@dataclass(frozen=True)
class Fields:
    """Observed fields. A flag is "" or the reason why that field's κ cannot be trusted."""

    names: list[str]
    flags: list[str]
    catalogs: Catalogs

    def __len__(self) -> int:
        return len(self.names)


def read_fields(paths: Sequence[Path], survey: Survey, options: ReadOptions) -> Fields:
    """One field per file around `options.center`, or one per pointing from all files together.

    A field that is uncovered, too shallow or lacks a band is flagged and keeps the galaxies it
    has. If no field is left unflagged, the first reason is raised.
    """
    files = _catalog_files(paths, options)
    if options.pointings is not None:
        names, centers = read_pointings(Path(options.pointings))
        fields = list(_cut_fields(_read_checked(files, survey, options), centers, survey))
        context = f"{files[0]}, pointing {names[0]}: "
    elif options.center is not None:
        centers = np.array([sky.parse_center(options.center)])
        names = [path.stem for path in files]
        fields = [_single_field(path, centers, survey, options) for path in files]
        context = ""
    else:
        raise ValueError(
            f'{files[0]}: a catalog needs the position of the lens. Give --center "RA DEC", or '
            "--pointings with a table of name, ra and dec."
        )
    flags = [flag for _, flag in fields]
    if all(flags):
        others = f" The other {len(flags) - 1} fields fail too." if len(flags) > 1 else ""
        raise ValueError(f"{context}{flags[0]}{others}")
    return Fields(names, flags, Catalogs.concatenate([catalog for catalog, _ in fields]))


def survey_from_catalog(path: Path, options: ReadOptions) -> dict[str, Any]:
    """The `bands`, `depth` and `limiting_magnitudes` of a `Survey` that describes a catalog."""
    galaxies = merged([read_galaxies(Path(path), BANDS, options)])
    depth = float(np.clip(completeness.complete_depth(galaxies.i), *DEPTH_RANGE))
    bands = _measured_bands(galaxies.bands, galaxies.magnitudes[galaxies.i < depth])
    limits = {}
    for band in bands:
        magnitude = galaxies.magnitudes[:, galaxies.bands.index(band)]
        error = galaxies.errors[:, galaxies.bands.index(band)]
        usable = np.isfinite(magnitude) & (error > 0) & (error < 0.5)
        if not usable.any():
            logger.warning("%s: no errors for band %s, so LSST's are assumed.", path, band)
            continue
        # Faint errors are set by the sky: they grow as 1 / flux, and are 0.2 mag at the limit.
        faint = usable & (magnitude >= np.quantile(magnitude[usable], 2 / 3))
        limit = np.median(magnitude[faint] - 2.5 * np.log10(error[faint] / 0.2))
        limits[band] = round(float(limit), 2)
    return {"bands": bands, "depth": depth, "limiting_magnitudes": limits or None}


def _catalog_files(paths: Sequence[Path], options: ReadOptions) -> list[Path]:
    pointings = options.pointings and Path(options.pointings).resolve()
    files = []
    for path in map(Path, paths):
        if not path.is_dir():
            files.append(path)
            continue
        inside = [
            file
            for file in sorted(path.glob("[!.]*"))
            if file.suffix.lower() in TABLE_SUFFIXES and file.resolve() != pointings
        ]
        if not inside:
            raise ValueError(f"{path}: holds no catalog. Name the catalog's file.")
        files += inside
    return files


def _single_field(
    path: Path, centers: np.ndarray, survey: Survey, options: ReadOptions
) -> tuple[Catalogs, str]:
    try:
        galaxies = _read_checked([path], survey, options)
    except ValueError as error:
        none = np.empty((0, len(survey.bands)), np.float32)
        return Catalogs(np.zeros(2, int), none[:, 0], none[:, 0], none), str(error)
    catalog, flag = next(_cut_fields(galaxies, centers, survey))
    return catalog, flag and f"{path}: {flag}"


def _read_checked(files: Sequence[Path], survey: Survey, options: ReadOptions) -> Galaxies:
    parts = [read_galaxies(path, survey.bands, options) for path in files]
    for path, part in zip(files, parts, strict=True):
        if problem := _missing_bands(part.bands, part.magnitudes, survey):
            raise ValueError(f"{path}: {problem}")
    galaxies = merged(parts)
    if problem := _shallowness(galaxies.i, survey):
        raise ValueError(f"{files[0]}: {problem}")
    return galaxies


def _measured_bands(bands: Sequence[str], magnitudes: np.ndarray) -> list[str]:
    i = magnitudes[:, bands.index("i")]
    return [
        band
        for band, column in zip(bands, magnitudes.T, strict=True)
        if completeness.is_measured(column, i)
    ]


def _missing_bands(bands: Sequence[str], magnitudes: np.ndarray, survey: Survey) -> str:
    measured = _measured_bands(bands, magnitudes[magnitudes[:, bands.index("i")] < survey.depth])
    missing = [band for band in survey.bands if band not in measured]
    if not missing:
        return ""
    return (
        f"the model needs band {', '.join(missing)}, which the catalog lacks or has mostly "
        f"missing. Retrain with bands=[{','.join(measured)}], or name the column with "
        f"--column {missing[0]}=NAME."
    )


def _shallowness(i: np.ndarray, survey: Survey) -> str:
    if not completeness.is_too_shallow(i, survey.depth):
        return ""
    depth = min(completeness.complete_depth(i), survey.depth - 0.1)
    return (
        f"the catalog is too shallow: it is complete to i = {depth:.1f}, and the model counts "
        f"galaxies to {survey.depth:g}, so κ would come out too low. "
        f"Retrain with depth={depth:.1f}."
    )


def _cut_fields(
    galaxies: Galaxies, centers: np.ndarray, survey: Survey
) -> Iterator[tuple[Catalogs, str]]:
    tree = KDTree(sky.unit_vectors(galaxies.ra, galaxies.dec))
    reach = coverage.SURROUNDINGS * survey.aperture / sky.ARCSEC_PER_RADIAN
    for ra, dec in centers:
        placed = np.isfinite(ra)
        near = tree.query_ball_point(sky.unit_vectors(ra, dec), reach) if placed else []
        rows = np.sort(np.array(near, dtype=int))
        x, y = sky.tangent_plane(galaxies.ra[rows], galaxies.dec[rows], (ra, dec))
        x, y, magnitudes = x.astype(np.float32), y.astype(np.float32), galaxies.magnitudes[rows]
        squared = x**2 + y**2
        kept = (survey.inner_mask**2 <= squared) & (squared <= survey.aperture**2)
        kept &= galaxies.i[rows].astype(float) < survey.depth
        if not placed:
            flag = "it has no readable position."
        elif max(kept.sum(), len(rows) / coverage.SURROUNDINGS**2) > MAX_GALAXIES:
            kept[:] = False
            flag = (
                f"it is denser than the limit of {MAX_GALAXIES:,} objects to an aperture. Check "
                "the units of the positions, and that each object has one row."
            )
        else:
            flag = _field_problem(x, y, magnitudes, survey)
        yield Catalogs(np.array([0, kept.sum()]), x[kept], y[kept], magnitudes[kept]), flag


def _field_problem(x: np.ndarray, y: np.ndarray, magnitudes: np.ndarray, survey: Survey) -> str:
    """What is wrong with one field, given the galaxies in and around its aperture."""
    i = magnitudes[:, survey.bands.index("i")]
    uncovered = f"does not cover the {survey.aperture:g}″ aperture"
    fix = "Check the position, give a wider catalog, or retrain with a smaller aperture=..."
    if gap := coverage.coverage_gap(x, y, i, survey.aperture, survey.inner_mask):
        return f"the catalog {uncovered}: {gap}, so κ would come out too low. {fix}"
    inside = np.hypot(x, y) <= survey.aperture
    for rows in (slice(None), inside):
        if problem := _shallowness(i[rows], survey) or _missing_bands(
            survey.bands, magnitudes[rows], survey
        ):
            return problem
    for band, seen in zip(survey.bands, np.isfinite(magnitudes).T, strict=True):
        # A few dropouts at the aperture's rim are no edge.
        if np.sum(~seen[inside]) > 5 and (
            gap := coverage.coverage_gap(
                x[seen], y[seen], i[seen], survey.aperture, survey.inner_mask
            )
        ):
            others = ",".join(other for other in survey.bands if other != band)
            return f"band {band} {uncovered}: {gap}. Retrain with bands=[{others}]."
    return ""
