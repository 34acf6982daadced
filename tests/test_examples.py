import re
import runpy
import sys
from pathlib import Path

import pytest

import sbilens

ROOT = Path(__file__).parent.parent


def test_the_api_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL
    ):
        exec(example, names)
    assert names["draws"].shape == (100, 500, 5)
    assert names["log_density"].isfinite().all()
    radii = names["model"].sample(names["rings"], 10)
    assert radii.min() >= 1 and radii.max() <= 3


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]


def test_the_three_scripts_in_turn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("des_source", "des_target"):
        Path(f"{name}.yaml").write_text(sbilens.init(name))
    for line in [
        "train_npe.py des_source.yaml --target des_target.yaml -o out -n 300 epochs=1 width=4",
        "calibration_report.py out/posteriors.h5 -o calibration",
        "infer_population.py out/posteriors.h5 population --parameter theta_E",
    ]:
        monkeypatch.setattr(sys, "argv", line.split())
        runpy.run_path(ROOT / "scripts" / sys.argv[0], run_name="__main__")
    assert Path("calibration/report.html").exists()
    assert Path("population/report.html").exists()
