"""The README's picture, from the folder that `sbilens example` wrote.

python scripts/readme_picture.py out docs/example.png
"""

import argparse
import base64
import io
import re
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.image import imread

from sbilens.images.fitting.panels import PANELS

SHOWN = 3  # the row of each page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    page = (arguments.folder / "lenses.html").read_text()
    thumbnails = re.findall(r"data:image/png;base64,([\w+/=]+)", page)[SHOWN * len(PANELS) :]
    figure = Figure(figsize=(9.6, 6.4), layout="constrained")
    rows = figure.add_gridspec(2, 1, height_ratios=[1, 2])
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    for axes, title, text in zip(top.subplots(1, len(PANELS)), PANELS, thumbnails, strict=False):
        axes.imshow(imread(io.BytesIO(base64.b64decode(text))), cmap="magma", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    axes = bottom.subplots()
    axes.imshow(imread(sorted((arguments.folder / "kappa_pictures").glob("*.png"))[SHOWN]))
    axes.set_axis_off()
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
