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


def compare(found: sbilens.Posteriors, published: np.ndarray) -> tuple[Table, dict[str, Any]]:
    columns = [found.parameters.index(n) for n in ("theta_E", "axis_ratio", "position_angle")]
    low, median, high = np.percentile(found.samples[..., columns], [15.87, 50, 84.13], axis=1)
    sigma, gap, radius = (high - low) / 2, median - published, published[:, 0]
    gap[:, 2] = (gap[:, 2] + 90) % 180 - 90
    flagged = np.array([bool(flag) for flag in found.flags])
    scores = gap[:, 0] / np.hypot(sigma[:, 0], PUBLISHED_ERROR * radius)
    metrics = {"count": len(found), "flagged": flagged.sum()}
    metrics["over_3_sigma_unflagged"] = np.sum((np.abs(scores) > 3) & ~flagged)
    metrics["theta_E_error"] = np.median(np.abs(gap[:, 0] / radius))
    for part in ("network", "fit"):
        alone = found.conditions[f"theta_E_{part}"]
        metrics[f"theta_E_error_{part}"] = np.median(np.abs(alone / radius - 1))
    if np.isfinite(published[:, 1]).all():
        metrics["axis_ratio_error"] = np.median(np.abs(gap[:, 1]))
        metrics["angle_error"] = np.median(np.abs(gap[published[:, 1] < FLATTENED, 2]))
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
    return Table([*header, "θ_E's miss (σ)", "Flag"], rows), metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the folder of public reference data")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--model", default="lens")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    arguments = parser.parse_args()
    model, sections, metrics = sbilens.load_model(arguments.model), [], {}
    for name in arguments.sets:
        folder, output = arguments.reference / "lenses" / name, arguments.output / f"{name}.h5"
        options = sbilens.ReadOptions(pixel_scale=SETS[name])
        found = sbilens.infer(model, folder, output, options=options, workers=1)
        if name in TO_BE_FLAGGED:
            table = Table(["Object", "Flag"], list(zip(found.names, found.flags, strict=True)))
            metrics[name] = {"count": len(found), "flagged": sum(map(bool, found.flags))}
        else:
            table, metrics[name] = compare(found, published_values(folder, found.names))
        summary = ", ".join(f"{key} {value:.3g}" for key, value in metrics[name].items())
        print(f"{name}: {summary}")
        sections.append(Section(name, [summary, table]))
    print(write_report(arguments.output / "report", "Real lenses", sections, metrics))


if __name__ == "__main__":
    main()
