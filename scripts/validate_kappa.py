"""The checks of the `kappa` model that docs/results.md quotes. Each part prints its JSON."""

import argparse
from collections.abc import Callable, Mapping
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

from validation import faults, lenses, settings, skies
from validation.pools import Pool
from validation.published import check_published

import sbilens
from sbilens.runtime.files import to_json
from sbilens.runtime.seeds import derive_seed
from sbilens.runtime.shards import map_shards

FIELDS, LENSES, TEST_FIELDS = 200, 3000, 6000  # on a patch, in a population, of a setting


def done(tasks: Mapping[Any, Callable[[], Any]], given: argparse.Namespace) -> dict[Any, Any]:
    found = map_shards(call, tasks.values(), workers=given.workers, description="Checking")
    return dict(zip(tasks, found, strict=True))


def seed_of(given: argparse.Namespace, *purpose: object) -> int:
    return derive_seed(given.seed, *purpose) % 2**32


def on_lenses(model: Any, given: argparse.Namespace) -> dict[str, Any]:
    counts = lenses.relative_counts(model, given.side**2 // 3, seed_of(given, "counts"))
    check, repeats = (
        partial(lenses.check_survey, model, counts, side=given.side),
        range(given.surveys),
    )
    names = given.skies or lenses.LENS_SKIES
    found = done(
        {
            (name, k): partial(check, name, seed=seed_of(given, name, k))
            for name in names
            for k in repeats
        },
        given,
    )
    return {name: lenses.summarise([found[name, k] for k in repeats]) for name in names}


def of_faults(model: Any, given: argparse.Namespace) -> list[Any]:
    check = partial(faults.check_faults, model, side=given.side)
    tasks = {k: partial(check, seed=seed_of(given, "faults", k)) for k in range(given.surveys)}
    return list(done(tasks, given).values())


def on_random_directions(model: Any, given: argparse.Namespace) -> dict[str, Any]:
    seed, patches = seed_of(given, "built-in"), given.side**2
    pool = partial(_pool, model, patches, seed)
    default = pool("default")
    check = partial(_check_sky, model, pool, skies.RelativeCounts(default), seed)
    tasks: dict[Any, Callable[[], Any]] = {
        "calibration": partial(settings.calibration_in_bins, model, patches=patches, seed=seed),
        **{name: partial(check, name) for name in given.skies or skies.SKIES},
        **{
            name: partial(settings.log_posteriors, model, name, size=TEST_FIELDS, seed=seed)
            for name in settings.SETTINGS
        },
    }
    found = done(tasks, given)
    return {
        "paper_sets": skies.check_paper_sets(model, default, lenses=LENSES, seed=seed),
        "calibration": found.pop("calibration"),
        "settings": {name: found.pop(name) for name in settings.SETTINGS},
        "skies": found,
    }


def _pool(model: Any, patches: int, seed: int, name: str) -> Pool:
    own = derive_seed(seed, name) % 2**32
    return Pool.simulate(model, skies.SKIES[name], patches=patches, fields=FIELDS, seed=own)


def _check_sky(model: Any, pool: Any, counts: Any, seed: int, name: str) -> Any:
    return skies.check_sky(model, pool(name), counts, lenses=LENSES, seed=seed)


def of_dedicated_models(_: Any, given: argparse.Namespace) -> dict[str, float]:
    sizes = {"rows": 200_000, "size": TEST_FIELDS, "seed": seed_of(given, "built-in")}
    return done(
        {n: partial(settings.dedicated_log_posterior, n, **sizes) for n in settings.SETTINGS}, given
    )


PARTS: dict[str, Callable[[Any, argparse.Namespace], Any]] = {
    "lenses": on_lenses,
    "faults": of_faults,
    "random": on_random_directions,
    "dedicated": of_dedicated_models,
    "published": lambda _, given: check_published(given.model, given.reference_data),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--model", default="kappa")
    parser.add_argument("--side", type=int, default=15, help="patches; 15 make 20 deg²")
    parser.add_argument("--surveys", type=int, default=3, help="of each sky, for lenses and faults")
    parser.add_argument("--skies", nargs="*", help="by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--reference-data", type=Path, help="the folder of TDCOSMO's public files")
    given = parser.parse_args()
    print(to_json(PARTS[given.part](sbilens.load_model(given.model), given)))
