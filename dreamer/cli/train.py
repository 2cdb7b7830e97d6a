"""The command dreamer-train."""

import sys
from collections.abc import Sequence

from dreamer.common.errors import exit_status


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: train(sys.argv[1:] if argv is None else argv))


def train(arguments: Sequence[str]) -> None:
    # These imports take a while, so they happen where Ctrl-C is handled.
    from dreamer import train_agent
    from dreamer.cli.help import help_text
    from dreamer.config.flags import parse_flags

    flags = [argument for argument in arguments if argument not in ("-h", "--help")]
    if not flags or len(flags) < len(arguments):
        print(help_text(flags))
        return
    configs, config_file, overrides = parse_flags(arguments)
    train_agent("", configs, overrides, config_file=config_file)
