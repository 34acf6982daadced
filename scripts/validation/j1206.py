"""SDSS J1206+4332, from its catalog to κ and, through hierArc, to H0."""

import csv
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from sbilens.populations.distributions import quantiles
from sbilens.populations.export import read_hierarc

Z_LENS, Z_SOURCE = 0.745, 1.789
OPTIONS = [
    *("--center", "181.62354 43.53886", "--z-lens", str(Z_LENS), "--z-source", str(Z_SOURCE)),
    *("--column", "ra=iunconv_X_WORLD", "--column", "dec=iunconv_Y_WORLD", "--drop", "class<0"),
]
_LEVELS = [0.16, 0.5, 0.84]


def check_j1206(model: Path | str, reference: Path, folder: Path) -> dict[str, Any]:
    """`reference` holds TDCOSMO's public files: `fields/J1206_*.cat` and `kappa/SDSS1206*.npz`."""
    catalog, output = reference / "fields/J1206_i24_bpz_lephare.cat", folder / "j1206.h5"
    command = [sys.executable, "-m", "sbilens", "infer", model, catalog, "-o", output, *OPTIONS]
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True)
    seconds = time.perf_counter() - start
    with output.with_suffix(".csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    published = np.load(reference / "kappa/SDSS1206+4332.npz")
    edges, masses = (
        published["kappa_bin_edges"],
        published["kappa_pdf"] / published["kappa_pdf"].sum(),
    )
    ours = read_hierarc(
        output.with_suffix(".hierarc.json"), row["name"], z_lens=Z_LENS, z_source=Z_SOURCE
    )
    theirs = ours | {"kwargs_los_individual": {"bin_edges": edges, "pdf_array": masses}}
    return {
        "seconds": seconds,
        "flag": row["flag"],
        "kappa": [float(row[f"kappa_{name}"]) for name in ("p16", "median", "p84")],
        "h0": _h0(ours, published["ddt_samples"]),
        "published_kappa": quantiles(edges, masses, _LEVELS).tolist(),
        "published_h0": _h0(theirs, published["ddt_samples"]),
    }


def _h0(lens: dict[str, Any], distances: np.ndarray) -> list[float]:
    """Percentiles under a flat prior, at Ω_m = 0.3."""
    from hierarc.Likelihood.cosmo_likelihood import CosmoLikelihood

    own = {"likelihood_type": "DdtHist", "ddt_samples": distances, "num_distribution_draws": 300}
    bounds = {
        "kwargs_lower_cosmo": {"h0": 0},
        "kwargs_upper_cosmo": {"h0": 200},
        "kwargs_fixed_cosmo": {"om": 0.3},
    }
    likelihood = CosmoLikelihood([own | lens], "FLCDM", {}, bounds)
    edges, weights = np.linspace(45, 95, 26), []
    for h0 in (edges[1:] + edges[:-1]) / 2:
        np.random.seed(0)  # hierArc draws κ from the global generator
        weights.append(np.exp(likelihood.likelihood([h0])))
    return quantiles(edges, np.ravel(weights) / np.sum(weights), _LEVELS).tolist()
