"""Write docs/results.md from the figures in results/, after storing any new ones.

    python scripts/write_results.py NAME=PATH ...

PATH is the JSON that a script printed, or the folder of a report.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from validation.skies import summarise_skies

ROOT = Path(__file__).parents[1]
FOLDER, PAGE = ROOT / "results", ROOT / "docs/results.md"
UNQUOTED = {"checks", "bins", "recovery", "notes", "summary", "experiment"}


def trimmed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: trimmed(own) for key, own in value.items() if key not in UNQUOTED}
    if isinstance(value, list):
        return list(map(trimmed, value))
    return float(f"{value:.5g}") if isinstance(value, float) else value


def read(path: Path) -> Any:
    """A study's metrics gain its number of training rows, and each model's of epochs."""
    if not path.is_dir():
        return json.loads(path.read_bytes())
    metrics = json.loads((path / "metrics.json").read_bytes())
    for part in metrics.get("experiment", {}).values():
        if isinstance(part, dict):
            metrics["rows"] = part["size"]
    for card in sorted(path.rglob("model.json")):
        history = json.loads(card.read_bytes())["provenance"].get("history", [])
        metrics.setdefault("epochs", {})[card.parent.name] = len(history)
    return metrics


def number(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style).replace("-", "−")


def page() -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"n": number, "mean": np.mean, "largest": lambda x: max(x, key=abs)}
    stored = {path.stem: json.loads(path.read_bytes()) for path in FOLDER.glob("*.json")}
    return templates.get_template("page.md.jinja").render(stored, kappa_summary=summarise_skies)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", nargs="*", metavar="NAME=PATH")
    for name, path in (own.split("=", 1) for own in parser.parse_args().figures):
        text = json.dumps(trimmed(read(Path(path))), ensure_ascii=False)
        (FOLDER / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    PAGE.write_text(page(), encoding="utf-8")
