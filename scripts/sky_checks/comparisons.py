"""The halo model's prediction of each reference measurement, beside the measurement."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from sbilens.simulators.sightlines.background import ARCSEC
from sbilens.simulators.sightlines.settings import BANDS, SightlineSettings

from . import references
from .halo_model import ANGLE, ELL, STARS, Z_EDGES, GalaxyModel, Tracer, Z, matter_model, to_angles

COUNT_LIMITS = (20.0, 21.0, 22.0, 23.0, 24.0, 24.7, 25.3)
WIDEST_ANGLE = 1000.0  # arcsec
_REDSHIFT_BINS = (16.0, 21.0, 22.5, 24.0, 25.3)  # in i
_PERCENTILES = np.array([5, 16, 50, 84, 95])
# The share of DC2's galaxies that the table of colours sets apart as red, by redshift.
_RED_SHARES = {0.15: 0.134, 0.45: 0.119, 0.75: 0.09, 1.05: 0.067}
_BARYON_ELL = np.array([1000.0, 2000, 4000, 8000])


class Comparison(NamedTuple):
    """Measurements, a curve to a row, and their covariance or variances.

    To allow for what the sky leaves out, each curve is also uncertain by the share `together` as a
    whole, and by the share `apart` point by point.
    """

    predicted: np.ndarray
    measured: np.ndarray
    covariance: np.ndarray | float
    together: float = 0.0
    apart: float = 0.0

    def whitening(self) -> np.ndarray:
        """The matrix that turns `misses` into independent standard deviations.

        The shares are of the prediction: those of noisy data would pull a fit low.
        """
        rows, given = np.atleast_2d(self.predicted), np.asarray(self.covariance)
        total = self.together**2 * block_diag(*(np.outer(row, row) for row in rows))
        total += np.diag((self.apart * rows.ravel()) ** 2)
        total += given if given.ndim == 2 else given * np.eye(rows.size)
        return np.linalg.inv(np.linalg.cholesky(total))

    def misses(self) -> np.ndarray:
        return (self.predicted - self.measured).ravel()


def _at(values: np.ndarray | float, grid: np.ndarray, curve: np.ndarray) -> np.ndarray:
    return np.exp(np.interp(np.log(values), np.log(grid), np.log(np.maximum(curve, 1e-300))))


class References:
    """The data, read once. Call it with a sky's settings for the comparisons, by name."""

    def __init__(self, folder: Path) -> None:
        self.counts = references.hsc_counts(folder, "i", COUNT_LIMITS)
        redshift, magnitudes = references.dc2_galaxies(folder)
        bins = np.digitize(magnitudes[:, BANDS.index("i")], _REDSHIFT_BINS)
        self.redshifts = np.array(
            [np.percentile(redshift[bins == k], _PERCENTILES) for k in range(1, 5)]
        )
        self.angles, self.w, self.w_error = references.sdss_clustering(folder, WIDEST_ANGLE)
        self.spectra = {kind: references.hsc_spectra(folder, kind) for kind in references.HSC_KINDS}
        self.shares = references.hsc_redshifts(folder, Z_EDGES)
        self.lenses = references.sdss_lensing(folder)
        self.suppression = references.baryon_suppression(folder, _BARYON_ELL, 1.0)

    def __call__(
        self, settings: SightlineSettings, mass_bias: float = 0.15
    ) -> dict[str, Comparison]:
        """`mass_bias` is SDSS's log10 stellar mass less the sky's; the default is the fit's."""
        model = GalaxyModel(settings)
        spectrum = self.hsc_model(model)
        return {
            "counts": self._counts(model),
            "redshifts": self._redshifts(model),
            "red shares": self._red_shares(model),
            "SDSS w(θ)": self._clustering(model),
            **{f"HSC {kind}": self._spectra(kind, spectrum) for kind in self.spectra},
            "SDSS ΔΣ": self._lensing(model, mass_bias),
            "baryons": self._baryons(settings),
        }

    def hsc_model(self, model: GalaxyModel) -> Callable[[tuple[str, str], np.ndarray], np.ndarray]:
        """C(ℓ) as a function of a pair of HSC's tracers and ℓ."""
        matter = model.matter
        lenses = model.tracer(model.brighter("i", references.HSC_DEPTH))
        fields = [(lenses, lenses), (lenses, matter.matter), (matter.matter, matter.matter)]
        powers = [matter.power(*pair) for pair in fields]
        weights = {
            name: matter.lensing_weight(share) if "source" in name else share
            for name, share in self.shares.items()
        }

        def spectrum(pair: tuple[str, str], ell: np.ndarray) -> np.ndarray:
            power = powers[sum("source" in name for name in pair)]
            return _at(ell, ELL, matter.project(power, weights[pair[0]], weights[pair[1]]))

        return spectrum

    def _counts(self, model: GalaxyModel) -> Comparison:
        ours = np.array([model.counts(model.brighter("i", limit)).sum() for limit in COUNT_LIMITS])
        return Comparison(ours, self.counts, 0.0, together=0.01, apart=0.02)

    def _redshifts(self, model: GalaxyModel) -> Comparison:
        counts = np.diff([model.counts(model.brighter("i", i)) for i in _REDSHIFT_BINS], axis=0)
        nearer = np.cumsum(counts[:, Z < 3], axis=1)  # DC2 ends there
        ours = [np.interp(_PERCENTILES / 100, row / row[-1], Z_EDGES[1:][Z < 3]) for row in nearer]
        return Comparison(np.array(ours), self.redshifts, 0.015**2, together=0.02, apart=0.03)

    def _red_shares(self, model: GalaxyModel) -> Comparison:
        seen = model.brighter("i", _REDSHIFT_BINS[-1])
        red = model.counts(seen * [[[0]], [[1]]]) / model.counts(seen)
        ours, measured = np.interp(list(_RED_SHARES), Z, red), np.array(list(_RED_SHARES.values()))
        return Comparison(ours, measured, 0.02**2)

    def _clustering(self, model: GalaxyModel) -> Comparison:
        ours, near = [], slice(np.searchsorted(Z, 1.2))
        for bright, faint in references.SDSS_SAMPLES:
            selection = model.brighter("r", faint) - model.brighter("r", bright)
            counts, tracer = model.counts(selection), model.tracer(selection, near)
            power = np.zeros((len(Z), len(ELL)))
            power[near] = model.matter.power(tracer, tracer, near)
            spectrum = model.matter.project(power, counts, counts) / counts.sum() ** 2
            ours.append(_at(self.angles * ARCSEC, ANGLE, to_angles(spectrum)))
        variance = self.w_error.ravel() ** 2
        return Comparison(np.array(ours), self.w, variance, together=0.06, apart=0.06)

    def _spectra(self, kind: str, spectrum: Callable) -> Comparison:
        data = self.spectra[kind]
        ell = np.unique(data.ell)
        ours = np.array([spectrum(pair, ell) for pair in data.pairs[:: len(ell)]])
        # The shares stand for photometric redshifts, magnification and alignments.
        measured = data.power.reshape(ours.shape)
        return Comparison(ours, measured, data.covariance, together=0.1, apart=0.05)

    def _lensing(self, model: GalaxyModel, mass_bias: float) -> Comparison:
        matter, ours = model.matter, []
        h, step = matter.background.cosmology.h, STARS[1] - STARS[0]
        for sample in self.lenses:
            row = int(np.abs(Z - sample.redshift).argmin())
            rows, stretch, distance = slice(row, row + 1), 1 + Z[row], matter.distance[row]
            above = [np.clip((STARS + mass_bias - m) / step + 0.5, 0, 1) for m in sample.masses]
            selection = np.zeros((2, len(Z), len(STARS)))
            selection[int(sample.red)] = above[0] - above[1]
            mass = Tracer(*(part[rows] for part in matter.matter))
            power = matter.power(model.tracer(selection, rows), mass, rows)[0]
            excess = to_angles(power, 2) * matter.density * (stretch / distance) ** 2 / (1e12 * h)
            ours.append(_at(sample.radius * stretch / (h * distance), ANGLE, excess))
        measured, error = np.array([(s.excess, s.error) for s in self.lenses]).transpose(1, 0, 2)
        return Comparison(np.array(ours), measured, error.ravel() ** 2, together=0.15, apart=0.15)

    def _baryons(self, settings: SightlineSettings) -> Comparison:
        spectra = []
        for matter in (
            settings.matter,
            settings.matter.model_copy(update={"feedback": 0.0, "puffing": 0.0}),
        ):
            model = matter_model(settings.cosmology, matter)
            weight = model.lensing_weight(np.arange(len(Z)) == np.abs(Z - 1).argmin())
            power = model.power(model.matter, model.matter)
            spectra.append(_at(_BARYON_ELL, ELL, model.project(power, weight, weight)))
        # Other hydrodynamic simulations differ from this one by about half of the effect.
        lost = 1 - self.suppression
        covariance = np.outer(lost, lost) / 4 + np.diag((lost / 5) ** 2 + 0.01**2)
        return Comparison(spectra[0] / spectra[1], self.suppression, covariance)
