"""Fit the built-in sky's `matter` and `relation` to counts, clustering and lensing together.

python scripts/fit_sky.py REFERENCE_DATA

It prints the values that are the settings' defaults, and the errors from which the family of skies
takes its ranges. The cosmology stays the default one. No table of κ is read.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import approx_fprime, least_squares
from sky_checks.comparisons import References

from sbilens.runtime.files import to_json
from sbilens.simulators.sightlines.settings import SightlineSettings

Priors = dict[str, tuple]

# The mean and the width of each prior. The magnitudes' are typical mass-to-light ratios.
FITTED: Priors = {
    "matter.feedback": (0.1, 0.1),
    "matter.puffing": (0.2, 0.15),
    "matter.assembly_bias": (0.1, 0.25),
    "galaxy_halo.stellar_mass_scatter": (0.2, 0.05),
    "relation.height_offset": (0.0, 0.15),
    "relation.pivot_offset": (0.0, 0.2),
    "relation.massive_slope_offset": (0.0, 0.1),
    "relation.subhalo_amplitude": (0.13, 0.05),
    "relation.subhalo_evolution": (0.0, 0.6),
    "relation.subhalo_slope": (0.9, 0.07),
    "relation.satellite_concentration": (3.0, 1.2),
    "relation.satellite_reach": (1.5, 0.3),
    "relation.quenching_mass": (12.8, 0.3),
    "relation.satellite_quenching": (0.75, 0.1),
    "relation.central_quenching": (0.5, 0.2),
    "relation.red_magnitudes": ((-20.5, -20.48, -20.35, -20.03, -19.5, -19.0, -18.9, -18.9), 0.3),
    "relation.blue_magnitudes": ((-19.8, -20.3, -20.8, -21.2, -21.3, -21.1, -20.9, -20.8), 0.3),
    "relation.red_slope": (2.3, 0.15),
    "relation.blue_slope": (1.5, 0.2),
    "relation.dwarf_slopes": ((2.5, 1.5), 0.25),
    "nuisance.mass_bias": (0.0, 0.1),
}
# These stay at their defaults in the fit, and are set free for the errors.
HELD: Priors = {
    "cosmology.sigma_8": (SightlineSettings().cosmology.sigma_8, 0.1),
    "galaxy_halo.red_odds": (1.0, 0.4),
    "galaxy_halo.dark_fraction": (0.1, 0.06),
}
_STEP = 0.02  # of a prior's width, for derivatives


def unpack(sigmas: np.ndarray, priors: Priors) -> dict[str, np.ndarray]:
    """The values that lie this many widths from the priors' means."""
    parts = np.split(sigmas, np.cumsum([np.size(mean) for mean, _ in priors.values()])[:-1])
    return {
        name: mean + width * part.reshape(np.shape(mean))
        for (name, (mean, width)), part in zip(priors.items(), parts, strict=True)
    }


def allowed(name: str) -> np.ndarray:
    """The least and most widths from its prior's mean that a setting can be, and still be valid."""
    group, field = name.split(".")
    part = getattr(SightlineSettings(), group, None)
    rules = type(part).model_fields[field].metadata if part else []
    ends = [getattr(rule, end) for end in ("ge", "le") for rule in rules if hasattr(rule, end)]
    if not ends:
        return np.array([-3.9, 3.9])
    mean, width = FITTED[name]
    return (np.array(ends) - mean) / width - [0, 2 * _STEP]


def compare(data: References, values: dict[str, np.ndarray]) -> dict:
    groups: dict[str, dict] = {}
    for name, value in values.items():
        group, field = name.split(".")
        groups.setdefault(group, {})[field] = value.tolist()
    nuisance = groups.pop("nuisance")
    return data(SightlineSettings.model_validate(groups), **nuisance)


def residuals(sigmas: np.ndarray, data: References, priors: Priors, weights: list) -> np.ndarray:
    found = zip(weights, compare(data, unpack(sigmas, priors)).values(), strict=True)
    return np.concatenate([sigmas, *(weight @ each.misses() for weight, each in found)])


def jacobian(sigmas: np.ndarray, *fixed: object) -> np.ndarray:
    return approx_fprime(sigmas, residuals, _STEP, *fixed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder that docs/methods.md describes")
    data = References(parser.parse_args().reference)
    best = np.zeros(sum(np.size(mean) for mean, _ in FITTED.values()))
    bounds = np.array([allowed(name) for name in FITTED for _ in range(np.size(FITTED[name][0]))])
    for _ in range(3):  # the covariances follow the prediction
        weights = [each.whitening() for each in compare(data, unpack(best, FITTED)).values()]
        fixed = (data, FITTED, weights)
        best = least_squares(residuals, best, jacobian, bounds.T, ftol=0.01, args=fixed).x

    priors, sigmas = FITTED | HELD, np.append(best, np.zeros(len(HELD)))
    slopes, values = jacobian(sigmas, data, priors, weights), unpack(sigmas, priors)
    errors = np.sqrt(np.diag(np.linalg.inv(slopes.T @ slopes)))
    fitted = {
        name: {"value": values[name].round(3), "error": (high - values[name]).round(3)}
        for name, high in unpack(sigmas + errors, priors).items()
    }
    misses = {name: own.whitening() @ own.misses() for name, own in compare(data, values).items()}
    chi2 = {name: {"chi2": own @ own, "points": len(own)} for name, own in misses.items()}
    print(to_json({"fitted": fitted, "data": chi2}, indent=1))


if __name__ == "__main__":
    main()
