"""The files beside real lenses' posteriors: a page to look them over, and each one's model."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.images.fitting.exports import AXES, coolest_model, lenstronomy_model
from sbilens.images.fitting.panels import PANELS, RESIDUAL_RANGE, SIDE, draw_panels, field_of_view
from sbilens.images.fitting.result import LensFit
from sbilens.reports.opening import opening
from sbilens.reports.page import Section, Table, Thumbnail, write_page
from sbilens.runtime import files

if TYPE_CHECKING:
    from sbilens.data.kinds import ExtraFile

Record = Mapping[str, bytes]

EXPORTS = {"lenstronomy": lenstronomy_model, "coolest": coolest_model}
# Parameter → its heading, and its decimals.
COLUMNS = {
    "theta_E": ("θ_E (″)", 3),
    "axis_ratio": ("Axis ratio", 2),
    "position_angle": ("Angle (°)", 0),
    "shear": ("Shear", 3),
    "magnification": ("Magnification", 1),
}
VALUES_NOTE = (
    "Values are the posterior's median ± half its 68% interval, and angles run east of north. "
    "(prior) marks one that the image has barely narrowed. Click a heading to sort."
)
PICTURES_NOTE = (
    "Pictures are of the best fit to the pixels, in the band where the arcs are clearest, with +x "
    "to the right and +y up: north up and east left, if the image said how it lies. The residual "
    f"runs from black to white over ±{RESIDUAL_RANGE:g}σ. χ² is for each fitted pixel. Point at a "
    "picture for its size."
)


def record(fit: LensFit, axes: str = AXES) -> dict[str, bytes]:
    """What `lens_files` needs of one fit, small enough to keep thousands. Empty if it failed."""
    if not fit.ok:
        return {}
    summary = {
        "theta_E": fit.mass[0],
        "chi2": fit.chi2,
        "band": fit.bands[fit.leading].name,
        "fields": [field_of_view(fit)] * (len(PANELS) - 1) + [fit.source_field],
    }
    models = {name: export(fit, axes) for name, export in EXPORTS.items()}
    texts = {name: json.dumps(value) for name, value in {"summary": summary, **models}.items()}
    return {"panels": draw_panels(fit).tobytes()} | {k: text.encode() for k, text in texts.items()}


def lens_files(posteriors: Posteriors, records: Sequence[Record]) -> Iterator["ExtraFile"]:
    """The page, and two model files for each row that has a record. Flags go into the files."""
    from sbilens.reports.pictures import file_stem

    yield ".html", partial(write_page, title="Lenses", sections=_sections(posteriors, records))
    for row, (name, flag) in enumerate(zip(posteriors.names, posteriors.flags, strict=True)):
        for kind in EXPORTS if records[row] else ():
            model = json.loads(records[row][kind])
            model.get("meta", model).update(name=name, flag=flag)
            text = json.dumps(model)
            yield (
                f"_models/{file_stem(row, name)}.{kind}.json",
                partial(files.write_text, text=text),
            )


def _sections(posteriors: Posteriors, records: Sequence[Record]) -> list[Section]:
    shown = [name for name in COLUMNS if name in posteriors.parameters]
    if len(shown) < 2:
        shown = list(posteriors.parameters[: len(COLUMNS)])
    columns = [COLUMNS.get(name, (name, 3)) for name in shown]
    draws = posteriors.samples[..., [posteriors.parameters.index(name) for name in shown]]
    low, median, high = np.percentile(draws, [15.87, 50, 84.13], axis=1)
    fitted, flagged, rows = any(records), any(posteriors.flags), []
    for row, (name, flag) in enumerate(zip(posteriors.names, posteriors.flags, strict=True)):
        values = []
        for column, (parameter, (_, digits)) in enumerate(zip(shown, columns, strict=True)):
            value, error = median[row, column], (high[row, column] - low[row, column]) / 2
            marks = posteriors.conditions.get(f"{parameter}_prior_only")
            note = " (prior)" if marks is not None and marks[row] == 1 else ""
            values.append(f"{value:.{digits}f} ± {error:.{digits}f}{note}" if error >= 0 else "")
        cells = _fit_cells(records[row]) if fitted else []
        thumbnails, numbers = cells[: len(PANELS)], cells[len(PANELS) :]
        rows.append([name, values[0], *[flag] * flagged, *thumbnails, *values[1:], *numbers])
    pictures, checks = (PANELS, ["Fit's θ_E (″)", "χ²"]) if fitted else ((), [])
    first, *others = (heading for heading, _ in columns)
    header = ["Object", first, *["Flag"] * flagged, *pictures, *others, *checks]
    notes = [VALUES_NOTE, PICTURES_NOTE] if fitted else [VALUES_NOTE]
    found = opening(posteriors, "object", first, median[:, 0])
    return [Section("Objects", [found, *notes, Table(header, rows, sortable=True)])]


def _fit_cells(kept: Record) -> list[object]:
    if not kept:
        return [""] * (len(PANELS) + 2)
    summary = json.loads(kept["summary"])
    panels = np.frombuffer(kept["panels"], np.uint8).reshape(len(PANELS), SIDE, SIDE)
    band = f", band {summary['band']}" * bool(summary["band"])
    pictures = [
        Thumbnail(pixels, f"{title}{band}: {side:.1f}″ across")
        for pixels, title, side in zip(panels, PANELS, summary["fields"], strict=True)
    ]
    return [*pictures, f"{summary['theta_E']:.3f}", f"{summary['chi2']:.2f}"]
