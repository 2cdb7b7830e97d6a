"""Train on two Ray nodes on 127.0.0.1, kill the second, and bring it back. Other flags are dreamer/train.py's.

python scripts/cluster_check.py logdir/cluster --configs gym --task CartPole-v1 --steps 15000 --eval_eps 20
"""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import psutil

from dreamer import train
from dreamer.errors import UserError, exit_status
from dreamer.rollout.ray_cluster import private_variables


def kill(process: subprocess.Popen) -> None:
    """As if its machine had lost power."""
    if process.poll() is None:
        for member in [*psutil.Process(process.pid).children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def read_lines(run: Path) -> list[dict]:
    path = run / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def wait_for_training(learner: subprocess.Popen, run: Path, workers: int) -> None:
    """Until updates have been made between two new lines of metrics that both count `workers` workers."""
    skipped = len(read_lines(run))
    while True:
        ended = learner.poll() is not None
        lines = [line for line in read_lines(run)[skipped:] if line.get("ray_workers") == workers]
        if len({line["updates"] for line in lines} - {0}) > 1:
            return print(f"Training with {workers} worker(s) at {lines[-1]['agent_steps']:,} agent steps.", flush=True)
        if ended:
            raise UserError(f"The run ended before it trained with {workers} worker(s). Raise --steps.")
        time.sleep(0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, help="a new run folder")
    options, flags = parser.parse_known_args()
    with contextlib.ExitStack() as stack:
        environment = os.environ | stack.enter_context(private_variables())

        def start(*command: object) -> subprocess.Popen:
            process = subprocess.Popen([sys.executable, *map(str, command)], env=environment, stdout=subprocess.DEVNULL)
            stack.callback(kill, process)
            return process

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        node = ("-m", "ray.scripts.scripts", "start", "--block", "--num-cpus=1", "--object-store-memory=200000000")
        start(*node, "--head", f"--port={port}", "--include-dashboard=false")
        second = start(*node, f"--address=127.0.0.1:{port}")
        ray = ("--workers", "ray", "--ray.address", f"127.0.0.1:{port}", "--envs", 4, "--ray.envs_per_worker", 2)
        learner = start(train.__file__, *flags, *ray, "--log_every", 200, "--logdir", options.run)

        wait_for_training(learner, options.run, 2)
        kill(second)
        wait_for_training(learner, options.run, 1)
        start(*node, f"--address=127.0.0.1:{port}")
        wait_for_training(learner, options.run, 2)
        if learner.wait():
            raise UserError(f"The run ended with status {learner.returncode}.")

    lines = read_lines(options.run)
    last = {key: value for line in lines for key, value in line.items()}
    summary = {key: last.get(key) for key in ("agent_steps", "replay_steps", "updates", "eval_mean_return")}
    print(json.dumps({**summary, "largest_lag": max(line.get("ray_lag", 0) for line in lines)}))


if __name__ == "__main__":
    sys.exit(exit_status(main))
