"""Self-contained pages, alone or in a report folder with PDF figures and metrics.json."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from sbilens.runtime import files
from sbilens.runtime.ownership import check_ours, is_ours

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GENERATOR_MARK = '<meta name="generator" content="sbilens">'
PAGE_MARK = '<meta name="sbilens-page">'


@dataclass(frozen=True)
class Table:
    """Cells are shown as given, so format numbers first. A cell may be a `Thumbnail` or a `Link`.

    A click on the header of a `sortable` table sorts it by the number that starts each cell of
    that column, or else by its text. A `folded` table is hidden behind those words until a click.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""
    sortable: bool = False
    folded: str = ""


@dataclass(frozen=True)
class Thumbnail:
    """A small picture in a table, shown `height` screen pixels high, above any `caption`.

    `pixels` is (rows, columns) of grey or (rows, columns, 3) of colour, as uint8 or from 0 to 1,
    with row 0 at the top. It is about a hundred times quicker to make than a figure.
    """

    pixels: np.ndarray
    title: str = ""
    height: int = 96
    caption: str = ""


@dataclass(frozen=True)
class Link:
    """A cell that opens a file, whose path `href` is relative to the page."""

    text: str
    href: str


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
    """A page's first section stands under the page's own title, before the links to the rest."""

    title: str
    blocks: Sequence[Block]


def check_page_path(path: Path) -> None:
    """Refuse a path that holds anything but an earlier page of `write_page`."""
    check_ours(Path(path), PAGE_MARK, "a page of results")


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    """Write one HTML file that needs no other."""
    check_page_path(path)
    files.write_text(Path(path), _render(title, sections, alone=True))


def check_report_folder(folder: Path, title: str = "") -> None:
    """Refuse a folder in which a report would replace the user's files or another kind of report.

    Reports are of one kind if their titles agree up to the colon.
    """
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise files.foreign_output(folder, "a report folder")
    page = folder / "report.html"
    if not is_ours(page, GENERATOR_MARK):
        for path in (page, folder / "metrics.json", *folder.glob("figures/[!.]*")):
            if path.exists():
                raise files.foreign_output(path, "part of a report")
    elif not is_ours(page, f"<title>{re.escape(title.partition(':')[0])}"):
        raise ValueError(
            f"{folder}: holds the report of another kind of command, so it is left alone. "
            "Choose another folder, such as one inside it."
        )


def write_report(
    folder: Path, title: str, sections: Sequence[Section], metrics: Mapping[str, Any]
) -> Path:
    """Write `report.html`, `figures/*.pdf` and, last of all, `metrics.json`."""
    folder = Path(folder)
    check_report_folder(folder, title)
    plots = [block for section in sections for block in section.blocks if isinstance(block, Plot)]
    pdfs = {_stem(plot): _pdf(plot) for plot in plots}
    page = _render(title, sections, alone=False)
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


def _render(title: str, sections: Sequence[Section], *, alone: bool) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sbilens.reports", "."), autoescape=True
    )
    blocks = [block for section in sections for block in section.blocks]
    return environment.get_template("page.html").render(
        title=title,
        sections=sections,
        alone=alone,
        sortable=any(isinstance(block, Table) and block.sortable for block in blocks),
        kind=lambda block: type(block).__name__,
        stem=_stem,
        png=_png,
    )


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


def _png(picture: Plot | Thumbnail) -> str:
    buffer = io.BytesIO()
    if isinstance(picture, Plot):
        picture.figure.savefig(buffer, format="png", dpi=110)
    else:
        from PIL import Image

        pixels = picture.pixels
        if pixels.dtype != np.uint8:
            pixels = np.rint(255 * np.clip(np.nan_to_num(pixels), 0, 1)).astype(np.uint8)
        Image.fromarray(pixels).save(buffer, format="png")
    return base64.b64encode(buffer.getvalue()).decode()
