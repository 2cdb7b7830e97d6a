"""Reading the parts of a study's YAML file: the study itself, its variants and its tasks."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml.comments import CommentedMap

from dreamer.common.errors import UserError, suggest
from dreamer.config.values import convert
from dreamer.config.yaml_files import Entry, origin_of, plain, read_entries

TASK_KEYS = ("configs", "settings")
VARIANT_KEYS = (*TASK_KEYS, "tasks", "grid")
STUDY_KEYS = (*VARIANT_KEYS, "seeds", "variants", "cumulative", "config_file", "report")
REPORT_KEYS = ("peers", "metric", "at", "window", "baseline", "width")
# The settings that a study fills in itself, and where the user gives them instead.
DECIDED = {"task": "tasks", "seed": "seeds", "label": "variants", "logdir": "--out"}
DECIDED |= {"configs": "configs: beside settings:", "config_file": "config_file: beside settings:"}


class Block(NamedTuple):
    """What the study, a variant or a task says itself, without what it inherits."""

    configs: tuple[str, ...]
    settings: tuple[Entry, ...]
    grid: tuple[Entry, ...]
    tasks: list[tuple[str, "Block"]]
    origin: str


def read_block(node: CommentedMap, path: Path, allowed: tuple[str, ...], origin: str) -> Block:
    _check_keys(node, path, allowed)
    settings, grid = (tuple(read_entries(_mapping(node, key, path), path)) for key in ("settings", "grid"))
    for entry in settings + grid:
        if entry.key in DECIDED:
            raise UserError(f"{entry.origin}a study sets {entry.key} itself. Use {DECIDED[entry.key]}.")
    for axis in grid:
        if not isinstance(axis.value, tuple) or not axis.value:
            raise UserError(f"{axis.origin}the grid needs a list of values for {axis.key}.")
    if isinstance(node.get("tasks"), CommentedMap):
        tasks = list(named_blocks(node, "tasks", path, TASK_KEYS).items())
    else:
        tasks = [(name, Block((), (), (), [], origin)) for name in _names(node, "tasks", path)]
    return Block(_names(node, "configs", path), settings, grid, tasks, origin)


def named_blocks(parent: CommentedMap, key: str, path: Path, allowed: tuple[str, ...]) -> dict[str, Block]:
    """The variants, or the tasks, by name."""
    node, blocks = _mapping(parent, key, path), {}
    for written in node:
        name, origin = str(written).strip(), origin_of(node, written, path)
        if name in blocks:
            raise UserError(f"{origin}{name} is listed twice. Spaces around a name do not count.")
        blocks[name] = read_block(_mapping(node, written, path), path, allowed, origin)
    return blocks


def read_variants(document: CommentedMap, path: Path) -> dict[str, Block]:
    """With `cumulative: true`, each variant has the presets and settings of those above it too."""
    variants = named_blocks(document, "variants", path, VARIANT_KEYS)
    try:
        cumulative = convert(plain(document.get("cumulative", False)), False)
    except ValueError as expected:
        raise UserError(f"{origin_of(document, 'cumulative', path)}cumulative must be {expected}.") from None
    for above, name in itertools.pairwise(variants) if cumulative else ():
        base, own = variants[above], variants[name]
        variants[name] = own._replace(configs=base.configs + own.configs, settings=base.settings + own.settings)
    return variants


def read_seeds(document: CommentedMap, path: Path) -> int | tuple[int, ...]:
    """A count, or the seeds themselves."""
    value = plain(document.get("seeds", 1))
    try:
        seeds = convert(value, (0,) if isinstance(value, tuple) else 0)
    except ValueError:
        seeds = 0
    if not seeds or min(seeds if isinstance(seeds, tuple) else [seeds]) < 0:
        raise UserError(f"{origin_of(document, 'seeds', path)}seeds must be a count such as 3, or a list: [0, 1, 2].")
    return seeds


def read_report_flags(document: CommentedMap, path: Path) -> list[str]:
    """The `report:` block, as flags of dreamer-report."""
    node = _mapping(document, "report", path)
    _check_keys(node, path, REPORT_KEYS)
    return [f"--{key}={path.parent / str(value) if key == 'peers' else value}" for key, value in node.items()]


def _check_keys(node: CommentedMap, path: Path, allowed: tuple[str, ...]) -> None:
    for key in node:
        if key not in allowed:
            hint = suggest(str(key), allowed) or f" Use {', '.join(allowed)}."
            raise UserError(f"{origin_of(node, key, path)}unknown key {key}.{hint}")


def _mapping(node: CommentedMap, key: Any, path: Path) -> CommentedMap:
    value = CommentedMap() if node.get(key) is None else node[key]
    if not isinstance(value, CommentedMap):
        raise UserError(f"{origin_of(node, key, path)}{key} needs lines of the form `name: value` below it.")
    return value


def _names(node: CommentedMap, key: str, path: Path) -> tuple[str, ...]:
    try:
        return convert(plain(node.get(key)), ())
    except ValueError:
        raise UserError(f"{origin_of(node, key, path)}{key} must be a list of names.") from None
