"""Compare the built-in lens model with published lenses, and see that it flags the non-lenses.

python scripts/check_lenses.py REFERENCE_DATA -o out/lenses

A set whose posteriors are already in the output folder is not modelled again.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from lens_checks.runs import is_flagged, modelled

import sbilens
from sbilens.reports.page import Section, Table, write_report

PUBLISHED_ERROR = 0.02  # of an Einstein radius
FLATTENED = 0.85  # angles are compared only below this published axis ratio
SLACS = {"pixel_scale": 0.05, "zero_point": 25.95}
# A set's folder, and the options that its headers lack.
SETS: dict[str, dict[str, Any]] = {
    "slacs": SLACS,
    "slacs_hard": SLACS,
    "dinos": {},
    "euclid": {},
    "jwst": {"pixel_scale": 0.06},
    "cfht": {},
    "cowls": {},
    "euclid_pairs": {},
    "des_galaxies": {"pixel_scale": 0.263},
    "des_cluster": {},
    "jwst_galaxies": {},
}
SINGLE_RADII = {"jwst": 0.771, "cfht": 1.235}  # COWLS; the middle of SL2S's two values
TO_BE_FLAGGED = ("des_galaxies", "des_cluster", "jwst_galaxies")
APART = ("cowls", "euclid_pairs")  # are given lens by lens, and left out of "all"


def published_values(folder: Path, names: tuple[str, ...]) -> np.ndarray:
    """(N, 3): θ_E, axis ratio and degrees east of north, NaN where there is none."""
    if folder.name in SINGLE_RADII:
        return np.array([[SINGLE_RADII[folder.name], np.nan, np.nan]])
    table = pandas.read_csv(folder / "published.csv", index_col=0, dtype={"name": str})
    columns = ("bSIE", "qSIE", "PASIE") if "slacs" in folder.name else ("theta_E", "q", "angle")
    values = table.loc[list(names)].reindex(columns=columns).to_numpy(float, copy=True)
    if folder.name == "dinos":  # whose angles run from east towards north
        values[:, 2] = (90 - values[:, 2]) % 180
    return values


def misses(found: sbilens.Posteriors, published: np.ndarray) -> dict[str, np.ndarray]:
    """(N, 3) medians, errors and gaps from the published values, and (N,) columns beside them."""
    table, names = found.to_dataframe(), ("theta_E_effective", "axis_ratio", "position_angle")
    low, median, high = (
        table[[f"{name}_{level}" for name in names]].to_numpy()
        for level in ("p16", "median", "p84")
    )
    sigma, gap = (high - low) / 2, median - published
    gap[:, 2] = (gap[:, 2] + 90) % 180 - 90
    return {
        "published": published,
        "median": median,
        "sigma": sigma,
        "gap": gap,
        "score": gap[:, 0] / np.hypot(sigma[:, 0], PUBLISHED_ERROR * published[:, 0]),
        "flagged": is_flagged(found),
        "main": table["theta_E_median"].to_numpy(),
        "seconds": found.conditions["seconds"],
        "network": found.conditions["theta_E_network"],
    }


def summary(own: dict[str, np.ndarray]) -> dict[str, Any]:
    (radius, ratio, _), gap = own["published"].T, np.abs(own["gap"])
    metrics = {
        "count": len(radius),
        "flagged": own["flagged"].sum(),
        "over_3_sigma_unflagged": np.sum((np.abs(own["score"]) > 3) & ~own["flagged"]),
        "theta_E_error": np.nanmedian(gap[:, 0] / radius),
        "theta_E_error_main": np.nanmedian(np.abs(own["main"] / radius - 1)),
        "seconds": own["seconds"].mean(),
        "theta_E_error_network": np.nanmedian(np.abs(own["network"] / radius - 1)),
    }
    if (shaped := np.isfinite(ratio)).any():
        metrics["with_shapes"] = shaped.sum()
        metrics["axis_ratio_error"] = np.nanmedian(gap[shaped, 1])
        metrics["axis_ratio_over_3_sigma"] = np.sum(gap[:, 1] > 3 * own["sigma"][:, 1])
    if (angled := (ratio < FLATTENED) & np.isfinite(gap[:, 2])).any():
        metrics["angle_error"] = np.median(gap[angled, 2])
    return metrics


def one_by_one(found: sbilens.Posteriors, own: dict[str, np.ndarray]) -> dict[str, Any]:
    return {
        name: {key: own[key][row, 0] for key in ("published", "median", "sigma")}
        | {"flag": found.flags[row]}
        for row, name in enumerate(found.names)
    }


def effective_radii(reference: Path, slacs: list[sbilens.Posteriors]) -> dict[str, Any]:
    published = pandas.read_csv(reference / "lenses/slacs_other_codes.csv", index_col="name")
    ours = pandas.concat([found.to_dataframe()["lens_radius_median"] for found in slacs])
    ratios = (ours / published["r_eff"]).dropna()
    return {"count": len(ratios), "ratio": ratios.median(), "error": (ratios - 1).abs().median()}


def lens_table(found: sbilens.Posteriors, own: dict[str, np.ndarray]) -> Table:
    published, median, sigma, scores = (own[k] for k in ("published", "median", "sigma", "score"))
    rows = []
    for row, name in enumerate(found.names):
        cells = [
            text
            for column, digits in enumerate((3, 2, 0))
            for text in (
                f"{published[row, column]:.{digits}f}",
                f"{median[row, column]:.{digits}f} ± {sigma[row, column]:.{digits}f}",
            )
        ]
        rows.append([name, *cells, f"{scores[row]:+.1f}", found.flags[row]])
    header = ["Lens", "Published θ_E", "θ_E", "Published q", "q", "Published angle", "Angle"]
    return Table([*header, "θ_E's miss (σ)", "Flag"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder of public reference data")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--model", default="lens")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    arguments = parser.parse_args()
    metrics: dict[str, Any] = {}
    sections, compared, slacs = [], [], []
    for name in arguments.sets:
        folder, output = arguments.reference / "lenses" / name, arguments.output / f"{name}.h5"
        listed = {"manifest": folder / "manifest.csv"} if name == "cowls" else {}
        found = modelled(arguments.model, [] if listed else folder, output, **SETS[name], **listed)
        slacs += [found] * (SETS[name] is SLACS)
        if name in TO_BE_FLAGGED:
            table = Table(["Object", "Flag"], list(zip(found.names, found.flags, strict=True)))
            metrics[name] = {"count": len(found), "flagged": sum(map(bool, found.flags))}
        else:
            own = misses(found, published_values(folder, found.names))
            table, metrics[name] = lens_table(found, own), summary(own)
            if name in APART:
                metrics.setdefault("apart", {})[name] = one_by_one(found, own)
            else:
                compared.append(own)
        figures = ", ".join(f"{key} {value:.3g}" for key, value in metrics[name].items())
        sections.append(Section(name, [figures, table]))
    if slacs:
        metrics["effective_radii"] = effective_radii(arguments.reference, slacs)
    if compared:
        metrics["all"] = summary({k: np.concatenate([c[k] for c in compared]) for k in compared[0]})
    print(write_report(arguments.output / "report", "Real lenses", sections, metrics))


if __name__ == "__main__":
    main()
