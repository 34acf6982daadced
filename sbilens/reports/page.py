"""A report folder: one self-contained page, its figures as PDFs, and metrics.json."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from sbilens.runtime import files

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
    for path in (page, folder / "metrics.json", *folder.glob("figures/[!.]*")):
        if path.exists():
            raise files.foreign_output(path, "part of a report")


def write_report(
    folder: Path, title: str, sections: Sequence[Section], metrics: Mapping[str, Any]
) -> Path:
    """Write `report.html`, `figures/*.pdf` and, last of all, `metrics.json`."""
    folder = Path(folder)
    check_report_folder(folder)
    plots = [block for section in sections for block in section.blocks if isinstance(block, Plot)]
    pdfs = {_stem(plot): _pdf(plot) for plot in plots}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sbilens.reports", "."), autoescape=True
    )
    page = environment.get_template("page.html").render(
        title=title,
        sections=sections,
        kind=lambda block: type(block).__name__,
        stem=_stem,
        png=_png,
    )
    contents = {
        "metrics.json": (files.to_json(metrics, indent=2) + "\n").encode(),
        **{f"figures/{stem}.pdf": pdf for stem, pdf in pdfs.items()},
        "report.html": page.encode(),
    }
    # All are drafted before any is replaced. They then appear in the reverse order.
    with files.explaining_full_disk(folder), ExitStack() as drafts:
        for name, content in contents.items():
            drafts.enter_context(files.atomic_path(folder / name)).write_bytes(content)
        (folder / "metrics.json").unlink(missing_ok=True)
        _remove_earlier_figures(folder)
    return folder / "report.html"


def _remove_earlier_figures(folder: Path) -> None:
    """Delete the PDFs of the report being replaced, which would pass for the new one's."""
    if (page := folder / "report.html").is_file():
        for stem in re.findall(r'<img alt="([\w-]+)"', page.read_text(encoding="utf-8")):
            (folder / "figures" / f"{stem}.pdf").unlink(missing_ok=True)


def _stem(plot: Plot) -> str:
    return re.sub(r"[^\w-]+", "_", plot.name)


def _pdf(plot: Plot) -> bytes:
    buffer = io.BytesIO()
    plot.figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
    return buffer.getvalue()


def _png(plot: Plot) -> str:
    buffer = io.BytesIO()
    plot.figure.savefig(buffer, format="png", dpi=110)
    return base64.b64encode(buffer.getvalue()).decode()
