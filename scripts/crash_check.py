"""Kill runs with SIGKILL, and check what that costs. Other flags are those of dreamer/train.py.

Kill one run again and again, and check that no file is damaged and no stored row is lost:

python scripts/crash_check.py logdir/crashes --configs gym real_qrdqn --task CartPole-v1 --steps 3e4 --eval_every 1000

With --runs, kill each of so many seeds once, at a random step, and print what it has lost:

python scripts/crash_check.py logdir/kills --runs 10 --configs gym --task CartPole-v1 --steps 15000

Launches are forked from a process that has imported TensorFlow, so that the time goes into training.
"""

import argparse
import functools
import hashlib
import json
import math
import multiprocessing
import os
import platform
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dreamer.cli import train
from dreamer.common.errors import UserError, exit_status
from dreamer.common.files import DAMAGED, PARTIAL, read_arrays
from dreamer.replay.episode_files import list_files
from dreamer.storage import checkpoints
from dreamer.storage.logger import METRICS
from dreamer.storage.stored_config import read_config

START_UP_SHARE, START_UP_SECONDS = 0.1, 4
PRELOADED = ["tensorflow", "tensorflow_probability.python.distributions", "dreamer.api.training"]

Start = Callable[..., BaseProcess]  # It launches the run in a folder, with further flags.


def check(condition: object, problem: str) -> None:
    if not condition:
        raise UserError(f"The check failed: {problem}.")


def inspect(run: Path, known: dict[str, list[bytes]]) -> int:
    """Check all files against `known`, the hashes of each stream's earlier rows. Returns the steps that are stored."""
    files, streams = list_files(run / "episodes"), dict[str, list[bytes]]()
    try:
        for path in run.glob("checkpoints/*.npz"):
            read_arrays(path)
        for file in files:
            rows, arrays = streams.setdefault(file.stream, []), read_arrays(path := run / "episodes" / file.name())
            check(file.start == len(rows), f"{file.name()} does not follow the file before it")
            rows += [
                hashlib.sha256(b"".join(value.tobytes() for value in row)).digest()
                for row in zip(*arrays.values(), strict=True)
            ]
    except DAMAGED:
        check(False, f"{path} is unreadable")
    check(all(streams.get(name, [])[: len(rows)] == rows for name, rows in known.items()), "a row was lost or changed")
    known.update(streams)
    return sum(file.steps for file in files)


def inspect_best(run: Path, before: checkpoints.Score | None) -> checkpoints.Score | None:
    """The score of best.npz, which may only have changed for a better one."""
    now = checkpoints.best_score(run)
    check(before is None or (now and (now == before or now.beats(before))), "the best checkpoint was lost or got worse")
    return now


def read_lines(path: Path) -> list[dict]:
    """The whole lines of a file that may still be growing."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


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


def kill_often(start: Start, options: argparse.Namespace) -> None:
    run, known, chance, best, moments = options.run, dict[str, list[bytes]](), random.Random(0), None, Counter[str]()
    for kill in range(1, options.kills + 1):
        process = start(run, "--save_every", "0.5", "--workers", "inline" if kill % 2 else "process")
        moments[kill_at_random(process, run, options.spacing, options.in_write, chance)] += 1
        stored, best = inspect(run, known), inspect_best(run, best)
        print(f"Kill {kill}: {stored:,} stored steps are intact, best {best and best.mean}.", flush=True)

    last = finish(start(run, "--save_every", "0.5", "--workers", "inline"), run)
    stored, best = inspect(run, known), inspect_best(run, best)
    summary = {key: last.get(key) for key in ("agent_steps", "updates", "eval_mean_return")}
    print(json.dumps({"kills": moments, "stored_steps": stored, **summary, "best_return": best and best.mean}))


def kill_each_once(start: Start, options: argparse.Namespace) -> None:
    results = []
    for seed in range(options.runs):
        run, result = options.run / f"seed{seed}", dict[str, Any](seed=seed)
        flags = "--seed", str(seed), "--log_every", "50"  # Frequent lines show at which step the kill came.
        if not options.unkilled:
            result |= kill_at_share(start(run, *flags), run, random.Random(seed).uniform(0.02, 0.95))
        before = read_lines(run / METRICS)
        last = finish(start(run, *flags), run)
        # Each launch counts its own time of saving.
        saving = last["save_seconds"] + max((line.get("save_seconds", 0) for line in before), default=0)
        result |= {"saving_share": round(saving / last["seconds"], 4), "updates": last["updates"]}
        results.append(result | {"final_return": last.get("eval_mean_return", math.nan)})
        print(json.dumps(results[-1]), flush=True)
    worst = {
        f"most_{key}": max(each.get(key, 0) for each in results)
        for key in ("lost_steps", "lost_seconds", "saving_share")
    }
    print(json.dumps({**worst, "median_return": statistics.median(each["final_return"] for each in results)}))


def kill_at_share(process: BaseProcess, run: Path, share: float) -> dict[str, float]:
    """Kill it once its metrics show this share of its steps. Returns what its newest weights lack."""
    budget = functools.cache(lambda: read_config(run).steps)
    while not (lines := read_lines(run / METRICS)) or lines[-1]["agent_steps"] < share * budget():
        check(process.is_alive(), f"the run ended by itself with status {process.exitcode}; raise --steps")
        time.sleep(0.2)
    process.kill()
    killed = time.time()
    process.join()
    last, saved = read_lines(run / METRICS)[-1], checkpoints.newest_meta(run)
    seconds = last["seconds"] + killed - (run / METRICS).stat().st_mtime
    lost_steps = max(0, last["agent_steps"] - saved.get("agent_steps", 0))
    return {
        "killed_at": last["agent_steps"],
        "lost_steps": lost_steps,
        "lost_seconds": round(seconds - saved.get("seconds", 0), 1),
    }


def finish(process: BaseProcess, run: Path) -> dict[str, Any]:
    """Wait for the last launch, and check its curves. Returns the last value of each metric."""
    process.join()
    check(process.exitcode == 0, "the last launch failed")
    lines, stored = read_lines(run / METRICS), sum(file.steps for file in list_files(run / "episodes"))
    last = {key: value for line in lines for key, value in line.items()}
    check(sorted(line["step"] for line in lines) == [line["step"] for line in lines], "`step` ran backwards")
    check(last["replay_steps"] == stored, f"the replay holds {last['replay_steps']:,} of {stored:,} stored steps")
    return last


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("run", type=Path, help="a new folder")
    parser.add_argument("--kills", type=int, default=100, help="of one run, with inline and process workers in turn")
    parser.add_argument("--spacing", type=int, default=100, help="a launch saves up to this many steps before its kill")
    parser.add_argument("--in_write", action="store_true", help="delay each kill until a checkpoint is being written")
    parser.add_argument("--runs", type=int, help="kill each of so many seeds once")
    parser.add_argument("--unkilled", action="store_true", help="with --runs: kill none, for comparison")
    options, flags = parser.parse_known_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if platform.machine() == "x86_64":  # As dreamer does before it imports TensorFlow itself.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(PRELOADED)

    def start(run: Path, *defaults: str) -> BaseProcess:
        process = forks.Process(target=launch, args=([*defaults, *flags, "--logdir", str(run)],))
        process.start()
        return process

    (kill_each_once if options.runs else kill_often)(start, options)


if __name__ == "__main__":
    sys.exit(exit_status(main))
