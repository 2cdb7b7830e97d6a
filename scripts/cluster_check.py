"""Train on two Ray nodes on 127.0.0.1, kill the second, and bring it back. Other flags are dreamer/train.py's.

python scripts/cluster_check.py logdir/cluster --configs gym --task CartPole-v1 --steps 15000 --eval_eps 20
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))


from dreamer.common.errors import UserError, exit_status
from dreamer.rollout.ray_cluster import private_variables

# Room for one worker.
NODE: dict = {"num_cpus": 1, "object_store_memory": 200_000_000, "include_dashboard": False}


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
    parser.add_argument("--stop_at", type=int, help="stop the run once the node is back and it has these agent steps")
    options, flags = parser.parse_known_args()
    with contextlib.ExitStack() as stack:
        os.environ.update(stack.enter_context(private_variables()))  # Ray reads these when it is imported.
        from ray.cluster_utils import Cluster

        cluster = Cluster(shutdown_at_exit=False)
        stack.callback(cluster.shutdown)
        _, second = (cluster.add_node(**NODE) for _ in range(2))
        ray = ["--workers", "ray", "--ray.address", cluster.address, "--envs", "4", "--ray.envs_per_worker", "2"]
        command = [sys.executable, "-m", "dreamer.train", *flags, *ray, "--log_every", "200", "--logdir", options.run]
        learner = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        stack.callback(learner.kill)

        wait_for_training(learner, options.run, 2)
        cluster.remove_node(second, allow_graceful=False)  # kill -9
        wait_for_training(learner, options.run, 1)
        cluster.add_node(**NODE)
        wait_for_training(learner, options.run, 2)
        while (
            options.stop_at and learner.poll() is None and read_lines(options.run)[-1]["agent_steps"] < options.stop_at
        ):
            time.sleep(1)
        if options.stop_at:
            learner.terminate()
        if learner.wait() not in (0, 128 + signal.SIGTERM):
            raise UserError(f"The run ended with status {learner.returncode}.")

    lines = read_lines(options.run)
    last = {key: value for line in lines for key, value in line.items()}
    summary = {key: last.get(key) for key in ("agent_steps", "replay_steps", "updates", "eval_mean_return")}
    print(json.dumps({**summary, "largest_lag": max(line.get("ray_lag", 0) for line in lines)}))


if __name__ == "__main__":
    sys.exit(exit_status(main))
