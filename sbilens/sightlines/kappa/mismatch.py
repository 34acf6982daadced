"""Comparing lens fields with their controls, in what lensing cannot explain.

Real structure adds galaxies in two known patterns: that which goes with κ, and that of a lens's
group. Any other, such as a host cluster's, shows in how the fields differ among themselves.
A fault of the catalog adds them evenly over each field, and in other classes.
"""

from dataclasses import dataclass

import numpy as np

from sbilens.sightlines.kappa.classifier import GalaxyClassifier
from sbilens.sightlines.kappa.reading import Controls
from sbilens.sightlines.kappa.rings import RingCounts
from sbilens.sightlines.kappa.surveys import SurveyBands
from sbilens.simulators.sightlines.settings import BANDS

FEWEST_FIELDS, LEAST_SIGMAS = 3, 3.5

_ZONES = [3, 6, 8]  # the first ring of each: from 5″, 20″ and 45″
_RIDGE = 0.05  # keeps the fit from leaning on details in which real faults differ from these
_MODES, _FIELDS_PER_MODE, _MODE_WEIGHT = 5, 8, 10.0
_STEP = 0.05  # mag
_SAMPLE = 20_000
# The ugrizy magnitudes, less i, of F, K, M0, M2 and M4 dwarfs, and the slope of their counts.
_STARS = np.array(
    [
        (1.45, 0.45, 0.12, 0.0, -0.02, -0.02),
        (2.67, 0.97, 0.27, 0.0, -0.14, -0.19),
        (4.55, 2.00, 0.62, 0.0, -0.36, -0.51),
        (5.00, 2.45, 1.00, 0.0, -0.55, -0.80),
        (5.50, 2.95, 1.45, 0.0, -0.78, -1.14),
    ]
)
_STAR_SLOPE, _BRIGHTEST_STAR = 0.15, 17.0


@dataclass(frozen=True)
class FieldMismatch:
    """A fault in words, its significance, and what it adds to each class per arcmin²."""

    fault: str
    sigmas: float
    density: np.ndarray


def find_mismatch(
    fields: RingCounts, controls: Controls, kappa: np.ndarray, faults: dict[str, np.ndarray]
) -> FieldMismatch:
    """`kappa` has an estimate for each random control, and `faults` are `fault_patterns`."""
    density = controls.baseline.density[: fields.counts.shape[2]]
    zones = np.add.reduceat(fields.areas.mean(axis=0), _ZONES) > 0

    def excess(rings: RingCounts) -> np.ndarray:
        """(N, zones × classes) per arcmin². A masked field counts for less."""
        counts = np.add.reduceat(rings.counts - rings.areas[..., None] * density, _ZONES, axis=1)
        areas = np.add.reduceat(rings.areas.mean(axis=0), _ZONES)
        return (counts[:, zones] / areas[zones, None]).reshape(len(rings), -1)

    own, random = excess(fields), excess(controls.rings)
    patterns = [(kappa - kappa.mean()) @ random]
    if controls.around is not None and controls.like is not None and len(controls.around) > 3:
        groups = np.array_split(excess(controls.around)[np.argsort(controls.like.z_centre)], 3)
        patterns += [group.mean(axis=0) for group in groups]
    covariance = np.cov(random.T)
    # Stars scatter in classes that are almost empty without them.
    more = np.maximum(own.var(axis=0) - covariance.diagonal(), 0)
    covariance += np.diag(_RIDGE * covariance.diagonal() + more + 1e-8)
    covariance += _MODE_WEIGHT * _main_scatter(own, np.sqrt(covariance.diagonal()))
    found = {}
    for words, fault in faults.items():
        design = np.column_stack([np.tile(fault, zones.sum()), *patterns])
        design[:, 1:] /= np.linalg.norm(design[:, 1:], axis=0) + 1e-30
        weighted = np.linalg.solve(covariance, design)
        measure = (np.linalg.pinv(design.T @ weighted) @ weighted.T)[0]
        sizes, usual = own @ measure, (random @ measure).var()
        error = np.sqrt(max(sizes.var(ddof=1), usual) / len(own) + 2 * usual / len(random))
        size = sizes.mean()
        explained = size**2 / (measure @ covariance @ measure)
        found[explained] = FieldMismatch(words.format(size), abs(size) / error, size * fault)
    return found[max(found)]


def _main_scatter(excess: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The covariance in the few directions in which (N, K) fields differ most.

    Scatter along a fault's own pattern leaves its fit as it is, so an uneven fault is still found.
    """
    _, sizes, directions = np.linalg.svd((excess - excess.mean(0)) / units, full_matrices=False)
    modes = (sizes[:, None] * directions * units)[: min(_MODES, len(excess) // _FIELDS_PER_MODE)]
    return modes.T @ modes / len(excess)


def fault_patterns(
    magnitudes: np.ndarray, density: float, survey: SurveyBands, classifier: GalaxyClassifier
) -> dict[str, np.ndarray]:
    """What a unit of each fault adds to a survey that has `density` such galaxies per arcmin².

    The keys are formats for its size.
    """
    seen, own = magnitudes[:: 1 + len(magnitudes) // _SAMPLE], survey.bands.index(survey.band)

    def classes(rows: np.ndarray) -> np.ndarray:
        return (
            classifier(rows[rows[:, own] < survey.depth], survey).sum(axis=0) * density / len(seen)
        )

    usual, stars = classes(seen), _stars(survey)
    faults = {
        "{:+.0%} of their rows look like stars": classes(stars) * len(seen) / len(stars),
        "all their magnitudes are off by {:+.2f}": (classes(seen + 2 * _STEP) - usual)
        / (2 * _STEP),
        "they hold {:+.0%} of galaxies in the last half magnitude": classes(
            seen[seen[:, own] > survey.depth - 0.5]
        ),
    }
    for band, step in zip(survey.bands, _STEP * np.eye(len(survey.bands)), strict=True):
        if len(survey.bands) > 1:
            faults[f"their {band} magnitudes are off by {{:+.2f}}"] = (
                classes(seen + step) - usual
            ) / _STEP
    return faults


def _stars(survey: SurveyBands) -> np.ndarray:
    rng, count = np.random.default_rng(0), 2000
    ends = 10 ** (_STAR_SLOPE * np.array([_BRIGHTEST_STAR, survey.depth]))
    own, kind = (
        np.log10(rng.uniform(ends[0], ends[1], count)) / _STAR_SLOPE,
        rng.uniform(0, 4, count),
    )
    colours = np.column_stack([np.interp(kind, range(5), column) for column in _STARS.T])
    true = own[:, None] + colours - colours[:, [BANDS.index(survey.band)]]
    return survey.observe(true + rng.normal(0, 0.03, true.shape), rng)[1]
