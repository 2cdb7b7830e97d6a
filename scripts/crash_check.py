"""Kill one run again and again, and check that nothing is lost. Other flags are those of dreamer/train.py.

python scripts/crash_check.py logdir/crashes --configs gym real_qrdqn --task CartPole-v1 --steps 3e4 --eval_every 1000

Launches alternate between inline and process workers, unless --workers is given. They are forked from a process that
has imported TensorFlow, so that the time goes into training and not into imports.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import random
import sys
import time
from collections import Counter
from collections.abc import Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dreamer.cli import train
from dreamer.common.errors import UserError, exit_status
from dreamer.common.files import DAMAGED, PARTIAL, read_arrays
from dreamer.replay.archive import list_files
from dreamer.storage import checkpoints

START_UP_SHARE, START_UP_SECONDS = 0.1, 4
PRELOADED = ["tensorflow", "tensorflow_probability.python.distributions", "dreamer.api.training"]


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


def inspect_best(run: Path, before: tuple[float, bytes] | None) -> tuple[float, bytes] | None:
    """The return and the hash of best.npz. It may only have changed for a higher return."""
    path = run / "checkpoints" / checkpoints.BEST
    if not path.exists():
        check(before is None, "the best checkpoint was lost")
        return None
    now = checkpoints.read(path).meta["best_return"], hashlib.sha256(path.read_bytes()).digest()
    check(before is None or now == before or now[0] > before[0], "the best checkpoint got worse")
    return now


def saved_steps(run: Path) -> int:
    return max((int(path.stem) for path in checkpoints.numbered(run)), default=0)


def launch(flags: Sequence[str]) -> None:
    with open(os.devnull, "w") as sys.stdout:
        os._exit(train.main(flags))


def kill_at_random(process: BaseProcess, run: Path, spacing: int, in_write: bool, chance: random.Random) -> str:
    """Kill it while it starts up, or up to a second after it has saved some new steps. Returns when that was."""
    starting = chance.random() < START_UP_SHARE
    goal = 0 if starting else saved_steps(run) + chance.randint(1, spacing)
    while saved_steps(run) < goal and process.is_alive():
        time.sleep(0.05)
    time.sleep(chance.uniform(0, START_UP_SECONDS if starting else 1))
    while in_write and not starting and not any(run.glob(f"checkpoints/{PARTIAL}")) and process.is_alive():
        time.sleep(0.002)
    check(process.is_alive(), f"the run ended by itself with status {process.exitcode}; raise --steps")
    process.kill()
    process.join()
    return "starting" if starting else "writing" if any(run.rglob(PARTIAL)) else "running"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, help="a new run folder")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--spacing", type=int, default=100, help="a launch saves up to this many steps before its kill")
    parser.add_argument("--in_write", action="store_true", help="delay each kill until a checkpoint is being written")
    parser.add_argument("--workers", help="for every launch")
    options, flags = parser.parse_known_args()
    run, known, chance, best, moments = options.run, dict[str, bytes](), random.Random(0), None, Counter[str]()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(PRELOADED)

    def start(workers: str) -> BaseProcess:
        command = ["--save_every", "0.5", "--workers", options.workers or workers, *flags, "--logdir", str(run)]
        process = forks.Process(target=launch, args=(command,))
        process.start()
        return process

    for kill in range(1, options.kills + 1):
        process = start("inline" if kill % 2 else "process")
        moments[kill_at_random(process, run, options.spacing, options.in_write, chance)] += 1
        stored, best = inspect(run, known), inspect_best(run, best)
        print(f"Kill {kill}: {stored:,} steps in {len(known):,} files are intact, best {best and best[0]}.", flush=True)

    (process := start("inline")).join()
    check(process.exitcode == 0, "the last launch failed")
    stored, best = inspect(run, known), inspect_best(run, best)
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    last = {key: value for line in lines for key, value in line.items()}
    check(sorted(line["step"] for line in lines) == [line["step"] for line in lines], "`step` ran backwards")
    check(last["replay_steps"] == stored, f"the replay holds {last['replay_steps']:,} of {stored:,} stored steps")
    summary = {key: last.get(key) for key in ("agent_steps", "updates", "eval_mean_return")}
    print(json.dumps({"kills": moments, "stored_steps": stored, **summary, "best_return": best and best[0]}))


if __name__ == "__main__":
    sys.exit(exit_status(main))
