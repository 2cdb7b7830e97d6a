"""From a study's YAML file to the command of each run. See docs/studies.md."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dreamer.common.errors import UserError
from dreamer.config.arguments import ARGUMENTS, as_typed, evaluated, freeze
from dreamer.config.sharing import shown
from dreamer.config.yaml_files import Entry, format_value, read_yaml
from dreamer.storage import migrate
from dreamer.storage.run_folder import folder_name
from dreamer.study import blocks
from dreamer.study.blocks import Block

MAX_RUNS, MAX_FLAG_BYTES = 10_000, 100_000  # Linux passes at most 128 KiB in one argument.


class Job(NamedTuple):
    """One run of a study."""

    label: str
    task: str
    seed: int
    folder: Path
    presets: tuple[str, ...]  # The flags that name presets.
    settings: tuple[Entry, ...]  # A later one overrides an earlier one.
    origin: str  # Where its variant is written.

    def flags(self) -> list[str]:
        last = {entry.key: index for index, entry in enumerate(self.settings)}
        settings = [_flag(self.settings[index]) for index in sorted(last.values())]
        own = {"task": self.task, "seed": self.seed, "label": self.label, "logdir": self.folder}
        return [*self.presets, *settings, *(f"--{key}={value}" for key, value in own.items())]

    def __str__(self) -> str:
        return f"{self.label} on {self.task}, seed {self.seed}"


class Study(NamedTuple):
    jobs: list[Job]  # Seed by seed, so that a study that is cut short has every variant.
    report_flags: list[str]


def read_study(path: Path, out: Path) -> Study:
    document = read_yaml(path)
    study = blocks.read_block(document, path, blocks.STUDY_KEYS, f"{path}: ")
    variants = blocks.read_variants(document, path) or {"": Block((), (), (), [], study.origin)}
    seeds = blocks.read_seeds(document, path)
    per_seed = sum(_size(study, variant) for variant in variants.values())
    if (total := per_seed * (seeds if isinstance(seeds, int) else len(seeds))) > MAX_RUNS:
        count = f"{total:,}" if total < 1e18 else "too many"
        raise UserError(f"{path} has {count} runs; the limit is {MAX_RUNS:,}. Split the study.")
    own = [f"--config_file={path.parent / str(document['config_file'])}"] if document.get("config_file") else []

    jobs: dict[Path, Job] = {}
    for seed, (name, variant) in itertools.product(range(seeds) if isinstance(seeds, int) else seeds, variants.items()):
        for point, task, layers in _combinations(study, variant):
            label = _label(name, [(key, shown(key, evaluated(value))) for key, value, _ in point]) or path.stem
            spelled_out = _label(name, [(key, evaluated(value)) for key, value, _ in point]) or path.stem
            variant_folder = migrate.study_folder(out / folder_name(label), out / folder_name(spelled_out))
            folder = variant_folder / folder_name(task) / f"seed{seed}"
            if folder in jobs:
                raise UserError(f"{variant.origin}{jobs[folder]} is listed twice.")
            presets = (*own, *(f"--configs={preset}" for layer in layers for preset in layer.configs))
            settings = (*(entry for layer in layers for entry in layer.settings), *point)
            jobs[folder] = Job(label, task, seed, folder, presets, settings, variant.origin)
    return Study(list(jobs.values()), blocks.read_report_flags(document, path))


def _grid(study: Block, variant: Block) -> tuple[Entry, ...]:
    """A variant that gives a setting itself leaves the study's grid over that setting."""
    own = {entry.key for entry in variant.settings + variant.grid}
    return tuple(axis for axis in study.grid if axis.key not in own) + variant.grid


def _size(study: Block, variant: Block) -> int:
    if not (tasks := variant.tasks or study.tasks):
        raise UserError(f"{variant.origin}no task is named. Add a line such as `tasks: [CartPole-v1]`.")
    return len(tasks) * math.prod(len(axis.value) for axis in _grid(study, variant))


def _combinations(study: Block, variant: Block) -> Iterator[tuple[tuple[Entry, ...], str, list[Block]]]:
    """Each point of the grid with each task, and the blocks that apply there, from the general to the particular."""
    grid, in_study, in_variant = _grid(study, variant), dict(study.tasks), dict(variant.tasks)
    for *values, (task, _) in itertools.product(*(axis.value for axis in grid), variant.tasks or study.tasks):
        point = tuple(axis._replace(value=value) for axis, value in zip(grid, values, strict=True))
        yield point, task, [block for block in (study, in_study.get(task), variant, in_variant.get(task)) if block]


def _label(name: str, point: list[tuple[str, Any]]) -> str:
    """It names the runs' folder, so its spelling must stay as it is for studies to resume."""

    def spelled(key: str, value: Any) -> str:
        if (key.startswith(ARGUMENTS) and not str(value).startswith("#")) or isinstance(value, Mapping):
            return json.dumps(value, skipkeys=True, default=str)
        return _text(value)

    return " ".join(filter(None, [name, *(f"{key}={spelled(key, value)}" for key, value in point)]))


def _flag(entry: Entry) -> str:
    key, value, origin = entry
    try:
        text = format_value(freeze(as_typed(value))) if key.split(".")[0] == ARGUMENTS else _text(value)
    except ValueError as expected:
        raise UserError(f"{origin}{key} must be {expected}.") from None
    if len(text.encode()) > MAX_FLAG_BYTES or "\0" in text:
        raise UserError(f"{origin}{key} does not fit on a command line. Put it in a preset, and name `config_file`.")
    return f"--{key}={text}"


def _text(value: Any) -> str:
    """A value as one would type it after its flag."""
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return "" if value is None else str(value)
