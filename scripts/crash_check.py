"""Kill one run again and again, and check that nothing is lost. FLAGS are those of dreamer/train.py.

python scripts/crash_check.py logdir/crashes --kills 50 --configs gym --task CartPole-v1 --steps 2e4 --eval_eps 20
"""

import argparse
import hashlib
import json
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dreamer import train
from dreamer.errors import UserError, exit_status
from dreamer.files import DAMAGED, read_arrays
from dreamer.replay.archive import list_files
from dreamer.storage import checkpoints

START_UP_SHARE, START_UP_SECONDS = 0.2, 12


def check(condition: object, problem: str) -> None:
    if not condition:
        raise UserError(f"The check failed: {problem}.")


def inspect(run: Path, known: dict[str, bytes]) -> int:
    """Check all files against `known`, the hashes of earlier episode files. Returns the steps that are stored."""
    for path in [*run.glob("episodes/*.npz"), *run.glob("checkpoints/*.npz")]:
        try:
            if path.name not in known:
                read_arrays(path)
        except DAMAGED:
            check(False, f"{path} is unreadable")
    hashes = {path.name: hashlib.sha256(path.read_bytes()).digest() for path in run.glob("episodes/*.npz")}
    check(known.items() <= hashes.items(), "an episode file was lost or rewritten")
    check(len(set(hashes.values())) == len(hashes), "an episode file was stored twice")
    known.update(hashes)
    files, rows = list_files(run / "episodes"), Counter[str]()
    for file in files:
        check(file.start == rows[file.stream], f"{file.name()} does not follow the file before it")
        rows[file.stream] += file.rows
    return sum(file.steps for file in files)


def saved_steps(run: Path) -> int:
    return max((int(path.stem) for path in checkpoints.numbered(run)), default=0)


def kill_at_random(process: subprocess.Popen, run: Path, spacing: int, chance: random.Random) -> None:
    """While it starts up, or up to a second after it has saved a random number of new steps."""
    if chance.random() < START_UP_SHARE:
        time.sleep(chance.uniform(0, START_UP_SECONDS))
    else:
        goal = saved_steps(run) + chance.randint(1, spacing)
        while saved_steps(run) < goal and process.poll() is None:
            time.sleep(0.05)
        time.sleep(chance.random())
    check(process.poll() is None, f"the run ended by itself with status {process.returncode}; raise --steps")
    process.kill()
    process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, help="a new run folder")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--spacing", type=int, default=500, help="at most about this many agent steps between kills")
    options, flags = parser.parse_known_args()
    run, known, chance = options.run, dict[str, bytes](), random.Random(0)
    command = [sys.executable, train.__file__, "--save_every", "0.5", *flags, "--logdir", run]
    for kill in range(1, options.kills + 1):
        kill_at_random(subprocess.Popen(command, stdout=subprocess.DEVNULL), run, options.spacing, chance)
        print(f"Kill {kill}: {inspect(run, known):,} steps in {len(known):,} files are intact.", flush=True)

    check(subprocess.run(command).returncode == 0, "the last launch failed")
    stored, lines = inspect(run, known), [json.loads(line) for line in (run / "metrics.jsonl").open()]
    last = {key: value for line in lines for key, value in line.items()}
    check(sorted(line["step"] for line in lines) == [line["step"] for line in lines], "`step` ran backwards")
    check(last["replay_steps"] == stored, f"the replay holds {last['replay_steps']:,} of {stored:,} stored steps")
    summary = {key: last.get(key) for key in ("agent_steps", "updates", "eval_mean_return")}
    print(json.dumps({"kills": options.kills, "stored_steps": stored, **summary}))


if __name__ == "__main__":
    sys.exit(exit_status(main))
