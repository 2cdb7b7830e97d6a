"""Time a preset on this machine: python scripts/benchmark.py --configs atari --task Breakout

It takes the flags of dreamer/train.py, trains briefly in a temporary folder, and prints a table. The last line is JSON.

first_update_s, update_s, fps, peak_memory_gb
                  In a real run with a short prefill. It draws a video and saves a checkpoint, and does not evaluate.
encoder_s ...     Each part of a world model with its gradients, as a graph of its own.
policy_ms         One call for one environment, from numpy to numpy.
env_step_ms       One agent step of the environment alone. For Atari that is 4 frames, without reading the screen.
prefill_share     The real loop's rate with random actions, over the bare environment's.
loop_overhead_ms  Per agent step, all but update, policy and bare environment. The policy is a 0.5 ms wait here.
loop_cpu_ratio    The same in the CPU time of all threads, over that of a bare step. Other work distorts it less.

`pip install xprof` adds the Profile tab to `tensorboard --logdir FOLDER`, which shows the trace of --profile.
"""

import argparse
import contextlib
import functools
import importlib.metadata
import io
import itertools
import json
import math
import platform
import re
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np

from dreamer import load_config
from dreamer.backend.device import check_device, select_device
from dreamer.common.errors import UserError, exit_status
from dreamer.config import Config
from dreamer.config.flags import parse_flags
from dreamer.config.parts import check_names
from dreamer.envs.suites import make_env, standard_task
from dreamer.rollout.driver import random_policy
from dreamer.rollout.workers import step_and_reset
from dreamer.run import launch, preparation
from dreamer.run.build import build_agent

if TYPE_CHECKING:
    from dreamer.agents.base import Agent

WARM_UP = 2  # Updates that are not counted.
MAX_STEPS = 10_000  # For the rate of a fast environment.
WAIT_SECONDS = 0.0005
Figures = dict[str, Any]
Mark = tuple[float, int, float]  # The time, the agent steps, and the CPU time of all threads.


class Enough(Exception):
    """Ends a training run that has been timed for long enough."""


def seconds(call: Callable[[], object], repeats: int) -> float:
    """The median time of a call, after one to warm up."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def finish(graph: Callable, *inputs: Any) -> None:
    """Call a graph, and wait for the device."""
    import tensorflow as tf

    graph(*inputs)
    tf.test.experimental.sync_devices()


def train(agent: "Agent", marks: list[Mark], **settings: Any) -> None:
    """Run the real loop. `marks` gets one at its start and before each update."""
    learner = iter([agent])  # Agents that are built after it are the copies of --workers thread.
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(
            preparation, "build_agent", lambda *arguments: next(learner, None) or build_agent(*arguments)
        ),
        mock.patch.object(preparation, "_warm_up", lambda *_: None),  # The first update is timed with its compiling.
        mock.patch.object(
            agent, "set_step", lambda steps: marks.append((time.perf_counter(), steps, time.process_time()))
        ),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(Enough),
    ):
        launch.launch_run(agent.config.replace({"logdir": f"{folder}/run", "eval_eps": 0, **settings}))


def time_training(agent: "Agent", repeats: int, least_seconds: float) -> tuple[Figures, Any]:
    """The figures of a real run with a short prefill, and its last batch."""
    start = time.perf_counter()
    agent.trace()
    tracing, update, config = time.perf_counter() - start, agent.update, agent.config
    marks: list[Mark] = []
    times: list[float] = []
    batches: list[Any] = []

    def timed(batch: Any) -> Any:
        if len(times) >= WARM_UP + repeats and marks[-1][1] > marks[-2][1]:  # At the start of a round of updates.
            first = next(mark for before, mark in itertools.pairwise(marks[WARM_UP:]) if mark[1] > before[1])
            duration, steps, _ = np.subtract(marks[-1], first)
            if duration > least_seconds:
                figures["fps"] = steps * config.action_repeat / duration
                raise Enough
        batches[:], start = [batch], time.perf_counter()
        result = update(batch)
        result[0].numpy()  # Waits for the device.
        times.append(time.perf_counter() - start)
        return result

    figures: Figures = {}
    with mock.patch.object(agent, "update", timed):
        train(agent, marks, prefill=min(config.prefill, 1000), pretrain=min(config.pretrain, 1), steps=10**12)
    figures["peak_memory_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"first_update_s": tracing + times[0], "update_s": statistics.median(times[WARM_UP:]), **figures}, batches[0]


def time_parts(agent: Any, batch: Any, repeats: int) -> Figures:
    """Each part of a Dreamer's update as a graph of its own, with its gradients."""
    import tensorflow as tf

    from dreamer.trajectory import Carry

    model, noise = agent.world_model, agent.context.noise
    signature = tf.TensorSpec.from_tensor
    embed, features, _, _, cache = agent.compile(lambda batch: model.observe(batch, noise), agent.batch_signature())(
        batch
    )

    def gradients(function: Callable) -> Callable:
        def part(*inputs: Any) -> list:
            with agent.model_opt.tape() as tape:
                tape.watch(inputs[1:])
                outputs = function(*inputs)
            return [x for x in tape.gradient(outputs, [*inputs[1:], *model.weights().values()]) if x is not None]

        return part

    def dynamics(batch: Any, embed: tf.Tensor) -> tuple:
        start = model.rssm.initial(embed.shape[0])
        return model.rssm.observe(start, batch["action"], embed, batch["is_first"], noise)

    heads = [head for head in (model.reward, model.discount) if head]
    parts = {
        "encoder": (gradients(lambda batch: model.encoder(model.scaling(batch))),),
        "rssm": (gradients(dynamics), embed),
        "decoder": (gradients(lambda _, features: model.decoder(features)), features),
        "heads": (gradients(lambda _, features: [head(features) for head in heads]), features),
        "model_optimizer": (lambda _: agent.model_opt.apply(tf.nest.map_structure(tf.identity, model.weights())),),
        "behavior": (lambda batch, features: agent.learn_behaviors(batch, Carry(features, cache)), features),
    }
    figures = {}
    if model.decoder is None:
        del parts["decoder"]
    for name, (function, *inputs) in parts.items():
        part = agent.compile(function, agent.batch_signature(), *map(signature, inputs), overlap=True)
        figures[f"{name}_s"] = seconds(functools.partial(finish, part, batch, *inputs), repeats)
    return figures


def time_policy(agent: "Agent", batch: Any) -> Figures:
    observation = {key: np.array(batch[key])[:1, 0] for key in (*agent.spaces.shapes, "is_first")}
    state = agent.initial_state(1)
    return {"policy_ms": 1000 * seconds(lambda: agent.policy(observation, state), 200)}


def bare_steps(config: Config) -> Generator[None, None, None]:
    """Random agent steps of the environment alone. For Atari that is the emulator, without reading its screen."""
    env, random = make_env(config, config.seed), np.random.default_rng(config.seed)
    with contextlib.closing(env):
        env.reset()
        while ale := getattr(env.env, "ale", None):
            for action in random.choice(ale.getMinimalActionSet(), 1000):
                for _ in range(config.action_repeat):
                    ale.act(action)
                if ale.game_over():
                    ale.reset_game()
                yield
        policy = random_policy(env.spaces, config.seed)
        while True:
            for action in policy({"is_first": np.zeros(1000)}, None)[0]:
                step_and_reset(env, action)
                yield


def time_collecting(agent: "Agent", batch: Any, repeats: int, least_seconds: float) -> Figures:
    """The loop around a device that updates in no time, and whose policy is a short wait that is not counted."""
    config, bare, result = agent.config, bare_steps(agent.config), agent.update(batch)
    guess = seconds(lambda: next(bare), 20)
    steps = max(int(least_seconds / guess), 4 * config.envs * max(config.dataset.length, config.train_every))
    steps = min(steps, MAX_STEPS)
    draw, rounds = random_policy(agent.spaces, config.seed), []
    decisions = itertools.cycle([draw({"is_first": np.zeros(config.envs)}, None) for _ in range(997)])
    waits: list[float] = []

    def policy(*_: Any) -> Any:
        start = time.perf_counter()
        time.sleep(WAIT_SECONDS)
        waits.append(time.perf_counter() - start)
        return next(decisions)

    def bare_step_seconds(wait: bool) -> tuple[float, float]:
        """By the clock, and in CPU time."""
        start, cpu_start = time.perf_counter(), time.process_time()
        waits.clear()
        for step in range(steps):
            if wait and step % config.envs == 0:
                policy()
            next(bare)
        return (time.perf_counter() - start - sum(waits)) / steps, (time.process_time() - cpu_start) / steps

    instant: Any = {"update": lambda _: result, "policy": policy, "report": lambda _: ({}, None, {})}
    for _ in range(repeats):
        # A core is slower after a wait, so the loop is compared with bare steps that wait too.
        (alone, alone_cpu), (after_waits, after_waits_cpu) = bare_step_seconds(False), bare_step_seconds(True)
        marks: list[Mark] = []
        waits.clear()
        with mock.patch.multiple(agent, **instant):
            train(agent, marks, prefill=steps * bool(config.prefill), pretrain=0, steps=2 * steps, workers="inline")
        duration, taken, cpu = np.subtract(marks[-1], marks[1])
        later = duration / taken - statistics.fmean(waits) / config.envs
        rounds.append({"env_step_ms": 1000 * alone, "loop_overhead_ms": 1000 * (later - after_waits)})
        rounds[-1]["loop_cpu_ratio"] = (cpu / taken - after_waits_cpu) / alone_cpu
        if config.prefill:
            rounds[-1]["prefill_share"] = alone / np.divide(*np.subtract(marks[1], marks[0])[:2])
    bare.close()
    return {name: statistics.median(figures[name] for figures in rounds) for name in rounds[0]}


def profile(agent: "Agent", batch: Any, folder: Path) -> None:
    import tensorflow as tf

    from dreamer.backend.compiled import Compiled

    # The profiler sees single operations only if they are scheduled, so this graph does not run in order.
    update = Compiled(lambda batch: agent.learn(batch)[0], (agent.batch_signature(),), select_device(agent.config).xla)
    update(batch)
    with tf.profiler.experimental.Profile(str(folder)):
        for step in range(2):
            with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
                finish(update, batch)


def machine(config: Config) -> Figures:
    device, cpuinfo = select_device(config), Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    versions = {name: importlib.metadata.version(name) for name in ("tensorflow", "ale-py", "numpy")}
    hardware = {"device": device.name, "processor": named[1] if named else platform.machine()}
    return hardware | {"precision": device.precision, "xla": device.xla, "python": platform.python_version()} | versions


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--repeats", type=int, default=5, help="each figure is the median of this many")
    parser.add_argument("--seconds", type=float, default=3.0, help="the least time over which a rate is taken")
    parser.add_argument("--update_only", action="store_true", help="time neither the parts nor the collecting")
    parser.add_argument("--profile", type=Path, metavar="FOLDER", help="write a trace for TensorBoard's profiler")
    parser.add_argument("--export", type=Path, metavar="FILE", help="write the update as StableHLO, and time nothing")
    options, flags = parser.parse_known_args(argv)
    if options.repeats < 1 or not 0 <= options.seconds <= 600:
        raise UserError("--repeats must be at least 1, and --seconds between 0 and 600.")
    for path in filter(None, (options.profile, options.export)):
        if not path.parent.is_dir() or (path.exists() and path.is_dir() == (path is options.export)):
            raise UserError(f"Cannot write {path}. --export takes a file and --profile a folder, in one that exists.")
    configs, config_file, overrides = parse_flags(flags)
    unlimited = {"max_minutes": 0, "target_return": math.inf} | ({"xla": True, "jit": True} if options.export else {})
    config = load_config(configs or ["atari"], {"task": "Breakout", **overrides, **unlimited}, config_file)
    config = config.replace({"task": standard_task(config)})
    check_names(config)
    check_device(config)
    with contextlib.closing(make_env(config, config.seed)) as env:
        agent: Any = build_agent(config, env.spaces)
    if options.export:
        options.export.write_text(agent.update.stablehlo())
        return print(f"Wrote {options.export}")

    figures, batch = time_training(agent, options.repeats, options.seconds)
    figures |= time_policy(agent, batch)
    if options.profile:
        profile(agent, batch, options.profile)
    if config.agent == "dreamer" and not options.update_only:
        figures |= time_parts(agent, batch, options.repeats)
    if not config.offline and not options.update_only:
        figures |= time_collecting(agent, batch, options.repeats, options.seconds)
    results = machine(config) | {name: float(f"{value:.3g}") for name, value in figures.items()}
    print("\n".join(f"{name:<20}{value}" for name, value in results.items()))
    print(json.dumps(results))


if __name__ == "__main__":
    sys.exit(exit_status(main))
