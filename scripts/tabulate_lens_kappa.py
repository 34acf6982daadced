"""Store the built-in model's prior on the κ of lenses, which `h0` gives a lens with no catalog.

Run it whenever `kappa` is trained again. A test says when the table is out of date.
"""

import numpy as np
from scipy.special import ndtr

import sbilens
from sbilens.cosmography.sightlines import PRIOR_PATH
from sbilens.populations.distributions import quantiles
from sbilens.populations.priors import natural_masses
from sbilens.runtime import files
from sbilens.simulators.sightlines.settings import SightlineSettings

LENS_REDSHIFTS = np.array([0.05, 0.1, 0.17, 0.25, 0.35, 0.5, 0.65, 0.85, 1.1, 1.5, 2.0])
SOURCE_REDSHIFTS = np.array([0.3, 0.5, 0.7, 1.0, 1.5, 2.2, 3.0, 4.0])
SCORES = np.linspace(-3, 3, 25)


def model_prior(z_lens: np.ndarray, z_source: np.ndarray) -> np.ndarray:
    """(N, SCORES) the κ at each normal score, for lenses of which nothing else is known."""
    survey, count = SightlineSettings().survey, len(z_lens)
    nothing = np.zeros(0, np.float32)
    # The prior owes nothing to a field's galaxies, so there need be none.
    fields = sbilens.Catalogs(
        offsets=np.zeros(count + 1, int),
        x=nothing,
        y=nothing,
        magnitudes=nothing.reshape(0, len(survey.bands)),
    )
    model = sbilens.load_model("kappa")
    feed = model.feed(fields, {"survey": survey, "z_lens": z_lens, "z_source": z_source})
    found = model.posteriors([feed], draws=2, seed=0)
    return quantiles(*natural_masses(found, np.ones(count, bool)), ndtr(SCORES).tolist()).T


def main() -> None:
    z_lens, z_source = np.meshgrid(LENS_REDSHIFTS, SOURCE_REDSHIFTS, indexing="ij")
    # A node with its lens behind its source only serves to interpolate towards the diagonal.
    kappa = model_prior(np.minimum(z_lens, z_source - 0.05).ravel(), z_source.ravel())
    table = {
        "z_lens": LENS_REDSHIFTS,
        "z_source": SOURCE_REDSHIFTS,
        "scores": SCORES,
        "kappa": kappa.reshape(*z_lens.shape, -1).round(4),
    }
    files.write_text(PRIOR_PATH, files.to_json(table) + "\n")


if __name__ == "__main__":
    main()
