"""Presets: reading them from a file, and putting them in the order of their kinds."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ruamel.yaml.comments import CommentedMap

from dreamer.common.errors import UserError, suggest
from dreamer.config.yaml_files import Entry, origin_of, read_entries, read_yaml

Presets = Mapping[str, list[Entry]]
KINDS = ("suite", "agent", "size", "learner", "addition", "protocol", "debug", "ablation")
STACKING = ("addition", "ablation")  # A run may have several of these kinds, and one of each other.
DIRECTIVES = ("kind", "based_on", "default")  # They are about presets, and are no settings.
MAX_BASES = 100


def read_presets(path: Path) -> dict[str, list[Entry]]:
    document, presets = read_yaml(path), {}
    for name, block in document.items():
        if not isinstance(block, CommentedMap):
            raise UserError(
                f"{origin_of(document, name, path)}{name} is not a preset. "
                "Indent settings below a preset's name, or below `defaults:`."
            )
        presets[str(name)] = read_entries(block, path)
    return presets


def kind_of(name: str, built_in: Presets) -> str | None:
    return next((entry.value for entry in built_in.get(name, ()) if entry.key == "kind"), None)


def with_bases(names: Iterable[str], *files: Presets) -> list[str]:
    """The names, each once, and each after the presets that it is `based_on`."""
    found: list[str] = []

    def add(name: str, origin: str, children: tuple[str, ...]) -> None:
        if not any(name in presets for presets in files):
            known = [other for presets in files for other in presets]
            hint = suggest(name, known) or f" There are: {', '.join(known)}."
            raise UserError(f"{origin}Unknown preset {name}.{hint}")
        if len(children) > MAX_BASES:
            raise UserError(f"{origin}based_on leads through more presets than the limit of {MAX_BASES}.")
        if name not in (*found, *children):
            for entry in (entry for presets in files for entry in presets.get(name, ()) if entry.key == "based_on"):
                add(str(entry.value), entry.origin, (*children, name))
            found.append(name)

    for name in names:
        add(name, "", ())
    return found


def in_order(names: Collection[str], built_in: Presets) -> list[str]:
    """The built-in presets among `names`, by their kinds, and within a kind as in their file."""
    kinds = {name: kind for name in built_in if name in names and (kind := kind_of(name, built_in))}
    return sorted(kinds, key=lambda name: KINDS.index(kinds[name]))


def with_defaults(names: Sequence[str], suite: str, built_in: Presets) -> list[str]:
    """Add each preset's `default`, unless the names hold another of its kind, or of the kind of one of its bases."""
    names = in_order(names, built_in)
    for name in reversed(names):  # An addition's default learner brings its agent, which replaces the suite's.
        for entry in open_blocks(built_in[name], {suite}):
            added = with_bases([entry.value], built_in) if entry.key == "default" else []
            if added and {kind_of(new, built_in) for new in added}.isdisjoint(kind_of(n, built_in) for n in names):
                return with_defaults([*names, *added], suite, built_in)
    return names


def check_alternatives(names: Sequence[str], built_in: Presets) -> None:
    """Refuse two presets of one kind, unless one is based on the other."""
    for first, second in itertools.combinations(names, 2):
        kind = kind_of(first, built_in)
        if kind == kind_of(second, built_in) and kind not in STACKING and first not in with_bases([second], built_in):
            both = [_with_cause(name, names, built_in) for name in (first, second)]
            raise UserError(f"The presets {' and '.join(both)} contradict each other, since a run has one {kind}.")


def check_agreement(entries: Mapping[str, list[Entry]]) -> None:
    """Refuse presets that give one setting different values, where no order of kinds decides between them."""
    for first, second in itertools.combinations(entries, 2):
        ours, theirs = ({entry.key: str(entry.value) for entry in entries[name]} for name in (first, second))
        if disputed := [key for key in ours if theirs.get(key, ours[key]) != ours[key]]:
            raise UserError(f"The presets {first} and {second} contradict each other, since both set {disputed[0]}.")


def open_blocks(
    entries: Iterable[Entry], active: Collection[str], known: Collection[str] | None = None
) -> Iterator[Entry]:
    """Open the `for NAME:` blocks that name something `active`, and drop the others. Each name has to be `known`."""
    for entry in entries:
        key, applies = entry.key, True
        while key.startswith("for "):
            block, _, key = key.partition(".")
            names = block.replace(",", " ").split()[1:]
            if known and (unknown := [name for name in names if name not in known]):
                raise UserError(f"{entry.origin}unknown suite or preset {unknown[0]}.{suggest(unknown[0], known)}")
            applies = applies and any(name in active for name in names)
        if applies:
            yield entry._replace(key=key)


def _with_cause(name: str, names: Sequence[str], built_in: Presets) -> str:
    causes = [other for other in names if other != name and name in with_bases([other], built_in)]
    return f"{name} (which {causes[-1]} needs)" if causes else name
