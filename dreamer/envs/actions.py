"""Between an environment's actions and the agent's, which are one-hot groups followed by values in [-1, 1]."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from dreamer.common.errors import UserError, some
from dreamer.common.shapes import ActionLayout
from dreamer.envs.logged_fields import codes
from dreamer.envs.nesting import NUMERIC, Path, assembled, bounds, joined, leaves, lookup
from dreamer.envs.reading import Logged

MAX_ACTIONS = 1024  # The length of the agent's action vector.


class ActionCodec:
    """Each discrete entry of the env's action is a part, with `counts[part]` choices.

    If `discrete_actions` is separate, each part gets a one-hot group. If it is joint, a single group chooses among
    all their combinations. An agent that has learned from data keeps to their range, which its weights were fitted to.
    """

    def __init__(
        self,
        space: spaces.Space,
        discrete_actions: str = "separate",
        action_bounds: Sequence[float] = (0, 0),
        logged: Logged | None = None,
    ) -> None:
        self.space, self._leaves, self._logged = space, list(leaves(space)), logged or Logged()
        _check_parts(self._leaves)
        declared = [_declared_range(leaf) for _, leaf in self._leaves]
        self._limits = np.concatenate([limits for limits, _ in declared], axis=1)
        self.unbounded = any(infinite.any() for _, infinite in declared)
        is_box = [isinstance(leaf, spaces.Box) for _, leaf in self._leaves]
        self._continuous = np.repeat(is_box, [limits.shape[1] for limits, _ in declared])
        self.parts = [joined(path) for path, _ in self._leaves if path]
        if self._logged.action_range:
            self.range = self._logged_range()
        else:
            self.range = np.concatenate([_range(path, leaf, action_bounds) for path, leaf in self._leaves], axis=1)
        self._low, self._high = self.range
        self.narrowed = bool(np.any((self._low > self._limits[0]) | (self._high < self._limits[1])))
        entries = range(len(self._low))
        self.names = list(self._logged.action_names) or [f"action[{entry}]" for entry in entries]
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
            return int(self._low[0]) + int(action.argmax())
        return self.shaped(self.values(action))

    def values(self, actions: np.ndarray) -> np.ndarray:
        """The entries [..., E] of the environment's actions, for the agent's [..., size]."""
        offsets = np.empty((*actions.shape[:-1], len(self._low)))
        width, scaled = (self._high - self._low)[self._continuous], actions[..., self._values].astype(np.float64)
        offsets[..., self._continuous] = width * ((scaled + 1) / 2)
        if chosen := [actions[..., group].argmax(-1) for group in self.groups]:
            parts = np.unravel_index(chosen[0], self.counts) if self.joint else chosen
            offsets[..., ~self._continuous] = np.stack(parts, -1)
        return np.clip(np.clip(self._low + offsets, self._low, self._high), *self._limits)

    def shaped(self, values: np.ndarray) -> Any:
        """Entries [..., E] in the form of the space, with the same leading axes."""
        sizes = [math.prod(leaf.shape) for _, leaf in self._leaves]
        parts = {}
        for (path, leaf), part in zip(self._leaves, np.split(values, np.cumsum(sizes)[:-1], -1), strict=True):
            part = part.reshape((*values.shape[:-1], *leaf.shape))
            part = np.asarray(part if leaf.dtype.kind == "f" else np.rint(part), leaf.dtype)
            parts[path] = int(part) if isinstance(leaf, spaces.Discrete) and not part.ndim else part
        return assembled(self.space, parts)

    def entries(self, actions: Any, axes: int = 0) -> np.ndarray:
        """The reverse of `shaped`, for actions with that many leading `axes`. They may be flat already, or labels."""
        try:
            nested = isinstance(actions, Mapping) or (isinstance(actions, tuple) and self._leaves[0][0])
            parts = [lookup(actions, path) for path, _ in self._leaves] if nested else [actions]
            arrays = [np.asarray(part, object if self._logged.categories else None) for part in parts]
            flat = np.concatenate([part.reshape(*part.shape[:axes], -1) for part in arrays], -1)
            if flat.shape[axes:] != self._low.shape:
                raise ValueError(f"each has {flat.shape[-1]} entries, and not {len(self._low)}")
            for entry, name in enumerate(self.names):
                if labels := self._logged.categories.get(name):
                    flat[..., entry] = codes(flat[..., entry], name, labels)
            return flat.astype(np.float64)
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(f"The action is outside {self.space}: {error}.") from None

    def encode(self, actions: Any, axes: int = 0) -> np.ndarray:
        """The agent's actions [..., size] for the environment's. Beyond bounds that were inferred, they pass 1."""
        values = self.entries(actions, axes)
        if (wrong := self.outside(values)).any():
            raise UserError(f"The action {values[wrong.any(-1)][0]} is outside {self.describe_range()}.")
        offsets = values - self._low
        chosen = tuple(np.moveaxis(offsets[..., ~self._continuous].astype(int), -1, 0))
        indices = [np.ravel_multi_index(chosen, self.counts)] if self.joint else chosen
        groups = [np.eye(size)[index] for size, index in zip(self.layout.choices, indices, strict=True)]
        scaled = (2 * offsets / np.where(self._high > self._low, self._high - self._low, 1) - 1)[..., self._continuous]
        scaled = scaled if self._logged.bounds_inferred else np.clip(scaled, -1, 1)
        return np.concatenate([*groups, scaled], -1, dtype=np.float32)

    def outside(self, values: np.ndarray) -> np.ndarray:
        """Which of the entries [..., E] no action can have. Bounds may have been rounded to float32."""
        margin = np.inf if self._logged.bounds_inferred else 1e-6 * np.abs(self.range).max(0)
        margin = np.where(self._continuous, margin, 0)
        within = np.isfinite(values) & (self._low - margin <= values) & (values <= self._high + margin)
        return ~(within & (self._continuous | (values == np.rint(values))))

    def describe_range(self) -> str:
        if not self._logged.action_range:
            return str(self.space)
        ranges = [f"{name} from {low:g} to {high:g}" for name, low, high in zip(self.names, *self.range, strict=True)]
        labels = (self._logged.categories.get(name) for name in self.names)
        return some([f"{text} for {', '.join(own)}" if own else text for text, own in zip(ranges, labels, strict=True)])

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

    @property
    def continuous(self) -> np.ndarray:
        """Which entries of the environment's action are real numbers."""
        return self._continuous

    def check(self, actions: np.ndarray) -> None:
        """Raise a ValueError unless the stored actions [N, size] fit the layout."""
        if actions.shape[1:] != (self.size,):
            raise ValueError(f"its actions have shape {actions.shape[1:]}, not {(self.size,)}")
        for group in (actions[:, group] for group in self.groups):
            if not np.allclose(group, np.arange(group.shape[1]) == group.argmax(1)[:, None], atol=0.01):
                raise ValueError("its actions are not one-hot")
        if not (self._logged.bounds_inferred or np.all(np.abs(actions) <= 1.01)):
            raise ValueError("its actions are not scaled to [-1, 1]")

    def describe(self) -> str:
        choices, dims = self.layout
        parts = [f"{' + '.join(map(str, choices))} discrete"] if choices else []
        if self.joint:
            parts[0] += f" (all combinations of {' x '.join(map(str, self.counts))})"
        return ", ".join([*parts, f"{dims} continuous"] if dims else parts)

    def _logged_range(self) -> np.ndarray:
        logged, parts = np.array(self._logged.action_range, np.float64), list(self._logged.action_parts)
        if parts and self.parts and parts != self.parts:
            raise UserError(
                f"The data had the actions {', '.join(parts)}, and this space has {', '.join(self.parts)}. "
                "Give the dataset the same names in the same order, or this action_space."
            )
        if logged.shape != self._limits.shape or np.any(
            ~self._continuous & ((logged[0] < self._limits[0]) | (logged[1] > self._limits[1]) | (logged % 1).any(0))
        ):
            raise UserError(f"The data had actions from {logged[0]} to {logged[1]}, which {self.space} cannot take.")
        return logged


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
