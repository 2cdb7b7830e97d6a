"""Pack a run's settings and weights into a small folder: python scripts/pack_agent.py RUN FOLDER --command '...'"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dreamer.api.packing import pack
from dreamer.common.errors import exit_status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run folder")
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--command", required=True, help="the command that trained the run, to be kept beside it")
    parser.add_argument("--best", action="store_true", help="use the best checkpoint by evaluation, not the newest")
    flags = parser.parse_args()
    arguments = pack(flags.run, flags.folder, flags.command, flags.best)
    size = sum(path.stat().st_size for path in flags.folder.expanduser().rglob("*") if path.is_file())
    print(f"Wrote {size / 1e6:.1f} MB to {flags.folder}.")
    for kept, verb in ((True, "Kept, for all to read"), (False, "Withheld, so its users are asked for it")):
        if keys := [key for key in arguments if arguments[key] == kept]:
            print(f"{verb}: {', '.join(keys)}.")


if __name__ == "__main__":
    sys.exit(exit_status(main))
