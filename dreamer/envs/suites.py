"""From a config to its environments. Each suite is imported only when it is used."""

from collections.abc import Callable

import gymnasium

from dreamer.config import Config
from dreamer.envs import registered
from dreamer.envs.rows import RowEnv
from dreamer.errors import UserError

EnvFactory = Callable[[], gymnasium.Env]
FACTORY_TASK = "custom"  # The task's name in a run that was given a factory and no name.


def standard_task(config: Config) -> str:
    """One name for all spellings of the task. An unknown task is refused."""
    if not config.task:
        raise UserError("Name a task, as in --configs atari --task Breakout or --configs gym --task CartPole-v1.")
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
        kwargs = config.section("env_kwargs").nested()
        env = factory(**kwargs) if factory else registered.make_registered(config.task, kwargs)
        if not isinstance(env, gymnasium.Env):
            raise UserError(f"Expected a gymnasium.Env, but got {type(env).__name__}.")
        env = registered.observe_frames(env) if config.gym_pixels else env
        return RowEnv(env, seed, size, repeat, config.time_limit)
    if config.suite == "atari":
        from dreamer.envs.atari import Atari

        env = Atari(config.task, seed, size, repeat, config.atari_sticky, config.atari_noops, config.atari_grayscale)
    else:
        from dreamer.envs.dmc import Control

        pixels = config.suite == "dmc_vision"
        env = Control(config.task, seed, size, repeat, config.dmc_camera, pixels, config.dmc_shadow_size)
    return RowEnv(env, seed, size, time_limit=config.time_limit)
