"""What an environment calls its actions. A name is given only where it is known, since a wrong one would mislead."""

import contextlib
import enum
from typing import Any

import gymnasium

# Gymnasium's own tasks name their choices in their documentation alone.
DOCUMENTED = {
    "AcrobotEnv": ["negative", "noop", "positive"],
    "BlackjackEnv": ["stick", "hit"],
    "CartPoleEnv": ["left", "right"],
    "CliffWalkingEnv": ["up", "right", "down", "left"],
    "FrozenLakeEnv": ["left", "down", "right", "up"],
    "LunarLander": ["noop", "turn left", "up", "turn right"],
    "MountainCarEnv": ["left", "noop", "right"],
    "TaxiEnv": ["down", "up", "right", "left", "pick up", "drop off"],
}
MINATAR = ["noop", "left", "up", "right", "down", "fire"]


def choice_names(env: Any, all_atari_actions: bool) -> list[str]:
    """The names of a discrete space's choices, or none."""
    if _changes_actions(env):
        return []
    env = env.unwrapped
    module, name = type(env).__module__, type(env).__name__
    if module.startswith("gymnasium."):
        return DOCUMENTED.get(name, [])
    if module.startswith("minatar."):
        return [MINATAR[index] for index in env.action_set]
    if module == "dreamer.envs.atari":
        actions = env.ale.getLegalActionSet() if all_atari_actions else env.ale.getMinimalActionSet()
        return [action.name for action in actions]
    if module == "dreamer.envs.crafter":
        return list(env._game.action_names)
    if isinstance(actions := getattr(env, "actions", None), enum.EnumType):  # MiniGrid's custom.
        by_value = {member.value: name for name, member in actions.__members__.items()}  # type: ignore[var-annotated]
        return [by_value.get(index, str(index)) for index in range(getattr(env.action_space, "n", 0))]
    return [str(name) for name in getattr(env, "get_action_meanings", list)()]


def actuator_names(env: Any) -> list[str]:
    """The names of a dm-control task's continuous actions, or none."""
    with contextlib.suppress(AttributeError):
        model = env.unwrapped._env.physics.model
        return [] if _changes_actions(env) else [model.id2name(index, "actuator") for index in range(model.nu)]
    return []


def _changes_actions(env: gymnasium.Env) -> bool:
    if not isinstance(env, gymnasium.Wrapper):
        return False
    changes = isinstance(env, gymnasium.ActionWrapper) or env.action_space != env.env.action_space
    return changes or _changes_actions(env.env)
