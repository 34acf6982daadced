"""Reading YAML settings safely, with errors that name the file and the line."""

import re
from pathlib import Path
from typing import Any

import yaml

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 20_000  # counted with every alias expanded
# deeplenstronomy's `survey=` appends these blocks to a config, and reads the last of each.
REPLACEABLE_BLOCKS = ("IMAGE", "SURVEY")

_TAG = "tag:yaml.org,2002:"
_INTEGER = r"[-+]?[0-9][0-9_]*"
_FLOAT = (
    r"[-+]?([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
)


def _problem(message: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=message, problem_mark=mark)


class _Loader(yaml.SafeLoader):
    """Plain data only, checked against the limits before any of it is built."""

    def __init__(self, stream: bytes, notes: list[str]) -> None:
        super().__init__(stream)
        self._notes = notes
        self._depth = self._values = 0
        self._sizes: dict[int, int] = {}  # the values under each node

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark  # type: ignore[no-untyped-call]
        is_alias, before = self.check_event(yaml.AliasEvent), self._values
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _problem(f"nested more than {MAX_DEPTH} levels deep; flatten it", mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        # An alias to the block that holds it has no size yet, and would never end.
        self._values += self._sizes.get(id(node), MAX_VALUES) if is_alias else 1
        self._sizes[id(node)] = self._values - before
        if self._values > MAX_VALUES:
            raise _problem(f"over {MAX_VALUES:,} values; write fewer, or use fewer aliases", mark)
        if isinstance(node, yaml.MappingNode) and not is_alias:
            self._check_duplicates(node)
        return node

    def _check_duplicates(self, node: yaml.MappingNode) -> None:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem("a key must be a plain name", key.start_mark)
            name, line = key.value, key.start_mark.line + 1
            if name in lines and name in REPLACEABLE_BLOCKS and self._depth == 0:
                replaced = f"the block on line {line} replaces that on line {lines[name]}"
                self._notes.append(f"{name}: {replaced}, as in deeplenstronomy")
            elif name in lines:
                message = f"'{name}' is already set on line {lines[name]}; keep one"
                raise _problem(message, key.start_mark)
            lines[name] = line


# PyYAML follows YAML 1.1, where 1e-3 is text, 010 is eight and 12:06:29 is a number in base 60.
# Numbers are read here as people mean them, and dates stay text so that settings fit in JSON.
_Loader.yaml_implicit_resolvers = {
    first: [entry for entry in entries if entry[0][len(_TAG) :] in ("bool", "null", "merge")]
    for first, entries in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver(_TAG + "int", re.compile(f"^({_INTEGER})$"), list("-+0123456789"))
_Loader.add_implicit_resolver(_TAG + "float", re.compile(f"^({_FLOAT})$"), list("-+0123456789."))
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value.replace("_", "")))
for _name in ("binary", "timestamp", "set", "omap", "pairs"):
    del _Loader.yaml_constructors[_TAG + _name]


def read_yaml(path: Path | str, notes: list[str] | None = None) -> dict[str, Any]:
    """The mapping in a YAML file. Any of REPLACEABLE_BLOCKS that is replaced is put in `notes`.

    Raises ValueError for a missing or malformed file, a repeated key, or a file over MAX_BYTES,
    MAX_DEPTH or MAX_VALUES.
    """
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path}: over {MAX_BYTES // 1024} KiB, too large for a YAML config")
    document = parse_yaml(content, path, notes)
    if not isinstance(document, dict):
        raise ValueError(f"{path}: expected settings as 'key: value' lines")
    return document


def parse_yaml(content: bytes, path: Path | str, notes: list[str] | None = None) -> Any:
    """The value that some YAML text holds; `path` names its origin in errors."""
    try:
        return _Loader(content, [] if notes is None else notes).get_single_data()
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise ValueError(f"{path}{line}: {error.problem}{fix}") from None
    except yaml.YAMLError:
        raise ValueError(f"{path}: not YAML text; save it as UTF-8") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path}: a value does not fit its type ({error})") from None
