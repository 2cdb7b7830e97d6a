"""Train an agent: python dreamer/train.py --configs atari --task Breakout"""

import sys
from collections.abc import Sequence
from pathlib import Path

if not __package__:  # Run as a file: its own folder must not shadow other modules.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from dreamer.errors import exit_status


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: train(sys.argv[1:] if argv is None else argv))


def train(arguments: Sequence[str]) -> None:
    # These imports take a while, so they happen where Ctrl-C is handled.
    from dreamer import train_agent
    from dreamer.config.flags import parse_flags
    from dreamer.settings.help import help_text

    flags = [argument for argument in arguments if argument not in ("-h", "--help")]
    if not flags or len(flags) < len(arguments):
        print(help_text(flags))
        return
    configs, config_file, overrides = parse_flags(arguments)
    train_agent("", configs, overrides, config_file=config_file)


if __name__ == "__main__":
    sys.exit(main())
