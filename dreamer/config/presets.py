"""Stacking: defaults, then presets from left to right, then overrides."""

import functools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedMap

from dreamer.config import rules
from dreamer.config.values import Config, convert, flatten
from dreamer.config.yaml_files import Entry, origin_of, plain, read_entries, read_yaml
from dreamer.errors import UserError, suggest

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the file inside the package, a checkout beside it.
CONFIGS = next(path for path in (PACKAGE / "configs.yaml", PACKAGE.parent / "configs.yaml") if path.exists())


def load_config(
    configs: Sequence[str] = (), overrides: Mapping[str, Any] | None = None, config_file: str | Path | None = None
) -> Config:
    """Stack the presets named in `configs`, then `overrides`, whose keys may be dotted or nested."""
    presets = read_presets(config_file)
    defaults = _defaults(presets["defaults"])
    entries = [*presets["defaults"], *_stack(configs, presets)]
    given = [Entry(key, plain(value), "") for key, value in flatten(overrides or {}).items()]

    suite = _suite(_apply(defaults, _for_suite(entries + given, None)))
    config = Config({**_apply(defaults, _for_suite(entries + given, suite)), "suite": suite})
    if config.imitation != "none" and config.agent == "dreamer" and "real_ppo" not in configs:
        at = next((index for index, name in enumerate(configs) if name == config.imitation), len(configs))
        return load_config([*configs[:at], "real_ppo", *configs[at:]], overrides, config_file)  # The usual learner.
    implied = rules.implied(config)
    for key in implied.keys() & {entry.key for entry in given}:
        if config[key] != implied[key]:
            warnings.warn(f"{key} is {implied[key]} in this on-policy or offline run, not {config[key]}.", stacklevel=2)
    config = config.replace(implied)
    rules.check_together(config)
    return config


def restore_config(stored: Mapping[str, Any]) -> Config:
    """A stored run's config. Settings that were added since then take their defaults."""
    return Config({**_built_in_defaults(), **stored})


def read_presets(config_file: str | Path | None) -> dict[str, list[Entry]]:
    """The built-in presets and the user's. A block with a built-in name adds to that preset."""
    presets = dict(_built_in())
    if config_file:
        for name, entries in _read_blocks(Path(config_file).expanduser()).items():
            presets[name] = presets.get(name, []) + entries
    return presets


@functools.cache
def _built_in() -> dict[str, list[Entry]]:
    return _read_blocks(CONFIGS)


@functools.cache
def _built_in_defaults() -> dict[str, Any]:
    return _defaults(_built_in()["defaults"])


def _read_blocks(path: Path) -> dict[str, list[Entry]]:
    document, blocks = read_yaml(path), {}
    for name, block in document.items():
        if not isinstance(block, CommentedMap):
            raise UserError(
                f"{origin_of(document, name, path)}{name} is not a preset. "
                "Indent settings below a preset's name, or below `defaults:`."
            )
        blocks[str(name)] = read_entries(block, path)
    return blocks


def _stack(names: Sequence[str], presets: Mapping[str, list[Entry]]) -> list[Entry]:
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


def _defaults(entries: Iterable[Entry]) -> dict[str, Any]:
    """The first value of each setting, which declares it and fixes its type."""
    defaults: dict[str, Any] = {}
    for key, value, origin in _for_suite(entries, None):
        if key in defaults or key.startswith(("env_kwargs", "loss_scales.")):
            continue
        if any(key.startswith(f"{other}.") or other.startswith(f"{key}.") for other in defaults):
            raise UserError(f"{origin}{key} would be both a setting and a section of settings.")
        defaults[key] = int(value) if key in rules.COUNTS else value
    return defaults


def _for_suite(entries: Iterable[Entry], suite: str | None) -> Iterable[Entry]:
    """Open the `for SUITE:` blocks that apply, and drop the others."""
    for entry in entries:
        if not entry.key.startswith("for "):
            yield entry
            continue
        block, _, key = entry.key.partition(".")
        names = block.replace(",", " ").split()[1:]
        for name in set(names) - set(rules.SUITES):
            raise UserError(f"{entry.origin}unknown suite {name}. There are: {', '.join(rules.SUITES)}.")
        if suite in names:
            yield entry._replace(key=key)


def _apply(defaults: Mapping[str, Any], entries: Iterable[Entry]) -> dict[str, Any]:
    values = {}
    for key, value, origin in entries:
        if key.startswith("env_kwargs."):
            values[key] = value
            continue
        if key not in defaults and not key.startswith("loss_scales."):
            raise UserError(origin + rules.unknown_setting(key, defaults))
        try:
            values[key] = rules.check(key, convert(rules.respell(key, value), defaults.get(key, 1.0)))
        except ValueError as expected:
            raise UserError(f"{origin}{key} must be {expected}, not {value!r}.") from None
    return values


def _suite(values: Mapping[str, Any]) -> str:
    """Without a suite's preset, the task's prefix decides, as it does in the authors' code."""
    if values["suite"] != "auto":
        return values["suite"]
    return {"atari": "atari", "dmc": "dmc_vision"}.get(values["task"].split("_")[0], "gym")
