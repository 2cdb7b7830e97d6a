"""From a config to its environments and its agent."""

import contextlib
import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from dreamer.backend.device import select_device, start_tensorflow
from dreamer.common.errors import UserError
from dreamer.config import Config
from dreamer.config.parts import BEHAVIORS, find_part, part_name
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import EnvFactory, make_env, portable_factory
from dreamer.rollout.driver import Driver
from dreamer.rollout.env_thread import EnvThread
from dreamer.rollout.ray_cluster import connected
from dreamer.rollout.workers import InlineWorker, ProcessWorker, Worker

if TYPE_CHECKING:
    from dreamer.agents.base import Agent
    from dreamer.behaviors import Behavior
    from dreamer.rollout.ray_workers import Assignment, RayWorkers


def derive_seed(config: Config, purpose: str, *numbers: int) -> int:
    """Independent seeds for each purpose, launch and environment, all from `seed`. They fit an int32."""
    sequence = np.random.SeedSequence(config.seed, spawn_key=(*purpose.encode(), *numbers))
    return int(sequence.generate_state(1)[0] >> 1)


def build_driver(
    config: Config, mode: str, envs: range, launch: int, factory: EnvFactory | None, stack: contextlib.ExitStack
) -> Driver:
    """The environments with the indices `envs`, which `stack` closes."""
    factory = portable_factory(config, factory)
    if mode != "train":
        config = config.replace({"atari_lives": False})  # Scores are those of whole games.

    def build(stack: contextlib.ExitStack, thread: EnvThread | None = None) -> Driver:
        workers: list[Worker] = []
        for index in envs:
            make = functools.partial(make_env, config, derive_seed(config, mode, launch, index), factory)
            workers.append(
                ProcessWorker(make, config.worker_timeout) if config.workers == "process" else InlineWorker(make)
            )
            stack.callback(workers[-1].close)
        return Driver(workers, thread)

    if config.workers != "thread":
        return build(stack)
    thread = stack.enter_context(contextlib.closing(EnvThread(config.worker_timeout)))
    driver = thread.submit(build, thread.stack, thread)
    thread.join()
    return driver.result()


def build_ray_workers(
    config: Config, launch: int, factory: EnvFactory | None, stack: contextlib.ExitStack
) -> "RayWorkers":
    factory = portable_factory(config, factory)
    envs, size = range(config.envs), config.ray.envs_per_worker
    shares = [envs[start : start + size] for start in envs[::size]]
    stack.enter_context(connected(config.ray.address, math.ceil(len(shares) * config.ray.cpus)))
    from dreamer.rollout.ray_workers import Parts, RayWorkers

    def own(job: "Assignment") -> Config:
        seed = derive_seed(config, "worker", job.launch, job.envs[0], job.restart)
        return config.replace({"seed": seed, "precision": "float32", "xla": "false"})

    parts = Parts(
        driver=lambda job, stack: build_driver(own(job), "train", job.envs, job.launch, factory, stack),
        policy=lambda job, spaces: build_agent(own(job), spaces, job.envs),
        seed=lambda job: derive_seed(own(job), "prefill"),
    )
    return stack.enter_context(contextlib.closing(RayWorkers(config, launch, shares, parts)))


def build_agent(config: Config, spaces: Spaces, envs: range | None = None) -> "Agent":
    """An agent that collects in all of the run's environments, or in those with the indices `envs`."""
    device = select_device(config)
    from dreamer.agents.model_based import Dreamer
    from dreamer.agents.model_free import ModelFree
    from dreamer.nets import Context

    behaviors, envs = fitting_behaviors(config, spaces), envs or range(config.envs)
    on_cpu = not (device.gpu or device.xla)
    context = Context(
        derive_seed(config, "agent"), device.precision, on_cpu, config.fast, config.init, config.lr_decay_to
    )
    if config.agent == "model_free":
        return ModelFree(context, config, spaces, device.xla, behaviors["task"], envs)
    return Dreamer(context, config, spaces, device.xla, find_part(config, "world_model"), behaviors, envs)


def fitting_behaviors(config: Config, spaces: Spaces) -> "dict[str, type[Behavior]]":
    """The class of the task's behaviour, and of any explorer's."""
    start_tensorflow()
    keys = {"task": "behavior"} | ({"explorer": "explore_behavior"} if config.explore != "none" else {})
    return {role: _fitting_behavior(key, config, spaces) for role, key in keys.items()}


def _fitting_behavior(key: str, config: Config, spaces: Spaces) -> "type[Behavior]":
    """The class that a setting names, unless it needs something that this run cannot give it."""
    from dreamer.behaviors.combinations import needs_combinations

    behavior, name = find_part(config, key), part_name(config, key)
    kind, real = spaces.action.layout.kind, config.agent == "model_free"
    if kind not in behavior.action_kinds and not needs_combinations(behavior, spaces.action.layout):
        known = {other: find_part({key: other}, key) for other in BEHAVIORS.built_in}
        fitting = [other for other, cls in known.items() if kind in cls.action_kinds and not (real and cls.needs_model)]
        names = ", ".join(f"real_{other}" if real else other for other in fitting)
        raise UserError(f"{name} cannot learn the {kind} actions of {config.task}. These can: {names}.")
    if real and behavior.needs_model:
        raise UserError(f"{name} needs a world model. For a model-free run, use a preset such as real_ppo or real_mpo.")
    if real and behavior.needs_fresh_data and config.replay.pick != "queue":
        raise UserError(f"{name} learns from its current policy alone. Use --replay.pick queue, or its real_ preset.")
    if config.imitation != "none" and not behavior.needs_fresh_data:
        raise UserError(f"{config.imitation} cannot teach {name}. Use real_ppo, real_trpo or real_a2c.")
    return behavior
