"""What --help prints: one screen for a newcomer, or the settings that a group's name or a word selects."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dreamer.cli.data import COLUMNS, TIMEZONE
from dreamer.common.errors import UserError, suggest
from dreamer.config import Config, Settings
from dreamer.config.flags import parse_flags
from dreamer.config.groups import BUILT_IN, GROUPS
from dreamer.config.loading import own_groups, unchecked_config
from dreamer.config.presets import KINDS, kind_of
from dreamer.config.schema import Setting
from dreamer.config.stacking import built_in, stack
from dreamer.run.request import read_request

USAGE = """\
usage: dreamer-train --configs PRESET [PRESET ...] --task TASK [--config_file FILE] [--SETTING VALUE ...]

Trains an agent. The same command again resumes its run, and so does --logdir RUN alone.

  dreamer-train --configs atari --task Breakout
  dreamer-train --configs gym mpo --task Pendulum-v1 --steps 3e4 --seed 1
  dreamer-train --configs gym --data logs.csv --observations soc price --actions power    (see --help data)

Presets, in any order. --config_file adds your own, which apply after these, and flags come last.
{presets}

The usual settings, with the values that the named presets give them:
{settings}

--help GROUP shows a group's settings, --help WORD searches them, and --help all lists every one. The groups:
{groups}"""
DATA = """\
Training on data alone. See docs/data.md.
  --data DATA                      a CSV or Parquet file, a Minari id or a run folder, in the place of --task
  --reward MODULE:FUNCTION         gives each step its reward, from its observation and its action

For a table:
  --action_bounds LOW HIGH         makes all actions continuous within these, and not within their logged values
"""
USUAL = (
    *("task", "seed", "steps", "max_minutes", "logdir", "label", "eval_every", "eval_eps", "envs", "workers"),
    *("env_kwargs", "time_limit", "action_repeat", "discount", "train_every", "init_from", "episodes_from"),
    *("device", "precision", "wandb", "mlflow"),
)


def help_text(argv: Sequence[str] = (), topic: str = "") -> str:
    """`argv` are the other flags, which may name presets and parts of the user's own."""
    configs, config_file, overrides = parse_flags(argv)
    overrides = {key: value for key, value in overrides.items() if key not in (*COLUMNS, "timezone", "data", "reward")}
    request = read_request(configs, overrides, config_file)
    config, own = unchecked_config(request), own_groups(stack(request).entries)
    if topic.lower() == "data":
        flags = {f"{name} COLUMN": text for name, text in COLUMNS.items()} | {"timezone ZONE": TIMEZONE}
        return DATA + "\n".join(f"  --{flag:<30} {text}" for flag, text in flags.items())
    if topic:
        return _selection(topic.lower(), own, config)
    kinds = {kind: [name for name in built_in() if kind_of(name, built_in()) == kind] for kind in KINDS}
    kinds["yours"] = [name for name in request.own_presets if name not in built_in()]
    lines = [_line(key, BUILT_IN[key], config) for key in USUAL]
    lines += [line for group in own for line in _describe(group, _settings_of(group), config)]
    return USAGE.format(
        presets="\n".join(_wrapped(f"  {kind:<10}", names) for kind, names in kinds.items() if names),
        settings="\n".join(lines),
        groups=_wrapped("  ", list(GROUPS)),
    )


def _selection(topic: str, own: Sequence[type[Settings]], config: Config) -> str:
    lines: list[str] = []
    for group in [GROUPS[topic]] if topic in GROUPS else [*GROUPS.values(), *own]:
        settings = _settings_of(group)
        if topic not in (*GROUPS, "all"):
            settings = {key: field for key, field in settings.items() if topic in f"{key} {field.help}".lower()}
        lines += _describe(group, settings, config)
    if not lines:
        raise UserError(f"No setting mentions {topic}.{suggest(topic, [*GROUPS, *BUILT_IN])}")
    return "\n".join(lines).lstrip()


def _settings_of(group: type[Settings]) -> dict[str, Setting]:
    """A user's group that extends a built-in one shows only what it adds."""
    inherited = () if group in GROUPS.values() else BUILT_IN
    return {key: field for key, field in group.declared().items() if not field.hidden and key not in inherited}


def _describe(group: type[Settings], settings: Mapping[str, Setting], config: Config) -> Iterator[str]:
    if settings:
        yield f"\n{(group.__doc__ or f'{group.__module__}:{group.__qualname__}').strip()}"
        yield from (_line(key, field, config) for key, field in settings.items())


def _line(key: str, field: Setting, config: Config) -> str:
    choices = f" ({field.allowed.text})" if field.allowed.text.startswith("one of") else ""
    flag = (
        f"--{key} {shown_value(config[key])}" if field.entries is None else f"--{key}.KEY {dict(config.section(key))}"
    )
    return f"  {flag:<32} {(field.help + choices).strip()}".rstrip()


def shown_value(value: Any) -> str:
    if isinstance(value, tuple):
        return " ".join(map(str, value)) or "[]"
    return "''" if value == "" else str(value)


def _wrapped(start: str, words: Sequence[str]) -> str:
    return textwrap.fill(", ".join(words), 110, initial_indent=start, subsequent_indent=" " * len(start))
