"""From presets and overrides to one validated config: defaults first, then presets, then overrides."""

import functools
import re
import reprlib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dreamer.backend.device import start_tensorflow
from dreamer.common.errors import UserError, suggest
from dreamer.config import Config, Settings
from dreamer.config.arguments import ARGUMENTS, evaluated, is_argument
from dreamer.config.groups import BUILT_IN, GROUPS
from dreamer.config.plugins import find_class
from dreamer.config.presets import Presets, open_blocks, read_presets, stack
from dreamer.config.ranges import PART
from dreamer.config.schema import Setting, check_group, defaults_of, find_setting
from dreamer.config.values import flatten
from dreamer.config.yaml_files import Entry, parse_yaml, stored_values, to_yaml
from dreamer.envs.settings import SUITES
from dreamer.storage.settings import PRESET_VERSION

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the file inside the package, a checkout beside it.
CONFIGS = next(path for path in (PACKAGE / "configs.yaml", PACKAGE.parent / "configs.yaml") if path.exists())
IMAGES = "images"  # As in `for images:`.

# Settings of the authors' DreamerV2 that have another form here, or none.
RETIRED = (
    r"envs_parallel|expl_(behavior|noise|intr_scale|extr_scale|model_loss|reward_norm.*|opt.*|head.*)|eval_noise"
    r"|eval_state_mean|disag_\w+|replay\.(minlen|maxlen|ongoing)|slow_(target|baseline)|reward_norm\.\w+"
    r"|kl\.(forward|free_avg)|rssm\.(std_act|min_std)|\w+_opt\.wd_pattern"
    r"|discount_head\.dist|(en|de)coder\.cnn_kernels|.*[*+\\|$^].*"
)


class Stacked(NamedTuple):
    entries: list[Entry]  # In order: a later one overrides an earlier one.
    defaults: list[Entry]  # Those under `defaults:`, where a user's file may declare new settings.
    chosen: set[str]  # The keys that the user has set, as opposed to a built-in preset.
    suite: str
    version: int
    has_images: str


def load_config(
    configs: Sequence[str] = (), overrides: Mapping[str, Any] | None = None, config_file: str | Path | None = None
) -> Config:
    """Stack the presets named in `configs`, then `overrides`, whose keys may be dotted or nested."""
    given = [Entry(key, value, "") for key, value in flatten(overrides or {}).items()]
    stacked = stack_entries(configs, given, config_file)
    groups = [*GROUPS, *own_groups(stacked.entries)]
    config = _with_implied(_build(stacked, groups), given)
    for group in groups:
        check_group(group, config)
    _check_storable(config)
    return config


def preset_config(configs: Sequence[str], config: Config, config_file: str | Path | None) -> Config:
    """What the presets alone would give for the task of `config`, so that the user's flags show as differences.

    It knows the settings of the parts that flags have named. It is not checked, since flags may complete it.
    """
    given = [Entry(key, config[key], "") for key in ("task", "suite", "preset_version", "has_images")]
    groups = [*GROUPS, *own_groups([Entry(key, value, "") for key, value in config.items()])]
    return _with_implied(_build(stack_entries(configs, given, config_file), groups), ())


def restore_config(stored: Mapping[str, Any]) -> Config:
    """A stored run's config. Settings that were added since then take the values that give the earlier behaviour."""
    known = {key: _parse(Entry(key, stored[key], ""), BUILT_IN) for key in stored if find_setting(key, BUILT_IN)}
    return Config(defaults_of(BUILT_IN, earlier=True) | dict(stored) | known)


def changed_config(config: Config, changes: Mapping[str, Any], group: type[Settings]) -> Config:
    """`config` with other values for built-in settings. They are parsed as flags are, and `group` checks them."""
    config = config.replace({key: _parse(Entry(key, value, ""), BUILT_IN) for key, value in changes.items()})
    check_group(group, config)
    return config


def stack_entries(configs: Sequence[str], given: Sequence[Entry], config_file: str | Path | None) -> Stacked:
    """Put the defaults, the named presets and the `given` overrides in order, for the suite that they name."""
    version = _peek(given, "preset_version")
    presets = all_presets(config_file, version)
    stacked, used = stack(configs, presets)

    def opened(entries: Iterable[Entry], *blocks: str) -> list[Entry]:
        # A suite's name always means the suite, although there is a preset of that name too.
        return list(open_blocks(entries, {*blocks, *used.difference(SUITES)}, {*presets, IMAGES}))

    outside_blocks = opened([*presets["defaults"], *stacked, *given])
    suite = _suite(outside_blocks)
    has_images = _peek(outside_blocks, "has_images")
    # A Gymnasium task stays at auto, and so without images, until a run has made its environments.
    with_images = suite in ("atari", "dmc_vision") if has_images == "auto" else has_images == "true"
    blocks = (suite, IMAGES) if with_images else (suite,)
    entries = opened([*presets["defaults"], *stacked], *blocks)
    for key, _, origin in entries:
        if key == "preset_version":
            raise UserError(f"{origin}preset_version chooses the presets, so give it as a flag.")
    entries += opened(given, *blocks)
    imitation = _peek(entries, "imitation")
    if imitation != "none" and _peek(entries, "agent") == "dreamer" and "imitation_learner" not in configs:
        # Imitation needs a model-free learner, and no preset has named one.
        at = configs.index(imitation) if imitation in configs else len(configs)
        return stack_entries([*configs[:at], "imitation_learner", *configs[at:]], given, config_file)
    built_in = f"{CONFIGS}, ", f"{PACKAGE / 'config'}"
    chosen = {entry.key for entry in entries if not entry.origin.startswith(built_in)}
    return Stacked(entries, opened(presets["defaults"]), chosen, suite, version, has_images)


def all_presets(config_file: str | Path | None, version: int = PRESET_VERSION) -> Presets:
    """The built-in presets and the user's. A block with a built-in name adds to that preset."""
    presets = dict(_read_once(CONFIGS))
    if version < PRESET_VERSION:
        presets |= _read_once(Path(__file__).with_name(f"presets_{version}.yaml"))
    if config_file:
        for name, entries in read_presets(Path(config_file).expanduser()).items():
            presets[name] = presets.get(name, []) + entries
    return presets


def own_groups(entries: Sequence[Entry]) -> list[type[Settings]]:
    """The `Settings` of each part that is named as module:Class."""
    groups: list[type[Settings]] = []
    waiting = [BUILT_IN]
    while waiting:
        declared = waiting.pop()
        named = [_peek(entries, key, declared) for key, field in declared.items() if field.allowed is PART]
        for name in (name for names in named for name in (names if isinstance(names, tuple) else [names])):
            if ":" not in name:
                continue
            start_tensorflow()  # The user's module imports TensorFlow, which has to be set up before that.
            group = getattr(find_class(name), "Settings", None)
            if isinstance(group, type) and issubclass(group, Settings) and group not in (*GROUPS, *groups):
                groups.append(group)
                waiting.append(group.declared())  # Its settings may name parts in turn.
    return groups


_read_once = functools.cache(read_presets)


def _peek(entries: Sequence[Entry], key: str, declared: Mapping[str, Setting] = BUILT_IN) -> Any:
    """The value of one setting, before the whole config is known."""
    last = next((entry for entry in reversed(entries) if entry.key == key), None)
    return _parse(last, declared) if last else declared[key].default


def _suite(entries: Sequence[Entry]) -> str:
    """Without a suite's preset, the task's prefix decides, as it does in the authors' code."""
    if (suite := _peek(entries, "suite")) != "auto":
        return suite
    return {"atari": "atari", "dmc": "dmc_vision"}.get(_peek(entries, "task").split("_")[0], "gym")


def _build(stacked: Stacked, groups: Sequence[type[Settings]]) -> Config:
    declared = _declared(groups, stacked.defaults)
    values = defaults_of(declared, earlier=stacked.version < PRESET_VERSION)
    arguments: set[str] = set()
    for entry in stacked.entries:
        if is_argument(entry.key) and entry.key not in arguments:
            for replaced in _overlapping(entry, arguments, values):
                arguments.remove(replaced)
                del values[replaced]
            arguments.add(entry.key)
        values[entry.key] = _parse(entry, declared)
    values |= {"suite": stacked.suite, "preset_version": stacked.version, "has_images": stacked.has_images}
    config = Config(values)
    for group in groups:
        config = config.replace(group.of(config).adjusted(config, stacked.chosen))
    return config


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


def _parse(entry: Entry, declared: Mapping[str, Setting]) -> Any:
    key, value, origin = entry
    if (field := find_setting(key, declared)) is None:
        if key in declared:
            raise UserError(f"{origin}{key} must be a dict. Set one of its entries as {key}.NAME.")
        if re.fullmatch(RETIRED, key):
            raise UserError(
                f"{origin}{key} belongs to the authors' DreamerV2. See docs/from-dreamerv2.md for what replaces it."
            )
        raise UserError(f"{origin}Unknown setting {key}.{suggest(key, declared) or ' See --help for all of them.'}")
    try:
        return field.parse(value)
    except ValueError as expected:
        found = "" if is_argument(key) else f", not {reprlib.repr(evaluated(value))}"
        raise UserError(f"{origin}{key} must be {expected}{found}.") from None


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


def _with_implied(config: Config, given: Iterable[Entry]) -> Config:
    """Fill in the settings that others leave no choice about."""
    implied: dict[str, Any] = {"prefill": 0} if config.offline else {}
    if config.replay.pick == "queue":
        implied = {"dataset.batch": config.envs, "prefill": 0, "pretrain": 0}
    for key in implied.keys() & {entry.key for entry in given}:
        if config[key] != implied[key]:
            warnings.warn(f"{key} is {implied[key]} in this on-policy or offline run, not {config[key]}.", stacklevel=3)
    return config.replace(implied)
