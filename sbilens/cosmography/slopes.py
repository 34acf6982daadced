"""What each lens's image says of its slope, once the training prior is divided out."""

from dataclasses import dataclass, replace

import numpy as np

from sbilens.cosmography.distance import SLOPES
from sbilens.data.description import Response
from sbilens.data.posteriors import Posteriors
from sbilens.populations.joint.likelihoods import Factors, WeightedDraws
from sbilens.populations.joint.priors import JointPrior, PriorSamples
from sbilens.populations.response import scaled_response
from sbilens.populations.results import Objects

_FLAT = 0.25  # in the prior's σ: the curvature and tilt that a network's own faults may give
_INFORMED, _WELL_INFORMED = 0.25, 0.75  # the share of the prior's variance that is removed
_NARROWEST = float(SLOPES[1] - SLOPES[0])


@dataclass(frozen=True)
class SlopeLikelihoods:
    """N Gaussians exp(shift · x − precision · x² / 2), in x = slope − `centre`, the prior's mean.

    They are the model's as it stands, and `tabulated` allows for its `response`.

    Attributes:
        measured: (N,) False where the image says nothing, and the likelihood is flat.
        tilts: By name, how far an error that all lenses share moves `shift` at +1σ.
    """

    precision: np.ndarray
    shift: np.ndarray
    measured: np.ndarray
    centre: float
    response: Response
    tilts: dict[str, np.ndarray]
    draws: WeightedDraws

    @classmethod
    def of(cls, models: Posteriors) -> "SlopeLikelihoods":
        column, everyone = models.parameters.index("slope"), np.ones(len(models), bool)
        prior = PriorSamples.of(Objects(models, (column,), everyone, ~everyone))
        centre, width = float(prior.mean.mean()), float(prior.std.mean())
        slopes = models.samples[..., [column]].astype(float).clip(SLOPES[0], SLOPES[-1])
        log_prior = JointPrior(prior).log_density(slopes, slice(None))
        draws = WeightedDraws(slopes - centre, log_prior, np.full(len(models), slopes.shape[1]))
        found, variances = draws.reweighted().likelihoods, draws.covariance[:, 0, 0]
        precision, shift = found.precision[:, 0, 0], found.shift[:, 0]
        measured = _measured(precision * width**2, shift * width, variances / width**2)
        if np.all(models.conditions.get("slope_prior_only", 0) == 1):
            measured[:] = False

        responses = models.config.response
        response = responses.get("quasar_slope") or responses.get("slope") or Response()
        if measured.any():
            response = scaled_response(response, float(variances[measured].mean() ** 0.5))
        tilts = {name: own[:, column] / variances for name, own in models.shared_errors.items()}
        tilts["draws of the prior"] = np.full(len(models), 1 / (width * prior.count**0.5))
        return cls(precision, shift, measured, centre, response, tilts, draws)

    def near(self, mean: float, std: float) -> "SlopeLikelihoods":
        """Matched again where the population lies, since no real likelihood is quite Gaussian."""
        place = self.response.gain * (mean - self.centre) + self.response.offset
        # Draws cannot show a likelihood's curvature within a small part of its own width.
        variance = std**2 + self.draws.covariance.mean()
        population = Factors.of_gaussians(np.array([[place]]), np.array([[variance]]))
        found = self.draws.reweighted(population).likelihoods
        hollow = found.precision[:, 0, 0].clip(max=0)
        precision, shift = found.precision[:, 0, 0] - hollow, found.shift[:, 0] - hollow * place
        return replace(self, precision=precision, shift=shift)

    def tabulated(self) -> np.ndarray:
        """(N, SLOPES), each of at most 1."""
        response = self.response
        x = response.gain * (SLOPES - self.centre) + response.offset
        logs = np.outer(self.shift, x) - np.outer(self.precision, x**2 / 2)
        powers = self.measured / np.maximum(response.width**2, self.precision * _NARROWEST**2)
        return np.exp(powers[:, None] * (logs - logs.max(axis=1, keepdims=True)))

    def faulty(self, size: float) -> dict[str, "SlopeLikelihoods"]:
        """By name, with each error that lenses share at `size` σ."""
        own = self.response
        changes = {
            "gain": own.gain * np.exp(size * own.gain_error),
            "width": own.width * np.exp(size * own.width_error),
            "offset": own.offset + size * own.offset_error,
        }
        found = {
            f"{name} of the slopes": replace(self, response=own.model_copy(update={name: value}))
            for name, value in changes.items()
            if value != getattr(own, name)
        }
        for name, tilt in self.tilts.items():
            found[name] = replace(self, shift=self.shift + size * tilt)
        return found if self.measured.any() else {}


def _measured(precision: np.ndarray, shift: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Which likelihoods to believe, given in units of the prior's σ.

    A network that returns its prior a little too narrow would, over many lenses, seem to measure
    their mean slope. But choosing lenses by their widths drops those far from the prior's centre.
    So only the flat ones go, unless the rest say too little even on average.
    """
    informed = np.maximum(np.abs(precision), np.abs(shift)) > _FLAT
    if informed.any() and 1 - variances[informed].mean() > _INFORMED:
        return informed
    return 1 - variances > _WELL_INFORMED
