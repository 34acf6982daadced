"""The one contract between a kind of observation and the rest of sbilens."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from sbilens.data.architecture import Architecture
from sbilens.data.feeds import Feed
from sbilens.data.given import Given
from sbilens.data.posterior_fields import numbers, texts
from sbilens.data.posteriors import Posteriors
from sbilens.data.training_set import TrainingSet
from sbilens.observations.options import ReadOptions
from sbilens.runtime import hdf5
from sbilens.runtime.settings import Settings
from sbilens.runtime.shards import Workers

if TYPE_CHECKING:
    from torch import Tensor

    from sbilens.embeddings.base import Embedding

ENTRY_POINTS = "sbilens.kinds"
_DEFINED: dict[str, type["Kind"]] = {}

ExtraFile = tuple[str, Callable[[Path], object]]
"""The end of a file's name, `.html`, `_pictures/NAME` or `_models/NAME`, and what writes it."""


@dataclass(frozen=True)
class SimulationRequest:
    """What `simulate` was asked for. Without an `n` or a `seed`, the config's own is used."""

    output: Path
    n: int | None
    seed: int | None
    workers: Workers | None
    domain: Literal["source", "target"]
    test: bool


@dataclass(frozen=True)
class TrainingRequest:
    """What `train` was asked for. `output` is the model's folder, which the caller writes.

    `start` is a `Model` to train further.
    """

    output: Path | None
    seed: int
    source: Given | None = None
    target: Given | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    workers: Workers | None = None
    device: str | None = None
    labelled: Given | None = None
    galaxies: Sequence[Path] = ()
    start: Any = None


@dataclass(frozen=True)
class Request:
    """What `infer` was asked for. `output` is the file of posteriors, which the caller writes."""

    paths: Sequence[Path]
    output: Path
    options: ReadOptions
    draws: int
    seed: int
    workers: Workers
    pictures: bool | None = None


@dataclass(frozen=True)
class Inference:
    """Posteriors, and the other files that go beside them.

    A later run removes them, if they are a results page, a PNG whose `Software` is sbilens, or
    JSON whose `generator` is.
    """

    posteriors: Posteriors
    files: Iterable[ExtraFile] = ()


class Kind(Settings):
    """A kind of observation. An instance says what one model takes, and is stored in its card.

    A subclass gives `kind` its name as a default. It is known once it is imported, or through an
    entry point in the group `sbilens.kinds`.

    Attributes:
        context_names: The columns of a feed's context.
        part: The class of its section in an experiment, if that has settings of its own.
        data_set_options: The `ReadOptions` that have an effect on a data set.
        verdict_rows: How many held-out rows judge a model.
        marginal_rows: How many training rows its posterior is averaged over.
    """

    kind: str
    context_names: tuple[str, ...] = ()

    part: ClassVar[type | None] = None
    data_set_options: ClassVar[tuple[str, ...]] = ()
    verdict_rows: ClassVar[int] = 4000
    marginal_rows: ClassVar[int] = 20_000

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "kind" in cls.__annotations__:
            _DEFINED[cls.name()] = cls

    @classmethod
    def name(cls) -> str:
        return cls.model_fields["kind"].default

    # Making a model

    @classmethod
    def holds(cls, path: Path) -> bool:
        """Whether the path is a data set of this kind, and not a real observation."""
        return hdf5.kind_of(path) == cls.name()

    @classmethod
    def simulate(cls, part: Any, request: SimulationRequest) -> Path:
        """Write a data set."""
        raise ValueError(f"{cls.name()}: come from a simulator of your own, so sbilens has none.")

    @classmethod
    def fit(cls, part: Any, request: TrainingRequest) -> Any:
        """A `Model` that is trained in stages of the kind's own, which may simulate their source.

        By default there is none, and one network is trained on the `training_set`.
        """
        return None

    @classmethod
    def training_set(
        cls, part: Any, source: Path, target: Path | None, options: ReadOptions, seed: int
    ) -> TrainingSet:
        """Read what a model learns from. `part.training` has its recipe filled in."""
        raise NotImplementedError(f"{cls.__name__} needs `training_set` or `fit`.")

    def adapted(self, data: TrainingSet, settings: Any, request: TrainingRequest) -> TrainingSet:
        """`data`, with its source observed as its target and labelled rows were."""
        if request.galaxies:
            raise ValueError(f"galaxies: are for images, and not for {self.kind}.")
        return data

    @abstractmethod
    def build_network(self, architecture: Architecture) -> "Embedding":
        """The network on the data alone. Any context is joined to its summary."""

    def own_model(self, method: str) -> Any:
        """The `Model` subclass of an architecture whose method is not `network`."""
        raise ValueError(f"{self.kind}: have no model called {method}. Upgrade sbilens.")

    # Reading

    @abstractmethod
    def feed(self, observations: Any) -> Feed:
        """Observations that were passed in Python, checked."""

    @abstractmethod
    def read_simulated(self, path: Path, parameters: Sequence[str] = ()) -> Feed:
        """A path that `holds` this kind. It keeps its labels if it has all of `parameters`."""

    def read_given(self, model: Any, arrays: Mapping[str, Any]) -> Feed:
        """`x` as the model's `sample` takes it, with any `context`, true `theta` and `names`."""
        if "x" not in arrays or arrays.keys() - {"x", "context", "theta", "names"}:
            raise ValueError(
                f"inputs: has {', '.join(arrays)}. Give x, and optionally context, theta and names."
            )
        feed = replace(model.feed(arrays["x"], arrays.get("context")), observed=True)
        if "theta" in arrays:
            theta = numbers("truth", arrays["theta"])
            feed = replace(feed, theta=theta, parameters=model.parameters, observed=False)
        names = texts(arrays.get("names", feed.names))
        if len(names) != len(feed):
            raise ValueError(f"names: has {len(names)} entries for {len(feed)} observations.")
        return replace(feed, names=names)

    def read_observed(self, paths: Sequence[Path], options: ReadOptions) -> Feed:
        """Files that are no data set."""
        options.refuse_others((), self.kind)
        raise ValueError(f"{paths[0]}: is not a file of {self.kind}.")

    def read(
        self, paths: Sequence[Path], options: ReadOptions, parameters: Sequence[str] = ()
    ) -> list[Feed]:
        """One feed of real observations, or one for each data set."""
        if not (sets := self.data_sets(paths, options)):
            return [self.read_observed(paths, options)]
        return named_by_file([self.read_simulated(path, parameters) for path in sets], sets)

    def data_sets(self, paths: Sequence[Path], options: ReadOptions) -> list[Path]:
        """All of the paths if they are data sets, and none if they are real observations."""
        sets = []
        for path in paths:
            if not path.exists():
                raise ValueError(f"{path}: no such file or folder.")
            if self.holds(path):
                sets.append(path)
            elif held := hdf5.kind_of(path):
                raise ValueError(f"{path}: holds {held}, and the model takes {self.kind}.")
        if sets and len(sets) < len(paths):
            raise ValueError(f"{sets[0]}: data sets and real observations cannot be mixed.")
        if sets:
            options.refuse_others(self.data_set_options, "a data set")
        return sets

    # Inferring

    @property
    def shape(self) -> tuple[int, ...] | None:
        """That of one observation, if all have the same."""
        return None

    def statistics(self, data: Any) -> dict[str, "Tensor"]:
        """Plain (B,) measures of a batch. A row beyond their ranges in training is flagged."""
        return {}

    def seed_bytes(self, data: Any) -> list[bytes]:
        """What seeds the draws of each observation in a batch."""
        return [row.tobytes() for row in data.numpy()]

    def describe(self) -> dict[str, Any]:
        """What the posteriors' `config` must say of the parameters' meaning."""
        return {}

    def infer(self, model: Any, request: Request) -> Inference:
        """The body of `sbilens infer`. A kind adds its own flags, shared errors and pictures."""
        feeds = self.read(request.paths, request.options, model.parameters)
        posteriors = model.posteriors(
            feeds,
            draws=request.draws,
            seed=request.seed,
            workers=request.workers,
            output=request.output,
        )
        if not feeds[0].observed:
            return Inference(posteriors)
        return self.reviewed(posteriors, feeds[0], request)

    def reviewed(self, posteriors: Posteriors, feed: Any, request: Request) -> Inference:
        """The posteriors of real observations, with what only this kind can say of them."""
        return Inference(posteriors)


def named_by_file(feeds: Sequence[Feed], paths: Sequence[Path]) -> list[Feed]:
    """Rows of several data sets are told apart by their files' names."""
    if len(feeds) == 1:
        return list(feeds)
    return [
        replace(feed, names=tuple(f"{path.stem}:{name}" for name in feed.names))
        for path, feed in zip(paths, feeds, strict=True)
    ]


def known_kind(name: str) -> type[Kind]:
    if name not in _DEFINED:
        for entry in entry_points(group=ENTRY_POINTS, name=name):
            entry.load()
    if name not in _DEFINED:
        raise LookupError(f"is for `{name}`, which is no known kind. Import its class first.")
    return _DEFINED[name]


def kind_of(path: Path) -> type[Kind]:
    """The kind of a labelled data set. A user's own kinds are asked first."""
    if not path.exists():
        raise ValueError(f"{path}: no such file or folder.")
    installed = entry_points(group=ENTRY_POINTS).names
    for name in [*(_DEFINED.keys() - installed), *sorted(installed)]:
        if (kind := known_kind(name)).holds(path):
            return kind
    raise ValueError(f"{path}: is not a labelled data set. Make one with `sbilens simulate`.")
