"""Action masks: from the forms that environments give to one flag for each entry of the agent's one-hot groups."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK
from dreamer.envs.actions import ActionCodec
from dreamer.envs.nesting import NUMERIC, Path, bounds, joined, leaves, lookup

_FLAGS_PER_ENTRY = {spaces.Box: 0, spaces.MultiBinary: 2}  # Other spaces flatten to one entry for each choice.


def mask_name(action_mask: str) -> str:
    """The key that the setting `action_mask` looks for."""
    return MASK if action_mask == "auto" else action_mask


def find_mask(space: spaces.Space, name: str) -> Path | None:
    """The path of the observation called `name`. It may be nested, and may itself hold one mask for each part."""
    prefixes = (path[:end] for path, _ in leaves(space) for end in range(1, len(path) + 1))
    return next((path for path in prefixes if name in (path[-1], joined(path))), None)


class MaskReader:
    """Reads the mask at `path` in the observation, or without an `observation_space`, in `info`."""

    def __init__(self, actions: ActionCodec, path: Path, observation_space: spaces.Space | None = None) -> None:
        self._actions, self.path, self.in_info = actions, path, observation_space is None
        self.source = f"info[{path[0]!r}]" if self.in_info else f"observation {joined(path)}"
        self.choices, self.size = actions.layout.choices, sum(actions.layout.choices)
        self._space = None if self.in_info else lookup(observation_space, path)
        parts = [] if self._space is None else [leaf for _, leaf in leaves(self._space) if isinstance(leaf, NUMERIC)]
        self._zero_or_one = bool(parts) and all(np.all(bounds(leaf)[1] <= 1) for leaf in parts)

    def misfit(self, example: Any = None) -> str:
        """Why this cannot be a mask of the actions, or nothing if it can. A mask in `info` needs an `example`."""
        try:
            self._flags(example if self._space is None else _all_ones(self._space))
        except ValueError as error:
            return str(error)
        return ""

    def read(self, observation: Any, info: Mapping[str, Any] | None, last: bool = False) -> np.ndarray:
        """uint8 [sum(choices)]. No action follows an episode's `last` row, so its mask may be empty or missing."""
        try:
            value = lookup(info if self.in_info else observation, self.path)
        except (LookupError, TypeError):
            value = None
        if value is None and not last:
            remedy = "Return it from reset() and every step(), and pass info= to agent.act()."
            raise UserError(f"The action mask, {self.source}, is missing. {remedy if self.in_info else ''}".strip())
        try:
            flags = self._flags(value)
            if not all(flags[group].any() for group in self._actions.groups):
                raise ValueError("it allows no action. End the episode there, or always allow one, such as passing")
        except ValueError as error:
            if not last:
                raise UserError(f"The action mask, {self.source}, is unusable: {error}.") from None
            flags = np.ones(self.size, bool)
        return flags.astype(np.uint8)

    def _flags(self, value: Any) -> np.ndarray:
        """A ValueError says what is wrong with the mask."""
        actions = self._actions
        if not actions.counts:
            raise ValueError("the actions have no discrete part")
        flags, choices = _per_choice(value, actions.space, self._zero_or_one), sum(actions.counts)
        if len(flags) != choices and not (actions.joint and len(flags) == self.size):
            raise ValueError(f"it has {len(flags)} entries for {choices} choices")
        if not np.all((flags == 0) | (flags == 1)):
            raise ValueError("it must hold 1 for each legal choice and 0 for the others")
        if actions.joint and len(flags) == choices:  # A combination is legal if each of its parts is.
            flags = functools.reduce(np.multiply.outer, np.split(flags, np.cumsum(actions.counts)[:-1])).ravel()
        return flags == 1


def _per_choice(value: Any, space: Any, zero_or_one: bool) -> np.ndarray:
    """One number for each choice in `space`, from a flat array or the nested form that `space.sample` takes."""
    if value is None:  # Everything in this part is allowed.
        return np.ones(sum(spaces.flatdim(leaf) * _FLAGS_PER_ENTRY.get(type(leaf), 1) for _, leaf in leaves(space)))
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        if unknown := value.keys() - space.keys():
            raise ValueError(f"the actions have no part called {unknown.pop()}")
        return np.concatenate([_per_choice(value.get(name), child, zero_or_one) for name, child in space.items()])
    if isinstance(space, spaces.Tuple) and isinstance(value, tuple | list) and len(value) == len(space):
        return np.concatenate([_per_choice(*pair, zero_or_one) for pair in zip(value, space, strict=True)])
    flat = _flatten(value)
    if isinstance(space, spaces.MultiBinary) and len(flat) == math.prod(space.shape):
        # In Gymnasium's form, 0 and 1 force a switch and 2 leaves it free. A mask that cannot hold a 2 says which
        # switches may be turned on.
        may_be_off = (flat != 1) | zero_or_one | (flat.dtype == bool)
        return np.stack([may_be_off, flat != 0], -1).ravel()
    return flat


def _flatten(value: Any) -> np.ndarray:
    if isinstance(value, tuple | list) and not all(map(np.isscalar, value)):
        return np.concatenate([_flatten(part) for part in value if part is not None] or [np.zeros(0)])
    if (flat := np.ravel(value)).dtype.kind not in "biuf":
        raise ValueError("it must be an array of numbers, or hold one for each part of the action")
    return flat


def _all_ones(space: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _all_ones(child) for name, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_all_ones, space))
    if not isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete):
        raise ValueError(f"it is a {type(space).__name__}, not an array")
    return np.ones(space.shape, np.int8)
