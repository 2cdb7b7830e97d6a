"""Time one update on rows from random play: python scripts/benchmark.py --configs atari --task Breakout

It takes the flags of dreamer/train.py, and --updates N (default 5). The last line is JSON.
"""

import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from dreamer import load_config
from dreamer.config.flags import parse_flags
from dreamer.envs.suites import make_env, standard_task
from dreamer.errors import UserError, exit_status
from dreamer.rollout.driver import random_policy
from dreamer.rollout.workers import step_and_reset
from dreamer.run.build import build_agent, check_names
from dreamer.run.device import select_device


def seconds(call: Callable[[], object], repeats: int) -> list[float]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def main() -> None:
    if {"-h", "--help"} & set(sys.argv):
        return print(__doc__)
    configs, config_file, overrides = parse_flags(sys.argv[1:])
    updates = str(overrides.pop("updates", "5"))
    if not updates.isdecimal() or int(updates) == 0:
        raise UserError("--updates must be a whole number above 0.")
    config = load_config(configs or ["atari"], {"task": "Breakout", **overrides}, config_file)
    config = config.replace({"task": standard_task(config)})
    check_names(config)
    env = make_env(config, config.seed)
    agent, device = build_agent(config, env.spaces), select_device(config)

    shape, policy = (config.dataset.batch, config.dataset.length), random_policy(env.spaces, config.seed)
    rows = [env.reset()]
    while len(rows) < shape[0] * shape[1]:
        rows += step_and_reset(env, policy({"is_first": np.zeros(1)}, None)[0][0])
    batch = {
        key: np.array([row[key] for row in rows[: shape[0] * shape[1]]], spec.dtype.name).reshape(spec.shape)
        for key, spec in agent.batch_signature().items()
    }
    times = seconds(lambda: agent.update(batch)[0].numpy(), 2 + int(updates))
    observation = {key: batch[key][:1, 0] for key in (*env.spaces.shapes, "is_first")}
    state = agent.initial_state(1)
    latencies = seconds(lambda: agent.policy(observation, state), 200)
    env.close()

    results = {
        "device": device.name,
        "precision": device.precision,
        "xla": device.xla,
        "first_update_s": round(times[0], 2),
        "update_s": round(statistics.median(times[2:]), 4),
        "policy_ms": round(1000 * statistics.median(latencies), 2),
        "peak_memory_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2),
    }
    print("\n".join(f"{name:<16}{value}" for name, value in results.items()))
    print(json.dumps(results))


if __name__ == "__main__":
    sys.exit(exit_status(main))
