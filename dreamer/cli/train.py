"""The command dreamer-train."""

import itertools
import sys
from collections.abc import Sequence

from dreamer.common.errors import exit_status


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
        train_agent("", configs, overrides, config_file=config_file)
