"""Run the tutorials, and renew their pictures, their printed output and the README's picture.

A `text` block straight after a block of code gets what that code prints. A linked picture is
made as PICTURES says, or else by the tutorial's own code.
"""

import argparse
import base64
import io
import logging
import re
import shlex
import tempfile
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib
import pandas
import typer
from matplotlib.figure import Figure
from PIL import Image

from sbilens import cli
from sbilens.images.fitting.panels import PANELS

DOCS = Path(__file__).resolve().parent.parent / "docs"
TUTORIALS = ("lenses", "kappa", "quasars", "survey", "simulator")
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```\n(\n```text\n.*?^```\n)?", re.DOTALL | re.MULTILINE)
SHOWN = 0  # the example's row in the README's picture


def run_command(words: list[str]) -> None:
    match words:
        case [*command, ">", path]:
            with Path(path).open("w", encoding="utf-8") as file, redirect_stdout(file):
                run_command(command)
        case ["sbilens", *arguments]:
            typer.main.get_command(cli.app).main(arguments, "sbilens", standalone_mode=False)
        case ["pip", "install", package]:
            __import__(package)
        case _:
            raise ValueError(f"A tutorial cannot run {shlex.join(words)}.")


def run_block(block: re.Match, names: dict[str, Any]) -> str:
    """The block, with its output renewed if it shows any."""
    language, code, shown = block.groups()
    printed, log = io.StringIO(), logging.getLogger("sbilens")
    handler, level = logging.StreamHandler(printed), log.level
    log.setLevel(logging.INFO)
    try:
        if language == "sh":
            log.addHandler(handler)
            for line in code.splitlines():
                run_command(shlex.split(line))
        else:
            with redirect_stdout(printed):
                exec(code, names)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    lines = [fill(line, 100, subsequent_indent="  ") for line in printed.getvalue().splitlines()]
    output = "\n".join(["", "```text", *lines, "```", ""])
    return f"```{language}\n{code}```\n" + (output if shown else "")


def embedded(page: str, alt: str) -> list[Image.Image]:
    """A report's pictures whose `alt` matches."""
    pattern = rf'alt="(?:{alt})"[^>]*base64,([^"]+)'
    found = re.findall(pattern, Path(page).read_text(encoding="utf-8"))
    return [Image.open(io.BytesIO(base64.b64decode(text))) for text in found]


def plot_of(folder: str, name: str) -> Image.Image:
    return embedded(f"{folder}/report.html", name)[0]


def fits_of(stem: str, rows: slice, side: float, *, named: bool) -> Image.Image:
    """Rows of a page of lenses, in panels `side` inches across."""
    thumbnails = embedded(f"{stem}.html", '[^"]+across')
    names = list(enumerate(pandas.read_csv(f"{stem}.csv")["name"]))[rows]
    figure = Figure(figsize=(side * len(PANELS), side * len(names) + 0.2), layout="constrained")
    grid = figure.subplots(len(names), len(PANELS), squeeze=False)
    for cells, (row, name) in zip(grid, names, strict=True):
        cells[0].set_ylabel(name * named)
        for axes, thumbnail in zip(cells, thumbnails[row * len(PANELS) :], strict=False):
            colours = "gray" if named else "magma"
            axes.imshow(thumbnail, colours, vmin=0, vmax=255, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
    for axes, title in zip(grid[0], PANELS, strict=True):
        axes.set_title(title)
    figure.savefig(buffer := io.BytesIO(), dpi=110)
    return Image.open(buffer)


def field_of(folder: str, row: int) -> Image.Image:
    return Image.open(sorted(Path(folder).glob("*.png"))[row])


def readme_picture() -> Image.Image:
    field = field_of("out/kappa_pictures", SHOWN)
    side = field.width / 110 / len(PANELS)
    lens = fits_of("out/lenses", slice(SHOWN, SHOWN + 1), side, named=False)
    both = Image.new("RGB", (field.width, lens.height + field.height), "white")
    both.paste(lens)
    both.paste(field, (0, lens.height))
    return both


PICTURES: dict[str, Callable[[], Image.Image]] = {
    "lenses-fits.png": partial(fits_of, "lenses", slice(None), 1.3, named=True),
    "quasars-fits.png": partial(fits_of, "models", slice(None), 1.3, named=True),
    "kappa-field.png": partial(field_of, "kappa_pictures", 0),
    "kappa-population.png": partial(plot_of, "population", "population"),
    "survey-coverage.png": partial(plot_of, "calibration", "coverage"),
    "simulator-predictions.png": partial(plot_of, "calibration", "predictions"),
    "simulator-binned.png": partial(plot_of, "comparison", "binned"),
}


def save(picture: Image.Image, path: Path) -> None:
    """With a palette, which makes the file a third of the size."""
    picture.convert("RGB").quantize().save(path, optimize=True)


def illustrate(name: str, docs: Path) -> None:
    page = docs.resolve() / "tutorials" / f"{name}.md"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        text = BLOCK.sub(partial(run_block, names={}), page.read_text(encoding="utf-8"))
        for linked in re.findall(r"\]\(([\w-]+\.png)\)", text):
            save(PICTURES.get(linked, partial(Image.open, linked))(), page.parent / linked)
        if name == "lenses":
            save(readme_picture(), page.parent.parent / "example.png")
    page.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TUTORIALS, default=TUTORIALS)
    matplotlib.use("agg")
    for name in parser.parse_args().only:
        illustrate(name, DOCS)


if __name__ == "__main__":
    main()
