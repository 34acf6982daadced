"""Reading an experiment from a built-in name or a file, with `key=value` overrides."""

import copy
import difflib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from sbilens.experiments.experiment import Experiment, part_class
from sbilens.observations.options import SURVEY_FROM_OPTIONS, ReadOptions
from sbilens.sightlines.part import changed_survey
from sbilens.simulators.documents import parse_yaml, read_yaml
from sbilens.simulators.sightlines.settings import Survey

BUILT_IN_FOLDER = Path(__file__).parent
CONFIG_FOLDER = BUILT_IN_FOLDER / "configs"

KeyPath = tuple[str, ...]


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN_FOLDER.glob("*.yaml"))


def experiment_path(name: Path | str) -> Path:
    if str(name) in built_in_names() and not Path(name).is_file():
        return BUILT_IN_FOLDER / f"{name}.yaml"
    if not Path(name).is_file():
        raise ValueError(
            f"{name}: no such file. The built-in experiments are {', '.join(built_in_names())}."
        )
    return Path(name)


def load_experiment(
    experiment: Experiment | Path | str,
    overrides: Sequence[str] = (),
    options: ReadOptions | None = None,
    *,
    other_readers: bool = False,
) -> Experiment:
    """Paths in a file are relative to it, and paths in overrides to the working folder.

    `options` say how to read the catalog that `survey_from` names. One that has no effect there is
    refused, unless the command has `other_readers`.
    """
    options = options or ReadOptions()
    if isinstance(experiment, Experiment):
        if not (overrides or options != ReadOptions() or _survey_from(experiment)):
            return experiment
        name, document = "experiment", experiment.model_dump(exclude_unset=True)
    else:
        path = experiment_path(experiment)
        name, document = str(experiment), read_yaml(path)
        if "DATASET" in document:
            raise ValueError(
                f"{name}: is a deeplenstronomy config, not an experiment. Use `images-des` as the "
                f"experiment; `sbilens run` takes this file as source={name}."
            )
        _anchor_paths(document, path.parent)
    for override in overrides:
        _apply(document, override)
    _anchor_paths(document, Path())
    try:
        catalog = _survey_from(Experiment.model_validate(document))
        if not other_readers:
            reader = "simulations, whose settings are written as KEY=VALUE"
            options.refuse_others(SURVEY_FROM_OPTIONS if catalog else (), reader)
        if catalog:
            _take_survey(document, catalog, options)
        return Experiment.model_validate(document)
    except ValidationError as error:
        raise ValueError(f"{name}: {_explained(error.errors()[0])}") from None


def _explained(error: Any) -> str:
    field = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"{field} is not a setting.{_suggestion(error['loc'][-1])}"
    reason = error["msg"].removeprefix("Value error, ")
    given = "" if isinstance(error["input"], dict) else f" (it is {error['input']!r})"
    return f"{field}: {reason}{given}." if field else f"{reason}."


def _suggestion(key: object) -> str:
    close = difflib.get_close_matches(str(key), [path[-1] for path in _key_paths(Experiment)], 1)
    return f" Did you mean {close[0]}?" if close and close[0] != key else " See `sbilens init`."


def _key_paths(model: type[BaseModel]) -> Iterator[KeyPath]:
    for name, field in model.model_fields.items():
        yield (name,)
        options = () if get_origin(field.annotation) is dict else get_args(field.annotation)
        for option in (field.annotation, *options):
            if isinstance(option, type) and issubclass(option, BaseModel):
                yield from ((name, *rest) for rest in _key_paths(option))


def _apply(document: dict[str, Any], override: str) -> None:
    """Set a key given by its full path or by its end, such as `epochs` or `survey.depth`."""
    key, equals, text = override.partition("=")
    if not equals:
        raise ValueError(f"{override}: write a setting as key=value.")
    value = parse_yaml(text.encode(), override)
    for *parents, last in _meant_paths(document, tuple(key.strip().split("."))):
        level = document
        for parent in parents:
            if isinstance(level.get(parent), str):
                raise ValueError(
                    f"{override}: {parent} names a file. Edit a copy of that file instead."
                )
            if not isinstance(level.get(parent), dict):
                level[parent] = {}
            level = level[parent]
        level[last] = copy.deepcopy(value)


def _meant_paths(document: dict[str, Any], key: KeyPath) -> list[KeyPath]:
    """In each part of the experiment, the first setting whose path holds the key's start."""
    own = document.keys() - Experiment.model_fields.keys()
    if key[0] in (*Experiment.model_fields, *own):
        return [key]
    meant: dict[str, KeyPath] = {}
    theirs = ((name, *path) for name in own for path in _key_paths(part_class(name)))
    for path in (*_key_paths(Experiment), *theirs):
        if path[-1] == key[0] and document.get(path[0]) is not None:
            meant.setdefault(path[0], path + key[1:])
    if not meant:
        raise ValueError(
            f"{'.'.join(key)}: is not a setting of this experiment.{_suggestion(key[0])}"
        )
    return list(meant.values())


def _anchor_paths(document: dict[str, Any], folder: Path) -> None:
    """Make the paths absolute. An image config that is not in `folder` may be a built-in one."""

    def anchor(level: Any, *keys: str, fallback: Path | None = None) -> None:
        for key in keys[:-1]:
            level = level.get(key) if isinstance(level, dict) else None
        if not isinstance(level, dict) or not isinstance(given := level.get(keys[-1]), str | list):
            return
        paths = [
            folder.resolve() / Path(str(name)).expanduser()
            for name in (given if isinstance(given, list) else [given])
        ]
        if fallback and not paths[0].exists() and (fallback / str(given)).exists():
            paths = [fallback / str(given)]
        level[keys[-1]] = (
            [str(path) for path in paths] if isinstance(given, list) else str(paths[0])
        )

    anchor(document, "images", "source", fallback=CONFIG_FOLDER)
    anchor(document, "images", "target", fallback=CONFIG_FOLDER)
    anchor(document, "sightlines", "survey_from")
    anchor(document, "sightlines", "simulation", "light_cone", "files")


def _survey_from(experiment: Experiment) -> str | None:
    return None if experiment.sightlines is None else experiment.sightlines.survey_from


def _take_survey(document: dict[str, Any], catalog: str, options: ReadOptions) -> None:
    """Replace `survey_from` by what that catalog shows, keeping survey settings that are given."""
    from sbilens.observations.catalogs import survey_from_catalog

    del document["sightlines"]["survey_from"]
    simulation = document["sightlines"].setdefault("simulation", {})
    changes = survey_from_catalog(Path(catalog), options) | simulation.get("survey", {})
    simulation["survey"] = changed_survey(Survey(), changes).model_dump(include=set(changes))
