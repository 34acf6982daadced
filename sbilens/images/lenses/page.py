"""The files beside real lenses' posteriors: pages to look them over, and each one's model."""

import base64
import json
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from sbilens.data.kinds import ExtraFile
from sbilens.data.posterior_fields import REDSHIFTS
from sbilens.data.posteriors import Posteriors
from sbilens.images.fitting import panels
from sbilens.images.fitting.exports import coolest_model, lenstronomy_model, set_redshifts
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
    "slope": ("Slope", 2),
    "magnification": ("Magnification", 1),
}
LINKS = {".png": "Figure", ".corner.png": "Corner", ".fits": "FITS"}
VALUES_NOTE = (
    "Values are the posterior's median ± half its 68% interval, and angles run east of north. "
    "(prior) marks one that the image has barely narrowed, (fixed) one that you held, and (north "
    "assumed) an angle from an image that did not say how it lies. Click a heading to sort."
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


def record(
    fit: LensFit, words: Mapping[str, str] = {}, files: Mapping[str, bytes] = {}, *, pictures: bool
) -> bytes:
    """What is kept of one object, as three lines of JSON: its words, its cells and its files.

    They are apart since a page holds the cells of many rows in memory, and cannot their files.
    """
    kept, models = {}, {}
    if fit.ok:
        kept = _kept(fit, pictures) | {"links": list(files)}
        models = {"lenstronomy": lenstronomy_model(fit), "coolest": coolest_model(fit)}
    encoded = {ending: base64.b64encode(data).decode() for ending, data in files.items()}
    lines = (words, kept, {"models": models, "files": encoded})
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def words_of(record: bytes) -> dict[str, str]:
    return json.loads(record[: record.index(b"\n")])


def _kept(fit: LensFit, pictures: bool) -> dict[str, Any]:
    kept: dict[str, Any] = {"numbers": [f"{fit.mass[0]:.3f}", f"{fit.chi2:.2f}"]}
    if pictures:
        band = f", band {name}" if (name := fit.bands[fit.leading].name) else ""
        sides = dict.fromkeys(panels.PANELS, panels.field_of_view(fit))
        sides["Source"] = fit.source_field
        kept["titles"] = [f"{title}{band}: {side:.1f}″ across" for title, side in sides.items()]
        kept["panels"] = base64.b64encode(panels.draw_panels(fit).tobytes()).decode()
        kept["residual"] = panels.residual_caption(fit)
    return kept


def lens_files(posteriors: Posteriors, records: IO[bytes], output: Path) -> Iterator[ExtraFile]:
    """The page, and each fit's files. A survey has a page and an archive for each part."""
    count, index, medians = len(posteriors), [], []
    first, pictures = _shown(posteriors)[0], f"{output.stem}_pictures/"
    heading, whole = COLUMNS.get(first, (first,))[0], count <= PAGE_ROWS
    with records:
        records.seek(0)
        for start in range(0, count, PAGE_ROWS):
            part = posteriors.take(np.arange(start, min(start + PAGE_ROWS, count)))
            stems = [file_stem(start + row, name) for row, name in enumerate(part.names)]
            place, cells, summary = records.tell(), [], summarise(part)
            for stem, (kept, stored) in zip(stems, _read(records, place, len(part)), strict=True):
                cells.append(_fit_cells(kept, pictures * whole + stem))
                files = json.loads(stored)["files"] if kept.get("links") else {}
                for ending, text in files.items():
                    write = partial(Path.write_bytes, data=base64.b64decode(text))
                    yield f"_pictures/{stem}{ending}", write
            medians.append(summary[f"{first}_median"])
            found = opening(part, "object", heading, medians[-1])
            page = _page(found, *_objects(part, summary, cells))
            models = _models(part, stems, _read(records, place, len(part)))
            if whole:
                for name, text in models:
                    yield f"_models/{name}", partial(Path.write_text, data=text)
                yield ".html", page
                return
            rows = f"{start:06d}-{start + len(part) - 1:06d}"
            if any(cells):
                yield f"_models/{rows}.zip", partial(_archive, models)
            yield f"_pictures/{rows}.html", page
            link = Link(rows, f"{pictures}{rows}.html")
            index.append([link, part.names[0], part.names[-1], sum(map(bool, part.flags))])
            del part, cells, page, models  # or two parts would be in memory at once
    found = opening(posteriors, "object", heading, np.concatenate(medians))
    yield ".html", _page(found, Table(["Rows", "From", "To", "Flagged"], index))


def _read(records: IO[bytes], place: int, count: int) -> Iterator[tuple[dict[str, Any], bytes]]:
    """The cells, and the line of files, of each of so many records."""
    records.seek(place)
    for _ in range(count):
        _, kept, stored = (records.readline() for _ in range(3))
        yield json.loads(kept), stored


def _page(*blocks: Any) -> Any:
    return partial(write_page, title="Lenses", sections=[Section("Objects", blocks)])


def _models(
    part: Posteriors, stems: Sequence[str], records: Iterator[tuple[Any, bytes]]
) -> Iterator[tuple[str, str]]:
    """Each export's file name and text. What is known goes in, since the file may travel alone."""
    known = {**part.conditions, **part.context}
    for row, (_, stored) in enumerate(records):
        facts = {key: float(known[key][row]) for key in ("ra", "dec", *REDSHIFTS) if key in known}
        facts = {key: value for key, value in facts.items() if np.isfinite(value)}
        for kind, model in json.loads(stored)["models"].items():
            model.get("meta", model).update(name=part.names[row], flag=part.flags[row], **facts)
            if kind == "coolest" and facts.keys() >= set(REDSHIFTS):
                set_redshifts(model, facts["z_lens"], facts["z_source"])
            yield f"{stems[row]}.{kind}.json", json.dumps(model)


def _archive(models: Iterator[tuple[str, str]], path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        # Left uncompressed, so that a later run knows the file for its own.
        archive.writestr("origin.json", '{"generator": "sbilens"}', zipfile.ZIP_STORED)
        for name, text in models:
            archive.writestr(name, text)


def _shown(posteriors: Posteriors) -> list[str]:
    shown = [name for name in COLUMNS if name in posteriors.parameters]
    return shown if len(shown) > 1 else list(posteriors.parameters[: len(COLUMNS)])


def _objects(part: Posteriors, summary: dict[str, np.ndarray], cells: list[dict]) -> list[Any]:
    """The notes, and the table with a row for each object."""
    fitted = {name: [own.get(name, "") for own in cells] for name in max(cells, key=len)}
    first, *others = (_values(part, summary, name) for name in _shown(part))
    flags = [("Flag", part.flags)] * any(part.flags)
    pictures = [(n, fitted.pop(n)) for n in (*panels.PANELS, *LINKS.values()) if n in fitted]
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
        spread = "(fixed)" if name in part.config.fixed else f"± {error:.{digits}f}"
        cells.append(f"{value:.{digits}f} {spread}{''.join(marks)}" * bool(error >= 0))
    return heading, cells


def _fit_cells(kept: dict[str, Any], stem: str) -> dict[str, object]:
    """`stem` starts the paths of the object's files, from the page."""
    cells: dict[str, object] = dict(
        zip(["Fit's θ_E (″)", "χ²"], kept.get("numbers", ()), strict=False)
    )
    if "panels" in kept:
        pixels = np.frombuffer(base64.b64decode(kept["panels"]), np.uint8)
        images = pixels.reshape(-1, panels.SIDE, panels.SIDE)
        for name, image, title in zip(panels.PANELS, images, kept["titles"], strict=True):
            cells[name] = Thumbnail(image, title, caption=kept["residual"] * (name == "Residual"))
    return cells | {LINKS[ending]: Link("open", stem + ending) for ending in kept.get("links", ())}
