"""Between an environment's actions and the agent's: one-hot vectors, or vectors in [-1, 1]."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from dreamer.envs.observations import NUMERIC, leaves, lookup
from dreamer.errors import UserError
from dreamer.shapes import ActionLayout

MAX_ACTIONS = 1024  # Discrete combinations, or continuous dimensions.


class ActionCodec:
    """Several discrete parts become one choice among all their combinations; boxes are concatenated."""

    def __init__(self, space: spaces.Space) -> None:
        self._space = space
        self._leaves = list(leaves(space))
        parts = [leaf for _, leaf in self._leaves]
        boxes = [part for part in parts if isinstance(part, spaces.Box)]
        if not all(isinstance(part, NUMERIC) for part in parts) or 0 < len(boxes) < len(parts):
            raise UserError(f"Actions must be all discrete or all Box, not {space}. Convert them in an ActionWrapper.")
        if not all(box.is_bounded() and max(np.abs([box.low, box.high]).flat) < 1e30 for box in boxes):
            raise UserError("The action space has infinite bounds. Give its Box the lowest and highest useful values.")
        self.discrete = not boxes
        self._low, self._high = np.concatenate([_bounds(part) for part in parts], axis=1)
        self._counts = [int(count) for count in self._high - self._low + 1] if self.discrete else []
        self.size = math.prod(self._counts) if self.discrete else len(self._low)
        self.layout = ActionLayout((self.size,)) if self.discrete else ActionLayout(dims=self.size)
        if self.size > MAX_ACTIONS:
            unit = "combinations" if self.discrete else "dimensions"
            raise UserError(f"The action space has {self.size:,} {unit}; the limit is {MAX_ACTIONS:,}.")

    def decode(self, action: np.ndarray) -> Any:
        """The environment's action for the agent's [size]."""
        if isinstance(self._space, spaces.Discrete):  # The common case, on every step of a fast emulator.
            return int(self._space.start + action.argmax())
        if self.discrete:
            values = self._low + np.unravel_index(action.argmax(), self._counts)
        else:
            values = self._low + (action.astype(np.float64) + 1) / 2 * (self._high - self._low)
        return _fill(self._space, iter(np.minimum(np.maximum(values, self._low), self._high)))

    def encode(self, action: Any) -> np.ndarray:
        """The agent's action [size] for the environment's."""
        values = np.concatenate([np.ravel(lookup(action, path)) for path, _ in self._leaves])
        if values.shape != self._low.shape or not np.all((self._low <= values) & (values <= self._high)):
            raise UserError(f"The action {action} is outside {self._space}.")
        if self.discrete:
            index = np.ravel_multi_index(tuple((values - self._low).astype(int)), self._counts)
            return (np.arange(self.size) == index).astype(np.float32)
        return (2 * (values - self._low) / np.maximum(self._high - self._low, 1e-30) - 1).astype(np.float32)


def _bounds(space: Any) -> np.ndarray:
    """The lowest and highest value of each entry, [2, entries]."""
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        low, high = space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    return np.array([np.ravel(low), np.ravel(high)], np.float64)


def _fill(space: Any, values: Iterator[float]) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _fill(child, values) for name, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_fill(child, values) for child in space)
    if isinstance(space, spaces.Discrete):
        return int(next(values))
    array = np.fromiter(values, np.float64, math.prod(space.shape)).reshape(space.shape)
    return (array if space.dtype.kind == "f" else np.rint(array)).astype(space.dtype)
