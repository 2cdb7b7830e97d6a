"""Buttons, keys and sliders for an action space, and the action that their positions stand for."""

import enum
import re
from typing import Any

import gymnasium
import numpy as np

from dreamer.config import Config
from dreamer.envs.actions import ActionCodec
from dreamer.play.errors import RefusedError

# A choice is made by holding the keys for the words that its name is made of, such as UPFIRE.
KEYS = {"UP": "ArrowUp", "FORWARD": "ArrowUp", "DOWN": "ArrowDown", "LEFT": "ArrowLeft", "RIGHT": "ArrowRight"}
KEYS |= {"FIRE": " "}


def describe_controls(codec: ActionCodec, env: gymnasium.Env, config: Config) -> dict[str, Any]:
    """The choices of each discrete part, the number of sliders, and the choice that holds while no key does."""
    groups = [[{"name": str(index), "keys": []} for index in range(count)] for count in codec.layout.choices]
    idle = None
    if groups:
        names = _names(env, config)
        if len(groups) > 1 or len(names) != len(groups[0]):
            names = [str(index) for index in range(len(groups[0]))]
        keys = list(map(_keys, names))
        if not any(keys):  # In CartPole, MountainCar and their kind, the outer choices push left and right.
            keys[0], keys[-1] = ["ArrowLeft"], ["ArrowRight"]
        groups[0] = [{"name": name, "keys": held} for name, held in zip(names, keys, strict=True)]
        idle = names.index("NOOP") if "NOOP" in names else None
    return {"groups": groups, "sliders": codec.layout.dims, "idle": idle}


def read_action(codec: ActionCodec, positions: Any) -> np.ndarray:
    """The agent's action [A] for a list with the index of each choice, and then each slider's value in [-1, 1]."""
    choices, dims = codec.layout
    if isinstance(positions, list) and len(positions) == len(choices) + dims:
        picked, values = list(zip(positions, choices, strict=False)), positions[len(choices) :]
        whole = all(type(index) is int and 0 <= index < count for index, count in picked)
        if whole and all(type(value) in (int, float) and abs(value) <= 1 for value in values):
            return np.concatenate([*(np.arange(count) == index for index, count in picked), values], dtype=np.float32)
    raise RefusedError(f"The action must fit {codec.describe()}.")


def write_action(codec: ActionCodec, action: np.ndarray) -> list[float]:
    """The inverse of `read_action`."""
    return [*(int(action[group].argmax()) for group in codec.groups), *action[sum(codec.layout.choices) :].tolist()]


def _keys(name: str) -> list[str]:
    words = re.findall("|".join(KEYS), name.upper())
    return [KEYS[word] for word in words] if "".join(words) == name.upper() else []


def _names(env: Any, config: Config) -> list[str]:
    """What the environment calls its choices, if it follows the custom of ALE or of MiniGrid."""
    env = env.unwrapped
    if config.suite == "atari":
        actions = env.ale.getLegalActionSet() if config.atari_all_actions else env.ale.getMinimalActionSet()
        return [action.name for action in actions]
    if isinstance(actions := getattr(env, "actions", None), enum.EnumType):
        return list(actions.__members__)
    return [str(name) for name in getattr(env, "get_action_meanings", list)()]
