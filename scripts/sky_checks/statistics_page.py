"""The validation page's plots of clustering, lensing and κ against what is known of a field."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sbilens.reports.page import Plot
from sbilens.simulators.sightlines.settings import SightlineSettings, Survey
from sbilens.simulators.sightlines.sky import BuiltInSky

from . import millennium, references, simulated
from .comparisons import References
from .halo_model import Z_EDGES, GalaxyModel

# Each measure has its value, then the lowest and the highest that pass.
Measures = dict[str, tuple[float, float, float]]
UNJUDGED = (-np.inf, np.inf)
_PATCH_ANGLES = 10  # SDSS's first, to 200″: a patch is too small for the others


def panels(count: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    return figure, figure.subplots(1, count)


def sdss(data: References, *, patches: int, seed: int) -> tuple[Plot, Measures]:
    figure, (left, right) = panels(2)
    found = data(SightlineSettings())
    # Neither the source nor the mass cut changes the galaxies' statistics; these are the quickest.
    bright = SightlineSettings(
        source_redshift=0.2, min_halo_mass=1e13, survey=Survey(bands=("r",), depth=21)
    )
    edges = data.angles[: _PATCH_ANGLES + 1] * np.sqrt(data.angles[0] / data.angles[1])
    w = simulated.angular_correlation(BuiltInSky(bright, seed=seed), edges, patches=patches)
    model = found["SDSS w(θ)"].predicted
    for k, limits in enumerate(references.SDSS_SAMPLES):
        left.errorbar(data.angles, data.w[k], data.w_error[k], fmt=f"C{k}.")
        left.plot(data.angles, model[k], f"C{k}", label="{} < r < {}".format(*limits))
        left.plot(data.angles[:_PATCH_ANGLES], w[k], f"C{k}x")
    left.set(xlabel="arcsec", ylabel="w(θ)", xscale="log", yscale="log")
    left.legend(fontsize="small")
    lensing, red = found["SDSS ΔΣ"], np.array([sample.red for sample in data.lenses])
    for k in (0, 2, 4, 6, 8):
        sample = data.lenses[k]
        label = "{}, {} to {}".format("red" if sample.red else "blue", *sample.masses)
        right.errorbar(sample.radius, sample.excess, sample.error, fmt=f"C{k}.")
        right.plot(sample.radius, lensing.predicted[k], f"C{k}", label=label)
    right.set(xlabel="Mpc/h", ylabel="ΔΣ (h M☉/pc²)", xscale="log", yscale="log")
    right.legend(fontsize="small")
    excess = [lensing.predicted[rows].sum() / lensing.measured[rows].sum() for rows in (red, ~red)]
    misses = np.abs(w / data.w[:, :_PATCH_ANGLES] - 1)
    caption = "SDSS (points), the halo model (lines) and pairs counted in the sky (crosses)."
    return Plot("sdss", figure, caption), {
        **{
            "w(θ) at {} < r < {} against SDSS, worst".format(*sample): (miss.max(), 0, 0.25)
            for sample, miss in zip(references.SDSS_SAMPLES, misses, strict=True)
        },
        "Halo model's w(θ) against SDSS, worst": (np.abs(model / data.w - 1).max(), 0, 0.25),
        "ΔΣ over SDSS's, red galaxies": (excess[0], *UNJUDGED),
        "ΔΣ over SDSS's, blue galaxies": (excess[1], *UNJUDGED),
    }


def hsc(data: References, *, patches: int, seed: int) -> tuple[Plot, Measures]:
    figure, axes = panels(3)
    settings = SightlineSettings(source_redshift=4, survey=Survey(depth=references.HSC_DEPTH))
    found, spectrum = data(settings), data.hsc_model(GalaxyModel(settings))
    sky = BuiltInSky(settings, seed=seed)
    measured = simulated.patch_spectra(sky, data.shares, Z_EDGES, patches=patches)
    measures: Measures = {}
    for panel, (kind, spectra) in zip(axes, data.spectra.items(), strict=True):
        ours, theirs, ell = *found[f"HSC {kind}"][:2], np.unique(spectra.ell)
        errors = np.sqrt(np.diag(spectra.covariance)).reshape(ours.shape)
        pairs = spectra.pairs[:: len(ell)]
        shown = [pair for pair in pairs if pair[0] == "source_3" or kind == "clustering"]
        for k, pair in enumerate(shown):
            row = pairs.index(pair)
            panel.errorbar(ell, ell * theirs[row], ell * errors[row], fmt=f"C{k}.")
            panel.plot(ell, ell * ours[row], f"C{k}", label=f"bin {pair[1][-1]}")
            if pair in measured:
                panel.plot(simulated.PATCH_ELL, simulated.PATCH_ELL * measured[pair], f"C{k}x")
        panel.set(xlabel="ℓ", ylabel="ℓ C(ℓ)", xscale="log", title=kind)
        panel.tick_params(axis="x", which="minor", labelbottom=False)
        amplitude = spectra.ratio(ours)[0]
        measures[f"Halo model's {kind} over HSC's"] = (amplitude, 0.85, 1.15)
        if kind != "shear":
            direct = np.sum([measured[pair] for pair in shown])
            direct /= np.sum([spectrum(pair, simulated.PATCH_ELL) for pair in shown])
            measures[f"The sky's {kind} over the halo model's"] = (direct, 0.85, 1.15)
    axes[0].legend(fontsize="small")
    caption = (
        "HSC (points), the halo model (lines) and the sky's longest waves (crosses). "
        "Shear is that of the farthest sources."
    )
    return Plot("hsc", figure, caption), measures


def against_millennium(reference: Path, *, patches: int, seed: int) -> tuple[Plot, Measures]:
    figure, axes = panels(2)
    measures: Measures = {}
    kinds = {"relative count": millennium.by_counts, "shear": millennium.by_shear}
    for panel, (name, compare) in zip(axes, kinds.items(), strict=True):
        given, ours, theirs = compare(SightlineSettings(), reference, patches=patches, seed=seed)
        for shift, label, (low, mid, high) in (
            (0, "built-in", ours.T),
            (1, "Millennium", theirs.T),
        ):
            place = given + 0.008 * shift * np.ptp(given)
            panel.errorbar(place, mid, (mid - low, high - mid), fmt=".", label=label)
        panel.set(xlabel=name, ylabel="κ_s")
        difference = ours[:, 1] - theirs[:, 1]
        widths = (ours[:, 2] - ours[:, 0]) / (theirs[:, 2] - theirs[:, 0])
        slope = np.polyfit(theirs[:, 1], ours[:, 1], 1)[0]
        measures |= {
            f"κ by {name}, less Millennium's: mean": (difference.mean(), *UNJUDGED),
            f"κ by {name}, less Millennium's: scatter": (difference.std(), *UNJUDGED),
            f"κ by {name}, against Millennium's: slope": (slope, *UNJUDGED),
            f"κ by {name}: width over Millennium's": (np.median(widths), *UNJUDGED),
        }
    axes[0].legend()
    caption = "Medians and 68% ranges of κ, for 25 SL2S lenses (left) and WGD 2038-4008 (right)."
    return Plot("millennium", figure, caption), measures
