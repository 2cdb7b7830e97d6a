"""From any Gymnasium observation to named uint8 images [H, W, C] and float32 vectors [D]."""

import functools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from gymnasium import spaces

from dreamer.errors import UserError

MAX_VECTOR = 16_384  # Values, over all vectors.
MAX_SOURCE_SIDE = 4096  # Pixels, before shrinking.
MAX_CHANNELS = 32  # Over all images.
MIN_SIDE = 8  # Smaller grids are vectors.

# The row's own keys, the model's loss names, and numpy.savez's arguments.
RESERVED = {"action", "reward", "is_first", "is_last", "is_terminal", "discount", "kl", "file", "allow_pickle"}
NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

Path = tuple[Any, ...]


class Field(NamedTuple):
    path: Path
    space: Any
    shape: tuple[int, ...]


def leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The innermost spaces, each with the keys and indices that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for name, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(child, (*path, name))
    else:
        yield path, space


def lookup(value: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, value)


def resize(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Area-average [H, W] or [H, W, C] to [*size, C]."""
    if image.shape[:2] != size:
        image = cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)
    return image.reshape(*size, -1)


class ObservationCodec:
    """Images share one size, at most `max_size`, so that one CNN reads them all."""

    def __init__(self, space: spaces.Space, max_size: tuple[int, ...]) -> None:
        found = list(leaves(space))
        self.ignored = ["_".join(map(str, path)) for path, leaf in found if not isinstance(leaf, NUMERIC)]
        images = {path: image for path, leaf in found if (image := _image_shape(leaf))}
        size = [min(max_size[axis], max((shape[axis] for shape in images.values()), default=0)) for axis in (0, 1)]
        self.fields: dict[str, Field] = {}
        for path, leaf in found:
            if isinstance(leaf, NUMERIC):
                shape = (*size, images[path][2]) if path in images else (spaces.flatdim(leaf),)
                self.fields[self._key(path, path in images)] = Field(path, leaf, shape)
        self._check_limits(list(images.values()))

    def encode(self, observation: Any) -> dict[str, np.ndarray]:
        row = {}
        for key, (path, space, shape) in self.fields.items():
            try:
                value = np.asarray(lookup(observation, path))
            except (LookupError, TypeError):
                raise UserError(f"The observation lacks {key}, which observation_space declares.") from None
            if value.shape != space.shape and value.squeeze().shape != np.empty(space.shape).squeeze().shape:
                raise UserError(f"Observation {key} has shape {value.shape}, but its space declares {space.shape}.")
            value = value.reshape(space.shape)
            if value.dtype.kind == "f" and not np.isfinite(value).all():
                raise UserError(f"Observation {key} is NaN or infinite.")
            row[key] = _image(value, space, shape) if len(shape) == 3 else _vector(key, value, space)
        return row

    def _key(self, path: Path, is_image: bool) -> str:
        key = "_".join(map(str, path)).replace("/", "_") or ("image" if is_image else "state")
        if any(str(part).startswith("log_") for part in path) and not key.startswith("log_"):
            key = f"log_{key}"
        while key in RESERVED or key in self.fields:
            key = f"{key}_obs"
        return key

    def _check_limits(self, images: list[tuple[int, int, int]]) -> None:
        values = sum(field.shape[0] for field in self.fields.values() if len(field.shape) == 1)
        if not self.fields:
            raise UserError("The observation holds no numbers. Add some, or learn from frames with --gym_pixels True.")
        if values > MAX_VECTOR:
            raise UserError(
                f"The observation has {values:,} vector values; the limit is {MAX_VECTOR:,}. "
                "To count as an image, an array must be uint8 or lie in [0, 1], with at most 4 channels."
            )
        if any(max(shape[:2]) > MAX_SOURCE_SIDE for shape in images):
            raise UserError(f"An image is larger than the limit of {MAX_SOURCE_SIDE} pixels a side. Render it smaller.")
        if sum(shape[2] for shape in images) > MAX_CHANNELS:
            raise UserError(f"The images have more than the limit of {MAX_CHANNELS} channels in all. Drop a camera.")


def _channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] <= 4 < shape[2]


def _image_shape(space: Any) -> tuple[int, int, int] | None:
    """Height, width and channels if the space is a picture: uint8, or bounded by [0, 1] or [0, 255]."""
    if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
        return None
    shape = space.shape
    height, width, channels = (*shape[1:], shape[0]) if _channels_first(shape) else (*shape, 1)[:3]
    pixels = space.dtype == np.uint8 or (space.low.min() == 0 and space.high.max() in (1, 255))
    return (height, width, channels) if pixels and min(height, width) >= MIN_SIDE and channels <= 4 else None


def _image(value: np.ndarray, space: spaces.Box, shape: tuple[int, ...]) -> np.ndarray:
    top = max(float(space.high.max()), 1.0)
    if value.dtype != np.uint8 or top != 255:
        value = np.clip(np.rint(value * (255 / top)), 0, 255)
    if _channels_first(value.shape):
        value = value.transpose(1, 2, 0)
    return resize(np.array(value, np.uint8, order="C"), shape[:2])  # A copy, since envs reuse their buffers.


def _vector(key: str, value: np.ndarray, space: Any) -> np.ndarray:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        value = value.astype(space.dtype)
        if not space.contains(value):
            raise UserError(f"Observation {key} is {value}, outside its space {space}.")
        value = np.asarray(spaces.flatten(space, value))
    return value.astype(np.float32).ravel()
