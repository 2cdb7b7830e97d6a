"""Buttons, keys and sliders for an action space, and the action that their positions stand for."""

import re
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from dreamer.config import Config
from dreamer.envs.actions import ActionCodec
from dreamer.envs.nesting import joined, leaves, lookup
from dreamer.play.action_names import actuator_names, choice_names
from dreamer.play.privacy import RefusedError, quotes_arguments

# A choice is made by holding the keys for the words that its name is made of, such as UPFIRE or move_left.
KEYS = {"UP": "ArrowUp", "FORWARD": "ArrowUp", "DOWN": "ArrowDown", "LEFT": "ArrowLeft", "RIGHT": "ArrowRight"}
KEYS |= {"FIRE": " ", "DO": " ", "TOGGLE": " "}


def describe_controls(
    codec: ActionCodec, env: gymnasium.Env, config: Config, columns: Sequence[str] = ()
) -> dict[str, Any]:
    """The choices of each discrete part, the sliders, and the choice that does nothing, if there is one.

    `columns` are those that the actions had in a table.
    """
    groups = [_values(codec, group) for group in range(len(codec.groups))]
    idle = None
    if isinstance(codec.space, gymnasium.spaces.Discrete):
        names = choice_names(env, config.atari_all_actions)
        if len(names) == len(groups[0]) and not quotes_arguments(names, config):
            groups[0] = names
        idle = next((index for index, name in enumerate(groups[0]) if name.upper() == "NOOP"), None)
    choices = [[{"name": name, "keys": _keys(name)} for name in names] for names in groups]
    sliders = _sliders(codec, actuator_names(env) or (() if groups else columns))
    return {"groups": choices, "sliders": sliders, "idle": idle}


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
    values = action[sum(codec.layout.choices) :].clip(-1, 1)
    return [*(int(action[group].argmax()) for group in codec.groups), *values.tolist()]


def _keys(name: str) -> list[str]:
    letters = re.sub("MOVE|TURN|[ _]", "", name.upper())
    words = re.findall("|".join(KEYS), letters)
    return [KEYS[word] for word in words] if "".join(words) == letters else []


def _values(codec: ActionCodec, group: int) -> list[str]:
    """Each choice of a one-hot group as the environment gets it, with the entry's name if the action has several."""
    choices = [_entries(codec, action, continuous=False) for action in np.eye(codec.size)[codec.groups[group]]]
    if codec.joint or codec.layout == ((codec.size,), 0):
        return [", ".join(str(value) for _, value in entries) for entries in choices]
    return ["{}: {}".format(*entries[group]) for entries in choices]


def _sliders(codec: ActionCodec, names: Sequence[str]) -> list[dict[str, Any]]:
    """Each one's name, and the values that the environment gets at its two ends."""
    ends = (_entries(codec, np.full(codec.size, end), continuous=True) for end in (-1.0, 1.0))
    sliders = [{"name": name, "low": low, "high": high} for (name, low), (_, high) in zip(*ends, strict=True)]
    for slider, name in zip(sliders, names, strict=False):
        slider["name"] = name or slider["name"]
    return sliders


def _entries(codec: ActionCodec, action: np.ndarray, continuous: bool) -> list[tuple[str, float]]:
    """The name and value of each continuous entry, or each discrete one, in the environment's form of an action."""
    decoded = codec.decode(action)
    return [
        ((joined(path) or "action") + (f"[{index}]" if np.prod(space.shape) > 1 else ""), value)
        for path, space in leaves(codec.space)
        if isinstance(space, gymnasium.spaces.Box) == continuous
        for index, value in enumerate(np.ravel(lookup(decoded, path)).tolist())
    ]
