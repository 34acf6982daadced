"""Write one page of plots that compares the built-in sky with outside references.

python scripts/validate_sky.py REFERENCE_DATA -o out/sky
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
from scipy.stats import sem, skew
from sky_checks import references, simulated, tracer
from sky_checks.comparisons import References
from sky_checks.statistics_page import UNJUDGED, Measures, against_millennium, hsc, panels, sdss

from sbilens.reports.page import (
    Block,
    Plot,
    Section,
    Table,
    Verdict,
    check_report_folder,
    write_report,
)
from sbilens.simulators.sightlines.photometry import Catalogs
from sbilens.simulators.sightlines.raytrace import nfw_lenses
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky


def ray_tracer(sky: BuiltInSky, rng: np.random.Generator) -> tuple[Plot, Measures]:
    figure, (left, right) = panels(2)
    misses, offsets, errors = [], [], []
    for _ in range(6):
        cone, background = tracer.random_cone(rng), sky.background
        rendered, mean = tracer.trace_cone(nfw_lenses(*cone, background), background)
        model = tracer.lenstronomy_model(cone, background.cosmology)
        misses.append(np.abs(rendered[[0, 3, 4]] - tracer.lenstronomy_lensing(*model)))
        placed = tracer.random_placements(cone, background, rng, count=20_000, lens_redshift=0)
        offsets.append(mean[0] - placed[:, 0].mean())
        errors.append(sem(placed[:, 0]))
    left.semilogy(misses, "o", label=["κ", "γ1", "γ2"])
    left.set(xlabel="cone of 500 halos", ylabel="difference from lenstronomy")
    left.legend()
    right.errorbar(range(len(offsets)), offsets, errors, fmt="o")
    right.axhline(0, color="grey")
    right.set(xlabel="cone of 500 halos", ylabel="fast mean − Eq. 42")
    return Plot("tracer", figure, "The ray tracer, and its mean against 20,000 placements."), {
        "Largest difference from lenstronomy": (np.max(misses), 0, 1e-5),
        "Fast mean − Eq. 42, worst in σ": (np.max(np.abs(offsets) / errors), 0, 3),
    }


def convergence(sky: BuiltInSky, reference: Path, patches: int) -> tuple[Plot, Measures]:
    figure, (left, right) = panels(2)
    traced = simulated.trace_sky(sky, patches=patches)
    near, far = traced["kappa_d"].ravel(), traced["kappa_s"].ravel()
    bins = np.linspace(-0.08, 0.2, 57)
    with h5py.File(reference / "kappa/slsim_no_nonlinear_distributions.h5") as slsim:
        for z, kappa, colour in ((1, near, "C0"), (2, far, "C1")):
            left.hist(kappa, bins, density=True, histtype="step", color=colour, label=f"z = {z}")
            left.hist(slsim[f"zs_{z}.0"][:, 0], bins[::2], density=True, color=colour, alpha=0.25)
    left.set(xlabel="κ", ylabel="density", yscale="log")
    left.legend()
    radii, stacks = np.geomspace(4, 60, 7), []
    for mass in (1e12, 1e13, 5e13):
        stack, error, nfw = simulated.stack_halos(sky, mass, radii, patches=patches // 8)
        (line,) = right.plot(radii, nfw, label=f"{mass:.0e} to {3 * mass:.1e} M☉")
        right.errorbar(radii, stack, error, fmt="o", color=line.get_color())
        stacks.append(stack[1] / nfw[1])
    right.set(xlabel="arcsec from the halo", ylabel="stacked κ", xscale="log", yscale="log")
    right.set_xticks([5, 10, 20, 50], ["5", "10", "20", "50"])
    right.tick_params(axis="x", which="minor", labelbottom=False)
    right.legend()
    caption = (
        "Left: κ, with slsim shaded. Right: κ around halos at z ≈ 0.4, with their NFW profile."
    )
    return Plot("convergence", figure, caption), {
        "Mean κ at z = 2": (far.mean(), -0.002, 0.002),
        "Standard deviation of κ at z = 2": (far.std(), *UNJUDGED),
        "Skew of κ at z = 2": (skew(far), 1, np.inf),
        "Width at z = 1 over that at z = 2": (near.std() / far.std(), 0.42, 0.58),
        "Stacked κ at 6″ against NFW, worst": (np.abs(np.array(stacks) - 1).max(), 0, 0.15),
    }


def numbers(seen: Catalogs, reference: Path) -> tuple[Plot, Measures]:
    figure, (left, right) = panels(2)
    limits = np.linspace(20, 25.3, 54)
    ours = simulated.cumulative_counts(seen, limits.tolist())
    counts = references.hsc_counts(reference, "i", limits)
    left.semilogy(limits, np.transpose([ours, counts]), label=["built-in sky", "HSC"])
    left.set(xlabel="i", ylabel="brighter galaxies per arcmin²")
    samples = {
        "built-in sky": np.asarray(seen.redshift),
        "DC2": references.dc2_galaxies(reference)[0],
    }
    for name, redshift in samples.items():
        right.hist(redshift, np.linspace(0, 3, 31), density=True, histtype="step", label=name)
    right.set(xlabel="redshift", ylabel="density")
    left.legend()
    right.legend()
    shift = np.subtract(*(np.percentile(z, [16, 50, 84]) for z in samples.values()))
    return Plot("numbers", figure, "Galaxy counts, and redshifts at i < 25.3."), {
        "Counts against HSC, worst": (np.abs(ours / counts - 1)[limits >= 21.99].max(), 0, 0.15),
        "Redshift percentiles against DC2, worst": (np.abs(shift).max(), 0, 0.1),
    }


def colours(seen: Catalogs, reference: Path) -> tuple[Plot, Measures]:
    figure, axes = panels(5)
    ours = simulated.colour_quartiles(np.asarray(seen.redshift), seen.magnitudes)
    dc2 = simulated.colour_quartiles(*references.dc2_galaxies(reference))
    middles = np.convolve(simulated.COLOUR_BINS, [0.5, 0.5], "valid")
    for k, name in enumerate(("u − g", "g − r", "r − i", "i − z", "z − y")):
        axes[k].fill_between(middles, dc2[:, 0, k], dc2[:, 2, k], color="C1", alpha=0.25)
        axes[k].plot(middles, dc2[:, 1, k], "C1", middles, ours[:, 1, k], "C0")
        axes[k].plot(middles, ours[:, ::2, k], "C0:")
        axes[k].set(xlabel="redshift", title=name)
    widths = (ours[:, 2] - ours[:, 0]) / (dc2[:, 2] - dc2[:, 0])
    return Plot(
        "colours", figure, "Colour quartiles of the built-in sky (blue) and DC2 (orange)."
    ), {
        "Median colours against DC2, worst": (np.abs(ours - dc2)[:, 1].max(), 0, 0.15),
        "Colour scatter over DC2's, least": (widths.min(), 1 / 1.5, 1.5),
        "Colour scatter over DC2's, most": (widths.max(), 1 / 1.5, 1.5),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder that docs/methods.md describes")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--patches", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not (args.reference / "counts/hsc_i_n.dat").is_file():
        parser.error(f"{args.reference} has no counts/hsc_i_n.dat; see docs/methods.md")
    check_report_folder(args.output)

    sky = BuiltInSky(SightlineSettings(lens_redshift=1.0), seed=args.seed, role="validation")
    seen, _ = simulated.observe_sky(sky, patches=args.patches // 4)
    data = References(args.reference)
    results = [
        ray_tracer(sky, np.random.default_rng(args.seed)),
        convergence(sky, args.reference, args.patches),
        numbers(seen, args.reference),
        colours(seen, args.reference),
        sdss(data, patches=3 * args.patches, seed=args.seed),
        hsc(data, patches=args.patches // 2, seed=args.seed),
        against_millennium(args.reference, patches=args.patches // 2, seed=args.seed),
    ]
    measures = {name: row for _, found in results for name, row in found.items()}
    failed = [name for name, (value, low, high) in measures.items() if not low <= value <= high]
    status = "fail" if failed else "pass"
    verdict = Verdict(
        status, f"{len(failed)} of {len(measures)} measures are out of range.", failed
    )
    rows = [
        (name, f"{value:.3g}", *(f"{end:g}" if np.isfinite(end) else "" for end in ends))
        for name, (value, *ends) in measures.items()
    ]
    blocks: list[Block] = [verdict, Table(("Measure", "Value", "From", "To"), rows)]
    sections = [Section("Summary", blocks), Section("Plots", [plot for plot, _ in results])]
    metrics = {"verdict": status, "measures": measures}
    print(write_report(args.output, "The built-in sky", sections, metrics))


if __name__ == "__main__":
    main()
