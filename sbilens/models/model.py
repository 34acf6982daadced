"""What every trained model is and does, whatever computes its posteriors."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from torch import Tensor, nn

from sbilens.data.description import Description
from sbilens.data.feeds import Feed, batches
from sbilens.data.posterior_fields import GROUPS
from sbilens.data.posterior_files import MAX_VALUES
from sbilens.data.posteriors import Posteriors, flag_of
from sbilens.data.training_set import TrainingSet
from sbilens.models.card import Card
from sbilens.models.correction import LEAST_DRAWS
from sbilens.models.passes import Rows, run_passes
from sbilens.runtime import files, large
from sbilens.runtime.memory import check_memory
from sbilens.runtime.seeds import derive_seed
from sbilens.runtime.shards import Workers
from sbilens.training.checkpoint import weights_of

if TYPE_CHECKING:
    from sbi.inference import DirectPosterior

MAX_DRAWS = 100_000
DRAWS_PER_PASS = 250_000
ROWS_PER_PASS = 256
SHARED_ARRAYS = ("prior_samples", "marginal_samples", "natural_samples", "grid", "marginal_density")

Context = np.ndarray | Tensor | Mapping[str, Any] | None
"""(N, C) values in the order of the model's `context_names`, or (N,) values by name."""


class Model(ABC):
    """`arrays` holds SHARED_ARRAYS, which go into every file of posteriors, and the model's own.

    `net` holds whatever has weights.
    """

    rows_per_pass: ClassVar[int] = ROWS_PER_PASS

    def __init__(self, card: Card, arrays: dict[str, Tensor]) -> None:
        self.card, self.arrays, self.net = card, arrays, nn.ModuleDict()

    @classmethod
    def fit(cls, card: Card, arrays: dict[str, Tensor], data: TrainingSet) -> Self:
        """Make a model that needs no trainer."""
        raise NotImplementedError

    @classmethod
    def load(cls, card: Card, tensors: dict[str, Tensor], network: nn.Module | None) -> Self:
        """The model whose `state` these tensors were."""
        return cls(card, tensors)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.card.parameters

    @property
    def context_names(self) -> tuple[str, ...]:
        return self.card.inputs.context_names

    def state(self) -> dict[str, Tensor]:
        """Everything that is stored beside the card."""
        return self.arrays | {f"net/{name}": value for name, value in weights_of(self.net).items()}

    @abstractmethod
    def infer_rows(self, feed: Any, *, draws: int, seed: int) -> Rows:
        """The results for all of a small feed."""

    def _adapted_rows(self, feed: Any, *, draws: int, seed: int) -> Rows:
        """`infer_rows`, with the card's correction and shared errors."""
        correction = self.card.correction
        found = self.infer_rows(feed, draws=max(draws, LEAST_DRAWS if correction else 0), seed=seed)
        if "samples" in (arrays := found.arrays):
            if correction and "density" in arrays:
                grid = self.arrays["grid"].numpy()
                arrays["density"] = correction.on_grid(grid, arrays["density"], arrays["samples"])
            if correction:
                arrays["samples"] = correction.apply(arrays["samples"])[:, :draws]
                further = [name for name in arrays if name.startswith("quantities/")]
                arrays |= {name: arrays[name][:, :draws] for name in further}
            arrays |= self.card.shared_errors_of(arrays["samples"])
        return found

    def feed(self, observations: Any, context: Context = None) -> Feed:
        """Observations and their context as they were passed in Python, checked."""
        feed, names = self.card.inputs.feed(observations), self.context_names
        if isinstance(context, Mapping) and context.keys() == set(names):
            context = np.column_stack([np.broadcast_to(context[name], len(feed)) for name in names])
        if context is None and not names:
            return feed
        table = np.asarray(context.detach() if isinstance(context, Tensor) else context)
        table = table[:, None] if table.ndim == 1 else table
        if table.shape != (len(feed), len(names)):
            raise ValueError(
                f"context: the model takes {', '.join(names) or 'none'} for each of the "
                f"{len(feed)} observations."
            )
        return replace(feed, context=table.astype(float))

    def sample(
        self, observations: Any, draws: int = 1000, *, context: Context = None, seed: int = 0
    ) -> np.ndarray:
        """(N, draws, D), for (N, ...) arrays, images in nanomaggies, or `Catalogs`.

        It warns of rows that `infer` would flag.
        """
        found = self.posteriors([self.feed(observations, context)], draws=draws, seed=seed)
        if flagged := [row for row, flag in enumerate(found.flags) if flag]:
            warnings.warn(
                f"{len(flagged)} of {len(found)} observations are flagged, where chance would flag "
                f"about 1%. Row {flagged[0]}: {found.flags[flagged[0]]}.",
                stacklevel=2,
            )
        return found.samples

    def log_prob(self, theta: Any, observations: Any, *, context: Context = None) -> np.ndarray:
        """The log posterior density: (N,) for θ of (N, D), and (N, S) for θ of (N, S, D)."""
        raise ValueError(f"the {self.card.architecture.method} model gives draws, but no density.")

    def to_sbi(self) -> "DirectPosterior":
        """An sbi posterior. Its x is an array or, with catalogs or a context, `embed`'s result."""
        raise ValueError(f"the {self.card.architecture.method} model has no density for sbi.")

    def posteriors(
        self,
        feeds: Sequence[Feed],
        *,
        draws: int,
        seed: int,
        workers: Workers = 1,
        output: Path | None = None,
        identity: Any = None,
        each: Callable[[np.ndarray, Rows], None] | None = None,
    ) -> Posteriors:
        """Each row depends on its own observation, its context and the seed alone.

        Args:
            output: The file that they are for. Large arrays then go to its disk as they come.
            identity: Stands for the feeds. With it and `output`, a killed call resumes.
            each: Is given the places and the results of each pass, in order.
        """
        count, folder = sum(map(len, feeds)), output and output.resolve().parent
        self.check_draws(count, draws, output)
        arrays = {"samples": large.blank((count, draws, len(self.parameters)), np.float32, folder)}
        arrays |= self._known(feeds)
        flags = [flag for feed in feeds for flag in feed.flags or [""] * len(feed)]
        size = int(np.clip(DRAWS_PER_PASS // draws, 1, self.rows_per_pass))
        passes, places, start = [], [], 0
        for feed in feeds:
            for rows in batches(feed.usable_rows(), size):
                passes.append((feed, rows))
                places.append(start + rows)
            start += len(feed)
        if identity is not None:
            weights = derive_seed(*(value.numpy().tobytes() for value in self.state().values()))
            identity = [identity, draws, seed, self.description().model_dump(), f"{weights:x}"]
        infer_rows = partial(self._adapted_rows, draws=draws, seed=seed)
        with closing(run_passes(infer_rows, passes, workers, output, identity)) as results:
            for own, found in zip(places, results, strict=True):
                for name, values in found.arrays.items():
                    if name not in arrays:
                        arrays[name] = large.blank((count, *values.shape[1:]), values.dtype, folder)
                    arrays[name][own] = values
                    large.release(arrays[name])
                for place, flag in zip(own, found.flags, strict=True):
                    flags[place] = flag_of(flags[place], flag)
                if each:
                    each(own, found)
        fields: dict[str, Any] = {group: {} for group in GROUPS}
        fields |= {name: self.arrays[name].numpy() for name in SHARED_ARRAYS if name in self.arrays}
        for key, values in arrays.items():
            group, _, name = key.partition("/")
            fields[group] = fields[group] | {name: values} if name else values
        return Posteriors(
            parameters=self.parameters,
            names=tuple(name for feed in feeds for name in feed.names),
            flags=tuple(flags),
            config=self.description().updated(observed=any(feed.observed for feed in feeds)),
            seed=seed,
            **fields,
        )

    def check_draws(self, count: int, draws: int, output: Path | None = None) -> None:
        """Refuse draws that no file could hold, or not the memory, or the disk of `output`."""
        dimensions = len(self.parameters)
        if not 2 <= draws <= MAX_DRAWS or count * draws * dimensions > MAX_VALUES:
            raise ValueError(
                f"draws: must be from 2 to {MAX_DRAWS:,} and give at most {MAX_VALUES:,} values in "
                f"all, which {draws:,} draws for {count:,} observations do not."
            )
        size = 4 * count * draws * dimensions * (1 + self.card.architecture.row_prior)
        fix = "Lower --draws, or divide the inputs."
        if output is None:
            check_memory(size, f"draws: {draws:,} for each of {count:,} observations", fix)
        else:
            files.check_space(output, 2 * size, fix)  # they are gathered, and then written

    def description(self) -> Description:
        """The `config` of its posteriors."""
        leave_out: Any = {"format_version": True, "provenance": {"history"}}
        card = self.card.model_dump(mode="json", exclude=leave_out)
        return Description(**card | self.card.inputs.describe())

    def _known(self, feeds: Sequence[Feed]) -> dict[str, np.ndarray]:
        """The truths, context and conditions that all of the feeds have."""
        each = []
        for feed in feeds:
            own = {f"conditions/{name}": values for name, values in feed.conditions.items()}
            if feed.context is not None:
                columns = zip(self.context_names, feed.context.T, strict=True)
                own |= {f"context/{name}": values for name, values in columns}
            each.append(own | ({} if feed.theta is None else {"truth": feed.theta}))
        shared = [name for name in each[0] if all(name in own for own in each)]
        return {name: np.concatenate([own[name] for own in each]) for name in shared}
