"""Presets: reading them from a file, and stacking them from left to right."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ruamel.yaml.comments import CommentedMap

from dreamer.common.errors import UserError, suggest
from dreamer.config.yaml_files import Entry, origin_of, read_entries, read_yaml

Presets = dict[str, list[Entry]]
MAX_BASES = 100


def read_presets(path: Path) -> Presets:
    document, presets = read_yaml(path), {}
    for name, block in document.items():
        if not isinstance(block, CommentedMap):
            raise UserError(
                f"{origin_of(document, name, path)}{name} is not a preset. "
                "Indent settings below a preset's name, or below `defaults:`."
            )
        presets[str(name)] = read_entries(block, path)
    return presets


def stack(names: Sequence[str], presets: Mapping[str, list[Entry]]) -> tuple[list[Entry], set[str]]:
    """The entries of the named presets, and the names of all presets that they came from.

    A preset that says `based_on: NAME` comes after NAME, which is added unless it came before.
    """
    entries: list[Entry] = []
    seen: set[str] = set()

    def add(name: str, origin: str, depth: int) -> None:
        if name not in presets:
            hint = suggest(name, presets) or f" There are: {', '.join(presets)}."
            raise UserError(f"{origin}Unknown preset {name}.{hint}")
        if depth > MAX_BASES:
            raise UserError(f"{origin}based_on leads through more presets than the limit of {MAX_BASES}.")
        seen.add(name)
        for entry in presets[name]:
            if entry.key == "based_on" and str(entry.value) not in seen:
                add(str(entry.value), entry.origin, depth + 1)
        entries.extend(entry for entry in presets[name] if entry.key != "based_on")

    for name in names:
        add(name, "", 0)
    return entries, seen


def open_blocks(entries: Iterable[Entry], active: Collection[str], known: Collection[str]) -> Iterator[Entry]:
    """Open the `for NAME:` blocks that name an `active` suite or preset, and drop the others."""
    for entry in entries:
        key, applies = entry.key, True
        while key.startswith("for "):
            block, _, key = key.partition(".")
            names = block.replace(",", " ").split()[1:]
            for name in names:
                if name not in known:
                    raise UserError(f"{entry.origin}unknown suite or preset {name}.{suggest(name, known)}")
            applies = applies and any(name in active for name in names)
        if applies:
            yield entry._replace(key=key)
