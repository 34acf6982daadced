"""Simulate sets of sightlines, and write them with their catalogs."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import get_args

import h5py
import numpy as np

from sbilens.runtime import files, hdf5
from sbilens.runtime.journal import Journal, open_journal
from sbilens.runtime.shards import Workers, resolve_workers
from sbilens.sightlines.dataset import CatalogWriter
from sbilens.sightlines.pool import PLACE_COLUMNS, Pool, cut_pool, trace_pool
from sbilens.simulators.sightlines.lightcone import LightCone
from sbilens.simulators.sightlines.selection import choose
from sbilens.simulators.sightlines.settings import KappaDistribution, Role, SightlineSettings
from sbilens.simulators.sightlines.sky import BuiltInSky
from sbilens.simulators.sightlines.tables import find_files

logger = logging.getLogger(__name__)

MAX_SIGHTLINES = 10_000_000
_NATURAL_SAMPLES = 200_000


def simulate_sightlines(
    settings: SightlineSettings,
    output: Path,
    *,
    n: int,
    seed: int,
    workers: Workers | None = 1,
    role: Role = "train",
) -> Path:
    """Write `n` sightlines whose κ follows `settings.kappa` as closely as the sky allows.

    Each role has its own sky. Test and validation sightlines do not overlap one another.
    """
    outputs = {Path(output): settings.kappa}
    return simulate_test_sets(settings, outputs, n=n, seed=seed, workers=workers, role=role)[0]


def simulate_test_sets(
    settings: SightlineSettings,
    outputs: Mapping[Path, KappaDistribution | None],
    *,
    n: int,
    seed: int,
    workers: Workers | None = 1,
    role: Role = "test",
) -> list[Path]:
    """Write `n` sightlines to each output, with its own κ distribution, from one traced pool.

    Outputs with the same distribution share no sightline; those with different ones may share some.
    """
    _check_request(n, seed, role, len(outputs))
    demands = {target: n * sets for target, sets in Counter(outputs.values()).items()}
    workers = resolve_workers(workers)
    configs = {
        path: settings.model_copy(update={"kappa": target}).model_dump(mode="json")
        for path, target in outputs.items()
    }
    stamps = [files.stamp(path) for path in light_cone_files(settings)]
    identity = [list(configs.values()), stamps, n, seed, role]
    with ExitStack() as stack:
        journal = stack.enter_context(open_journal(next(iter(outputs)), identity))
        handles = {}
        for path, config in configs.items():
            handles[path] = stack.enter_context(
                hdf5.create(path, "sightlines", parameters=["kappa"], config=config, seed=seed)
            )
        cone = stack.enter_context(_open_cone(settings, seed, role))
        pool = trace_pool(cone, demands, set_size=n, role=role, workers=workers, journal=journal)
        kappa = pool[settings.label_name]
        if len(kappa) < max(demands.values()):
            journal.clear()  # resuming would end here again
            raise ValueError(
                f"n: the light cone's {role} area has room for {len(kappa):,} sightlines, not "
                f"{max(demands.values()):,}. Ask for fewer, or add files to light_cone."
            )

        rng = np.random.default_rng([seed, get_args(Role).index(role)])
        draws = {
            target: iter(choose(kappa, target, total, rng).reshape(-1, n))
            for target, total in demands.items()
        }
        chosen = {path: np.sort(next(draws[target])) for path, target in outputs.items()}
        natural = kappa[choose(kappa, None, min(len(kappa), _NATURAL_SAMPLES), rng)]
        for path, rows in chosen.items():
            file = handles[path]
            file["theta"] = kappa[rows, None].astype(np.float32)
            file["natural_kappa"] = natural.astype(np.float32)
            for name in sorted(pool.keys() - PLACE_COLUMNS):
                file[name] = pool[name][rows]
            file.attrs.update(role=role, label=settings.label_name, traced=len(kappa))
            file.attrs.update(kappa_mean=kappa[rows].mean(), kappa_std=kappa[rows].std())
            _report(path, kappa[rows], outputs[path], len(kappa))

        _write_catalogs(cone, pool, chosen, handles, workers=workers, journal=journal)
    return [Path(path) for path in outputs]


def light_cone_files(settings: SightlineSettings) -> list[Path]:
    """The files on which these sightlines depend; none for the built-in sky."""
    return [] if settings.light_cone is None else find_files(settings.light_cone)


def _write_catalogs(
    cone: LightCone,
    pool: Pool,
    chosen: Mapping[Path, np.ndarray],
    handles: Mapping[Path, h5py.File],
    *,
    workers: Workers,
    journal: Journal,
) -> None:
    """Cut each catalog once, and append it to every file that chose its row of the pool."""
    writers = {path: CatalogWriter(handles[path], cone.settings.survey.bands) for path in chosen}
    wanted = np.unique(np.concatenate(list(chosen.values())))
    with closing(cut_pool(cone, pool, wanted, workers=workers, journal=journal)) as shards:
        for rows, catalogs in shards:
            if rows[0] == wanted[0]:
                # The first shard tells a catalog's size. The journal holds a copy of each.
                each = sum(column.nbytes for column in vars(catalogs).values()) / len(rows)
                copies = len(wanted) + sum(map(len, chosen.values()))
                files.check_space(next(iter(chosen)), each * copies - journal.bytes_held())
            for path, own in chosen.items():
                start, stop = np.searchsorted(own, [rows[0], rows[-1] + 1])
                writers[path].append(catalogs.take(np.searchsorted(rows, own[start:stop])))
    for writer in writers.values():
        writer.flush()


@contextmanager
def _open_cone(settings: SightlineSettings, seed: int, role: Role) -> Iterator[LightCone]:
    if settings.light_cone is None:
        yield BuiltInSky(settings, seed=seed, role=role)
    else:
        from sbilens.simulators.sightlines.external import open_external_cone

        with open_external_cone(settings, settings.light_cone, seed=seed, role=role) as cone:
            yield cone


def _check_request(n: int, seed: int, role: Role, sets: int) -> None:
    if not sets:
        raise ValueError("outputs: is empty. Give at least one file and its κ distribution.")
    if not 1 <= n <= MAX_SIGHTLINES // sets:
        raise ValueError(f"n: must be from 1 to {MAX_SIGHTLINES // sets:,}, not {n}.")
    if not 0 <= seed < 2**63:
        raise ValueError(f"seed: must be from 0 to 2^63 - 1, not {seed}.")
    if role not in get_args(Role):
        raise ValueError(f"role: must be train, validation or test, not {role!r}.")


def _report(path: Path, kappa: np.ndarray, target: KappaDistribution | None, traced: int) -> None:
    message = (
        f"{path}: {len(kappa):,} of {traced:,} traced sightlines; κ has mean {kappa.mean():.4f} "
        f"and standard deviation {kappa.std():.4f}"
    )
    if target is None:
        logger.info("%s.", message)
        return
    miss = max(abs(kappa.mean() - target.mean), abs(kappa.std() - target.std)) / target.std
    level = logging.WARNING if miss > 0.25 + 3 / np.sqrt(len(kappa)) else logging.INFO
    logger.log(level, "%s, where %g and %g were asked for.", message, target.mean, target.std)
