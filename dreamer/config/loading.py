"""From presets and overrides to one validated config."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dreamer.backend.device import start_tensorflow
from dreamer.common.errors import UserError
from dreamer.config import Config, Settings
from dreamer.config.arguments import ARGUMENTS, evaluated, is_argument
from dreamer.config.entries import parse, peek
from dreamer.config.groups import BUILT_IN, GROUPS, unmet_condition
from dreamer.config.plugins import find_class
from dreamer.config.presets import STACKING, kind_of
from dreamer.config.ranges import PART
from dreamer.config.schema import Setting, check_group, defaults_of, find_setting
from dreamer.config.stacking import Request, Stacked, built_in, check_presets, stack
from dreamer.config.yaml_files import Entry, parse_yaml, stored_values, to_yaml

EXPLORER = "explore_settings."


def load_config(
    configs: str | Sequence[str] = (), overrides: Mapping[str, Any] | None = None, config_file: str | Path | None = None
) -> Config:
    """The presets named in `configs`, then `overrides`, whose keys may be dotted or nested."""
    return checked_config(Request.of(configs, overrides, config_file))


def checked_config(request: Request, auto: Mapping[str, Any] | None = None) -> Config:
    """`auto` holds what settings with the value auto come to in this task, if that is known."""
    stacked = stack(request)
    if request.stored is None:
        check_presets(request, stacked)
    groups = [*GROUPS.values(), *own_groups(stacked.entries)]
    config = _with_explorer(_build(stacked, groups), request)
    for key, value in _implied(config).items():
        if (asked := peek(request.flags, key)) != value and any(flag.key == key for flag in request.flags):
            warnings.warn(f"{key} is {value} in this on-policy or offline run, not {asked}.", stacklevel=3)
    for group in groups:
        check_group(group, config)
    _check_storable(config)
    for name in stacked.by_preset if request.stored is None else ():
        if kind_of(name, built_in()) in STACKING:
            _check_changes_something(name, request, auto or {})
    return config


def unchecked_config(request: Request, without: str | None = None) -> Config:
    """For comparisons and for the help. Flags may still be missing from it."""
    stacked = stack(request, without)
    return _build(stacked, [*GROUPS.values(), *own_groups(stacked.entries)])


def changed_config(config: Config, changes: Mapping[str, Any], group: type[Settings]) -> Config:
    """`config` with other values for built-in settings. They are parsed as flags are, and `group` checks them."""
    config = config.replace({key: parse(Entry(key, value, "")) for key, value in changes.items()})
    check_group(group, config)
    return config


def own_groups(entries: Sequence[Entry]) -> list[type[Settings]]:
    """The `Settings` of each part that is named as module:Class."""
    groups: list[type[Settings]] = []
    waiting = [BUILT_IN]
    while waiting:
        declared = waiting.pop()
        named = [peek(entries, key, declared) for key, field in declared.items() if field.allowed is PART]
        for name in (name for names in named for name in (names if isinstance(names, tuple) else [names])):
            if ":" not in name:
                continue
            start_tensorflow()  # The user's module imports TensorFlow, which has to be set up before that.
            group = getattr(find_class(name), "Settings", None)
            if isinstance(group, type) and issubclass(group, Settings) and group not in (*GROUPS.values(), *groups):
                groups.append(group)
                waiting.append(group.declared())  # Its settings may name parts in turn.
    return groups


def _build(stacked: Stacked, groups: Sequence[type[Settings]]) -> Config:
    declared = _declared(groups, stacked.defaults)
    values, arguments = defaults_of(declared), set[str]()
    for entry in stacked.entries:
        if is_argument(entry.key) and entry.key not in arguments:
            for replaced in _overlapping(entry, arguments, values):
                arguments.remove(replaced)
                del values[replaced]
            arguments.add(entry.key)
        values[entry.key] = parse(entry._replace(key=entry.key.removeprefix(EXPLORER)), declared)
    config = Config(values)
    for group in groups:
        config = config.replace(group.of(config).adjusted(config, stacked.chosen))
    return config.replace(_implied(config))


def _overlapping(entry: Entry, arguments: Iterable[str], values: Mapping[str, Any]) -> list[str]:
    """The earlier arguments that `entry` replaces: its own parts, or a value that it turns into a dict."""
    parents = [key for key in arguments if entry.key.startswith(f"{key}.")]
    if parents and isinstance(values[parents[0]], dict) and values[parents[0]]:
        raise UserError(f"{entry.origin}{entry.key} cannot change one key of {parents[0]}. Give the whole dict.")
    return parents + [key for key in arguments if key.startswith(f"{entry.key}.")]


def _declared(groups: Iterable[type[Settings]], defaults: Iterable[Entry]) -> dict[str, Setting]:
    """The settings of `groups`, and those that a user's file declares by giving them a value under `defaults`."""
    declared = dict(BUILT_IN)

    def add(key: str, field: Setting, origin: str) -> None:
        if any(f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.") for other in declared):
            raise UserError(f"{origin}{key} would be both a setting and a section of settings.")
        declared[key] = field

    for group in groups:
        origin = f"{group.__module__}:{group.__qualname__}: "
        for key, field in group.declared().items():
            if key not in declared:
                add(key, field, origin)
            elif field.default != declared[key].default:
                raise UserError(f"{origin}{key} exists already, with another default. Rename it, or its section.")
    for key, value, origin in defaults:
        if not find_setting(key, declared):
            add(key, Setting(evaluated(value)), origin)
    return declared


def _implied(config: Config) -> dict[str, Any]:
    """The settings that others leave no choice about."""
    if config.replay.pick == "queue":
        return {"dataset.batch": config.envs, "prefill": 0, "pretrain": 0}
    if config.offline:  # Without `episodes_from` it is a run on data, which has no environment to evaluate in.
        return {"prefill": 0} if config.episodes_from else {"prefill": 0, "eval_eps": 0}
    return {}


def _with_explorer(config: Config, request: Request) -> Config:
    """An explorer with a learner of its own gets the values that the presets have for that learner."""
    if request.stored or config.explore == "none" or config.explore_behavior in ("", config.behavior):
        return config
    alone = unchecked_config(request.with_flags({"behavior": config.explore_behavior}))
    own = {EXPLORER + key: value for key, value in alone.items() if key != "behavior" and config.get(key) != value}
    return Config(own | dict(config))


def _check_changes_something(name: str, request: Request, auto: Mapping[str, Any]) -> None:
    """Refuse an ablation or addition that would leave the run as it is, and yet give it another label."""

    def in_effect(config: Config) -> dict[str, Any]:
        read = {key: value for key, value in config.items() if not unmet_condition(key, config)}
        return read | {key: value for key, value in auto.items() if read.get(key) == "auto"}

    if in_effect(unchecked_config(request)) == in_effect(unchecked_config(request, without=name)):
        keys = ", ".join(dict.fromkeys(entry.key for entry in stack(request).by_preset[name]))
        raise UserError(f"The preset {name} would change nothing in this run. It sets {keys}.")


def _check_storable(config: Config) -> None:
    """Refuse `env_kwargs` that would not come back from config.yaml, since the run could not be opened again."""
    if not (arguments := config.section(ARGUMENTS)):
        return
    path = Path("config.yaml")
    try:
        room = b"#" * (5000 + len(repr(arguments)))  # For the package versions, and a label that repeats the flags.
        stored = stored_values(parse_yaml(to_yaml(config.nested()).encode() + room, path), path)
    except UserError as error:
        raise UserError(f"{ARGUMENTS} cannot be stored: {error} Let the environment load large data itself.") from None
    for name, value in arguments.items():
        if stored.get(f"{ARGUMENTS}.{name}") != value:
            raise UserError(f"{ARGUMENTS}.{name} cannot be stored in {path} unchanged.")
