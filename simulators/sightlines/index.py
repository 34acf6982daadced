"""One pass over an external light cone, which sorts its useful rows into HEALPix tiles on disk.

All pixels here are in nested order, in which a tile's footprint pixels share its leading bits.
"""

import logging
from collections import Counter
from pathlib import Path

import healpy
import numpy as np

from .photometry import true_depth
from .settings import BANDS, ExternalCone, Role, SightlineSettings, Survey
from .tables import OPTIONAL_COLUMN, Batch, find_files, magnitude_column, read_batches

logger = logging.getLogger(__name__)

TILE_NSIDE = 128  # 27′
FOOTPRINT_NSIDE = 2048  # 1.7′
PIXELS_PER_TILE = (FOOTPRINT_NSIDE // TILE_NSIDE) ** 2
_NARROWEST_PIXEL = 70.0  # arcsec

# Shares of the footprint, along the nested order. The seed has no say, so roles never meet.
_AREAS: dict[Role, tuple[float, float]] = {
    "train": (0.0, 0.7),
    "validation": (0.7, 0.8),
    "test": (0.8, 1.0),
}
_NO_FLUX = 40.0  # magnitude
_SLICES, _SLICE_WIDTH = 16, 0.2  # of redshift; the last takes all beyond

# `mass` is zero unless the row is a halo to trace, and `coarse` NaN unless it is a source.
ROW = np.dtype(
    [("ra", "f8"), ("dec", "f8")]
    + [(name, "f4") for name in ("redshift", "mass", "concentration", "log_stellar_mass")]
    + [("coarse", "f4", (3,)), ("magnitudes", "f4", (len(BANDS),))]
)


def pixel_of(nside: int, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    return healpy.ang2pix(nside, ra, dec, nest=True, lonlat=True)


def read_tile(folder: Path, tile: int) -> np.ndarray:
    path = folder / str(tile)
    return np.fromfile(path, ROW) if path.exists() else np.empty(0, ROW)


def visible(rows: np.ndarray, survey: Survey) -> np.ndarray:
    """The mask of the ROWs that noise could bring into the survey."""
    return rows["magnitudes"][:, BANDS.index(survey.selection_band)] < true_depth(survey)


def index_cone(settings: SightlineSettings, cone: ExternalCone, folder: Path) -> np.ndarray:
    """Write the tiles into `folder`, and return the footprint: the pixels that hold any row."""
    pixels, halos, sources = [], 0, 0
    counts: Counter[int] = Counter()
    faintest = np.zeros(len(BANDS))
    for path in find_files(cone):
        for batch in read_batches(path, cone, settings.survey.bands):
            batch = _checked(batch, path)
            pixel = pixel_of(FOOTPRINT_NSIDE, batch["ra_true"], batch["dec_true"])
            tile = pixel // PIXELS_PER_TILE
            pixels.append(np.unique(pixel))
            slices = np.clip(batch["redshift_true"] / _SLICE_WIDTH, 0, _SLICES - 1).astype(int)
            counts.update(dict(zip(*np.unique_counts(_SLICES * tile + slices), strict=True)))
            rows, useful = _to_rows(batch, settings, cone)
            halos += int(np.count_nonzero(rows["mass"]))
            sources += int(np.isfinite(rows["coarse"][:, 0]).sum())
            measured = rows["magnitudes"] < _NO_FLUX
            faintest = np.maximum(faintest, rows["magnitudes"].max(0, where=measured, initial=0))
            _append_to_tiles(rows[useful], tile[useful], folder)
    if not halos:
        raise ValueError(
            f"light_cone: no central galaxy has a halo above {settings.min_halo_mass:g}. halo_mass "
            "must be in solar masses, not their logarithm; light_cone.mass_factor converts units."
        )
    if not sources:
        raise ValueError(
            f"light_cone: no galaxy with a convergence lies within {cone.source_window} of "
            f"z = {settings.source_redshift}. Change source_redshift or light_cone.source_window."
        )
    footprint = np.unique(np.concatenate(pixels))
    complete = _complete_tiles(counts, settings.source_redshift)
    _check_depth(dict(zip(BANDS, faintest, strict=True)), settings.survey)
    return footprint[np.isin(footprint // PIXELS_PER_TILE, complete)]


def interior(footprint: np.ndarray, role: Role, radius: float) -> np.ndarray:
    """The pixels in which a cone of `radius` arcsec stays inside the role's share of the sky."""
    start, stop = (round(share * len(footprint)) for share in _AREAS[role])
    pixels = footprint[start:stop]
    # One layer more, since the footprint's own edge pixels may be partly empty.
    for _ in range(int(np.ceil(radius / _NARROWEST_PIXEL)) + 1):
        neighbours = healpy.get_all_neighbours(FOOTPRINT_NSIDE, pixels, nest=True)
        pixels = pixels[(np.isin(neighbours, pixels) | (neighbours < 0)).all(axis=0)]
    return pixels


def _check_depth(faintest: dict[str, float], survey: Survey) -> None:
    """A cone that lacks the survey's faint galaxies would make every real field look overdense."""
    if empty := [magnitude_column(band) for band in survey.bands if not faintest[band]]:
        raise ValueError(f"light_cone: {empty[0]} is empty. Fill it, or drop it from survey.bands.")
    if faintest[band := survey.selection_band] < survey.depth - 0.05:
        raise ValueError(
            f"light_cone: its galaxies stop at {band} = {faintest[band]:.2f}, short of "
            f"survey.depth = {survey.depth}. Lower the depth, or export fainter galaxies."
        )


def _checked(batch: Batch, path: Path) -> Batch:
    empty = np.all([np.isnan(column) for column in batch.values()], axis=0)
    batch = {key: column[~empty] for key, column in batch.items()}
    limits = {"ra_true": (-360, 360), "dec_true": (-90, 90), "redshift_true": (-0.1, 20)}
    limits |= {"is_central": (0, 1)}
    for key, (low, high) in limits.items():
        if (bad := ~((batch[key] >= low) & (batch[key] <= high))).any():
            raise ValueError(
                f"{path}: {key} holds {batch[key][bad][0]}. Every row needs a value from {low} to "
                f"{high}; mend or remove the others."
            )
    if not np.all(batch["halo_mass"][batch["is_central"] > 0] < np.inf):
        raise ValueError(f"{path}: a central galaxy has no halo_mass. Mend or remove it.")
    return batch


def _to_rows(
    batch: Batch, settings: SightlineSettings, cone: ExternalCone
) -> tuple[np.ndarray, np.ndarray]:
    """The batch as ROWs, and which of them are a halo, a source or a visible galaxy."""
    redshift = batch["redshift_true"]
    rows = np.zeros(len(redshift), ROW)
    rows["ra"], rows["dec"], rows["redshift"] = batch["ra_true"], batch["dec_true"], redshift
    rows["concentration"] = batch.get(OPTIONAL_COLUMN, np.nan)
    rows["log_stellar_mass"] = np.log10(np.fmax(batch["stellar_mass"], 1.0))

    mass = batch["halo_mass"] * cone.mass_factor
    halo = (batch["is_central"] > 0) & (mass >= settings.min_halo_mass)
    halo &= (redshift > 0.005) & (redshift < settings.source_redshift)
    rows["mass"] = np.where(halo, mass, 0)

    # CosmoDC2's shear_2 has x pointing west.
    coarse = np.column_stack([batch["convergence"], batch["shear_1"], -batch["shear_2"]])
    source = np.abs(redshift - settings.source_redshift) <= cone.source_window
    source &= np.isfinite(coarse).all(axis=1)
    rows["coarse"] = np.where(source[:, None], coarse, np.nan)

    rows["magnitudes"] = _NO_FLUX
    for band in settings.survey.bands:
        magnitude = batch[magnitude_column(band)]
        measured = np.abs(magnitude) < _NO_FLUX
        rows["magnitudes"][measured, BANDS.index(band)] = magnitude[measured]
    return rows, halo | source | visible(rows, settings.survey)


def _append_to_tiles(rows: np.ndarray, tile: np.ndarray, folder: Path) -> None:
    order = np.argsort(tile, kind="stable")
    tiles, starts = np.unique(tile[order], return_index=True)
    for name, group in zip(tiles, np.split(rows[order], starts[1:]), strict=False):
        with open(folder / str(name), "ab") as file:
            group.tofile(file)


def _complete_tiles(counts: Counter[int], source_redshift: float) -> np.ndarray:
    """The tiles that lack no slice of redshift, from their rows counted by tile and slice.

    Light cones come as a file per area and slice, and a forgotten file would look like a void.
    """
    keys = np.fromiter(counts, int)
    tiles, tile = np.unique(keys // _SLICES, return_inverse=True)
    rows = np.zeros((len(tiles), _SLICES))
    rows[tile, keys % _SLICES] = list(counts.values())
    totals = rows.sum(axis=0)
    edges = _SLICE_WIDTH * np.arange(_SLICES + 1)
    reach = max(source_redshift - _SLICE_WIDTH / 2, edges[:-1][totals > 0.005 * totals.sum()].max())
    empty = (totals == 0) & (edges[:-1] < reach)
    if empty[1:].any():  # the nearest slice holds little volume, and may really be empty
        low, high = edges[:-1][empty].min(), edges[1:][empty].max()
        raise ValueError(
            f"light_cone.files: has no galaxy at {low:.3g} < z < {high:.3g}. Add that slice."
        )
    # A slice's share of the rows, in the tiles that have it.
    share = np.sum(rows**2 / rows.sum(axis=1, keepdims=True), axis=0) / np.maximum(totals, 1)
    expected = rows.sum(axis=1, keepdims=True) * share
    # A few rows spill over from the files of the neighbouring sky.
    complete = ~((expected > 10) & (rows < 0.05 * expected))[:, 1:-1].any(axis=1)
    if not complete.all():
        logger.warning(
            "light_cone: %d of %d tiles lack a slice of redshift, and are left out.",
            np.sum(~complete),
            len(tiles),
        )
    return tiles[complete]
