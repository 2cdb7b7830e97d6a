"""What --help prints."""

from collections.abc import Iterator, Sequence
from typing import Any

from dreamer.config import Settings
from dreamer.config.flags import parse_flags
from dreamer.config.groups import BUILT_IN, GROUPS
from dreamer.config.loading import all_presets, own_groups, stack_entries
from dreamer.config.yaml_files import Entry

USAGE = """\
usage: dreamer-train --configs PRESET [PRESET ...] --task TASK [--config_file FILE] [--SETTING VALUE ...]

Trains an agent. The same command again resumes its run.

  dreamer-train --configs atari --task Breakout
  dreamer-train --configs gym mpo --task Pendulum-v1 --steps 3e4 --seed 1

Presets stack from left to right, then flags apply. --config_file adds your own presets.
Presets: {presets}

Settings and their defaults, by group. Name your own part beside --help to see its settings too.
{settings}"""


def help_text(argv: Sequence[str] = ()) -> str:
    """`argv` are the other flags, which may name presets and parts of the user's own."""
    configs, config_file, overrides = parse_flags(argv)
    entries = stack_entries(configs, [Entry(*item, "") for item in overrides.items()], config_file).entries
    lines = [line for group in [*GROUPS, *own_groups(entries)] for line in _describe(group)]
    return USAGE.format(presets=", ".join(all_presets(config_file)), settings="\n".join(lines))


def _describe(group: type[Settings]) -> Iterator[str]:
    own = group not in GROUPS
    yield f"\n{(group.__doc__ or f'{group.__module__}:{group.__qualname__}').strip()}"
    for key, field in group.declared().items():
        if not (own and key in BUILT_IN):
            choices = f" ({field.allowed.text})" if field.allowed.text.startswith("one of") else ""
            flag = f"--{key}.KEY" if field.entries is not None else f"--{key}"
            yield f"  {f'{flag} {_shown(field.default)}':<40} {(field.help + choices).strip()}".rstrip()


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return " ".join(map(str, value)) or "[]"
    return "''" if value == "" else str(value)
