"""Running the built-in model's checks, and their part of a report."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from sbilens.models.folder import load_model, model_folder
from sbilens.reports.page import Block, Section, Table, Verdict
from sbilens.runtime import files
from sbilens.runtime.seeds import derive_seed
from sbilens.runtime.settings import Settings
from sbilens.studies.stages import Stages
from validation import settings, skies
from validation.j1206 import check_j1206
from validation.pools import Pool

MOST_BIAS = {0.08: 0.006}  # by mean; 0.003 for the others
MOST_PAPER_BIAS, MOST_NATS_LOST = 0.002, 0.03


class BuiltInChecks(Settings):
    """Checks of the built-in `kappa` model, whose figures are in docs/results.md.

    Attributes:
        skies: Which of the test skies; by default all.
        outside: More of them, by name: sets of the default survey, simulated with `kappa=null`.
        patches: Of each sky. The controls span them all, and 222 make 20 deg².
        fields: On each patch. A population takes up to `lenses` of them all.
        dedicated_size: Training sightlines for each of six dedicated models; 0 trains none.
        reference_data: The folder that holds the public files of SDSS J1206+4332.
    """

    model: str = "kappa"
    skies: tuple[str, ...] | None = None
    outside: dict[str, str] = Field(default_factory=dict)
    patches: int = Field(default=222, ge=8, le=5000)
    fields: int = Field(default=200, ge=36, le=2000)
    lenses: int = Field(default=3000, ge=20)
    dedicated_size: int = Field(default=0, ge=0)
    reference_data: str | None = None


def run_checks(checks: BuiltInChecks, stages: Stages, seed: int) -> dict[str, Any]:
    """Each check's figures. Those that an earlier run finished are read back."""
    weights = model_folder(checks.model)
    model: Any = load_model(weights)
    folder, seed = stages.folder / "built_in", derive_seed(seed, "built-in") % 2**32
    sizes = checks.model_dump(include={"patches", "fields", "lenses"})

    def stage(name: str, compute: Callable[[], Any], *more: Any) -> Any:
        path = folder / f"{derive_seed(name):x}.json"
        stages.do(
            f"Built-in model, {name}",
            lambda: files.write_text(path, files.to_json(compute())),
            outputs=[path],
            inputs=[weights],
            settings=[sizes, seed, *more],
        )
        return json.loads(path.read_bytes())

    def pool(name: str) -> Pool:
        if name in checks.outside:
            return Pool.read(model, Path(checks.outside[name]))
        own = derive_seed(seed, name) % 2**32
        return Pool.simulate(
            model, skies.SKIES[name], patches=checks.patches, fields=checks.fields, seed=own
        )

    default = cache(partial(pool, "default"))
    counts = cache(lambda: skies.RelativeCounts(default()))

    def sky(name: str) -> Any:
        own = default() if name == "default" else pool(name)
        return skies.check_sky(model, own, counts(), lenses=checks.lenses, seed=seed)

    def dedicated(name: str, index: int) -> Any:
        place, sky = folder / f"dedicated_{index + 1}", settings.SETTINGS[name]
        stages.do(
            f"Training a dedicated model, {name}",
            partial(settings.train_dedicated, sky, place, size=checks.dedicated_size, seed=seed),
            outputs=[place / "model"],
            inputs=[],
            settings=[checks.dedicated_size, seed],
        )
        size = min(checks.dedicated_size, 2 * checks.lenses)
        return settings.against_dedicated(
            model, load_model(place / "model"), place, size=size, seed=seed
        )

    names = [*(skies.SKIES if checks.skies is None else checks.skies), *checks.outside]
    if unknown := set(names) - {*skies.SKIES, *checks.outside}:
        raise ValueError(f"skies: has no {min(unknown)!r}. Choose from {list(skies.SKIES)}.")
    found = {
        "skies": {
            name: stage(name, partial(sky, name), checks.outside.get(name)) for name in names
        },
        "paper_sets": stage(
            "the paper's sets",
            lambda: skies.check_paper_sets(model, default(), lenses=checks.lenses, seed=seed),
        ),
        "calibration": stage(
            "calibration",
            partial(settings.calibration_in_bins, model, patches=checks.patches, seed=seed),
        ),
        "dedicated": {
            name: stage(name, partial(dedicated, name, index), checks.dedicated_size)
            for index, name in enumerate(settings.SETTINGS)
            if checks.dedicated_size
        },
    }
    if checks.reference_data:
        found["j1206"] = stage(
            "J1206", partial(check_j1206, checks.model, Path(checks.reference_data), folder)
        )
    return found


def built_in_section(found: Mapping[str, Any]) -> Section:
    blocks = _sky_blocks(found["skies"]) if found["skies"] else []
    sets = found["paper_sets"]
    worst = max(abs(own["bias"]) if own else np.inf for own in sets.values())
    bins = found["calibration"]
    passed = sum(own["verdict"] == "pass" for own in bins)
    blocks += [
        _verdict(worst < MOST_PAPER_BIAS, f"The worst bias on the paper's sets is {worst:.4f}."),
        Table(
            list(sets),
            [[_bias(own, "statistical_std") for own in sets.values()]],
            "The bias on μ, and its sampling error.",
        ),
        _verdict(passed == len(bins), f"Calibration passes in {passed} of {len(bins)} bins."),
        Table(
            ["Bin", "Fields", "68% coverage", "Mean rank", "Verdict"],
            [
                [
                    b["bin"],
                    b["fields"],
                    f"{b['coverage_68']:.3f}",
                    f"{b['mean_rank']:.3f}",
                    b["verdict"],
                ]
                for b in bins
            ],
            "Random lenses and masks on the default sky, with controls. A mean rank should be 0.5.",
        ),
        *_dedicated_blocks(found["dedicated"]),
        *_j1206_blocks(found.get("j1206")),
    ]
    return Section("The built-in kappa model", blocks)


def _verdict(passed: bool, summary: str) -> Verdict:
    return Verdict("pass" if passed else "fail", summary)


def _bias(result: Mapping[str, Any] | None, error: str) -> str:
    return f"{result['bias']:+.4f} ± {result[error]:.4f}" if result else "refused"


class SkySummary(NamedTuple):
    """Over all skies and means. `statistic` is that of relative counts whose worst bias is least,
    and `tied` and `alone` say which intervals hold μ with controls and without.
    """

    cases: int
    met: int
    worst: float
    statistic: str
    counts_worst: float
    tied: list[bool]
    alone: list[bool]


def summarise_skies(found: Mapping[str, Sequence[Mapping[str, Any]]]) -> SkySummary:
    cases = [case for own in found.values() for case in own]
    biases = [abs(case["controls"]["bias"]) if case["controls"] else np.inf for case in cases]
    met = sum(
        bias <= MOST_BIAS.get(case["mean"], 0.003) for bias, case in zip(biases, cases, strict=True)
    )
    worst = {
        name: max(abs(case["relative_counts"][name]) for case in cases)
        for name in skies.RelativeCounts.STATISTICS
    }
    best = min(worst, key=worst.__getitem__)
    tied = [bool(own and own["covered"]) for case in cases for own in case["surveys"]]
    alone = [case["no_controls"]["covered"] for case in cases if case["no_controls"]]
    return SkySummary(len(cases), met, max(biases), best, worst[best], tied, alone)


def _sky_blocks(found: Mapping[str, Sequence[Mapping[str, Any]]]) -> list[Block]:
    cases, met, worst, best, counts_worst, tied, alone = summarise_skies(found)

    def table(cell: Callable[[Mapping[str, Any]], str], caption: str) -> Table:
        header = ["Sky", *(f"μ = {mean:g}" for mean in skies.MEANS)]
        return Table(header, [[name, *map(cell, own)] for name, own in found.items()], caption)

    def covers(held: list[bool], words: str) -> Verdict:
        least = 0.95 * len(held) - 2 * np.sqrt(0.95 * 0.05 * len(held))
        return _verdict(
            sum(held) >= least, f"{words}, {sum(held)} of {len(held)} 95% intervals hold μ."
        )

    return [
        _verdict(
            met == cases,
            f"With controls, the bias on μ is at most 0.003, or 0.006 at 0.08, "
            f"in {met} of {cases} cases.",
        ),
        covers(tied, "With controls"),
        table(
            lambda case: _bias(case["controls"], "statistical_std"),
            "The bias on μ with controls, without their sample variance, and its sampling error.",
        ),
        _verdict(
            worst <= counts_worst / 2,
            f"The worst bias is {worst:.4f}, and that of relative counts {counts_worst:.4f}.",
        ),
        table(
            lambda case: f"{case['relative_counts'][best]:+.4f}",
            f"The bias of relative counts, by the statistic whose worst is least: {best}.",
        ),
        covers(alone, f"Without controls, {cases - len(alone)} cases are refused; of the rest"),
        table(
            lambda case: _bias(case["no_controls"], "std"),
            "The bias on μ without controls, and the error that is quoted for it.",
        ),
    ]


def _dedicated_blocks(found: Mapping[str, Mapping[str, float]]) -> list[Block]:
    if not found:
        return ["Not compared with dedicated models. Set dedicated_size to train them."]
    lost = max(own["dedicated"] - own["built_in"] for own in found.values())
    columns = ("dedicated", "built_in", "error", "without_controls")
    return [
        _verdict(lost <= MOST_NATS_LOST, f"It loses at most {lost:.3f} nats to a dedicated model."),
        Table(
            ["Setting", "Dedicated", "Built-in", "Error of the difference", "Without controls"],
            [[name, *(f"{own[key]:.3f}" for key in columns)] for name, own in found.items()],
            "The mean log posterior of the true κ, on the sky that the dedicated models know.",
        ),
    ]


def _j1206_blocks(found: Mapping[str, Any] | None) -> list[Block]:
    if found is None:
        return ["Not run on SDSS J1206+4332. Set reference_data to its files' folder."]
    rows = [
        [
            name,
            *(f"{x:+.3f}" for x in found[f"{key}kappa"]),
            *(f"{x:.1f}" for x in found[f"{key}h0"]),
        ]
        for name, key in (("Built-in model", ""), ("Published", "published_"))
    ]
    header = ["κ from", *(f"{name}, {level}%" for name in ("κ", "H0") for level in (16, 50, 84))]
    return [
        _verdict(
            found["seconds"] < 10 and not found["flag"], f"J1206's κ took {found['seconds']:.1f} s."
        ),
        Table(header, rows, "SDSS J1206+4332. H0 is from hierArc, with the published distances."),
    ]
