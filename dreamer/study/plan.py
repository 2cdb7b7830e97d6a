"""From a study's YAML file to the command of each run. See docs/studies.md."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml.comments import CommentedMap

from dreamer.config.arguments import evaluated
from dreamer.config.values import convert
from dreamer.config.yaml_files import Entry, origin_of, plain, read_yaml, written_entries
from dreamer.errors import UserError, suggest
from dreamer.storage.folder import folder_name

MAX_RUNS = 10_000
VARIANT_KEYS = ("configs", "tasks", "settings", "grid")
STUDY_KEYS = (*VARIANT_KEYS, "seeds", "variants", "config_file")
DECIDED = {"task": "tasks", "seed": "seeds", "label": "variants", "logdir": "--out"}


class Job(NamedTuple):
    """One run."""

    label: str
    task: str
    seed: int
    folder: Path
    presets: tuple[str, ...]  # The flags that name presets.
    settings: tuple[Entry, ...]
    origin: str  # Of its variant.

    def flags(self) -> list[str]:
        values = {entry.key: entry.value for entry in self.settings}
        values |= {"task": self.task, "seed": self.seed, "label": self.label, "logdir": self.folder}
        return [*self.presets, *(f"--{key}={_typed(key, value)}" for key, value in values.items())]

    def __str__(self) -> str:
        return f"{self.label} on {self.task}, seed {self.seed}"


class Block(NamedTuple):
    """The study itself, or one of its variants, which adds to it."""

    configs: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    settings: tuple[Entry, ...] = ()
    grid: tuple[Entry, ...] = ()
    origin: str = ""


def read_study(path: Path, out: Path) -> list[Job]:
    """Seed by seed, so that a study that is cut short has every variant."""
    document = read_yaml(path)
    study = _block(document, path, STUDY_KEYS, Block(origin=f"{path}: "))
    variants, seeds = dict(_variants(document, path, study)), _seeds(document, path)
    sizes = [len(block.tasks) * math.prod(len(axis.value) for axis in block.grid) for block in variants.values()]
    count = seeds if isinstance(seeds, int) else len(seeds)
    if (total := sum(sizes) * count) > MAX_RUNS:
        raise UserError(f"{path} has {total:,} runs; the limit is {MAX_RUNS:,}. Split the study.")
    own = [f"--config_file={path.parent / str(document['config_file'])}"] if document.get("config_file") else []

    jobs: dict[Path, Job] = {}
    for seed, (name, block) in itertools.product(range(seeds) if isinstance(seeds, int) else seeds, variants.items()):
        if not block.tasks:
            raise UserError(f"{block.origin}no task is named. Add a line such as `tasks: [CartPole-v1]`.")
        presets = (*own, *(f"--configs={preset}" for preset in block.configs))
        for *values, task in itertools.product(*(axis.value for axis in block.grid), block.tasks):
            point = tuple(axis._replace(value=value) for axis, value in zip(block.grid, values, strict=True))
            label = " ".join(filter(None, [name, *(f"{key}={_typed(key, value)}" for key, value, _ in point)]))
            label = label or path.stem
            folder = out / folder_name(label) / folder_name(task) / f"seed{seed}"
            if folder in jobs:
                raise UserError(f"{block.origin}{jobs[folder]} is listed twice.")
            jobs[folder] = Job(label, task, seed, folder, presets, block.settings + point, block.origin)
    return list(jobs.values())


def _variants(document: CommentedMap, path: Path, study: Block) -> Iterator[tuple[str, Block]]:
    variants = _mapping(document, "variants", path)
    if not variants:
        yield "", study
    for name in variants:
        inherited = study._replace(origin=origin_of(variants, name, path))
        yield str(name).strip(), _block(_mapping(variants, name, path), path, VARIANT_KEYS, inherited)


def _block(node: CommentedMap, path: Path, allowed: tuple[str, ...], base: Block) -> Block:
    for key in node:
        if key not in allowed:
            hint = suggest(str(key), allowed) or f" Use {', '.join(allowed)}."
            raise UserError(f"{origin_of(node, key, path)}unknown key {key}.{hint}")
    settings, grid = (tuple(written_entries(_mapping(node, key, path), path)) for key in ("settings", "grid"))
    for key, _, origin in settings + grid:
        if key in DECIDED:
            raise UserError(f"{origin}a study sets {key} itself. Use {DECIDED[key]}.")
    for key, values, origin in grid:
        if not isinstance(values, tuple) or not values:
            raise UserError(f"{origin}the grid needs a list of values for {key}.")
    inherited = tuple(axis for axis in base.grid if axis.key not in {entry.key for entry in settings + grid})
    return base._replace(
        configs=base.configs + _names(node, "configs", path),
        tasks=_names(node, "tasks", path) or base.tasks,
        settings=base.settings + settings,
        grid=inherited + grid,
    )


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


def _seeds(document: CommentedMap, path: Path) -> int | tuple[int, ...]:
    value = plain(document.get("seeds", 1))
    try:
        seeds = convert(value, (0,) if isinstance(value, tuple) else 0)
    except ValueError:
        seeds = 0
    if not seeds or min(seeds if isinstance(seeds, tuple) else [seeds]) < 0:
        raise UserError(f"{origin_of(document, 'seeds', path)}seeds must be a count such as 3, or a list: [0, 1, 2].")
    return seeds


def _typed(key: str, value: Any) -> str:
    """A value as one would type it after its flag."""
    if key.startswith("env_kwargs") or isinstance(value, Mapping):
        return json.dumps(evaluated(value))
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return "" if value is None else str(value)
