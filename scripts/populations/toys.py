"""Populations whose posteriors are known exactly."""

import numpy as np
from scipy import stats

from sbilens.data.posteriors import Posteriors

KAPPA_GRID = np.linspace(-0.2, 0.8, 400)
_SATELLITES = 0.2


def lens_fields(
    rng: np.random.Generator,
    count: int,
    *,
    satellites: float = _SATELLITES,
    zero_point: float = 0.0,
    first: float | None = None,
) -> Posteriors:
    """κ of centrals and satellites at mixed redshifts, under the prior of a fifth satellites.

    The data are a noisy logarithm of κ, as galaxy counts are. `first` is the κ of the first lens.
    """
    z = rng.uniform(1.2, 2.8, (count, 1))
    kinds = [
        stats.lognorm(width, -0.035 * z, 0.035 * z * scale * np.exp(-(width**2) / 2))
        for width, scale in ((0.35, 1.0), (0.5, 1.8))
    ]
    central, satellite = (kind.rvs(random_state=rng) for kind in kinds)
    kappa = np.where(rng.random((count, 1)) < satellites, satellite, central)
    kappa[0] = kappa[0] if first is None else first
    prior = np.average([kind.pdf(KAPPA_GRID) for kind in kinds], 0, [1 - _SATELLITES, _SATELLITES])
    data = rng.normal(np.log(kappa + zero_point + 0.21), 0.2)
    return Posteriors(
        np.zeros((count, 1)),
        ("kappa",),
        truth=kappa,
        grid=KAPPA_GRID,
        density=prior * stats.norm.pdf(data, np.log(KAPPA_GRID + 0.21), 0.2),
        row_prior_density=prior,
        row_natural_density=prior,
        context={"z_source": z[:, 0]},
        config={"label": "kappa_ext", "centred_on": "lens", "z_lens": 0.5},
    )
