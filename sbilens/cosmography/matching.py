"""A lens's delays, set against its model's images and Fermat potentials."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from sbilens.cosmography.delays import Delays
from sbilens.data.posterior_fields import REDSHIFTS
from sbilens.data.posteriors import Posteriors
from sbilens.observations import sky
from sbilens.populations import convergence

MATCH_RADIUS = 0.35  # arcsec, for positions that are good to about 0.1
SAME_REDSHIFT = 0.011  # allows for rounding

_BETWEEN = 1.5  # a position is of a pair, if the farther image is within this factor of the nearer


class LeftOut(Exception):
    """Why one lens cannot be used, which does not stop the others."""


@dataclass(frozen=True)
class Matched:
    """M delays, each of an image after the same first one, with S draws of the model.

    Attributes:
        days: (M,), and their `covariance` (M, M).
        slopes: (S,) of the power law.
        potentials: (S, M) the differences of Fermat potential that go with `days`, in arcsec².
        images: Which of the model's images each row of the table is, in words.
    """

    days: np.ndarray
    covariance: np.ndarray
    slopes: np.ndarray
    potentials: np.ndarray
    images: str


def check_models(models: Posteriors) -> None:
    if "slope" not in models.parameters or "image2_fermat" not in models.quantities:
        raise ValueError(
            "holds no model of a lensed point source. Give the .h5 that `sbilens infer lens` "
            "wrote for lensed quasars or supernovae, with the fit to the pixels."
        )
    if len(set(models.names)) < len(models):
        raise ValueError("`names` names two lenses alike. Give each its own name.")


def image_counts(models: Posteriors) -> np.ndarray:
    """(N,) the point images of each row's model."""
    return np.nan_to_num(models.conditions.get("images", np.zeros(len(models)))).astype(int)


def match_delays(delays: Delays, models: Posteriors, row: int) -> Matched:
    count = image_counts(models)[row]
    if not models.estimated[row] or count < 2:
        why = f": {models.flags[row].removesuffix('.')}" if models.flags[row] else ""
        raise LeftOut(f"it has no model with point images{why}")
    if not 2 <= len(delays.images) <= count:
        raise LeftOut(
            f"the table has delays for {len(delays.images)} of its images, and its model needs "
            f"from 2 to {count}, counting the reference"
        )
    shares = _shares(_separations(delays, models, row, count), delays.images)
    later = [models.quantities[f"image{k}_fermat"][row] for k in range(2, count + 1)]
    potentials = np.insert(np.transpose(later).astype(float), 0, 0, axis=1) @ shares.T
    after = np.eye(len(shares))[1:] - np.eye(len(shares))[0]
    words = (
        f"{label} = {'+'.join(str(k + 1) for k in np.flatnonzero(own))}"
        for label, own in zip(delays.images, shares, strict=True)
    )
    return Matched(
        after @ delays.days,
        after @ delays.covariance @ after.T,
        models.samples[row, :, models.parameters.index("slope")].astype(float),
        potentials @ after.T,
        ", ".join(words),
    )


def stated_redshifts(posteriors: Posteriors) -> dict[str, dict[str, float]]:
    """By the row's name, those that it has."""
    known = convergence.redshifts(posteriors)
    return {
        name: {key: float(z[row]) for key, z in known.items() if z[row] > 0}
        for row, name in enumerate(posteriors.names)
    }


def agreed_redshifts(
    name: str, of_model: Mapping[str, float], of_delays: Mapping[str, float], of_field: Mapping
) -> tuple[float, float]:
    """`z_lens` and `z_source`. κ changes slowly with them, so the field's may be rounder."""
    for key in of_model.keys() & of_delays.keys():
        if abs(of_model[key] - of_delays[key]) > SAME_REDSHIFT:
            raise ValueError(
                f"{name} has {key} = {of_delays[key]:.4g} in the table of delays, and "
                f"{of_model[key]:.4g} in its model. Mend one, or leave it out of the table."
            )
    own = {**of_model, **of_delays}
    ranges = {key: dict.fromkeys(("min", "median", "max"), z) for key, z in of_field.items()}
    convergence.check_redshifts(name, own, ranges)
    own = {**of_field, **own}
    if missing := [key for key in REDSHIFTS if key not in own]:
        raise LeftOut(
            f"it has no {' or '.join(missing)}. Add the columns z_lens and z_source to the table "
            "of delays, or give them to `infer lens --lenses`"
        )
    if own["z_source"] <= own["z_lens"]:
        raise ValueError(f"{name} has its source in front of its lens. Check z_lens and z_source.")
    return own["z_lens"], own["z_source"]


def _separations(delays: Delays, models: Posteriors, row: int, count: int) -> np.ndarray:
    """(K, count) arcsec from each position in the table to each of the model's images."""
    own = {name: float(values[row]) for name, values in models.conditions.items()}
    x, y = (np.array([own[f"image{k + 1}_{axis}"] for k in range(count)]) for axis in "xy")
    found = np.hypot(delays.offsets[:, :1] - x, delays.offsets[:, 1:] - y)
    ra, dec = (np.asarray(own.get(axis, np.nan)) for axis in ("ra", "dec"))
    images = sky.unit_vectors(ra, dec, -x, y)
    on_sky = np.linalg.norm(sky.unit_vectors(*delays.places.T)[:, None] - images, axis=2)
    found = np.where(np.isnan(found), on_sky * sky.ARCSEC_PER_RADIAN, found)
    if np.isnan(found).any():
        raise LeftOut("its cutout had no WCS, so give its images' x and y, and not ra and dec")
    return found


def _shares(separations: np.ndarray, labels: list[str]) -> np.ndarray:
    """(K, images) 1 for each row's image, or ½ for each of a close pair that it lies between."""
    rows, chosen = linear_sum_assignment(separations**2)
    nearest = separations[rows, chosen]
    if nearest.max() > MATCH_RADIUS:
        raise LeftOut(
            f"image {labels[nearest.argmax()]} is {nearest.max():.2f}″ from the model's. Compare "
            "with the positions in the table of `infer lens`, whose +x is west and +y north"
        )
    shares = separations < np.minimum(_BETWEEN * nearest, MATCH_RADIUS)[:, None]
    shares[:, chosen] = np.eye(len(rows), dtype=bool)
    return shares / shares.sum(axis=1, keepdims=True)
