"""Walking through nested Dict and Tuple spaces, and through their values."""

import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Any

from gymnasium import spaces

NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

Path = tuple[Any, ...]  # The keys and indices that lead to an inner space.


def leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The innermost spaces, each with its path."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for name, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(child, (*path, name))
    else:
        yield path, space


def assembled(space: spaces.Space, values: Mapping[Path, Any], path: Path = ()) -> Any:
    """The reverse of `leaves`, for their values. One that is missing becomes None."""
    if isinstance(space, spaces.Dict):
        return {name: assembled(child, values, (*path, name)) for name, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assembled(child, values, (*path, index)) for index, child in enumerate(space))
    return values.get(path)


def lookup(value: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, value)


def joined(path: Path) -> str:
    return "_".join(map(str, path)).replace("/", "_")


def bounds(space: Any) -> tuple[Any, Any]:
    """The lowest and highest value of a numeric space's entries. Both broadcast to its shape."""
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    return space.start, space.start + ((space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1)
