"""Run `infer lens` once on each object, and score its posteriors against the truth."""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas

import sbilens
from lens_checks.mocks import Case, write
from sbilens.calibration.verdict import judge
from sbilens.data.posterior_fields import GROUPS
from sbilens.data.posteriors import ROW_ARRAYS, Posteriors

PERCENTILES = (2.275, 15.87, 50, 84.13, 97.725)


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cache", type=Path, help="keeps the posteriors; empty it for a new model")
    parser.add_argument("--model", default="lens")
    parser.add_argument("--seeds", default="report", help="any other word gives other mocks")
    return parser


def modelled(model: str, inputs: Any, output: Path, **options: Any) -> Posteriors:
    """Read from `output` if it exists. `conditions` gains the mean CPU `seconds` of an object."""
    if not output.exists():
        loaded, given = sbilens.load_model(model), sbilens.ReadOptions(**options)
        output.parent.mkdir(parents=True, exist_ok=True)
        start = time.process_time()
        found = sbilens.infer(loaded, inputs, output, workers=1, options=given, pictures=False)
        seconds = np.full(len(found), (time.process_time() - start) / len(found))
        replace(found, conditions={**found.conditions, "seconds": seconds}).write(output)
    return Posteriors.read(output)


def mocks_of(
    case: Case, count: int, arguments: argparse.Namespace
) -> tuple[Posteriors, pandas.DataFrame] | None:
    """Posteriors and truths of every cached mock of a case, after adding to reach `count`."""
    folder = arguments.cache / arguments.seeds / case.name
    parts = [Posteriors.read(path) for path in sorted(folder.glob("from*.h5"))]
    if (done := sum(map(len, parts))) < count:
        write(case, arguments.seeds, range(done, count), stem := folder / f"from{done:04}")
        parts.append(modelled(arguments.model, stem, stem.with_suffix(".h5")))
    if not parts:
        return None
    tables = [
        pandas.read_csv(path.with_name(f"{path.stem}_truths.csv"), index_col="name")
        for path in sorted(folder.glob("from*.h5"))
    ]
    found = _joined(parts)
    return found, pandas.concat(tables).loc[list(found.names)]


def _joined(parts: list[Posteriors]) -> Posteriors:
    fields: dict[str, Any] = {
        name: np.concatenate([getattr(own, name) for own in parts])
        for name in (*ROW_ARRAYS, "names", "flags")
        if getattr(parts[0], name) is not None
    }
    for group in GROUPS:
        members = [getattr(own, group) for own in parts]
        shapes = {key: values.shape[1:] for own in members for key, values in own.items()}
        fields[group] = {
            key: np.concatenate(
                [
                    own.get(key, np.full((len(part), *shape), np.nan))
                    for own, part in zip(members, parts, strict=True)
                ]
            )
            for key, shape in shapes.items()
        }
    return replace(parts[0], **fields)


def draws_of(found: Posteriors, name: str) -> np.ndarray:
    """(N, S), of a parameter or a further quantity."""
    if name in found.parameters:
        return found.samples[..., found.parameters.index(name)]
    return found.quantities[name]


def table_of(found: Posteriors) -> pandas.DataFrame:
    return found.to_dataframe().assign(**found.conditions)


def is_flagged(found: Posteriors) -> np.ndarray:
    return np.array([bool(flag) for flag in found.flags])


def score(draws: np.ndarray, truth: Any, flagged: np.ndarray) -> dict[str, Any]:
    """Of draws (N, S). Errors are over all rows with numbers, and the rest over unflagged ones.

    A row is over 3σ off if it misses by three half-widths of its 68% interval.
    """
    truth = np.asarray(truth, float)
    known = np.isfinite(draws).all(axis=1) & np.isfinite(truth)
    if not (kept := ~flagged[known]).any():
        return {"judged": 0}
    draws, truth = draws[known].astype(float), truth[known]
    lowest, low, median, high, highest = np.percentile(draws, PERCENTILES, axis=1)
    miss, sigma = median - truth, (high - low) / 2
    verdict = judge(draws[kept, :, None], truth[kept, None], rng=np.random.default_rng(0))
    return {
        "judged": kept.sum(),
        "error": np.median(np.abs(miss)),
        "sigma": np.median(sigma),
        "bias": np.median(miss[kept]),
        "cover_68": np.mean(((low <= truth) & (truth <= high))[kept]),
        "cover_95": np.mean(((lowest <= truth) & (truth <= highest))[kept]),
        "over_3_sigma_unflagged": np.sum(kept & (np.abs(miss) > 3 * sigma)) / len(flagged),
        "verdict": verdict.verdict,
        "faults": verdict.faults,
    }


def overview(found: Posteriors, truths: pandas.DataFrame) -> dict[str, Any]:
    reasons = pandas.Series([own.split(":")[0][:40] for row in found.reasons for own in row])
    return {
        "count": len(found),
        "flagged": is_flagged(found).mean(),
        "reasons": reasons.value_counts().to_dict(),
        "chi2": np.nanmedian(found.conditions["chi2"]),
        "satellites_right": np.mean(found.conditions["satellites"] == truths["satellites"]),
        "seconds": found.conditions["seconds"].mean(),
    }
