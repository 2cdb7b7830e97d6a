"""The one place where names become classes. A new learner needs one entry in BEHAVIORS."""

import contextlib
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dreamer.config import Config
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import EnvFactory, make_env
from dreamer.errors import UserError, suggest
from dreamer.plugins import import_module
from dreamer.rollout.driver import Driver
from dreamer.rollout.workers import InlineWorker, ProcessWorker, Worker
from dreamer.run.device import select_device

if TYPE_CHECKING:
    from dreamer.agents.model_based import Dreamer

# Named by path, so that a mistyped name is refused before TensorFlow is imported.
BEHAVIORS = {
    "actor_critic": "dreamer.behaviors.actor_critic:ActorCritic",
    "mpo": "dreamer.behaviors.mpo:Mpo",
    "qrdqn": "dreamer.behaviors.qrdqn:QrDqn",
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
    config: Config, mode: str, count: int, launch: int, factory: EnvFactory | None, stack: contextlib.ExitStack
) -> Driver:
    """`count` environments, which `stack` closes."""
    workers: list[Worker] = []
    if mode != "train":
        config = config.replace({"time_limit": config.time_limit or config.eval_time_limit})
    for index in range(count):
        make = functools.partial(make_env, config, derive_seed(config, mode, launch, index), factory)
        workers.append(
            ProcessWorker(make, config.worker_timeout) if config.workers == "process" else InlineWorker(make)
        )
        stack.callback(workers[-1].close)
    return Driver(workers)


def build_agent(config: Config, spaces: Spaces) -> "Dreamer":
    device = select_device(config)
    from dreamer.agents.model_based import Dreamer
    from dreamer.behaviors import Behavior
    from dreamer.nets import Context
    from dreamer.world_model import WorldModel

    names = {"task": config.behavior}
    if config.explore != "none":
        names["explorer"] = config.explore_behavior or config.behavior
    behaviors = {role: _find(name, BEHAVIORS, Behavior) for role, name in names.items()}
    kind = "discrete" if spaces.action.discrete else "continuous"
    for role, behavior in behaviors.items():
        if kind not in behavior.action_kinds:
            fitting = [name for name in BEHAVIORS if kind in _find(name, BEHAVIORS, Behavior).action_kinds]
            raise UserError(
                f"{names[role]} cannot learn the {kind} actions of {config.task}. These can: {', '.join(fitting)}."
            )
    context = Context(derive_seed(config, "agent"), device.precision)
    return Dreamer(context, config, spaces, device.xla, _find(config.world_model, WORLD_MODELS, WorldModel), behaviors)


def _find(name: str, table: Mapping[str, str], base: type) -> Any:
    module_name, _, class_name = table.get(name, name).partition(":")
    module = import_module(module_name)
    found = getattr(module, class_name, None)
    if found is None:
        raise UserError(f"{module_name} has no class {class_name}.{suggest(class_name, vars(module))}")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{name} must be a subclass of {base.__name__}.")
    return found
