"""From presets and overrides to one validated config: defaults first, then presets, then overrides."""

import functools
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dreamer.backend.device import start_tensorflow
from dreamer.config import Config, Settings, setting
from dreamer.config.presets import Presets, for_suite, read_presets, stack
from dreamer.config.ranges import PART
from dreamer.config.schema import Setting, defaults_of, find_setting
from dreamer.config.values import flatten
from dreamer.config.yaml_files import Entry, plain
from dreamer.envs.settings import SUITES
from dreamer.errors import UserError, suggest
from dreamer.plugins import find_class
from dreamer.settings.groups import BUILT_IN, GROUPS
from dreamer.settings.run import PRESET_VERSION

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the file inside the package, a checkout beside it.
CONFIGS = next(path for path in (PACKAGE / "configs.yaml", PACKAGE.parent / "configs.yaml") if path.exists())

# Settings of the authors' DreamerV2 that have another form here, or none.
RETIRED = (
    r"envs_parallel|expl_(behavior|noise|intr_scale|extr_scale|model_loss|reward_norm.*|opt.*|head.*)|eval_noise"
    r"|eval_state_mean|disag_\w+|replay\.(minlen|maxlen|ongoing)|slow_(target|baseline)|reward_norm\.\w+"
    r"|kl\.(forward|free_avg)|rssm\.(std_act|min_std)|\w+_opt\.wd_pattern"
    r"|discount_head\.dist|(en|de)coder\.cnn_kernels|.*[*+\\|$^].*"
)


def load_config(
    configs: Sequence[str] = (), overrides: Mapping[str, Any] | None = None, config_file: str | Path | None = None
) -> Config:
    """Stack the presets named in `configs`, then `overrides`, whose keys may be dotted or nested."""
    given = [Entry(key, plain(value), "") for key, value in flatten(overrides or {}).items()]
    version = _peek(given, "preset_version")
    presets = all_presets(config_file, version)
    entries = [*presets["defaults"], *stack(configs, presets), *given]
    suite = _suite(list(for_suite(entries, None, SUITES)))
    entries = list(for_suite(entries, suite, SUITES))
    imitation = _peek(entries, "imitation")
    if imitation != "none" and _peek(entries, "agent") == "dreamer" and "imitation_learner" not in configs:
        # Imitation needs a model-free learner, and no preset has named one.
        at = configs.index(imitation) if imitation in configs else len(configs)
        return load_config([*configs[:at], "imitation_learner", *configs[at:]], overrides, config_file)

    groups = [*GROUPS, *own_groups(entries)]
    declared = _declared(groups, for_suite(presets["defaults"], None, SUITES))
    values = defaults_of(declared, earlier=version < PRESET_VERSION)
    values |= {entry.key: _parse(entry, declared) for entry in entries}
    config = _with_implied(Config(values | {"suite": suite, "preset_version": version}), given)
    for group in groups:
        group.of(config).check(config)
    return config


def restore_config(stored: Mapping[str, Any]) -> Config:
    """A stored run's config. Settings that were added since then take the values that give the earlier behaviour."""
    return Config(defaults_of(BUILT_IN, earlier=True) | dict(stored))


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
    groups = []
    for key, field in BUILT_IN.items():
        if field.allowed is PART and ":" in (name := _peek(entries, key)):
            start_tensorflow()  # The user's module imports TensorFlow, which has to be set up before that.
            group = getattr(find_class(name), "Settings", None)
            if isinstance(group, type) and issubclass(group, Settings):
                groups.append(group)
    return groups


_read_once = functools.cache(read_presets)


def _peek(entries: Sequence[Entry], key: str) -> Any:
    """The value of one built-in setting, before the whole config is known."""
    last = next((entry for entry in reversed(entries) if entry.key == key), None)
    return _parse(last, BUILT_IN) if last else BUILT_IN[key].default


def _suite(entries: Sequence[Entry]) -> str:
    """Without a suite's preset, the task's prefix decides, as it does in the authors' code."""
    if (suite := _peek(entries, "suite")) != "auto":
        return suite
    return {"atari": "atari", "dmc": "dmc_vision"}.get(_peek(entries, "task").split("_")[0], "gym")


def _declared(groups: Iterable[type[Settings]], defaults: Iterable[Entry]) -> dict[str, Setting]:
    """The settings of `groups`, and those that a user's file declares by giving them a value under `defaults`."""
    declared = dict(BUILT_IN)
    new = [(key, field, "") for group in groups if group not in GROUPS for key, field in group.declared().items()]
    for key, field, origin in [*new, *((key, setting(value), origin) for key, value, origin in defaults)]:
        if find_setting(key, declared):
            continue
        if any(key.startswith(f"{other}.") or other.startswith(f"{key}.") for other in declared):
            raise UserError(f"{origin}{key} would be both a setting and a section of settings.")
        declared[key] = field
    return declared


def _parse(entry: Entry, declared: Mapping[str, Setting]) -> Any:
    key, value, origin = entry
    if (field := find_setting(key, declared)) is None:
        if re.fullmatch(RETIRED, key):
            raise UserError(
                f"{origin}{key} belongs to the authors' DreamerV2. See docs/from-dreamerv2.md for what replaces it."
            )
        raise UserError(f"{origin}Unknown setting {key}.{suggest(key, declared) or ' See --help for all of them.'}")
    try:
        return value if field.entries is object else field.parse(value)
    except ValueError as expected:
        raise UserError(f"{origin}{key} must be {expected}, not {value!r}.") from None


def _with_implied(config: Config, given: Iterable[Entry]) -> Config:
    """Fill in the settings that others leave no choice about."""
    implied: dict[str, Any] = {"prefill": 0} if config.offline else {}
    if config.replay.pick == "queue":
        implied = {"dataset.batch": config.envs, "prefill": 0, "pretrain": 0}
    for key in implied.keys() & {entry.key for entry in given}:
        if config[key] != implied[key]:
            warnings.warn(f"{key} is {implied[key]} in this on-policy or offline run, not {config[key]}.", stacklevel=3)
    return config.replace(implied)
