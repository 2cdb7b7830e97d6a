"""From a config to its environments. Each suite is imported only when it is used."""

import functools
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from dreamer.common.errors import UserError
from dreamer.config import Config
from dreamer.envs import registered
from dreamer.envs.adapters import as_gymnasium
from dreamer.envs.failures import REMEDY, guarded
from dreamer.envs.generators import OwnGenerators
from dreamer.envs.reading import Reading
from dreamer.envs.rendering import observe_frames, prepare_rendering, separate_viewers
from dreamer.envs.rows import RowEnv

EnvFactory = Callable[..., gymnasium.Env]  # It is called with the env_kwargs.
FACTORY_TASK = "custom"  # The task's name in a run that was given a factory and no name.


def standard_task(config: Config) -> str:
    """One name for all spellings of the task. An unknown task is refused."""
    if not config.task:
        raise UserError(
            "Name a task, as in --configs atari --task Breakout or --configs gym --task CartPole-v1. "
            "To learn from logs, give --data."
        )
    if config.suite == "atari":
        from dreamer.envs.atari import game_id

        return game_id(config.task)
    if config.suite == "gym":
        return registered.env_id(config.task)
    from dreamer.envs.dmc import task_id

    return task_id(config.task)


def make_env(config: Config, seed: int, factory: EnvFactory | None = None) -> RowEnv:
    size, repeat = config.render_size, config.action_repeat
    env: gymnasium.Env
    if config.suite == "gym":
        with _generators(config, factory, seed, "construction"):
            env = _gym_env(config, factory)
    elif config.suite == "atari":
        from dreamer.envs.atari import Atari

        protocol = config.atari_sticky, config.atari_noops, config.atari_grayscale, config.atari_all_actions
        env = Atari(config.task, seed, size, repeat, *protocol)
    else:
        from dreamer.envs.dmc import Control

        pixels = config.suite == "dmc_vision"
        env = Control(config.task, seed, size, repeat, config.dmc_camera, pixels, config.dmc_shadow_size)
    videos = [f"{re.escape(key)}$" for key in config.log_keys_video]
    return RowEnv(
        env,
        seed,
        size,
        repeat if config.suite == "gym" else 1,  # The other suites repeat actions themselves.
        config.time_limit,
        Reading.of(config),
        logged=[config.log_keys_sum, config.log_keys_mean, config.log_keys_max, *videos],
        squashed_rewards=config.clip_rewards != "identity",
        offline=config.offline,
        lives=config.suite == "atari" and config.atari_lives,
        generators=_generators(config, factory, seed, "episodes"),  # The constructor may have set a fixed seed.
    )


def _generators(config: Config, factory: EnvFactory | None, seed: int, purpose: str) -> AbstractContextManager:
    """Tasks that draw from no global generator are spared the cost, and threads cannot take turns at one."""
    may_draw = config.suite == "gym" and (factory or not registered.comes_with_gymnasium(config.task))
    return OwnGenerators(seed, purpose) if may_draw and config.workers != "thread" else nullcontext()


def portable_factory(config: Config, factory: EnvFactory | None) -> EnvFactory | None:
    """A factory that also works in a fresh interpreter, which has not run the main script and its registrations."""
    if config.suite != "gym" or config.workers in ("inline", "thread"):
        return factory
    if factory is None and config.task.startswith("__main__:"):
        found = registered.lookup(config.task)
        factory = functools.partial(registered.construct, found)
    return functools.partial(_after_registering, registered.own_registrations(config.task), config.task, factory)


def _after_registering(specs: Sequence[EnvSpec], task: str, factory: EnvFactory | None, /, **kwargs: Any) -> Any:
    if factory is None:
        registered.import_task(task)  # Its module registers first, or Gymnasium would warn of ids that are overridden.
    for spec in specs:
        gymnasium.registry.setdefault(spec.id, spec)
    return factory(**kwargs) if factory else registered.construct(registered.lookup(task), **kwargs)


def _gym_env(config: Config, factory: EnvFactory | None) -> gymnasium.Env:
    prepare_rendering()
    kwargs = config.arguments("env_kwargs")
    registered.check_entry_points(kwargs)
    factory = factory or functools.partial(registered.construct, registered.lookup(config.task))
    try:
        env = guarded("to be constructed", lambda: as_gymnasium(factory(**kwargs)))
    except UserError as error:
        if error.__cause__ is None or not RowEnv.any_open():
            raise
        hint = "Another environment is already open. If there can be only one, use --envs 1 --eval_eps 0."
        raise UserError(f"{str(error).removesuffix(REMEDY)}{hint}") from error.__cause__
    separate_viewers()
    return observe_frames(env) if config.gym_pixels else env
