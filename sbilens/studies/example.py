"""`sbilens example`: a first result from both built-in models, on files that it simulates."""

import json
import logging
from pathlib import Path

import pandas

from sbilens.commands.infer import infer
from sbilens.data.posteriors import Posteriors
from sbilens.images.example import write_example_lenses, write_example_quasars
from sbilens.observations.options import ReadOptions
from sbilens.reports.estimates import summarise
from sbilens.runtime import files
from sbilens.runtime.ownership import is_ours
from sbilens.sightlines.example import write_example_fields

log = logging.getLogger(__name__)

LENSES = 4


def example(output: Path | str) -> dict[str, Posteriors]:
    """Model four lenses and a quasar, and infer κ of four fields. Returns those posteriors.

    They are named `lens` and `kappa`. The folder `output` gets the inputs under `data`, and the
    results as `lenses.*` and `kappa.*`. Each field has a quasar, with delays, for `sbilens h0`.
    """
    output = Path(output)
    data = output / "data"
    truth = _simulated(data)
    pointings = ReadOptions(pointings=data / "pointings.csv")
    quasars = sorted(data.glob("quasars/*"))
    found = {
        "lens": infer("lens", [data / "lenses", *quasars[:1]], output / "lenses.h5"),
        "kappa": infer("kappa", data / "catalog.csv", output / "kappa.h5", options=pointings),
    }
    for posteriors, name in zip(found.values(), ("theta_E", "kappa"), strict=True):
        table = summarise(posteriors)
        errors = (table[f"{name}_p84"] - table[f"{name}_p16"]) / 2  # as on the pages
        for own, *values in zip(posteriors.names, table[f"{name}_median"], errors, strict=True):
            log.info("%s: %s = %.3f ± %.3f (truth %.3f)", own, name, *values, truth[name][own])
    log.info("Open %s and %s.", output / "lenses.html", output / "kappa.html")
    return found


def _simulated(data: Path) -> dict[str, dict[str, float]]:
    """The true values of the files in `data`, which are made unless an earlier run left them."""
    if not data.exists():
        log.info("Simulating example files in %s.", data)
        with files.atomic_path(data) as draft:
            radii = write_example_lenses(draft / "lenses", LENSES, seed=0)
            kappa = write_example_fields(draft / "catalog.csv", draft / "pointings.csv", seed=0)
            fields = pandas.read_csv(draft / "pointings.csv").assign(kappa=list(kappa.values()))
            radii |= write_example_quasars(draft / "quasars", fields, draft / "delays.csv", seed=0)
            truth = {"generator": "sbilens", "theta_E": radii, "kappa": kappa}
            (draft / "truth.json").write_text(files.to_json(truth, indent=1))
    if not is_ours(data / "truth.json", '"generator": "sbilens"'):
        raise files.foreign_output(data, "a folder of example files")
    return json.loads((data / "truth.json").read_bytes())
