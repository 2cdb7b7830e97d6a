"""Score a run and record it playing: python dreamer/evaluate.py RUN --episodes 10 --video play.gif"""

import sys
from pathlib import Path

if not __package__:  # Run as a file: its own folder must not shadow other modules.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from dreamer.cli.evaluate import main

if __name__ == "__main__":
    sys.exit(main())
