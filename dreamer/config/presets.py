"""Presets: reading them from a file, and stacking them from left to right."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from ruamel.yaml.comments import CommentedMap

from dreamer.config.yaml_files import Entry, origin_of, read_yaml, written_entries
from dreamer.errors import UserError, suggest

Presets = dict[str, list[Entry]]


def read_presets(path: Path) -> Presets:
    document, presets = read_yaml(path), {}
    for name, block in document.items():
        if not isinstance(block, CommentedMap):
            raise UserError(
                f"{origin_of(document, name, path)}{name} is not a preset. "
                "Indent settings below a preset's name, or below `defaults:`."
            )
        presets[str(name)] = written_entries(block, path)
    return presets


def stack(names: Sequence[str], presets: Mapping[str, list[Entry]]) -> list[Entry]:
    """The entries of the named presets. One that says `based_on: NAME` follows NAME's, unless that came before."""
    entries: list[Entry] = []
    seen: set[str] = set()

    def add(name: str, origin: str) -> None:
        if name not in presets:
            hint = suggest(name, presets) or f" There are: {', '.join(presets)}."
            raise UserError(f"{origin}Unknown preset {name}.{hint}")
        seen.add(name)
        for entry in presets[name]:
            if entry.key == "based_on" and str(entry.value) not in seen:
                add(str(entry.value), entry.origin)
        entries.extend(entry for entry in presets[name] if entry.key != "based_on")

    for name in names:
        add(name, "")
    return entries


def for_suite(entries: Iterable[Entry], suite: str | None, suites: Collection[str]) -> Iterable[Entry]:
    """Open the `for SUITE:` blocks that name `suite`, and drop the others."""
    for entry in entries:
        if not entry.key.startswith("for "):
            yield entry
            continue
        block, _, key = entry.key.partition(".")
        names = block.replace(",", " ").split()[1:]
        for name in set(names) - set(suites):
            raise UserError(f"{entry.origin}unknown suite {name}. There are: {', '.join(suites)}.")
        if suite in names:
            yield entry._replace(key=key)
