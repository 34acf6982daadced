"""A folder with one picture for each real observation."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sbilens.data.posteriors import Posteriors
from sbilens.images.feed import ImageFeed
from sbilens.models.inputs import Instrument
from sbilens.populations.distributions import centres
from sbilens.populations.reweighting import reweight
from sbilens.reports.objects import field_picture, lens_picture
from sbilens.runtime import files
from sbilens.sightlines.feed import SightlineFeed

_MARK = b"Software\0sbilens"  # how a PNG holds the metadata given below


def write_pictures(
    folder: Path,
    instrument: Instrument,
    feed: ImageFeed | SightlineFeed,
    posteriors: Posteriors,
    summary: dict[str, np.ndarray],
) -> None:
    """Files are named by row and by object; a row with no estimate has none."""
    for earlier in folder.glob("*.png"):
        if _MARK in earlier.read_bytes():  # it would pass for one of these
            earlier.unlink()
    for row, figure in _figures(instrument, feed, posteriors, summary):
        name = re.sub(r"[^\w+-]+", "_", posteriors.names[row])[:100]
        with files.atomic_path(folder / f"{row:03d}_{name}.png") as draft:
            figure.savefig(draft, dpi=110, metadata={"Software": "sbilens"})


def _figures(
    instrument: Instrument,
    feed: ImageFeed | SightlineFeed,
    posteriors: Posteriors,
    summary: dict[str, np.ndarray],
) -> Iterator[tuple[int, Figure]]:
    rows = np.flatnonzero(np.isfinite(posteriors.samples[:, 0, 0])).tolist()
    titles = [
        name + " (flagged)" * bool(flag)
        for name, flag in zip(posteriors.names, posteriors.flags, strict=True)
    ]
    if isinstance(feed, SightlineFeed) and instrument.kind == "sightlines":
        kappa, catalogs = reweight(posteriors), feed.catalogs(np.arange(len(feed)))
        grid, prior = centres(kappa.edges), kappa.prior / np.diff(kappa.edges)
        for row in rows:
            yield (
                row,
                field_picture(
                    catalogs,
                    row,
                    instrument.survey,
                    grid,
                    kappa.density[row],
                    prior,
                    title=titles[row],
                ),
            )
    elif (
        isinstance(feed, ImageFeed)
        and instrument.kind == "images"
        and "theta_E" in posteriors.parameters
    ):
        for row in rows:
            medians = {name: summary[f"{name}_median"][row] for name in posteriors.parameters}
            yield (
                row,
                lens_picture(feed.images[row], instrument.pixel_scale, medians, title=titles[row]),
            )
