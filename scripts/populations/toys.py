"""Populations whose posteriors are known exactly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from sbilens.data.description import Description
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
        config=Description(label="kappa_ext", centred_on="lens", z_lens=0.5),
    )


@dataclass(frozen=True)
class Linear:
    """Data = θ @ `mixing` + unit noise, for a Gaussian population of θ.

    Attributes:
        trend: The change of each mean for a unit of z, which is uniform from 0 to 1, about 0.5.
        box: The half-width of a uniform training prior, in place of a standard normal one.
        cut: Objects are found if their first datum is above this.
    """

    mixing: np.ndarray
    mu: np.ndarray
    sigma: np.ndarray
    correlation: float = 0.0
    trend: np.ndarray | None = None
    box: float | None = None
    cut: float = -np.inf

    @property
    def names(self) -> list[str]:
        return [f"p{index}" for index in range(len(self.mu))]

    @property
    def correlations(self) -> np.ndarray:
        """`correlation` between neighbours, and its powers beyond them."""
        places = np.arange(len(self.mu))
        return self.correlation ** np.abs(places - places[:, None])

    def observe(
        self, rng: np.random.Generator, count: int, draws: int = 1000
    ) -> tuple[np.ndarray, Posteriors]:
        """The data of the found objects, and their exact posteriors."""
        z, covariance = rng.random(20 * count), self.correlations * np.outer(self.sigma, self.sigma)
        theta = rng.multivariate_normal(self.mu, covariance, len(z))
        theta += 0 if self.trend is None else np.outer(z - 0.5, self.trend)
        data = rng.normal(theta @ self.mixing)
        found = (data[:, 0] > self.cut) & (np.abs(theta).max(axis=1) < (self.box or np.inf))
        z, theta, data = (own[found][:count] for own in (z, theta, data))
        posteriors = Posteriors(
            self._posterior(rng, data, draws).astype(np.float32),
            tuple(self.names),
            truth=theta,
            prior_samples=self._prior(rng, 20_000),
            context={"z": z},
        )
        return data, posteriors

    def options(self, rng: np.random.Generator) -> dict[str, Any]:
        """The `trend` and `selection` that a user would give."""
        options: dict[str, Any] = {} if self.trend is None else {"trend": "z"}
        if np.isfinite(self.cut):
            theta = self._prior(rng, 10_000)
            found = rng.normal(theta @ self.mixing[:, 0]) > self.cut
            options["selection"] = {"theta": theta, "found": found}
        return options

    def _prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        shape = (count, len(self.mu))
        return rng.uniform(-self.box, self.box, shape) if self.box else rng.standard_normal(shape)

    def _posterior(self, rng: np.random.Generator, data: np.ndarray, draws: int) -> np.ndarray:
        precision = self.mixing @ self.mixing.T + (not self.box) * np.eye(len(self.mu))
        mean = (data @ np.linalg.solve(precision, self.mixing).T)[:, None]
        root = np.linalg.cholesky(np.linalg.inv(precision))
        found = mean + rng.standard_normal((len(data), draws, len(self.mu))) @ root.T
        if self.box:  # Gibbs sweeps of the truncated Gaussian, one chain for each draw
            found, widths = found.clip(-self.box, self.box), np.diag(precision) ** -0.5
            for column in np.tile(np.arange(len(self.mu)), 8 if len(self.mu) > 1 else 1):
                width = widths[column]
                centre = found[..., column] - (found - mean) @ precision[column] * width**2
                low, high = (special.ndtr((end - centre) / width) for end in (-self.box, self.box))
                found[..., column] = centre + width * special.ndtri(rng.uniform(low, high))
        return found


def _eleven() -> Linear:
    """Each parameter is mixed with its neighbours."""
    mixing = 2.5 * np.eye(11) + 1.5 * np.eye(11, k=1)
    return Linear(mixing, 0.6 * np.cos(np.arange(11)), np.linspace(0.8, 0.3, 11), 0.4)


_SUM_AND_DIFFERENCE = np.array([[1 / 0.3, 0.5], [1 / 0.3, -0.5]])
TOYS = {
    "degenerate": Linear(_SUM_AND_DIFFERENCE, np.array([0.0, 1.0]), np.array([0.5, 0.5])),
    "degenerate, in a box": Linear(
        np.array([[2.5, 0.8], [2.5, -0.8]]), np.array([-0.2, 0.6]), np.array([0.4, 0.4]), box=2.0
    ),
    "correlated": Linear(2.5 * np.eye(3), np.array([0.5, -0.5, 0]), np.array([0.6, 0.4, 0.8]), 0.7),
    "trending": Linear(
        _SUM_AND_DIFFERENCE * [1, 3],
        np.array([0.3, 0]),
        np.array([0.3, 0.5]),
        trend=np.array([1.2, 0]),
    ),
    "selected": Linear(
        np.diag([2.0, 3.0]), np.array([-0.2, 0.4]), np.array([0.7, 0.5]), 0.5, cut=-0.5
    ),
    "eleven": _eleven(),
}
