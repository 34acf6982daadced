"""Readers of the public data to which the built-in sky is fitted. See docs/methods.md."""

import csv
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from astropy.io import fits
from numpy.typing import ArrayLike

from sbilens.simulators.sightlines.settings import BANDS

SDSS_SAMPLES = ((17, 21), (17, 18), (18, 19), (19, 20), (20, 21))  # in r
HSC_DEPTH = 24.5
HSC_KINDS = {
    "clustering": "galaxy_density_cl",
    "galaxy × shear": "galaxy_shearDensity_cl_e",
    "shear": "galaxy_shear_cl_ee",
}


def hsc_counts(reference: Path, band: str, limits: ArrayLike) -> np.ndarray:
    """Galaxies per arcmin² brighter than each limit."""
    table = np.loadtxt(reference / f"counts/hsc_{band}_n.dat", skiprows=1)
    return np.interp(np.asarray(limits), table[:, 0], table[:, 1]) / 3600


def dc2_galaxies(reference: Path) -> tuple[np.ndarray, np.ndarray]:
    """The redshifts and observed ugrizy magnitudes of DC2 galaxies at i < 25.3."""
    with h5py.File(reference / "dc2/test_dc2_validation_9816.hdf5") as file:
        table = file["photometry"]
        return table["redshift"][:], np.column_stack([table[f"mag_{b}_lsst"] for b in BANDS])


def sdss_clustering(reference: Path, widest: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Angles up to `widest` arcsec, then w(θ) and its error as (SDSS_SAMPLES, angles)."""
    table = np.loadtxt(reference / "clustering/wang2013_sdss_wtheta.txt", skiprows=2)
    # The angles are evenly spaced in their logarithm, and the table rounds the small ones.
    row = np.arange(len(table))
    angle = 3600 * np.exp(np.polyval(np.polyfit(row[15:], np.log(table[15:, 0]), 1), row))
    kept = angle <= widest
    return angle[kept], table[kept, 1::2].T, table[kept, 2::2].T


class Spectra(NamedTuple):
    """HSC's band powers between `pairs` of tracers, such as ("source_1", "lens_0")."""

    pairs: list[tuple[str, str]]
    ell: np.ndarray
    power: np.ndarray
    covariance: np.ndarray

    def ratio(self, model: np.ndarray) -> tuple[float, float]:
        """The amplitude of `model` over that of the data, and its error from the data."""
        model = model.ravel()
        weight = np.linalg.solve(self.covariance, model)
        ratio = weight @ model / (weight @ self.power)
        return ratio, ratio**2 / np.sqrt(weight @ model)


def hsc_spectra(reference: Path, kind: str) -> Spectra:
    """One of HSC_KINDS.

    Two things that measure only the tails of photometric redshifts are left out: clustering across
    bins, and the shear of sources in a nearer bin than their lenses.
    """
    with (reference / "hsc_3x2pt/cl.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["kind"] == HSC_KINDS[kind]]
    gaps = [int(row["tracer_0"][-1]) - int(row["tracer_1"][-1]) for row in rows]
    widest = 0 if kind == "clustering" else 3
    rows = [row for row, gap in zip(rows, gaps, strict=True) if 0 <= gap <= widest]
    index = [int(row["cov_index"]) for row in rows]
    covariance = fits.getdata(reference / "hsc_3x2pt/s16a_ivw.sacc.fits", "covariance")
    ell, power = (np.array([float(row[name]) for row in rows]) for name in ("ell", "cl"))
    pairs = [(row["tracer_0"], row["tracer_1"]) for row in rows]
    return Spectra(pairs, ell, power, covariance[np.ix_(index, index)].astype(float))


def hsc_redshifts(reference: Path, edges: np.ndarray) -> dict[str, np.ndarray]:
    """Each HSC tracer's share between these redshifts. Lenses average three photo-z codes."""
    folder, tables = reference / "hsc_3x2pt", {}
    codes = np.array([np.loadtxt(path) for path in sorted(folder.glob("lens_nz_*.txt"))])
    lenses = (codes[..., 1:] / codes[..., 1:].sum(axis=1, keepdims=True)).mean(axis=0)
    for k in range(4):
        sources = fits.getdata(folder / "s16a_ivw.sacc.fits", f"tracer:NZ:source_{k}")
        tables[f"source_{k}"] = sources["z"], sources["nz"]
        tables[f"lens_{k}"] = codes[0, :, 0], lenses[:, k]
    shares = {}
    for name, (z, density) in tables.items():
        nearer = np.interp(edges, z, np.cumsum(density) - density / 2)
        shares[name] = np.diff(nearer) / (nearer[-1] - nearer[0])
    return shares


class LensSample(NamedTuple):
    """Galaxies of a colour and a range of log10 stellar mass, and ΔΣ around them.

    `radius` is in physical Mpc/h, and `excess` and its `error` in h M☉/pc².
    """

    red: bool
    masses: tuple[float, float]
    redshift: float
    radius: np.ndarray
    excess: np.ndarray
    error: np.ndarray


def sdss_lensing(reference: Path) -> list[LensSample]:
    """Mandelbaum et al. (2016), from 0.1 to 3 Mpc/h: nearer in, satellites' own halos count."""
    table = np.loadtxt(reference / "delta_sigma/mandelbaum2016_sdss_main.dat")
    edges = (10.0, 10.4, 10.7, 11.0, 11.2, 11.4, 11.6, 13.0)
    typical = {True: (0.06, 0.08, 0.105, 0.13, 0.16, 0.19, 0.23), False: (0.08, 0.1, 0.125)}
    samples = []
    for red, rows in ((True, table[:15]), (False, table[15:])):
        columns = rows[(rows[:, 0] > 0.1) & (rows[:, 0] < 3)].T
        for k, z in enumerate(typical[red]):
            masses = edges[k], edges[k + 1]
            samples.append(LensSample(red, masses, z, columns[0], *columns[2 * k + 1 : 2 * k + 3]))
    return samples


def baryon_suppression(reference: Path, ell: np.ndarray, source_redshift: float) -> np.ndarray:
    """The κ power of IllustrisTNG over that of its gravity-only twin (Osato et al. 2021)."""
    table = np.loadtxt(reference / "baryons/kappatng_fitting_parameters.dat")
    _, ell1, ell2, alpha1, alpha2 = table[np.abs(table[:, 0] - source_redshift).argmin()]
    return (1 + (ell / ell1) ** alpha1) / (1 + (ell / ell2) ** alpha2)
