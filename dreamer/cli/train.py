"""The command dreamer-train."""

import argparse
import itertools
import sys
from collections.abc import Sequence
from typing import Any

from dreamer.common.errors import UserError, exit_status


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: train(sys.argv[1:] if argv is None else argv, whole_process=argv is None))


def train(arguments: Sequence[str], whole_process: bool = True) -> None:
    # These imports take a while, so they happen where Ctrl-C is handled.
    from dreamer import train_agent
    from dreamer.cli.help import help_text
    from dreamer.config.flags import parse_flags
    from dreamer.run import cpu

    if not arguments or not {"-h", "--help"}.isdisjoint(arguments):
        at = next((index for index, argument in enumerate(arguments) if argument in ("-h", "--help")), 0)
        topic = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments[at + 1 :]))
        print(help_text([*arguments[:at], *arguments[at + 1 + len(topic) :]], " ".join(topic)))
        return
    configs, config_file, overrides = parse_flags(arguments)
    with cpu.counting(whole_process):
        reward = _reward(overrides.pop("reward")) if "reward" in overrides else None
        train_agent(_data(overrides), configs, overrides, config_file=config_file, reward=reward)


def _data(flags: dict[str, Any]) -> Any:
    """The dataset that the flags name, if any. Those that are about it are taken out, since they are no settings."""
    import numpy as np
    from gymnasium import spaces

    from dreamer.cli.data import COLUMNS, open_data
    from dreamer.config.loading import load_config

    columns = {name: flags.pop(name) for name in (*COLUMNS, "timezone") if name in flags}
    if "data" not in flags:
        if columns:
            raise UserError(f"--{min(columns)} is about the columns of a table. Name that with --data FILE.")
        return ""
    if not isinstance(data := flags.pop("data"), str):
        raise UserError("--data takes one file, run folder or Minari id.")
    options: dict[str, Any] = {}
    if "action_bounds" in flags and "actions" in columns:
        low, high = load_config((), {"action_bounds": flags.pop("action_bounds")}).action_bounds
        options["action_space"] = spaces.Box(low, high, (np.size(columns["actions"]),))
    return open_data(data, argparse.Namespace(**columns), **options)


def _reward(name: Any) -> Any:
    from dreamer.config.plugins import find_class

    if not (isinstance(name, str) and ":" in name and callable(function := find_class(name))):
        raise UserError("--reward takes module:function. A table's column of rewards is named with --rewards.")
    return function
