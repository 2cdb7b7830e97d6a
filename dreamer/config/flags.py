"""The flags of the training command."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from dreamer.config.presets import CONFIGS, read_presets
from dreamer.config.values import flatten
from dreamer.config.yaml_files import parse_value
from dreamer.errors import UserError

USAGE = """\
usage: dreamer-train --configs PRESET [PRESET ...] --task TASK [--config_file FILE] [--SETTING VALUE ...]

Trains an agent. The same command again resumes its run.

  dreamer-train --configs atari --task Breakout
  dreamer-train --configs gym mpo --task Pendulum-v1 --steps 3e4 --seed 1

Presets stack from left to right, then flags apply. --config_file adds your own presets.
Presets: {presets}

Settings and their defaults. A nested one is a dotted flag, such as --rssm.deter 256.
{settings}"""


def help_text() -> str:
    defaults = re.split(r"^\w+:.*\n", CONFIGS.read_text(encoding="utf-8"), flags=re.MULTILINE)[1]
    settings = [line for line in defaults.splitlines() if not line.startswith("#")]
    return USAGE.format(presets=", ".join(read_presets(None)), settings="\n".join(settings).rstrip())


def parse_flags(argv: Sequence[str]) -> tuple[list[str], str | None, dict[str, Any]]:
    """Split arguments into preset names, the config file and overrides, whose values are still text."""
    words: dict[str, list[str]] = {}
    key = None
    for argument in argv:
        if argument.startswith("--"):
            key, equals, value = argument[2:].partition("=")
            earlier = words.get(key, []) if key == "configs" else []
            words[key] = earlier + ([value] if equals else [])
        elif key is None:
            raise UserError(f"Expected a flag such as --configs or --task before {argument}.")
        else:
            words[key].append(argument)
    for key, values in words.items():
        if not values and key != "allow_changes":
            raise UserError(f"--{key} needs a value.")

    configs = " ".join(words.pop("configs", [])).replace(",", " ").split()
    config_file = words.pop("config_file", [])
    if len(config_file) > 1:
        raise UserError("--config_file takes one file.")
    overrides: dict[str, Any] = {}
    for key, values in words.items():
        if key.split(".")[0] == "env_kwargs":
            parsed = parse_value(" ".join(values))
            overrides.update(flatten({key: parsed}) if isinstance(parsed, Mapping) else {key: parsed})
        else:
            overrides[key] = values if len(values) > 1 else (values or ["True"])[0]
    return configs, next(iter(config_file), None), overrides
