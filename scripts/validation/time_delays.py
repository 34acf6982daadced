"""Samples of time-delay lenses whose posteriors are exact, to test `h0` apart from any fit."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas
from scipy import stats

from sbilens.cosmography.delays import read_delays
from sbilens.cosmography.inference import infer_h0
from sbilens.cosmography.sightlines import prior_quantiles
from sbilens.data.description import Description, Response
from sbilens.data.posteriors import Posteriors
from sbilens.simulators.lensing.distances import DAYS_PER_MPC_ARCSEC2, lens_distances
from sbilens.simulators.lensing.images import Images, find_images
from sbilens.simulators.lensing.mass import Mass, PowerLaw, Shear

H0 = 70.0
PRIOR_MEAN = 2.03

_SLOPES = np.linspace(1.3, 2.8, 751)
_PRIOR = stats.t.pdf(_SLOPES, 6, PRIOR_MEAN, 0.137)
_FREEDOM = 5  # of every error of a model


@cache
def configurations() -> list[Images]:
    """Doubles and quads of isothermal ellipsoids with shear."""
    rng = np.random.default_rng(0)
    found: list[Images] = []
    while len(found) < 24:
        e1, e2, gamma1, gamma2 = rng.normal(0, [0.12, 0.12, 0.04, 0.04])
        mass = Mass((PowerLaw(rng.uniform(0.9, 1.6), 2.0, e1, e2), Shear(gamma1, gamma2)))
        images = find_images(mass, *rng.normal(0, 0.13, 2))
        if len(images.x) in (2, 4) and np.ptp(images.fermat) > 0.15:
            found.append(images)
    return found


@dataclass(frozen=True)
class MockSample:
    """`distances` are the models' true ones, and `delays` is the table that `h0` takes."""

    models: Posteriors
    delays: pandas.DataFrame
    distances: np.ndarray

    def table(self, folder: Path) -> Path:
        self.delays.to_csv(path := folder / "delays.csv", index=False)
        return path


@dataclass(frozen=True)
class Mocks:
    """How the lenses are, and how well they are measured. Model errors are Student's t.

    Attributes:
        slope_errors: Their range over the lenses, or None if the images say nothing.
        scale_error, ratio_error: Fractional, of all potentials together and of each by itself.
        delay_errors: The larger of so many days, and such a share of the delay.
        sheet: The internal mass sheet λ of every lens.
        response: The model's faults, which its posteriors state.
    """

    mean_slope: float = PRIOR_MEAN
    slope_scatter: float = 0.1
    slope_errors: tuple[float, float] | None = (0.03, 0.09)
    scale_error: float = 0.02
    ratio_error: float = 0.01
    delay_errors: tuple[float, float] = (0.25, 0.01)
    sheet: float = 1.0
    response: Response | None = None
    draws: int = 1000

    def draw(
        self,
        rng: np.random.Generator,
        count: int,
        kappa: np.ndarray | None = None,
        redshifts: tuple[Any, Any] | None = None,
    ) -> MockSample:
        """Unless it is given, κ follows the prior for lenses."""
        names = [f"lens{row}" for row in range(count)]
        z = redshifts or (rng.uniform(0.25, 0.8, count), rng.uniform(1.3, 3, count))
        z_lens, z_source = np.broadcast_arrays(*z)
        if kappa is None:
            priors = map(prior_quantiles, z_lens, z_source)
            kappa = np.array([np.interp(rng.standard_normal(), *own) for own in priors])
        distances = self.sheet * (1 - kappa) * lens_distances(z_lens, z_source, H0).time_delay
        slopes = rng.normal(self.mean_slope, self.slope_scatter, count).clip(1.35, 2.75)
        samples = np.array([self._slope_draws(rng, slope) for slope in slopes], np.float32)
        x, y = np.full((2, count, 4), np.nan)
        potentials, rows = np.full((count, self.draws, 4), np.nan, np.float32), []
        for row, name in enumerate(names):
            images = configurations()[rng.integers(len(configurations()))]
            size = len(images.x)
            x[row, :size], y[row, :size] = images.x, images.y
            drawn = self._potentials(rng, images, np.append(slopes[row], samples[row]))
            potentials[row, :, :size] = drawn[1:]
            days = DAYS_PER_MPC_ARCSEC2 * distances[row] * drawn[0]
            rows.append(self._measured(rng, images, days).assign(name=name))
        conditions = {"images": np.isfinite(x).sum(axis=1)}
        for k in range(4):
            conditions |= {f"image{k + 1}_x": x[:, k], f"image{k + 1}_y": y[:, k]}
        models = Posteriors(
            samples,
            ("slope",),
            tuple(names),
            prior_samples=_from_density(rng, _PRIOR, 20_000),
            conditions=conditions,
            config=Description(response={"slope": self.response} if self.response else {}),
            context={"z_lens": z_lens, "z_source": z_source},
            quantities={f"image{k + 1}_fermat": potentials[..., k] for k in (1, 2, 3)},
        )
        table = pandas.concat(rows, ignore_index=True)
        return MockSample(models, table[["name", *table.columns[:-1]]], distances)

    def _slope_draws(self, rng: np.random.Generator, slope: float) -> np.ndarray:
        if self.slope_errors is None:
            return _from_density(rng, _PRIOR, self.draws)
        error, faults = rng.uniform(*self.slope_errors), self.response or Response()
        seen = PRIOR_MEAN + faults.gain * (slope - PRIOR_MEAN) + faults.offset
        seen += faults.width * error * _unit_errors(rng, ())
        likelihood = (1 + ((_SLOPES - seen) / error) ** 2 / (_FREEDOM - 2)) ** (-(_FREEDOM + 1) / 2)
        return _from_density(rng, _PRIOR * likelihood, self.draws)

    def _potentials(self, rng: np.random.Generator, of: Images, slopes: np.ndarray) -> np.ndarray:
        """(S, images) after the first's, which go as the slope less one."""
        shape = (of.fermat - of.fermat[0]) / np.ptp(of.fermat)
        shape = shape + self.ratio_error * _unit_errors(rng, (len(slopes), len(shape)))
        scale = (slopes - 1) * np.exp(self.scale_error * _unit_errors(rng, slopes.shape))
        return np.ptp(of.fermat) * scale[:, None] * (shape - shape[:, :1])

    def _measured(self, rng: np.random.Generator, of: Images, days: np.ndarray) -> pandas.DataFrame:
        """In any order, from any reference, and with rough positions."""
        order = rng.permutation(len(days))
        days = days[order] - days[order[0]]
        errors = np.maximum(self.delay_errors[0], self.delay_errors[1] * np.abs(days))
        errors[0] = 0
        x, y = rng.normal([of.x[order], of.y[order]], 0.03)
        columns = {"x": x, "y": y, "delay": rng.normal(days, errors), "delay_err": errors}
        return pandas.DataFrame({"image": list("ABCD"[: len(days)]), **columns})


def _unit_errors(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.standard_t(_FREEDOM, shape) * np.sqrt(1 - 2 / _FREEDOM)


def _from_density(rng: np.random.Generator, density: np.ndarray, count: int) -> np.ndarray:
    below = np.cumsum(density) - density / 2
    return np.interp(rng.random(count) * density.sum(), below, _SLOPES)


def repeated(
    mocks: Mocks, count: int, repeats: int, seed: int, fields: Posteriors | None = None
) -> dict[str, Any]:
    """How the power-law H0 and the distances fare over new samples. Biases are fractions.

    Each sample's κ and redshifts are those of some of the `fields`, if they are given. The truth
    has none of the errors that lenses share, so `pull_std` is in statistical errors.
    """
    rng, found, left_out, inside = np.random.default_rng(seed), [], 0, []
    for _ in range(repeats):
        own = None
        if fields is None:
            sample = mocks.draw(rng, count)
        else:
            own = fields.take(rng.permutation(len(fields))[:count])
            z = own.context["z_lens"], own.context["z_source"]
            sample = mocks.draw(rng, count, np.ravel(np.asarray(own.truth)), z)
            own = replace(own, names=sample.models.names)
        with TemporaryDirectory() as folder:
            result = infer_h0(sample.models, read_delays(sample.table(Path(folder))), own)
        found.append(result.metrics)
        left_out += len(result.sample.left_out)
        for lens in result.sample.lenses:
            low, _, high = lens.distance.quantiles
            inside.append(low < np.log(sample.distances[lens.row]) < high)
    plain, whole = (pandas.DataFrame([own[key] for own in found]) for key in ("h0_power_law", "h0"))
    misses = plain["median"] - H0
    return {
        "lenses": count,
        "repeats": repeats,
        "bias": misses.mean() / H0,
        "bias_error": misses.sem() / H0,
        "error": plain["std"].mean() / H0,
        "pull_std": np.sqrt(np.mean((misses / plain["statistical_std"]) ** 2)),
        "covered_68": ((plain["p16"] < H0) & (plain["p84"] > H0)).mean(),
        "covered_95": ((plain["p2_5"] < H0) & (plain["p97_5"] > H0)).mean(),
        "headline_covered_95": ((whole["p2_5"] < H0) & (whole["p97_5"] > H0)).mean(),
        "distances_covered_68": np.mean(inside),
        "left_out": left_out / count / repeats,
        "alarms": np.mean(
            [bool(own["lenses"]["discrepant"]) or "disagreement" in own["budget"] for own in found]
        ),
    }
