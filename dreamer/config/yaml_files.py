"""Reading YAML so that every mistake is reported with its file and line."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.scalarbool import ScalarBoolean

from dreamer.errors import UserError

MAX_BYTES, MAX_SETTINGS, MAX_DEPTH = 1_000_000, 10_000, 10


class Entry(NamedTuple):
    key: str
    value: Any
    origin: str  # What a message starts with, such as "my.yaml, line 3: ".


def read_yaml(path: Path) -> CommentedMap:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a YAML file.")
        # The round-trip loader keeps line numbers, and finds duplicate keys beside a merge too.
        document = YAML().load(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        if mark is None:
            raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        problem = getattr(error, "problem", "").split(" with value")[0]
        remedy = " Use spaces, not tabs." if "\\t" in problem else ""
        raise UserError(f"{path}, line {mark.line + 1}: {problem}.{remedy}") from None
    if not isinstance(document, CommentedMap):
        raise UserError(f"{path}, line 1: expected lines of the form `name: value`.")
    return document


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
            raise UserError(f"{entry.origin}more than the limit of {MAX_SETTINGS:,} settings.")
        entries[entry.key] = entry
    return list(entries.values())


def _leaves(node: CommentedMap, path: Path, prefix: str) -> Iterator[Entry]:
    for key, value in node.items():
        if prefix.count(".") > MAX_DEPTH:
            raise UserError(f"{origin_of(node, key, path)}settings nest deeper than the limit of {MAX_DEPTH}.")
        if isinstance(value, CommentedMap):
            yield from _leaves(value, path, f"{prefix}{key}.")
        else:
            yield Entry(f"{prefix}{key}", plain(value), origin_of(node, key, path))


def plain(value: Any) -> Any:
    """Replace the round-trip loader's types, and numpy's, by Python's own."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(plain(item) for item in value)
    if isinstance(value, bool | ScalarBoolean):
        return bool(value)
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    for kind in (int, float):
        if isinstance(value, kind):
            return kind(value)
    return None if value is None else str(value)


def parse_value(text: str) -> Any:
    """Read a flag's value as YAML would, for settings that have no default to give their type."""
    try:
        return plain(YAML().load(text))
    except YAMLError:
        return text


def to_yaml(tree: Mapping[str, Any]) -> str:
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.ignore_aliases = lambda data: True
    yaml.dump(dict(tree), stream)
    return stream.getvalue()
