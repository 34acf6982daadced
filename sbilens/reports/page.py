"""A report folder: one self-contained page, its figures as PDFs, and metrics.json."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from sbilens import files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GENERATOR_MARK = '<meta name="generator" content="sbilens">'


@dataclass(frozen=True)
class Table:
    """Cells are shown as given, so format numbers first."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""


@dataclass(frozen=True)
class Plot:
    """A figure; `name` is the stem of its PDF, and is unique within a report."""

    name: str
    figure: "Figure"
    caption: str = ""


@dataclass(frozen=True)
class Verdict:
    """A highlighted result; `pass` is green, `fail` red and any other status amber."""

    status: str
    summary: str
    details: Sequence[str] = ()


Block = str | Table | Plot | Verdict


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def check_report_folder(folder: Path) -> None:
    """Refuse a folder in which a report would replace something of the user's."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise files.foreign_output(folder, "a report folder")
    page = folder / "report.html"
    if page.is_file() and GENERATOR_MARK.encode() in page.read_bytes():
        return
    for path in (page, folder / "metrics.json", folder / "figures"):
        if path.exists():
            raise files.foreign_output(path, "part of a report")


def write_report(
    folder: Path, title: str, sections: Sequence[Section], metrics: Mapping[str, Any]
) -> Path:
    """Write `report.html`, `figures/*.pdf` and, last of all, `metrics.json`."""
    folder = Path(folder)
    check_report_folder(folder)
    plots = [block for section in sections for block in section.blocks if isinstance(block, Plot)]
    pdfs = {re.sub(r"[^\w-]+", "_", plot.name): _saved(plot, "pdf") for plot in plots}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sbilens.reports", "."), autoescape=True
    )
    page = environment.get_template("page.html").render(
        title=title,
        sections=sections,
        kind=lambda block: type(block).__name__,
        png=lambda plot: base64.b64encode(_saved(plot, "png")).decode(),
    )
    (folder / "metrics.json").unlink(missing_ok=True)
    files.write_text(folder / "report.html", page)
    for stem, pdf in pdfs.items():
        with files.atomic_path(folder / "figures" / f"{stem}.pdf") as draft:
            draft.write_bytes(pdf)
    files.write_text(folder / "metrics.json", files.to_json(metrics, indent=2) + "\n")
    return folder / "report.html"


def _saved(plot: Plot, image_format: str) -> bytes:
    buffer = io.BytesIO()
    plot.figure.savefig(buffer, format=image_format, dpi=110)
    return buffer.getvalue()
