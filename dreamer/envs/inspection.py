"""What an environment's wrappers and first observation tell about it, beyond its spaces."""

import dataclasses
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
    for key, (path, space) in named_leaves(env.observation_space).items():
        if path[-1:] not in ((), ("image",)) or len(space.shape) < 3 or key in counts:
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
