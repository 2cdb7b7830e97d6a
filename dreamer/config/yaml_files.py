"""Reading YAML so that every mistake is reported with its file and line, and writing it."""

import io
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, CommentedSet, TaggedScalar
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import ConstructorError, RoundTripConstructor, SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.representer import SafeRepresenter

from dreamer.common.errors import UserError
from dreamer.config.arguments import (
    MAX_DEPTH,
    Literal,
    TaggedText,
    TaggedTuple,
    evaluated,
    freeze,
    is_argument,
    is_section,
    tagged,
)

MAX_BYTES, MAX_SETTINGS, MAX_NODES = 1_000_000, 10_000, 250_000
SEPARATOR = re.compile(rb",|:\s|-\s")
TOO_DEEP = f"values nest deeper than the limit of {MAX_DEPTH}"


class Entry(NamedTuple):
    key: str
    value: Any
    origin: str  # What a message starts with, such as "my.yaml, line 3: ".


class LimitError(ConstructorError):
    """The document is valid YAML, but too large or too deep once its aliases are expanded."""


class _Constructor(RoundTripConstructor):
    """Keeps numbers and booleans as they were written, and reads dates as text."""

    def construct_document(self, node: Node) -> Any:
        waiting, count = [(node, 0)], 0
        while waiting:
            inner, depth = waiting.pop()
            if depth > MAX_DEPTH:
                raise LimitError(problem=TOO_DEEP, problem_mark=inner.start_mark)
            if isinstance(inner, MappingNode | SequenceNode):
                children = inner.value if isinstance(inner, SequenceNode) else [n for pair in inner.value for n in pair]
                if (count := count + len(children)) > MAX_NODES:
                    problem = f"there are more values than the limit of {MAX_NODES:,}, counting each use of an alias"
                    raise LimitError(problem=problem, problem_mark=inner.start_mark)
                waiting += [(child, depth + 1) for child in children]
        return super().construct_document(node)


def _keeping_text(construct: Callable[[Any, Node], Any]) -> Callable[[Any, Node], Literal]:
    def construct_literal(constructor: Any, node: Node) -> Literal:
        literal = Literal(node.value)
        try:
            literal.value = construct(constructor, node)
        except (ValueError, KeyError, IndexError):
            raise ConstructorError(problem="this value cannot be read", problem_mark=node.start_mark) from None
        return literal

    return construct_literal


for _kind in ("bool", "int", "float"):
    _construct = getattr(SafeConstructor, f"construct_yaml_{_kind}")
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_kind}", _keeping_text(_construct))
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Representer.add_representer(TaggedTuple, lambda self, value: self.represent_sequence(f"!{value.tag}", value))
_Representer.add_representer(TaggedText, lambda self, value: self.represent_scalar(f"!{value.tag}", str(value)))


def _load(source: bytes | str) -> Any:
    yaml = YAML()  # The round-trip loader keeps line numbers, and finds duplicate keys beside a merge too.
    yaml.Constructor, yaml.max_depth = _Constructor, MAX_DEPTH + 1
    try:
        return yaml.load(source)
    except MaxDepthExceededError as error:
        raise LimitError(problem=TOO_DEEP, problem_mark=error.problem_mark) from None


def read_yaml(path: Path) -> CommentedMap:
    try:
        with path.open("rb") as file:
            return parse_yaml(file.read(MAX_BYTES + 1), path)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def parse_yaml(source: bytes, path: Path) -> CommentedMap:
    if len(source) > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a YAML file.")
    # Parsing is slow, so a file with too many values is refused by a glance at its separators.
    if len(SEPARATOR.findall(source)) > MAX_NODES:
        raise UserError(f"{path} has more values than the limit of {MAX_NODES:,}.")
    try:
        document = _load(source)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        if mark is None:
            raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        problem = getattr(error, "problem", "").split(" with value")[0]
        remedy = " Use spaces, not tabs." if "\\t" in problem else ""
        if any("\N{NO-BREAK SPACE}".encode() in line for line in source.splitlines()[: mark.line + 1][-3:]):
            remedy += " There is a no-break space on or just above this line; make it a plain one."
        raise UserError(f"{path}, line {mark.line + 1}: {problem}.{remedy}") from None
    if not isinstance(document, CommentedMap):
        raise UserError(f"{path}, line 1: expected lines of the form `name: value`.")
    return document


def read_stored(path: Path) -> dict[str, Any]:
    """What `to_yaml` has written, under dotted keys."""
    return stored_values(read_yaml(path), path)


def stored_values(document: CommentedMap, path: Path) -> dict[str, Any]:
    values = {}
    for key, value, origin in read_entries(document, path):
        try:
            values[key] = freeze(value) if is_argument(key) else evaluated(value)
        except ValueError as expected:
            raise UserError(f"{origin}{key} must be {expected}.") from None
    return values


def origin_of(node: CommentedMap, key: Any, path: Path) -> str:
    line = (node.lc.data or {}).get(key, [node.lc.line])[0]  # A merged key has no line of its own.
    return f"{path}, line {line + 1}: "


def read_entries(node: CommentedMap, path: Path) -> list[Entry]:
    """The leaves below `node`, under dotted keys."""
    entries: dict[str, Entry] = {}
    for entry in _leaves(node, path, ""):
        if entry.key in entries:
            raise UserError(f"{entry.origin}{entry.key} is set twice.")
        if len(entries) == MAX_SETTINGS:
            raise UserError(f"{entry.origin}there are more settings than the limit of {MAX_SETTINGS:,}.")
        entries[entry.key] = entry
    return list(entries.values())


def _leaves(node: CommentedMap, path: Path, prefix: str) -> Iterator[Entry]:
    for name, value in node.items():
        key, content = f"{prefix}{name}", plain(value)
        if is_section(key, content):
            yield from _leaves(value, path, f"{key}.")
        else:
            yield Entry(key, content, origin_of(node, name, path))


def plain(value: Any) -> Any:
    """Replace the round-trip loader's types by dicts, tuples and text."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, CommentedSet):
        return tagged("set", tuple(map(plain, value)))
    if isinstance(value, list | tuple | TaggedScalar):
        content = value.value if isinstance(value, TaggedScalar) else tuple(map(plain, value))
        tag = getattr(getattr(value, "tag", None), "value", None)
        return tagged(tag.removeprefix("!"), content) if tag and not tag.endswith((":str", ":value")) else content
    return str(value) if isinstance(value, str) and not isinstance(value, Literal) else value


def parse_value(text: str) -> Any:
    """Read a flag's value as YAML would, for settings that have no default to give their type."""
    try:
        value = plain(_load(text))
    except LimitError as error:
        raise ValueError(error.problem) from None
    except YAMLError:
        return text
    if isinstance(value, dict | tuple) or text.lstrip().startswith(("'", '"', "!")):
        return evaluated(value)
    if isinstance(value, Literal) and value == text.strip():
        return value.value
    return None if text in ("null", "Null", "NULL", "~") else text  # To YAML, `#1` is a comment and `&a` an anchor.


def format_value(value: Any) -> str:
    """The text that `parse_value` reads as `value`."""
    return _dump([value], flow=True).strip()[1:-1]


def to_yaml(tree: Mapping[str, Any]) -> str:
    """Only the outermost keys are sorted, since the order of a dict may matter to an environment."""
    return _dump(dict(sorted(tree.items())), flow=None)


def _dump(value: Any, flow: bool | None) -> str:
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.default_flow_style, yaml.width = _Representer, flow, sys.maxsize
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(value, stream)
    return stream.getvalue()
