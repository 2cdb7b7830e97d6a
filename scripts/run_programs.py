"""Run exported XLA programs through JAX, on a machine without TensorFlow. Each line of output is JSON.

python scripts/run_programs.py train FOLDER --minutes 9    with a folder from scripts/export_programs.py
python scripts/run_programs.py time FOLDER/update.mlir     or with a file from scripts/benchmark.py --export

Copy the checkout and the folder. Beside JAX, the machine needs:
pip install ale-py cloudpickle gymnasium lazy-loader opencv-python-headless psutil ruamel.yaml zstandard

Training uses the project's environments, store, samplers and schedule. The loop is this file's: it has no
evaluation, checkpoints or videos, so its speed is not that of dreamer/train.py. To keep the folder small, initial
weights of more than 4,096 values are drawn anew from their quantiles, which loses any structure that they had.
Explorers and imitation are refused.
"""

import argparse
import contextlib
import json
import re
import statistics
import sys
import time
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from dreamer.common.errors import UserError, exit_status
from dreamer.config import Config
from dreamer.config.flags import parse_flags
from dreamer.config.loading import load_config
from dreamer.envs.spaces import Row
from dreamer.envs.suites import standard_task
from dreamer.replay.states import acting_states
from dreamer.replay.store import to_records
from dreamer.rollout.collector import DriverCollector, stream_names
from dreamer.run import data
from dreamer.run.build import build_driver, derive_seed
from dreamer.run.counters import Counters

try:
    import jax
    import jax.extend.backend
except ImportError:
    sys.exit("Error: This script needs JAX. Run: pip install 'jax[cuda12]'")

LOG_UPDATES = 200
ELEMENT_TYPES = {"i1": "bool", "bf16": "bfloat16"} | {
    f"{short}{bits}": f"{name}{bits}"
    for short, name in (("f", "float"), ("i", "int"), ("ui", "uint"))
    for bits in (8, 16, 32, 64)
}


def load_program(path: Path) -> Any:
    backend = jax.extend.backend
    return backend.get_backend().compile_and_load(
        path.read_text(), jax.devices()[:1], backend.get_compile_options(1, 1)
    )


def start_value(name: str, stored: np.ndarray, shape: Sequence[int], seed: int) -> np.ndarray:
    if name.startswith("noise."):
        return stored + seed
    if stored.shape == tuple(shape):
        return stored
    # A target network has the quantiles of its source, and so gets the same draws.
    return np.random.default_rng([seed, zlib.crc32(stored.data)]).choice(stored, shape)


class ExportedAgent:
    """What the replay and a collector need of an agent. Its variables stay on the device."""

    first_errors = None  # They are computed by TensorFlow, so new rows get the largest priority.

    def __init__(self, folder: Path, layout: Mapping[str, Any], seed: int) -> None:
        self._layout, self.stored_state_size = layout, layout["stored_state_size"]
        self.row_type = np.dtype([(name, kind, *map(tuple, shape)) for name, kind, *shape in layout["row_type"]])
        with np.load(folder / "start.npz") as start:
            values = {name: start_value(name, start[name], layout["shapes"][name], seed) for name in start}
        self.variables = jax.device_put(values)
        self._programs = {name: load_program(folder / f"{name}.mlir") for name in ("update", "policy")}

    def update(self, batch: Mapping[str, np.ndarray]) -> tuple[Any, dict[str, Any]]:
        metrics, *rest = self._call("update", [batch[key] for key in self._layout["batch"]])
        return metrics, dict(zip(self._layout["writes"], rest, strict=False))

    def policy(self, observation: Mapping[str, np.ndarray], state: Any) -> tuple[np.ndarray, Any, dict]:
        state = state or [jax.numpy.zeros(shape, kind) for shape, kind in self._layout["state"]]
        action, *rest = self._call("policy", [*(observation[key] for key in sorted(observation)), *state])
        extras = zip(self._layout["extras"], rest[len(state) :], strict=False)
        return np.asarray(action), rest[: len(state)], {name: np.asarray(value) for name, value in extras}

    def _call(self, name: str, inputs: list) -> list:
        """The program's results, followed by the new values of its variables."""
        wiring = self._layout[name]
        outputs = self._programs[name].execute(jax.device_put(inputs) + [self.variables[key] for key in wiring["held"]])
        self.variables |= {key: outputs[index] for index, key in wiring["replaces"]}
        return outputs


def train(folder: Path, minutes: float, seed: int) -> None:
    if not (folder / "layout.json").is_file():
        raise UserError(f"{folder} was not written by scripts/export_programs.py.")
    layout, began = json.loads((folder / "layout.json").read_text()), time.monotonic()
    configs, config_file, overrides = parse_flags(layout["flags"])
    config = load_config(configs, overrides | {"seed": seed, "max_minutes": minutes, "workers": "inline"}, config_file)
    agent = ExportedAgent(folder, layout, seed)
    compiling = round(time.monotonic() - began, 1)
    show(device=jax.devices()[0].device_kind, flags=" ".join(layout["flags"]), compile_s=compiling)
    with contextlib.ExitStack() as stack:
        loop(config.replace({"task": standard_task(config)}), agent, layout["metrics"], stack)
    show(peak_memory_gb=(jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0) / 1e9)


def loop(config: Config, agent: Any, metric_names: Sequence[str], stack: contextlib.ExitStack) -> None:
    store, counters, envs = data.build_store(config, agent), Counters(config, {}, 0, 0.0), range(config.envs)
    sampler = data.training_sampler(config, agent, store, derive_seed(config, "batches"))

    def add(stream: str, row: Row) -> None:
        store.add(stream, to_records([row], agent.row_type), acting_states([row]))

    driver = build_driver(config, "train", envs, 0, None, stack)
    collector = DriverCollector(config, driver, agent.policy, add, stream_names(0, envs), config.seed)
    while not counters.spent_budget():
        collector.start(random=counters.agent_steps < config.prefill or counters.updates < config.pretrain)
        collector.wait()
        counters.agent_steps += config.envs
        for figures in collector.finish():
            show(**counters.line(), **figures)
        for _ in range(sampler.due(counters.updates_due()) if counters.agent_steps >= config.prefill else 0):
            agent.variables["progress"] = jax.device_put(np.float32(counters.progress()))
            batch = sampler.decode(plan := sampler.draw())
            if timed := counters.updates % LOG_UPDATES == 1:
                batch, _ = jax.block_until_ready((jax.device_put(batch), agent.variables))
            start = time.perf_counter()
            metrics, writes = agent.update(batch)
            counters.updates += 1
            if timed:
                values = dict(zip(metric_names, np.asarray(metrics).tolist(), strict=True))
                show(**counters.line(), update_ms=round(1000 * (time.perf_counter() - start), 2), **values)
            sampler.write_back(plan, writes)


def time_program(path: Path, calls: int) -> None:
    """The arguments are small constants, so the results mean nothing."""
    if not (path.is_file() and (header := re.search(r"@main\(.*", path.read_text(errors="replace")))):
        raise UserError(f"{path} is not a StableHLO program.")
    start = time.perf_counter()
    program = load_program(path)
    compiling, times = time.perf_counter() - start, []
    types = re.findall(r"%arg\d+: tensor<((?:\d+x)*)(\w+)>", header[0])
    arguments = [(tuple(map(int, sizes.split("x")[:-1])), ELEMENT_TYPES[kind]) for sizes, kind in types]
    for _ in range(1 + calls):  # Each call consumes the buffers of its variables.
        inputs = [jax.device_put(np.full(shape, 0.01 if "float" in kind else 1, kind)) for shape, kind in arguments]
        jax.block_until_ready(inputs)
        start = time.perf_counter()
        jax.block_until_ready(program.execute(inputs))
        times.append(time.perf_counter() - start)
    figures = {"compile_s": compiling, "call_ms": 1000 * statistics.median(times[1:])}
    figures["scratch_gb"] = program.get_compiled_memory_stats().temp_size_in_bytes / 1e9
    show(device=jax.devices()[0].device_kind, **{name: float(f"{value:.3g}") for name, value in figures.items()})


def show(**figures: Any) -> None:
    print(json.dumps(figures), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=("train", "time"))
    parser.add_argument("path", type=Path)
    parser.add_argument("--minutes", type=float, default=0.0, help="of training; by default until the budget of steps")
    parser.add_argument("--seed", type=int, default=0, help="of environments, sampling and the large weights")
    parser.add_argument("--calls", type=int, default=20, help="the time is the median of this many")
    options = parser.parse_args()
    if options.calls < 1:
        raise UserError("--calls must be 1 or more.")
    jax.config.update("jax_enable_x64", True)  # Counters and random states are int64.
    if options.command == "train":
        train(options.path, options.minutes, options.seed)
    else:
        time_program(options.path, options.calls)


if __name__ == "__main__":
    sys.exit(exit_status(main))
