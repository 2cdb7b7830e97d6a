"""What an agent must know about its environment, in a form that a checkpoint can hold."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from dreamer.common.errors import UserError
from dreamer.envs.actions import ActionCodec
from dreamer.envs.fields import MAX_MAGNITUDE, stored_type
from dreamer.envs.masks import MaskReader, find_mask, mask_name
from dreamer.envs.observations import ObservationCodec
from dreamer.envs.reading import Reading
from dreamer.envs.text import is_text, word_slots

Row = dict[str, Any]
FLAGS = ("is_first", "is_last", "is_terminal")
# Some rows have these too, for the figures of their episode. No observation's key has a slash.
GOES_ON = "game/goes_on"  # It marks the last and the first row around a lost life.
SKIPPED = "frames/skipped"  # The values to log of each frame that a repeated action has skipped.


class Spaces:
    """`shapes` maps each stored observation key to its `Shape`. `warnings` are for the start of a run.

    `info` is that of the env's first reset, which shows whether it holds an action mask.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        max_size: tuple[int, ...],
        reading: Reading | None = None,
        info: Mapping[str, Any] | None = None,
    ) -> None:
        self.observation_space, self.action_space, self._max_size = observation_space, action_space, max_size
        self.reading = reading or Reading()
        self.warnings: list[str] = []
        self.action = ActionCodec(action_space, self.reading.discrete_actions, self.reading.action_bounds, self.reading)
        if self.reading.action_range and self.action.narrowed:
            self.warnings.append(
                f"The agent keeps to the actions of its data, {self.action.describe_range()}. For all of "
                f"{action_space}, give that as the dataset's action_space, and train on the data again."
            )
        if any(self.reading.action_bounds) and not self.action.unbounded:
            self.warnings.append("action_bounds has no effect in this run: it is for actions with infinite bounds.")
        mask = self._find_mask(info or {})
        self.masked = mask is not None
        self.observation = ObservationCodec(observation_space, max_size, self.reading, mask)
        self.shapes = self.observation.shapes
        self.has_images = any(s.kind == "pixels" and self.reading.selects(key, s.cnn) for key, s in self.shapes.items())
        self.warnings += self.observation.warnings

    def row_type(self) -> np.dtype:
        """The record that the replay stores for each row."""
        fields = [(key, stored_type(shape), tuple(shape)) for key, shape in self.shapes.items()]
        flags = [(flag, bool) for flag in FLAGS]
        return np.dtype([*fields, ("action", np.float32, (self.action.size,)), ("reward", np.float32), *flags])

    def with_reading(self, **changes: Any) -> "Spaces":
        reading = dataclasses.replace(self.reading, **changes)
        return Spaces(self.observation_space, self.action_space, self._max_size, reading)

    def signal_names(self) -> dict[str, list[str]]:
        """A name for each stored entry of the keys that are not grids."""
        names = {}
        for key, (size, *others) in self.shapes.items():
            if not others:
                numbered = [f"{key}[{entry}]" for entry in range(size)] if size > 1 else [key]
                labelled = [f"{key}={label}" for label in getattr(self.observation.fields.get(key), "labels", ())]
                names[key] = list(self.reading.signal_names.get(key, labelled or numbered))
        return names

    def action_names(self) -> list[str]:
        return self.action.names

    def reading_bounds(self) -> dict[str, np.ndarray]:
        """The lowest and the highest values [2, D] of each vector of real numbers that has any bound."""
        found = {}
        for key, field in self.observation.fields.items():
            if field.shape.kind == "vector" and isinstance(box := field.space, spaces.Box) and box.dtype.kind == "f":
                limits = np.clip(np.array([box.low, box.high], np.float64), -MAX_MAGNITUDE, MAX_MAGNITUDE)
                found[key] = limits.reshape(2, -1).astype(stored_type(field.shape))
        return {key: limits for key, limits in found.items() if np.abs(limits).min() < MAX_MAGNITUDE / 2}

    def known_ahead(self) -> dict[str, np.ndarray]:
        """For each key that has such signals, which of its entries [D] a forecast may be given."""
        known = self.reading.known_ahead
        masks = {key: np.isin(names, known) | (key in known) for key, names in self.signal_names().items()}
        return {key: mask for key, mask in masks.items() if mask.any()}

    def matches(self, other: "Spaces") -> bool:
        """Whether an agent that was built for these spaces can act in the other's environment."""
        meanings = [[(s.kind, s.classes, s.cnn, s.gaps) for s in each.shapes.values()] for each in (self, other)]
        same_rows = self.row_type() == other.row_type() and meanings[0] == meanings[1]
        same_scale = np.array_equal(self.reading.action_range, other.reading.action_range)
        return same_rows and same_scale and self.action.layout == other.action.layout

    def check(self, rows: Any) -> None:
        """Raise a ValueError if the observations `rows[key]` [N, ...] hold values that their kind does not allow."""
        for key, shape in self.shapes.items():
            limit = {"ids": shape.classes, "binary": 2, "mask": 2, "pixels": 256}.get(shape.kind)
            value = rows[key]
            allowed = np.abs(value) <= MAX_MAGNITUDE if limit is None else (value >= 0) & (value < limit)
            if not np.all(allowed | np.isnan(value) if key in self.reading.gaps else allowed):
                raise ValueError(f"{key} holds values that are out of range for its kind, {shape.kind}")

    def describe(self) -> dict[str, str]:
        """The lines that a run prints at its start, by their label."""
        mask = self.observation.mask
        actions = self.action.describe() + (f", masked by {mask.source}" if mask else "")
        actions += f"\n{self.action.describe_range()}" if self.reading.action_range else ""
        return {"Observations": "\n".join(self.observation.describe()), "Actions": actions}

    def to_json(self) -> dict[str, Any]:
        return {
            "observation": _describe(self.observation_space),
            "action": _describe(self.action_space),
            "max_size": list(self._max_size),
            "reading": dataclasses.asdict(self.reading),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Spaces":
        reading = Reading(**data["reading"])
        return cls(_rebuild(data["observation"]), _rebuild(data["action"]), tuple(data["max_size"]), reading)

    def _find_mask(self, info: Mapping[str, Any]) -> MaskReader | None:
        """The observation is searched before `info`. A mask that is found in `info` is noted in `reading`."""
        setting = self.reading.action_mask
        name = mask_name(setting)
        if setting == "none":
            return None
        if self.reading.mask_in_info:
            return MaskReader(self.action, (name,))
        if path := find_mask(self.observation_space, name):
            mask = MaskReader(self.action, path, self.observation_space)
        elif name in info:
            mask = MaskReader(self.action, (name,))
        elif setting == "auto":
            return None
        else:
            raise UserError(f"action_mask is {name}, but neither the observation nor the info of reset() has that key.")
        if reason := mask.misfit(info.get(name)):
            problem = f"The {mask.source} cannot mask the actions {self.action_space}: {reason}."
            if setting != "auto":
                raise UserError(problem)
            self.warnings.append(f"{problem} All actions count as legal. If that is right, set --action_mask none.")
            return None
        self.reading = dataclasses.replace(self.reading, mask_in_info=mask.in_info)
        return mask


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
    return {"words": word_slots(space)} if is_text(space) else {"ignored": type(space).__name__}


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
        case {"words": count}:
            return spaces.Text(2 * count - 1)  # The shortest that has room for them.
    return spaces.Sequence(spaces.Discrete(1))  # It stands for any space that is not read.
