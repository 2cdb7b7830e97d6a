"""dreamer-report, from a checkout. See docs/studies.md."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dreamer.cli.report import main

if __name__ == "__main__":
    sys.exit(main())
