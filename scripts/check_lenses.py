"""Compare the built-in lens model with published lenses, and see that it flags the non-lenses.

python scripts/check_lenses.py REFERENCE_DATA -o out/lenses
"""

import argparse
import csv
from pathlib import Path
from typing import Any

import numpy as np

import sbilens
from sbilens.reports.page import Section, Table, write_report

PUBLISHED_ERROR = 0.02  # of an Einstein radius
FLATTENED = 0.85  # angles are compared only below this published axis ratio
# A set's folder, and the pixel scale where its headers have none.
SETS = {
    "slacs": 0.05,
    "slacs_hard": 0.05,
    "dinos": None,
    "euclid": None,
    "jwst": 0.06,
    "cfht": None,
    "des_galaxies": 0.263,
    "des_cluster": None,
    "quasars": 0.08,
}
SINGLE_RADII = {"jwst": 0.771, "cfht": 1.235}  # COWLS; the middle of SL2S's two values
TO_BE_FLAGGED = ("des_galaxies", "des_cluster", "quasars")


def published_values(folder: Path, names: tuple[str, ...]) -> np.ndarray:
    """(N, 3): θ_E, axis ratio and degrees east of north, NaN where there is none."""
    if folder.name in SINGLE_RADII:
        return np.array([[SINGLE_RADII[folder.name], np.nan, np.nan]])
    with (folder / "published.csv").open() as file:
        rows = {row.get("name") or row["lens_name"]: row for row in csv.DictReader(file)}
    columns = ("bSIE", "qSIE", "PASIE") if "slacs" in folder.name else ("theta_E", "q", "angle")
    values = np.array([[float(rows[name].get(key, "nan")) for key in columns] for name in names])
    if folder.name == "dinos":  # whose angles run from east towards north
        values[:, 2] = (90 - values[:, 2]) % 180
    return values


def misses(found: sbilens.Posteriors, published: np.ndarray) -> dict[str, np.ndarray]:
    """(N, 3) medians, errors and gaps from the published values, and (N,) columns beside them."""
    columns = [found.parameters.index(n) for n in ("theta_E", "axis_ratio", "position_angle")]
    low, median, high = np.percentile(found.samples[..., columns], [15.87, 50, 84.13], axis=1)
    sigma, gap = (high - low) / 2, median - published
    gap[:, 2] = (gap[:, 2] + 90) % 180 - 90
    return {
        "published": published,
        "median": median,
        "sigma": sigma,
        "gap": gap,
        "score": gap[:, 0] / np.hypot(sigma[:, 0], PUBLISHED_ERROR * published[:, 0]),
        "flagged": np.array([bool(flag) for flag in found.flags]),
        "network": found.conditions["theta_E_network"],
    }


def summary(own: dict[str, np.ndarray]) -> dict[str, Any]:
    (radius, ratio, _), gap = own["published"].T, np.abs(own["gap"])
    metrics = {
        "count": len(radius),
        "flagged": own["flagged"].sum(),
        "over_3_sigma_unflagged": np.sum((np.abs(own["score"]) > 3) & ~own["flagged"]),
        "theta_E_error": np.median(gap[:, 0] / radius),
        "theta_E_error_network": np.median(np.abs(own["network"] / radius - 1)),
    }
    if (shaped := np.isfinite(ratio)).any():
        metrics["with_shapes"] = shaped.sum()
        metrics["axis_ratio_error"] = np.median(gap[shaped, 1])
        metrics["axis_ratio_over_3_sigma"] = np.sum(gap[:, 1] > 3 * own["sigma"][:, 1])
        metrics["angle_error"] = np.median(gap[ratio < FLATTENED, 2])
    return metrics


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
    model, sections, metrics, compared = sbilens.load_model(arguments.model), [], {}, []
    for name in arguments.sets:
        folder, output = arguments.reference / "lenses" / name, arguments.output / f"{name}.h5"
        options = sbilens.ReadOptions(pixel_scale=SETS[name])
        found = sbilens.infer(model, folder, output, options=options, workers=1)
        if name in TO_BE_FLAGGED:
            table = Table(["Object", "Flag"], list(zip(found.names, found.flags, strict=True)))
            metrics[name] = {"count": len(found), "flagged": sum(map(bool, found.flags))}
        else:
            compared.append(misses(found, published_values(folder, found.names)))
            table, metrics[name] = lens_table(found, compared[-1]), summary(compared[-1])
        figures = ", ".join(f"{key} {value:.3g}" for key, value in metrics[name].items())
        sections.append(Section(name, [figures, table]))
    if compared:
        metrics["all"] = summary({k: np.concatenate([c[k] for c in compared]) for k in compared[0]})
    print(write_report(arguments.output / "report", "Real lenses", sections, metrics))


if __name__ == "__main__":
    main()
