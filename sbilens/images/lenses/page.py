"""The files beside real lenses' posteriors: pages to look them over, and each one's model."""

import base64
import json
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from sbilens.data.kinds import ExtraFile
from sbilens.data.posteriors import Posteriors
from sbilens.images.fitting import panels
from sbilens.images.fitting.exports import coolest_model, lenstronomy_model
from sbilens.images.fitting.result import LensFit
from sbilens.reports.estimates import summarise
from sbilens.reports.opening import opening
from sbilens.reports.page import Link, Section, Table, Thumbnail, write_page
from sbilens.reports.pictures import file_stem

PAGE_ROWS = 1000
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
    "(prior) marks one that the image has barely narrowed, and (north assumed) an angle from an "
    "image that did not say how it lies. Click a heading to sort."
)
PICTURES_NOTE = (
    "Pictures are of the best fit to the pixels, in the band where the arcs are clearest, with "
    "north up and east left if the image said how it lies. Under the residual is its range from "
    "black to white, and the noise that it and χ² are measured in. χ² is for each fitted pixel. "
    "Point at a picture for its size."
)


def spool(output: Path) -> IO[bytes]:
    """Where each row's `record` waits in turn, on the output's disk and not in memory."""
    return tempfile.TemporaryFile(dir=output.resolve().parent)


def record(fit: LensFit, *, pictures: bool) -> bytes:
    """What `lens_files` needs of one fit, as a line of JSON."""
    if not fit.ok:
        return b"{}\n"
    kept: dict[str, Any] = {
        "numbers": [f"{fit.mass[0]:.3f}", f"{fit.chi2:.2f}"],
        "models": {"lenstronomy": lenstronomy_model(fit), "coolest": coolest_model(fit)},
    }
    if pictures:
        band = f", band {name}" if (name := fit.bands[fit.leading].name) else ""
        sides = dict.fromkeys(panels.PANELS, panels.field_of_view(fit))
        sides["Source"] = fit.source_field
        kept["titles"] = [f"{title}{band}: {side:.1f}″ across" for title, side in sides.items()]
        kept["panels"] = base64.b64encode(panels.draw_panels(fit).tobytes()).decode()
        kept["residual"] = panels.residual_caption(fit)
    return json.dumps(kept).encode() + b"\n"


def lens_files(posteriors: Posteriors, records: IO[bytes], output: Path) -> Iterator[ExtraFile]:
    """The page, and two models for each fit. A survey has a page and an archive for each part."""
    count, index, medians = len(posteriors), [], []
    first = _shown(posteriors)[0]
    heading = COLUMNS.get(first, (first,))[0]
    with records:
        records.seek(0)
        for start in range(0, count, PAGE_ROWS):
            part = posteriors.take(np.arange(start, min(start + PAGE_ROWS, count)))
            lines, summary = list(islice(records, len(part))), summarise(part)
            medians.append(summary[f"{first}_median"])
            found = opening(part, "object", heading, medians[-1])
            page = _page(found, *_objects(part, summary, lines))
            if count <= PAGE_ROWS:
                for name, text in _models(part, lines, start):
                    yield f"_models/{name}", partial(Path.write_text, data=text)
                yield ".html", page
                return
            rows = f"{start:06d}-{start + len(part) - 1:06d}"
            if any(b'"models"' in line for line in lines):
                yield f"_models/{rows}.zip", partial(_archive, _models(part, lines, start))
            yield f"_pictures/{rows}.html", page
            link = Link(rows, f"{output.stem}_pictures/{rows}.html")
            index.append([link, part.names[0], part.names[-1], sum(map(bool, part.flags))])
            del part, lines, page  # or two parts would be in memory at once
    found = opening(posteriors, "object", heading, np.concatenate(medians))
    yield ".html", _page(found, Table(["Rows", "From", "To", "Flagged"], index))


def _page(*blocks: Any) -> Any:
    return partial(write_page, title="Lenses", sections=[Section("Objects", blocks)])


def _models(part: Posteriors, lines: Sequence[bytes], start: int) -> Iterator[tuple[str, str]]:
    """Each export's file name and text. The flag goes in, since the file may travel alone."""
    for row, line in enumerate(lines):
        for kind, model in json.loads(line).get("models", {}).items():
            model.get("meta", model).update(name=part.names[row], flag=part.flags[row])
            yield f"{file_stem(start + row, part.names[row])}.{kind}.json", json.dumps(model)


def _archive(models: Iterator[tuple[str, str]], path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        # Left uncompressed, so that a later run knows the file for its own.
        archive.writestr("origin.json", '{"generator": "sbilens"}', zipfile.ZIP_STORED)
        for name, text in models:
            archive.writestr(name, text)


def _shown(posteriors: Posteriors) -> list[str]:
    shown = [name for name in COLUMNS if name in posteriors.parameters]
    return shown if len(shown) > 1 else list(posteriors.parameters[: len(COLUMNS)])


def _objects(part: Posteriors, summary: dict[str, np.ndarray], lines: Sequence[bytes]) -> list[Any]:
    """The notes, and the table with a row for each object."""
    cells = [_fit_cells(json.loads(line)) for line in lines]
    fitted = {name: [own.get(name, "") for own in cells] for name in max(cells, key=len)}
    first, *others = (_values(part, summary, name) for name in _shown(part))
    flags = [("Flag", part.flags)] * any(part.flags)
    pictures = [(name, fitted.pop(name)) for name in panels.PANELS if name in fitted]
    columns = dict([("Object", part.names), first, *flags, *pictures, *others]) | fitted
    table = Table(list(columns), list(zip(*columns.values(), strict=True)), sortable=True)
    return [VALUES_NOTE, *[PICTURES_NOTE] * bool(pictures), table]


def _values(part: Posteriors, summary: dict[str, np.ndarray], name: str) -> tuple[str, list[str]]:
    heading, digits = COLUMNS.get(name, (name, 3))
    errors, cells = (summary[f"{name}_p84"] - summary[f"{name}_p16"]) / 2, []
    notes = {f"{name}_prior_only": " (prior)"}
    notes |= {"north_assumed": " (north assumed)"} if name.endswith("angle") else {}
    for row, (value, error) in enumerate(zip(summary[f"{name}_median"], errors, strict=True)):
        marks = [notes[key] for key, own in part.conditions.items() if key in notes and own[row]]
        cells.append(f"{value:.{digits}f} ± {error:.{digits}f}{''.join(marks)}" * bool(error >= 0))
    return heading, cells


def _fit_cells(kept: dict[str, Any]) -> dict[str, object]:
    cells: dict[str, object] = dict(
        zip(["Fit's θ_E (″)", "χ²"], kept.get("numbers", ()), strict=False)
    )
    if "panels" in kept:
        pixels = np.frombuffer(base64.b64decode(kept["panels"]), np.uint8)
        images = pixels.reshape(-1, panels.SIDE, panels.SIDE)
        for name, image, title in zip(panels.PANELS, images, kept["titles"], strict=True):
            cells[name] = Thumbnail(image, title, caption=kept["residual"] * (name == "Residual"))
    return cells
