"""H0 through hierArc, by the route of the tutorial: each lens under its own κ."""

from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas
from astropy.cosmology import FlatLambdaCDM

import sbilens
from sbilens.data.posteriors import Posteriors
from sbilens.populations.concordance import concordant
from sbilens.populations.convergence import out_of_range
from sbilens.populations.export import read_hierarc

H0, DISTANCE_ERROR = 70.0, 0.04


def through_hierarc(
    posteriors: Posteriors, lenses: pandas.DataFrame, rows: np.ndarray
) -> float | None:
    """The likeliest H0 over the true one, less 1. The distances have an error, but no noise.

    Lenses that the export refuses are left out, and so are those that are not `concordant`.
    It is None if hierArc finds no H0 possible.
    """
    from hierarc.Likelihood.cosmo_likelihood import CosmoLikelihood
    from lenstronomy.Cosmo.lens_cosmo import LensCosmo

    cosmology, measured, chosen = FlatLambdaCDM(H0, 0.3), [], posteriors.take(rows)
    with TemporaryDirectory() as folder:
        sbilens.population(chosen, output := Path(folder, "population"))
        pairs = zip(chosen.names, lenses.iloc[rows].itertuples(), strict=True)
        for name, lens in compress(pairs, ~out_of_range(chosen)):
            redshifts = {"z_lens": lens.z_lens, "z_source": lens.z_source}
            distance = (1 - lens.true_kappa) * LensCosmo(**redshifts, cosmo=cosmology).ddt
            own = read_hierarc(
                output / "hierarc.json", name, **redshifts, likelihood_type="DdtGaussian"
            )
            own |= {"ddt_mean": distance, "ddt_sigma": DISTANCE_ERROR * distance}
            measured.append(own | {"num_distribution_draws": 200})
    bounds = {
        "kwargs_lower_cosmo": {"h0": 0},
        "kwargs_upper_cosmo": {"h0": 200},
        "kwargs_fixed_cosmo": {"om": 0.3},
    }
    likelihood, steps, values = (
        CosmoLikelihood(concordant(measured), "FLCDM", {}, bounds),
        (-0.01, 0, 0.01),
        [],
    )
    for step in steps:
        np.random.seed(0)  # hierArc draws κ from the global generator
        values.append(likelihood.likelihood([H0 * (1 + step)]))
    if np.ptp(values) == 0:
        return None
    curvature, slope, _ = np.polyfit(steps, np.ravel(values), 2)
    return float(-slope / (2 * curvature))
