"""Distances that need a κ which the catalog did not show."""

import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM
from hierarc.Likelihood.cosmo_likelihood import CosmoLikelihood
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from populations.toys import lens_fields

from sbilens.populations.concordance import concordant
from sbilens.populations.export import to_hierarc


def measured(h0, hidden):
    """Twelve lenses, of which the first has a `hidden` κ if that is not 0."""
    posteriors, lenses = lens_fields(np.random.default_rng(0), 12), []
    kappa = np.append(hidden or posteriors.truth[0], posteriors.truth[1:])
    for row, keywords in enumerate(to_hierarc(posteriors).values()):
        z = {"z_lens": 0.2 + 0.05 * row, "z_source": 2.0}
        ddt = (1 - kappa[row]) * LensCosmo(**z, cosmo=FlatLambdaCDM(h0, 0.3)).ddt
        own = {"likelihood_type": "DdtGaussian", "ddt_mean": ddt, "ddt_sigma": 0.04 * ddt}
        lenses.append(z | keywords | own)
    return lenses


def best_h0(lenses):
    bounds = {"kwargs_lower_cosmo": {"h0": 0}, "kwargs_upper_cosmo": {"h0": 200}}
    likelihood = CosmoLikelihood(lenses, "FLCDM", {}, bounds | {"kwargs_fixed_cosmo": {"om": 0.3}})
    np.random.seed(0)
    return max(range(64, 82, 2), key=lambda h0: likelihood.likelihood([h0]))


@pytest.mark.parametrize("hidden", [0.5, 0.97])
def test_a_hidden_cluster_is_named_and_does_not_move_h0(hidden, caplog):
    lenses = measured(70, hidden)
    lenses[0]["name"] = "core"
    assert len(kept := concordant(lenses)) == 11
    assert "core is left out" in caplog.text
    assert best_h0(kept) == 70 != best_h0(lenses)


@pytest.mark.parametrize("h0", [40, 70, 120])
def test_no_h0_is_favoured(h0):
    assert len(concordant(measured(h0, 0))) == 12


def test_each_form_of_a_distance_is_read():
    lenses, rng = measured(70, 0.5), np.random.default_rng(0)
    for lens in lenses[::2]:
        lens["ddt_samples"] = rng.normal(lens.pop("ddt_mean"), lens.pop("ddt_sigma"), 500)
    for lens in lenses[1::4]:
        lens |= {"ddt_mu": np.log(lens.pop("ddt_mean")), "ddt_sigma": 0.04}
    assert [id(lens) for lens in concordant(lenses)] == [id(lens) for lens in lenses[1:]]
    with pytest.raises(ValueError, match="needs 3"):
        concordant(lenses[:2])
