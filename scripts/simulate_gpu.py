"""How busy would the loop keep a GPU? Other flags are those of dreamer/train.py.

python scripts/simulate_gpu.py --configs atari --task Breakout --envs 4 --workers thread

This is a simulation. The update and the policy are waits that use no CPU, and actions are random. Everything else is
the real run: environments, store, sampler, copies of the weights, evaluations and files. The last line is JSON.
"""

import argparse
import contextlib
import json
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from dreamer import load_config
from dreamer.common.errors import UserError, exit_status
from dreamer.config import Config
from dreamer.config.flags import parse_flags
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import standard_task
from dreamer.rollout.driver import random_policy
from dreamer.run import launch, preparation
from dreamer.run.build import build_agent

SHORT_RUN = {"task": "Breakout", "prefill": 1000, "steps": 9000, "pretrain": 1}


class StandIn:
    """A device on which work takes a fixed time. With `one_queue`, each piece also waits for those before it."""

    def __init__(self, update_seconds: float, policy_seconds: float, one_queue: bool) -> None:
        self._update_seconds, self._policy_seconds, self._one_queue = update_seconds, policy_seconds, one_queue
        self._lock, self._free_at = threading.Lock(), 0.0
        self.update_starts: list[float] = []

    def build_agent(self, config: Config, spaces: Spaces) -> Any:
        """A real agent, with all its variables, that computes nothing."""
        agent: Any = build_agent(config, spaces)
        import tensorflow as tf

        states = np.zeros((config.dataset.batch, config.dataset.length, agent.stored_state_size), np.float16)
        metrics, choose = tf.zeros(0), random_policy(spaces, config.seed)

        def update(_: Any) -> Any:
            self.update_starts.append(time.perf_counter())
            self._work(self._update_seconds)
            return metrics, {"states": states}

        def policy(observation: Any, state: Any, mode: str = "train") -> Any:
            start = time.perf_counter()
            actions = choose(observation, state)[0]
            self._work(self._policy_seconds - (time.perf_counter() - start))  # Drawing them is part of the call.
            return actions, None, {"value": np.zeros(len(actions))} if mode == "eval" else {}

        agent.update, agent.policy, agent.report = update, policy, lambda _: ({}, None, {})
        return agent

    def _work(self, seconds: float) -> None:
        with self._lock:
            now = time.perf_counter()
            end = self._free_at = (max(now, self._free_at) if self._one_queue else now) + seconds
        time.sleep(max(0, end - now))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--update_ms", type=float, default=20.0, help="default: 20")
    parser.add_argument("--policy_ms", type=float, default=0.5, help="default: 0.5")
    parser.add_argument("--one_queue", action="store_true", help="a policy call waits for the update that is running")
    options, flags = parser.parse_known_args(argv)
    if not (0 < options.update_ms < 1e6 and 0 <= options.policy_ms < 1e6):
        raise UserError("--update_ms must be above 0, and --policy_ms 0 or more.")
    configs, config_file, overrides = parse_flags(flags)
    config = load_config(configs or ["atari"], SHORT_RUN | overrides, config_file)
    if config.agent != "dreamer" or config.workers == "ray":
        raise UserError("The simulation is for a Dreamer on one machine.")

    device = StandIn(options.update_ms / 1000, options.policy_ms / 1000, options.one_queue)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(preparation, "build_agent", device.build_agent),
        contextlib.redirect_stdout(sys.stderr),
    ):
        launch.launch_run(config.replace({"task": standard_task(config), "logdir": f"{folder}/run"}))
    starts = device.update_starts[2:]  # The warm-up's and the one after the prefill are left out.
    if len(starts) < 2:
        raise UserError("The run made too few updates to time. Raise --steps.")
    period = (starts[-1] - starts[0]) / (len(starts) - 1)
    figures = {"busy_share": round(options.update_ms / 1000 / period, 3), "updates_per_s": round(1 / period, 1)}
    print(json.dumps({"simulated": True, "workers": config.workers, "envs": config.envs, **figures}))


if __name__ == "__main__":
    sys.exit(exit_status(main))
