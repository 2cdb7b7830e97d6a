"""Between an environment's actions and the agent's, which are one-hot groups followed by values in [-1, 1]."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from dreamer.common.errors import UserError
from dreamer.common.shapes import ActionLayout
from dreamer.envs.nesting import NUMERIC, Path, bounds, joined, leaves, lookup

MAX_ACTIONS = 1024  # The length of the agent's action vector.


class ActionCodec:
    """Each discrete entry of the env's action is a part, with `counts[part]` choices.

    If `discrete_actions` is separate, each part gets a one-hot group. If it is joint, a single group chooses among
    all their combinations.
    """

    def __init__(
        self, space: spaces.Space, discrete_actions: str = "separate", action_bounds: Sequence[float] = (0, 0)
    ) -> None:
        self.space, self._leaves = space, list(leaves(space))
        _check_parts(self._leaves)
        ranges = [_range(path, leaf, action_bounds) for path, leaf in self._leaves]
        self._low, self._high = np.concatenate(ranges, axis=1)
        self.unbounded = any(_declared_range(leaf)[1].any() for _, leaf in self._leaves)
        is_box = [isinstance(leaf, spaces.Box) for _, leaf in self._leaves]
        self._continuous = np.repeat(is_box, [part.shape[1] for part in ranges])
        self.counts = tuple(int(count) for count in (self._high - self._low + 1)[~self._continuous])

        dims, combinations = int(self._continuous.sum()), math.prod(self.counts)
        self.joint = len(self.counts) > 1 and discrete_actions == "joint"
        self.layout = ActionLayout((combinations,) if self.joint else self.counts, dims)
        self.size, self.discrete = self.layout.size, not dims
        if self.size > MAX_ACTIONS:
            remedy = "Use --discrete_actions separate." if self.joint else "Offer fewer, in an ActionWrapper."
            names = ", ".join(_name(path) for path, _ in self._leaves)
            raise UserError(f"There are too many choices and values in {names}; the limit is {MAX_ACTIONS:,}. {remedy}")
        edges = list(itertools.accumulate(self.layout.choices, initial=0))
        self.groups = [slice(start, stop) for start, stop in itertools.pairwise(edges)]
        self._values = slice(edges[-1], None)

    def decode(self, action: np.ndarray) -> Any:
        """The environment's action for the agent's [size]."""
        if not np.isfinite(action).all():
            raise UserError("The agent's action is NaN or infinite, so training has diverged. Lower the learning rate.")
        if isinstance(self.space, spaces.Discrete):  # The common case, on every step of a fast emulator.
            return int(self.space.start) + int(action.argmax())
        chosen = [action[group].argmax() for group in self.groups]
        offsets = self._high - self._low
        offsets[self._continuous] *= (action[self._values].astype(np.float64) + 1) / 2
        offsets[~self._continuous] = np.unravel_index(chosen[0], self.counts) if self.joint else chosen
        return _fill(self.space, iter(np.clip(self._low + offsets, self._low, self._high)))

    def encode(self, action: Any) -> np.ndarray:
        """The agent's action [size] for the environment's."""
        values = np.concatenate([np.ravel(lookup(action, path)) for path, _ in self._leaves])
        if values.shape != self._low.shape or not np.all((self._low <= values) & (values <= self._high)):
            raise UserError(f"The action {action} is outside {self.space}.")
        offsets, encoded = values - self._low, np.zeros(self.size, np.float32)
        chosen = tuple(offsets[~self._continuous].astype(int))
        indices = [np.ravel_multi_index(chosen, self.counts)] if self.joint else chosen
        for group, index in zip(self.groups, indices, strict=True):
            encoded[group.start + index] = 1
        encoded[self._values] = (2 * offsets / np.maximum(self._high - self._low, 1e-30) - 1)[self._continuous]
        return encoded

    def random(self, rng: np.random.Generator, count: int, mask: np.ndarray | None = None) -> np.ndarray:
        """Actions [count, size], uniform over the choices that `mask` [count, sum(choices)] allows."""
        parts = []
        for group, size in zip(self.groups, self.layout.choices, strict=True):
            if mask is None:
                chosen = rng.integers(size, size=count)
            else:
                chosen = np.where(mask[:, group], rng.random((count, size)), -1).argmax(1)
            parts.append(chosen[:, None] == np.arange(size))
        return np.concatenate([*parts, rng.uniform(-1, 1, (count, self.layout.dims))], 1).astype(np.float32)

    def is_legal(self, action: np.ndarray, mask: np.ndarray) -> bool:
        return all(mask[group][action[group].argmax()] for group in self.groups)

    def check(self, actions: np.ndarray) -> None:
        """Raise a ValueError unless the stored actions [N, size] fit the layout."""
        if actions.shape[1:] != (self.size,):
            raise ValueError(f"its actions have shape {actions.shape[1:]}, not {(self.size,)}")
        for group in (actions[:, group] for group in self.groups):
            if not np.allclose(group, np.arange(group.shape[1]) == group.argmax(1)[:, None], atol=0.01):
                raise ValueError("its actions are not one-hot")
        if not np.all(np.abs(actions) <= 1.01):
            raise ValueError("its actions are not scaled to [-1, 1]")

    def describe(self) -> str:
        choices, dims = self.layout
        parts = [f"{' + '.join(map(str, choices))} discrete"] if choices else []
        if self.joint:
            parts[0] += f" (all combinations of {' x '.join(map(str, self.counts))})"
        return ", ".join([*parts, f"{dims} continuous"] if dims else parts)


def _name(path: Path) -> str:
    return f"action {joined(path)}" if path else "the action space"


def _check_parts(found: list[tuple[Path, Any]]) -> None:
    for path, leaf in found:
        if not isinstance(leaf, NUMERIC):
            raise UserError(
                f"The agent cannot choose from {_name(path)}, which is a {type(leaf).__name__}. "
                "Offer a Box, Discrete, MultiDiscrete or MultiBinary instead, in an ActionWrapper."
            )
    if not any(math.prod(leaf.shape) for _, leaf in found):
        raise UserError("The action space is empty. Give the agent something to choose.")


def _declared_range(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest value of each entry, [2, entries], and which of them are infinite."""
    declared = np.array([np.broadcast_to(bound, space.shape).ravel() for bound in bounds(space)], np.float64)
    # Gymnasium turns an infinite bound of an integer Box into the largest number of its type.
    largest = np.iinfo(space.dtype).max if space.dtype.kind in "iu" and space.dtype.itemsize >= 4 else 1e30
    return declared, np.abs(declared) >= largest


def _range(path: Path, space: Any, action_bounds: Sequence[float]) -> np.ndarray:
    """The declared range, with `action_bounds` in the place of infinite bounds."""
    declared, infinite = _declared_range(space)
    if not infinite.any():
        return declared
    filled = np.where(infinite, np.reshape(action_bounds, (2, 1)), declared)
    if action_bounds[0] == action_bounds[1] or np.any((filled[0] >= filled[1]) & infinite.any(0)):
        raise UserError(
            f"There are infinite bounds in {_name(path)}, {space}. "
            "Give the lowest and highest useful values, as in --action_bounds -10 10."
        )
    return filled


def _fill(space: Any, values: Iterator[float]) -> Any:
    """An element of `space` that is made of the next `values`."""
    if isinstance(space, spaces.Dict):
        return {name: _fill(child, values) for name, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_fill(child, values) for child in space)
    if isinstance(space, spaces.Discrete):
        return int(next(values))
    array = np.fromiter(values, np.float64, math.prod(space.shape)).reshape(space.shape)
    return np.asarray(array if space.dtype.kind == "f" else np.rint(array), space.dtype)
