"""Whole arrays of observations and actions, from the user's units to the stored form and back.

`axes` is the number of leading axes, such as 2 for [batch, time, ...].
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from gymnasium import spaces as gym

from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK
from dreamer.envs.fields import Field
from dreamer.envs.kinds import as_grid
from dreamer.envs.logged_fields import MISSING, CategoryField, real_vectors
from dreamer.envs.nesting import Path, assembled, bounds, leaves, lookup
from dreamer.envs.spaces import Spaces
from dreamer.envs.text import TextField


def encode_observations(spaces: Spaces, observations: Any, axes: int) -> dict[str, np.ndarray]:
    """They are nested as their space is, or are a dict by stored key. Missing readings of a vector stay NaN."""
    by_key = isinstance(observations, Mapping) and observations.keys() >= spaces.observation.fields.keys()
    stored = {
        key: _encode(field, observations[key] if by_key else field.value(observations), axes)
        for key, field in spaces.observation.fields.items()
    }
    if spaces.observation.mask:
        stored[MASK] = _masks(spaces, observations, axes)
    return stored


def decode_observations(spaces: Spaces, stored: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Each key in the shape and the units of its space. Shrunk grids are enlarged, and text is left out."""
    fields = {key: field for key, field in spaces.observation.fields.items() if not isinstance(field, TextField)}
    decoded = {key: _decode(field, np.asarray(stored[key])) for key, field in fields.items() if key in stored}
    return decoded | (
        {MASK: (np.asarray(stored[MASK]) > 0.5).astype(np.int8)} if spaces.masked and MASK in stored else {}
    )


def nested(spaces: Spaces, by_key: Mapping[str, Any]) -> Any:
    """Decoded keys in the form of the observation space, with None for what is not among them."""
    paths = {key: field.path for key, field in spaces.observation.fields.items()}
    if (mask := spaces.observation.mask) and not mask.in_info:
        paths[MASK] = mask.path
    return assembled(spaces.observation_space, {path: by_key.get(key) for key, path in paths.items()})


def encode_actions(spaces: Spaces, actions: Any, axes: int) -> np.ndarray:
    return spaces.action.encode(actions, axes)


def decode_actions(spaces: Spaces, stored: np.ndarray) -> Any:
    return spaces.action.shaped(spaces.action.values(np.asarray(stored)))


def _at(path: Path, value: Any) -> Any:
    """An observation that holds nothing else."""
    return functools.reduce(lambda inner, name: {name: inner}, reversed(path), value)


def _encode(field: Field, values: Any, axes: int) -> np.ndarray:
    if isinstance(field, CategoryField):
        return field.encode(_at(field.path, values))
    try:
        values = np.asarray(values)
        if values.dtype.kind not in "biuf" and not isinstance(field, TextField):
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"Observation {field.key} is not an array of numbers: {error}.") from None
    leading, declared = values.shape[:axes], field.space.shape or ()
    if len(leading) < axes or [n for n in values.shape[axes:] if n != 1] != [n for n in declared if n != 1]:
        raise UserError(
            f"Observation {field.key} has shape {values.shape}. Its axes after the first {axes} must be {declared}."
        )
    if field.shape.kind == "vector" and isinstance(field.space, gym.Box):
        return real_vectors(field, values.reshape(*leading, *declared))
    rows = [field.encode(_at(field.path, row)) for row in values.reshape(-1, *declared)]
    return np.array(rows).reshape(*leading, *field.shape)


def _masks(spaces: Spaces, observations: Any, axes: int) -> np.ndarray:
    """Any row may be the last of its episode, where a mask that allows nothing counts as allowing all."""
    mask = spaces.observation.mask
    assert mask
    if mask.in_info:
        if not (isinstance(observations, Mapping) and MASK in observations):
            raise UserError(f"The agent needs its action mask. Give the observations as a dict, with {MASK} too.")
        return np.asarray(observations[MASK], np.uint8)
    space = lookup(spaces.observation_space, mask.path)
    parts = {path: np.asarray(lookup(observations, (*mask.path, *path))) for path, _ in leaves(space)}
    leading = next(iter(parts.values())).shape[:axes]
    rows = (assembled(space, {path: part[row] for path, part in parts.items()}) for row in np.ndindex(leading))
    return np.array([mask.read(_at(mask.path, row), None, last=True) for row in rows]).reshape(*leading, -1)


def _decode(field: Field, stored: np.ndarray) -> np.ndarray:
    space, shape = field.space, field.shape
    leading = stored.shape[: stored.ndim - len(shape)]
    if shape.kind in ("vector", "discrete") and isinstance(space, gym.Discrete | gym.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, gym.Discrete) else space.nvec)
        groups = np.split(stored, np.cumsum(counts)[:-1], -1)
        values = np.stack([np.where(group.any(-1), group.argmax(-1), MISSING) for group in groups], -1)
        values = values + np.ravel(space.start)
    elif shape.kind == "vector":
        values = stored
    else:
        places = as_grid(np.arange(math.prod(space.shape)).reshape(space.shape), field._stacked)
        if places.shape != shape:
            channels = np.moveaxis(stored, -1, -3).reshape(-1, *shape[:2])
            larger = np.array([cv2.resize(channel, places.shape[1::-1]) for channel in channels])
            stored = np.moveaxis(larger.reshape(*leading, shape[2], *places.shape[:2]), -3, -1)
        if shape.kind == "ids":
            stored = stored + field._first_id
        elif shape.kind == "pixels" and field._white != 255:
            stored = stored * (field._white / 255)
        values = stored.reshape(*leading, -1)[..., np.argsort(places.ravel())]
    values = values.reshape((*leading, *space.shape))
    if space.dtype.kind != "f" and values.dtype.kind == "f":
        values = np.clip(np.rint(values), *bounds(space))
    return values.astype(space.dtype)
