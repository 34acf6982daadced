import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from sbilens.reports.page import Section, Table, Thumbnail, write_page, write_report


def test_a_page_holds_its_pictures_and_keeps_names_as_text(tmp_path):
    pixels = np.array([[0.0, 1.0], [np.nan, 7.0]])
    rows = [["<b>J1206</b>", Thumbnail(pixels, '"><b>')]]
    sections = [Section("Lenses", [Table(["Name", "Data"], rows, sortable=True)])]
    for _ in range(2):
        write_page(tmp_path / "out.html", "Lenses", sections)
    page = (tmp_path / "out.html").read_text()
    (encoded,) = re.findall('base64,([^"]+)', page)
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))))
    assert shown.tolist() == [[0, 255], [0, 255]]
    assert "<b>" not in page
    assert [path.name for path in tmp_path.iterdir()] == ["out.html"]


def test_nothing_replaces_the_output_of_another_kind_of_command(tmp_path):
    titles = ["Calibration report", "Population: kappa", "sbilens: demo"]
    for number, title in enumerate(titles):
        folder = tmp_path / str(number)
        write_report(folder, title, [], {"number": number})
        write_report(folder, title.replace("kappa", "theta_E"), [], {"number": number})
        before = {path: path.read_bytes() for path in folder.iterdir()}
        for other in set(titles) - {title}:
            with pytest.raises(ValueError, match="another kind of command"):
                write_report(folder, other, [], {})
        with pytest.raises(ValueError, match="left alone"):
            write_page(folder / "report.html", "Lenses", [])
        assert {path: path.read_bytes() for path in folder.iterdir()} == before
