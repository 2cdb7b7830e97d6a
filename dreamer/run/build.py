"""The one place where names become classes. A new learner needs one entry in BEHAVIORS."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dreamer.backend.device import select_device, start_tensorflow
from dreamer.config import Config
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import EnvFactory, make_env
from dreamer.errors import UserError, suggest
from dreamer.plugins import import_module
from dreamer.rollout.driver import Driver
from dreamer.rollout.ray_cluster import connected
from dreamer.rollout.workers import InlineWorker, ProcessWorker, Worker

if TYPE_CHECKING:
    from dreamer.agents.base import Agent
    from dreamer.behaviors import Behavior
    from dreamer.rollout.ray_workers import Job, RayWorkers

# Named by path, so that a mistyped name is refused before TensorFlow is imported.
BEHAVIORS = {
    "actor_critic": "dreamer.behaviors.actor_critic:ActorCritic",
    "mpo": "dreamer.behaviors.mpo:Mpo",
    "qrdqn": "dreamer.behaviors.qrdqn:QrDqn",
    "apex": "dreamer.behaviors.apex:ApeX",
    "ddpg": "dreamer.behaviors.ddpg:Ddpg",
    "qtopt": "dreamer.behaviors.qtopt:QtOpt",
    "a2c": "dreamer.behaviors.a2c:A2c",
    "ppo": "dreamer.behaviors.ppo:Ppo",
    "trpo": "dreamer.behaviors.trpo:Trpo",
}
WORLD_MODELS = {"rssm": "dreamer.world_model:WorldModel"}


def derive_seed(config: Config, purpose: str, *numbers: int) -> int:
    """Independent seeds for each purpose, launch and environment, all from `seed`. They fit an int32."""
    sequence = np.random.SeedSequence(config.seed, spawn_key=(*purpose.encode(), *numbers))
    return int(sequence.generate_state(1)[0] >> 1)


def check_names(config: Config) -> None:
    for key, table in (("behavior", BEHAVIORS), ("explore_behavior", BEHAVIORS), ("world_model", WORLD_MODELS)):
        name = config[key] or config.behavior
        if name not in table and ":" not in name:
            raise UserError(f"Unknown {key} {name}.{suggest(name, table)} Use {', '.join(table)} or module:Class.")


def build_driver(
    config: Config, mode: str, envs: range, launch: int, factory: EnvFactory | None, stack: contextlib.ExitStack
) -> Driver:
    """The environments with the indices `envs`, which `stack` closes."""
    workers: list[Worker] = []
    if mode != "train":
        config = config.replace({"time_limit": config.time_limit or config.eval_time_limit})
    for index in envs:
        make = functools.partial(make_env, config, derive_seed(config, mode, launch, index), factory)
        workers.append(
            ProcessWorker(make, config.worker_timeout) if config.workers == "process" else InlineWorker(make)
        )
        stack.callback(workers[-1].close)
    return Driver(workers)


def build_ray_workers(
    config: Config, launch: int, factory: EnvFactory | None, stack: contextlib.ExitStack
) -> "RayWorkers":
    envs, size = range(config.envs), config.ray.envs_per_worker
    shares = [envs[start : start + size] for start in envs[::size]]
    stack.enter_context(connected(config.ray.address, math.ceil(len(shares) * config.ray.cpus)))
    from dreamer.rollout.ray_workers import Parts, RayWorkers

    def own(job: "Job") -> Config:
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
    from dreamer.world_model import WorldModel

    behaviors = fitting_behaviors(config, spaces)
    context = Context(derive_seed(config, "agent"), device.precision, cpu_forms=not (device.gpu or device.xla))
    envs = envs or range(config.envs)
    if config.agent == "model_free":
        return ModelFree(context, config, spaces, device.xla, behaviors["task"], envs)
    world_model = _find(config.world_model, WORLD_MODELS, WorldModel)
    return Dreamer(context, config, spaces, device.xla, world_model, behaviors, envs)


def fitting_behaviors(config: Config, spaces: Spaces) -> "dict[str, type[Behavior]]":
    """The class of the task's behaviour, and of any explorer's."""
    start_tensorflow()
    names = {"task": config.behavior}
    if config.explore != "none":
        names["explorer"] = config.explore_behavior or config.behavior
    return {role: _fitting_behavior(name, config, spaces) for role, name in names.items()}


def _fitting_behavior(name: str, config: Config, spaces: Spaces) -> "type[Behavior]":
    """The class of that name, unless it needs something that this run cannot give it."""
    from dreamer.behaviors import Behavior

    behavior, real = _find(name, BEHAVIORS, Behavior), config.agent == "model_free"
    kind = "discrete" if spaces.action.discrete else "continuous"
    if kind not in behavior.action_kinds:
        known = {other: _find(other, BEHAVIORS, Behavior) for other in BEHAVIORS}
        fitting = [key for key, cls in known.items() if kind in cls.action_kinds and not (real and cls.needs_model)]
        names = ", ".join(f"real_{key}" if real else key for key in fitting)
        raise UserError(f"{name} cannot learn the {kind} actions of {config.task}. These can: {names}.")
    if real and behavior.needs_model:
        raise UserError(f"{name} needs a world model. For a model-free run, use a preset such as real_ppo or real_mpo.")
    if real and behavior.needs_fresh_data and config.replay.pick != "queue":
        raise UserError(f"{name} learns from its current policy alone. Use --replay.pick queue, or its real_ preset.")
    if config.imitation != "none" and not behavior.needs_fresh_data:
        raise UserError(f"{config.imitation} cannot teach {name}. Use real_ppo, real_trpo or real_a2c.")
    return behavior


def _find(name: str, table: Mapping[str, str], base: type) -> Any:
    module_name, _, class_name = table.get(name, name).partition(":")
    module = import_module(module_name)
    found = getattr(module, class_name, None)
    if found is None:
        raise UserError(f"{module_name} has no class {class_name}.{suggest(class_name, vars(module))}")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{name} must be a subclass of {base.__name__}.")
    return found
