"""Compare three trained models with published results for real lenses and a real field.

python scripts/check_real_data.py REFERENCE_DATA --hst hst/model --cfht cfht/model \\
    --field j1206/model -o out/real
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table as Catalog

import sbilens
from sbilens.models.model import Model
from sbilens.populations.distributions import centres
from sbilens.populations.reweighting import reweight
from sbilens.reports.estimates import summarise
from sbilens.reports.objects import field_picture
from sbilens.reports.page import Plot, Section, Table, write_report
from sbilens.sightlines.kind import SightlineKind

Result = tuple[Section, dict[str, Any]]

PUBLISHED_ERROR = 0.02  # of the SLACS Einstein radii
RA, DEC = 181.62354, 43.53886  # SDSS J1206+4332
X, Y = "iunconv_X_WORLD", "iunconv_Y_WORLD"


def slacs(model: Path, reference: Path, output: Path) -> Result:
    folder = reference / "lenses/slacs"
    options = sbilens.ReadOptions(pixel_scale=0.05, zero_point=25.95)
    found = sbilens.infer(model, folder, output / "slacs.h5", draws=10_000, options=options)
    radii = dict(Catalog.read(folder / "published.csv").iterrows("lens_name", "bSIE"))
    published, draws = np.array([radii[name] for name in found.names]), found.samples[..., 0]
    noise = np.random.default_rng(0).normal(0, PUBLISHED_ERROR, draws.shape) * published[:, None]
    low, high = np.quantile(draws + noise, [0.025, 0.975], axis=1)
    medians = np.median(draws, axis=1)
    metrics = {
        "median_error": np.median(np.abs(medians / published - 1)),
        "covered": np.sum((low <= published) & (published <= high)),
    }
    columns = (found.names, published, [f"{x:.3f}" for x in medians], found.flags)
    table = Table(["Lens", "Published θ_E", "Inferred", "Flag"], list(zip(*columns, strict=True)))
    summary = f"Median error {metrics['median_error']:.1%}; {metrics['covered']} intervals cover."
    return Section("SLACS", [summary, table]), metrics


def ground(model: Path, reference: Path, output: Path) -> Result:
    np.save(output / "blank.npy", np.random.default_rng(0).normal(0, 1, (41, 41)))
    inputs = {
        "CFHT lens": (reference / "lenses/cfht", None),
        "DES cluster": (reference / "lenses/des_cluster", None),
        "Blank field": (output / "blank.npy", 0.186),
    }
    metrics = {}
    for name, (path, scale) in inputs.items():
        options = sbilens.ReadOptions(zero_point=30, pixel_scale=scale)
        found = sbilens.infer(model, path, output / f"{path.stem}.h5", options=options)
        radius = found.samples[0, :, 0]
        metrics[name] = [f"{np.median(radius):.2f} ± {radius.std():.2f}", found.flags[0]]
    rows = [[name, *values] for name, values in metrics.items()]
    return Section("From the ground", [Table(["Image", "θ_E", "Flag"], rows)]), metrics


def edited_fields(catalog: Catalog) -> dict[str, Catalog]:
    """The field as observed, with a group near its centre, and with half of its galaxies gone."""
    rng = np.random.default_rng(0)
    radius = 3600 * np.hypot((catalog[X] - RA) * np.cos(np.radians(DEC)), catalog[Y] - DEC)
    grouped = catalog.copy()
    bright = np.flatnonzero((radius > 60) & (catalog["i"] < 22) & (catalog["class"] >= 0))[:8]
    grouped[X][bright] = RA + rng.normal(15, 6, len(bright)) / 3600 / np.cos(np.radians(DEC))
    grouped[Y][bright] = DEC + rng.normal(0, 6, len(bright)) / 3600
    return {"observed": catalog, "group added": grouped, "half removed": catalog[::2]}


def field(model: Model, reference: Path, output: Path) -> Result:
    path, instrument = reference / "fields/J1206_i24_bpz_lephare.cat", model.card.inputs
    if not isinstance(instrument, SightlineKind):
        raise SystemExit("--field takes a model of sightlines")
    options = sbilens.ReadOptions(center=f"{RA} {DEC}", drop=["class<0"])
    metrics, results = {}, {}
    for name, catalog in edited_fields(Catalog.read(path, format="ascii.commented_header")).items():
        catalog.write(output / "edited.fits", overwrite=True)
        results[name] = sbilens.infer(
            model, output / "edited.fits", output / f"{name}.h5", options=options
        )
        summary = summarise(results[name])
        metrics[name] = [
            f"{summary[f'kappa_{level}'][0]:+.3f}" for level in ("p16", "median", "p84")
        ]
    kappa, published = reweight(results["observed"]), np.load(reference / "kappa/SDSS1206+4332.npz")
    figure = field_picture(
        instrument.read_observed([path], options).catalogs(np.arange(1)),
        0,
        instrument.survey,
        centres(kappa.edges),
        kappa.density[0],
        kappa.prior / np.diff(kappa.edges),
        title="SDSS J1206+4332",
        published=(published["kappa_bin_edges"], published["kappa_pdf"]),
    )
    table = Table(["Field", "16%", "50%", "84%"], [[name, *own] for name, own in metrics.items()])
    return Section("κ of J1206", [table, Plot("j1206", figure)]), metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder of public reference data")
    for option in ("--hst", "--cfht", "--field"):
        parser.add_argument(option, type=Path, required=True, help="a model's folder")
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()
    folders = arguments.reference, arguments.output
    results = [
        slacs(arguments.hst, *folders),
        ground(arguments.cfht, *folders),
        field(sbilens.load_model(arguments.field), *folders),
    ]
    metrics = {section.title: own for section, own in results}
    print(write_report(arguments.output, "Real data", [section for section, _ in results], metrics))


if __name__ == "__main__":
    main()
