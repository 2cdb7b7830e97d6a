"""What an environment's wrappers and first observations tell about it, beyond its spaces."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from dreamer.envs.kinds import as_grid
from dreamer.envs.nesting import lookup
from dreamer.envs.observations import named_leaves
from dreamer.envs.reading import Reading
from dreamer.envs.spaces import Row, Spaces

# These keep running statistics or visit counts, which no checkpoint holds.
STATEFUL_WRAPPERS = {"NormalizeObservation", "NormalizeReward", "ActionBonus", "PositionBonus"}
MAX_DARK_LEVEL = 15  # Of 255.
STILL_STEPS = 100


def _class_names(env: gymnasium.Env) -> Iterator[str]:
    """Of the env and of everything that it wraps, with their base classes."""
    yield from (cls.__name__ for cls in type(env).__mro__)
    if isinstance(env, gymnasium.Wrapper):
        yield from _class_names(env.env)


def with_known_kinds(reading: Reading, env: gymnasium.Env, observation: Any) -> Reading:
    """MiniGrid declares its ids as 0 to 255, like pixels, so its real classes are filled in here."""
    names = set(_class_names(env))
    if "MiniGridEnv" not in names or not reading.infer_kinds or observation is None:
        return reading
    from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX

    # In the full view, the agent's cell holds one of four directions where doors hold their state.
    classes = (len(OBJECT_TO_IDX), len(COLOR_TO_IDX), 4 if "FullyObsWrapper" in names else len(STATE_TO_IDX))
    kinds, counts = dict(reading.observation_kinds), dict(reading.observation_classes)
    for key, (path, space) in named_leaves(env.observation_space, reading).items():
        if path[-1:] not in ((), ("image",)) or len(space.shape or ()) < 3 or key in counts:
            continue
        grid, chosen = as_grid(np.asarray(lookup(observation, path))), kinds.get(key, "auto")
        if chosen == "auto" and "OneHotPartialObsWrapper" in names:
            kinds[key] = "binary"
        elif chosen == "auto" and "SymbolicObsWrapper" in names:  # It holds coordinates.
            kinds[key] = "vector"
        elif chosen in ("auto", "ids") and grid.shape[2] % 3 == 0 and np.all(grid.reshape(-1, 3) < classes):
            counts[key] = classes  # A wrapper that draws the grid gives far larger values than these.
    return dataclasses.replace(reading, observation_kinds=kinds, observation_classes=counts)


def start_up_warnings(env: gymnasium.Env, spaces: Spaces, first: Row) -> Iterator[str]:
    for name in sorted(STATEFUL_WRAPPERS.intersection(_class_names(env))):
        remedy = {
            "NormalizeObservation": "Remove it; --vector_transform standardize does the same inside the agent.",
            "NormalizeReward": "Remove it; --normalize_rewards True does the same inside the agent.",
        }.get(name, "For an exploration bonus that is saved, use the plan2explore preset.")
        yield (
            f"The wrapper {name} keeps statistics that are not saved. They start afresh in each environment, in "
            f"evaluation and after loading, so the agent will see other numbers there. {remedy}"
        )
    for key, shape in spaces.shapes.items():
        guessed = spaces.reading.infer_kinds and key not in spaces.reading.observation_kinds
        if guessed and shape.kind == "pixels" and key in first and 0 < first[key].max() <= MAX_DARK_LEVEL:
            yield (
                f"Observation {key} is read as pixels, but its first frame is nearly black, with levels up to "
                f"{first[key].max()}. Say what it holds with --observation_kinds.{key} pixels or ids or binary."
            )


class StillFrames:
    """Names a camera that has only ever shown one picture, as one does that fails to draw without a screen."""

    def __init__(self, spaces: Spaces) -> None:
        self._keys = [key for key, shape in spaces.shapes.items() if shape.kind == "pixels"]
        self._first: Row = {}
        self._steps, self._episodes, self._actions = 0, 0, set[bytes]()

    def check(self, row: Row) -> None:
        """A picture of the goal may stay for a whole episode, and one action alone may well change nothing."""
        if not self._keys:
            return
        self._first = self._first or row
        self._keys = [key for key in self._keys if np.array_equal(row[key], self._first[key])]
        self._steps, self._episodes = self._steps + 1, self._episodes + row["is_last"]
        if not row["is_first"] and len(self._actions) < 2:
            self._actions.add(row["action"].tobytes())
        if self._steps < STILL_STEPS or len(self._actions) < 2:
            return
        for key in [key for key in self._keys if self._episodes or not np.ptp(row[key])]:
            self._keys.remove(key)
            warnings.warn(
                f"Observation {key} has shown the same picture in every step so far, so the agent can learn nothing "
                "from it. Check that the environment can draw on this machine.",
                stacklevel=2,
            )
