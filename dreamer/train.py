"""Train an agent: python dreamer/train.py --configs atari --task Breakout"""

import sys
from pathlib import Path

if not __package__:  # Run as a file: its own folder must not shadow other modules.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from dreamer.cli.train import main

if __name__ == "__main__":
    sys.exit(main())
