"""What every trained model is and does, whatever computes its posteriors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, Field
from torch import Tensor

from sbilens.calibration.recalibration import Recalibration
from sbilens.data.feeds import Feed, batches
from sbilens.data.posteriors import MAX_VALUES, Posteriors
from sbilens.models.inputs import Instrument, observations_of
from sbilens.runtime import files
from sbilens.runtime.shards import Workers, map_shards
from sbilens.simulators.images.observe import one_torch_thread
from sbilens.training.settings import Training

if TYPE_CHECKING:
    from sbi.inference import DirectPosterior

SHIFT_FALSE_ALARMS = 0.01
MAX_DRAWS = 100_000
DRAWS_PER_PASS = 250_000
ROWS_PER_PASS = 256
WORKER_STARTUP_SECONDS = 5.0  # about what importing torch and sbi takes
SHARED_ARRAYS = ("prior_samples", "marginal_samples", "natural_samples", "grid", "marginal_density")


class Card(BaseModel):
    """model.json.

    Attributes:
        bounds: Each parameter's prior range, None where it is open.
        aligned: Whether an alignment loss pulled a target's summaries onto the source's.
        calibration_verdict: On held-out simulations that nothing was fitted to but the checkpoint.
        shift_p_value: The chance of so large a gap between held-out source and target summaries.
    """

    format_version: int = files.FORMAT_VERSION
    instrument: Instrument = Field(discriminator="kind")
    parameters: tuple[str, ...]
    bounds: list[tuple[float | None, float | None]]
    training: Training
    seed: int
    own_network: bool = False
    aligned: bool = False
    recalibration: Recalibration | None = None
    calibration_verdict: str | None = None
    shift_p_value: float | None = None
    history: list[dict[str, float]] = []

    def doubts(self) -> Iterator[str]:
        """What training found against the model, for whoever makes or uses it."""
        if self.calibration_verdict in ("fail", "uninformative"):
            yield f"This model's verdict on held-out simulations was `{self.calibration_verdict}`."
        if self.shift_p_value is not None and self.shift_p_value < SHIFT_FALSE_ALARMS:
            yield (
                f"This model can tell its target from its source (p = {self.shift_p_value:.3f}). "
                "Their conditions or their populations differ."
            )


@dataclass
class Rows:
    """The results for a batch: (B, S, D) draws, and what else a model gives for each row."""

    samples: np.ndarray
    flags: Sequence[str]
    density: np.ndarray | None = None
    conditions: dict[str, np.ndarray] = field(default_factory=dict)


class Model(ABC):
    """`arrays` holds SHARED_ARRAYS, which go into every file of posteriors, and the model's own."""

    def __init__(self, card: Card, arrays: dict[str, Tensor]) -> None:
        self.card, self.arrays = card, arrays

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.card.parameters

    def state(self) -> dict[str, Tensor]:
        """Everything that is stored beside the card."""
        return self.arrays

    @abstractmethod
    def _infer(self, feed: Any, rows: np.ndarray, draws: int, seed: int) -> Rows: ...

    def _infer_shard(self, shard: tuple[Any, bool], *, draws: int, seed: int) -> Rows:
        observations, observed = shard
        feed = replace(self.card.instrument.feed(observations), observed=observed)
        with one_torch_thread():
            return self._infer(feed, np.arange(len(feed)), draws, seed)

    def sample(self, observations: Any, draws: int = 1000, *, seed: int = 0) -> np.ndarray:
        """(N, draws, D), for (N, bands, y, x) nanomaggies or for Catalogs."""
        feed = self.card.instrument.feed(observations)
        return self.posteriors([feed], draws=draws, seed=seed).samples

    def log_prob(self, theta: np.ndarray, observations: Any) -> np.ndarray:
        """The log posterior density: (N,) for θ of (N, D), and (N, S) for θ of (N, S, D)."""
        raise ValueError(f"recipe: {self.card.training.recipe} gives draws, but no density.")

    def to_sbi(self) -> "DirectPosterior":
        """An sbi posterior. Its x is images in nanomaggies or, for catalogs, `embed(catalogs)`."""
        raise ValueError(f"recipe: {self.card.training.recipe} has no density to give to sbi.")

    def posteriors(
        self, feeds: Sequence[Feed], *, draws: int, seed: int, workers: Workers = 1
    ) -> Posteriors:
        """Each row depends on its own observation and the seed alone."""
        count, dimensions = sum(map(len, feeds)), len(self.parameters)
        if not 2 <= draws <= MAX_DRAWS or count * draws * dimensions > MAX_VALUES:
            raise ValueError(
                f"draws: must be from 2 to {MAX_DRAWS:,} and give at most {MAX_VALUES:,} values in "
                f"all, which {draws:,} draws for {count:,} observations do not."
            )
        shared = {name: self.arrays[name].numpy() for name in SHARED_ARRAYS if name in self.arrays}
        samples = np.full((count, draws, dimensions), np.nan, np.float32)
        density = (
            np.full((count, len(shared["grid"])), np.nan, np.float32) if "grid" in shared else None
        )
        flags = [flag for feed in feeds for flag in feed.flags or [""] * len(feed)]
        conditions = _joined_conditions(feeds)
        size = int(np.clip(DRAWS_PER_PASS // draws, 1, ROWS_PER_PASS))
        starts = np.cumsum([0, *map(len, feeds)])
        work = [
            (feed, rows, start + rows)
            for feed, start in zip(feeds, starts, strict=False)
            for rows in batches(feed.usable_rows(), size)
        ]
        results = map_shards(
            partial(self._infer_shard, draws=draws, seed=seed),
            ((observations_of(feed, rows), feed.observed) for feed, rows, _ in work),
            workers=workers,
            description="Inferring",
            count=len(work),
            startup_seconds=WORKER_STARTUP_SECONDS,
        )
        with closing(results):
            for (_, _, places), found in zip(work, results, strict=True):
                samples[places] = found.samples
                if density is not None:
                    density[places] = found.density
                for name, values in found.conditions.items():
                    conditions.setdefault(name, np.full(count, np.nan))[places] = values
                for place, flag in zip(places, found.flags, strict=True):
                    flags[place] = "; ".join(filter(None, [flags[place], flag]))
        labels = [feed.theta for feed in feeds if feed.theta is not None]
        return Posteriors(
            samples,
            self.parameters,
            names=tuple(name for feed in feeds for name in feed.names),
            flags=tuple(flags),
            truth=np.concatenate(labels) if len(labels) == len(feeds) else None,
            density=density,
            conditions=conditions,
            config=self._description() | {"observed": any(feed.observed for feed in feeds)},
            seed=seed,
            **shared,
        )

    def _description(self) -> dict[str, Any]:
        description = self.card.model_dump(mode="json", exclude={"history", "format_version"})
        if self.card.instrument.kind == "sightlines":
            description["label"] = self.card.instrument.simulation.label_name
        return description


def _joined_conditions(feeds: Sequence[Feed]) -> dict[str, np.ndarray]:
    shared = [
        name for name in feeds[0].conditions if all(name in feed.conditions for feed in feeds)
    ]
    return {name: np.concatenate([feed.conditions[name] for feed in feeds]) for name in shared}
