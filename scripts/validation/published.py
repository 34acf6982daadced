"""SDSS J1206+4332, from its catalog to κ and, through hierArc, to H0."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas
from astropy.table import Table

import sbilens
from sbilens.populations.distributions import quantiles
from sbilens.populations.export import read_hierarc

RA, DEC, Z_LENS, Z_SOURCE = 181.62354, 43.53886, 0.745, 1.789
X, Y = "iunconv_X_WORLD", "iunconv_Y_WORLD"
# The published lens model has the nearest bright galaxies in it, so its κ leaves them out.
MODELLED_REACH, MODELLED_DEPTH = 9.0, 23.0
WAYS: dict[str, dict[str, Any]] = {
    "random": {"centred_on": "random", "modelled": "in_model==1"},
    "lens": {"modelled": "in_model==1"},
    "unmodelled": {},
}
_LEVELS = {"p16": 0.16, "median": 0.5, "p84": 0.84}


def check_published(model: Path | str, reference: Path) -> dict[str, Any]:
    """`reference` holds TDCOSMO's public files: `fields/J1206_*.cat` and `kappa/SDSS1206*.npz`."""
    catalog = Table.read(
        reference / "fields/J1206_i24_bpz_lephare.cat", format="ascii.commented_header"
    )
    radius = 3600 * np.hypot((catalog[X] - RA) * np.cos(np.radians(DEC)), catalog[Y] - DEC)
    catalog["in_model"] = 1 * ((radius < MODELLED_REACH) & (catalog["i"] < MODELLED_DEPTH))
    published, found = np.load(reference / "kappa/SDSS1206+4332.npz"), {}
    redshifts: dict[str, Any] = {"z_lens": Z_LENS, "z_source": Z_SOURCE}
    field: dict[str, Any] = {
        "center": f"{RA} {DEC}",
        "columns": {"ra": X, "dec": Y},
        "drop": ["class<0"],
    }
    with TemporaryDirectory() as folder:
        catalog.write(path := Path(folder, "j1206.fits"))
        for way, given in WAYS.items():
            options = sbilens.ReadOptions(**field | redshifts | given)
            sbilens.infer(
                model, path, Path(folder, "k.h5"), options=options, draws=10_000, pictures=False
            )
            row = pandas.read_csv(Path(folder, "k.csv"), keep_default_na=False).iloc[0]
            lens = read_hierarc(
                Path(folder, "k.hierarc.json"), row["name"], **redshifts, likelihood_type="DdtHist"
            )
            found[way] = {
                "flag": row["flag"],
                "kappa_ext": [row[f"kappa_{name}"] for name in _LEVELS],
                "kappa_s": [row[f"kappa_s_{name}"] for name in _LEVELS],
                "h0": _h0(lens, published["ddt_samples"]),
            }
    edges, masses = (
        published["kappa_bin_edges"],
        published["kappa_pdf"] / published["kappa_pdf"].sum(),
    )
    theirs = lens | {"kwargs_los_individual": {"bin_edges": edges, "pdf_array": masses}}
    kappa = quantiles(edges, masses, list(_LEVELS.values())).tolist()
    return found | {"published": {"kappa_s": kappa, "h0": _h0(theirs, published["ddt_samples"])}}


def _h0(lens: dict[str, Any], distances: np.ndarray) -> list[float]:
    """Percentiles under a flat prior, at Ω_m = 0.3."""
    from hierarc.Likelihood.cosmo_likelihood import CosmoLikelihood

    own = {"ddt_samples": distances, "num_distribution_draws": 300}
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
    return quantiles(edges, np.ravel(weights) / np.sum(weights), list(_LEVELS.values())).tolist()
