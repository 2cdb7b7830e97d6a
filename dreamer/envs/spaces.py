"""What an agent must know about its environment, in a form that a checkpoint can hold."""

from typing import Any

import numpy as np
from gymnasium import spaces

from dreamer.envs.actions import ActionCodec
from dreamer.envs.observations import ObservationCodec
from dreamer.shapes import Shape

Row = dict[str, Any]
FLAGS = ("is_first", "is_last", "is_terminal")


class Spaces:
    """`shapes` maps each observation key to [H, W, C] for an image or [D] for a vector."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, max_size: tuple[int, ...]) -> None:
        self.observation_space, self.action_space, self._max_size = observation_space, action_space, max_size
        self.observation = ObservationCodec(observation_space, max_size)
        self.action = ActionCodec(action_space)
        self.shapes = {key: Shape(field.shape) for key, field in self.observation.fields.items()}

    def row_type(self) -> np.dtype:
        """The record that the replay stores for each row."""
        fields = [(key, np.uint8 if len(shape) == 3 else np.float32, shape) for key, shape in self.shapes.items()]
        flags = [(flag, bool) for flag in FLAGS]
        return np.dtype([*fields, ("action", np.float32, (self.action.size,)), ("reward", np.float32), *flags])

    def to_json(self) -> dict[str, Any]:
        observation, action = _describe(self.observation_space), _describe(self.action_space)
        return {"observation": observation, "action": action, "max_size": list(self._max_size)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Spaces":
        return cls(_rebuild(data["observation"]), _rebuild(data["action"]), tuple(data["max_size"]))


def _describe(space: spaces.Space) -> dict[str, Any]:
    match space:
        case spaces.Dict():
            return {"dict": [[name, _describe(child)] for name, child in space.items()]}
        case spaces.Tuple():
            return {"tuple": [_describe(child) for child in space]}
        case spaces.Box():
            bounds = [(bound.min() if bound.min() == bound.max() else bound) for bound in (space.low, space.high)]
            return {"box": [bound.tolist() for bound in bounds], "shape": list(space.shape), "dtype": str(space.dtype)}
        case spaces.Discrete():
            return {"discrete": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"multi_discrete": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.MultiBinary():
            return {"multi_binary": np.asarray(space.n).tolist()}
    return {"ignored": type(space).__name__}


def _rebuild(data: dict[str, Any]) -> spaces.Space:
    match data:
        case {"dict": children}:
            return spaces.Dict([(name, _rebuild(child)) for name, child in children])
        case {"tuple": children}:
            return spaces.Tuple([_rebuild(child) for child in children])
        case {"box": [low, high], "shape": shape, "dtype": dtype}:
            return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), dtype=np.dtype(dtype).type)
        case {"discrete": count, "start": start}:
            return spaces.Discrete(count, start=start)
        case {"multi_discrete": counts, "start": start}:
            return spaces.MultiDiscrete(counts, start=start)
        case {"multi_binary": shape}:
            return spaces.MultiBinary(shape)
    return spaces.Text(1)
