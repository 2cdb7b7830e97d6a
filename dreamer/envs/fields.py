"""One observation key: checking the values that an environment gives for it, and converting them for storage."""

from typing import Any

import cv2
import numpy as np
from gymnasium import spaces

from dreamer.common.errors import UserError
from dreamer.common.shapes import Shape
from dreamer.envs.area_average import exact_shrinker
from dreamer.envs.kinds import as_grid, channel_bounds
from dreamer.envs.nesting import Path, bounds, lookup

MAX_MAGNITUDE = 1e15  # Losses and running variances add up squares, and float32 ends at 3e38.


def resize(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Area-average [H, W] or [H, W, C] to [*size, C]."""
    if image.shape[:2] == size:
        return image.reshape(*size, -1)
    if image.ndim == 2 and image.dtype == np.uint8 and (shrink := exact_shrinker(image.shape, tuple(size))):
        return shrink(image)
    if image.ndim == 3 and image.shape[2] > 4:  # OpenCV averages at most four channels at a time.
        return np.concatenate([resize(image[..., at : at + 4], size) for at in range(0, image.shape[2], 4)], -1)
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA).reshape(*size, -1)


def stored_type(shape: Shape) -> type[np.generic]:
    if shape.kind == "ids":
        return np.uint8 if max(shape.classes) <= 256 else np.int32
    return np.uint8 if shape.kind in ("pixels", "binary", "mask") else np.float64 if shape.wide else np.float32


class Field:
    """The entry of the observation at `path`, stored under `key`."""

    def __init__(self, key: str, path: Path, space: Any, shape: Shape, stacked: bool = False) -> None:
        self.key, self.path, self.space, self.shape, self._stacked = key, path, space, shape, stacked
        self._white = max(float(np.max(bounds(space)[1])), 1.0)
        self._has_been_bright = False
        if shape.kind == "ids":
            lowest = channel_bounds(space, stacked)[0].astype(np.float64)
            self._first_id = np.where(np.abs(lowest) < 2**31 - 1, lowest, 0)  # Unbounded ids count from 0.

    def value(self, observation: Any) -> Any:
        try:
            return lookup(observation, self.path)
        except (LookupError, TypeError):
            raise UserError(f"The observation lacks {self.key}, which observation_space declares.") from None

    def raw(self, observation: Any) -> np.ndarray:
        """The env's numbers, in the shape of their space."""
        value = self.value(observation)
        try:
            array = np.asarray(value)
            if array.dtype.kind not in "biuf":
                array = array.astype(np.float64, casting="unsafe" if array.dtype == object else "same_kind")
        except (TypeError, ValueError):
            raise UserError(f"Observation {self.key} is not an array of real numbers: {value!r:.80}.") from None
        declared = self.space.shape
        if array.shape != declared and array.squeeze().shape != tuple(size for size in declared if size != 1):
            raise UserError(f"Observation {self.key} has shape {array.shape}, but its space declares {declared}.")
        return array.reshape(declared)

    def encode(self, observation: Any) -> np.ndarray:
        """Always a copy, since environments reuse their buffers."""
        value, kind = self.raw(observation), self.shape.kind
        if value.dtype.kind == "f" and not np.isfinite(value).all():
            raise UserError(f"Observation {self.key} is NaN, None or infinite. Return a finite number in its place.")
        if kind in ("vector", "discrete"):
            categorical = isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)
            return self._one_hot(value) if categorical else self._real(value).ravel()
        grid = as_grid(value, self._stacked)
        if kind in ("ids", "binary"):
            return self._ids(grid)
        return resize(self._pixels(grid) if kind == "pixels" else self._real(grid), self.shape[:2])

    def _real(self, value: np.ndarray) -> np.ndarray:
        if (largest := max(float(value.max()), -float(value.min()))) > MAX_MAGNITUDE:
            raise UserError(
                f"Observation {self.key} holds {largest:.3g}, which is too large to learn from in float32; "
                f"the limit is {MAX_MAGNITUDE:g}. Clip it to the sensor's useful range."
            )
        return np.array(value, stored_type(self.shape), order="C")

    def _one_hot(self, value: np.ndarray) -> np.ndarray:
        low, high = bounds(self.space)
        if np.any((value < low) | (value > high) | (value % 1 != 0)):
            raise UserError(f"Observation {self.key} is {value}, outside its space {self.space}.")
        return np.asarray(spaces.flatten(self.space, value.astype(self.space.dtype)), np.float32)

    def _ids(self, grid: np.ndarray) -> np.ndarray:
        """Boolean planes are checked as ids with two classes."""
        ids, classes = (grid - self._first_id, self.shape.classes) if self.shape.kind == "ids" else (grid, 2)
        if ids.dtype != bool and (wrong := (ids < 0) | (ids >= classes) | (ids % 1 != 0)).any():
            raise UserError(
                f"Observation {self.key} is read as {self.shape.kind}, but holds {grid[wrong][0]}, which is none of "
                f"its classes. Correct the bounds of its space, or set --observation_kinds.{self.key} vector."
            )
        return np.array(ids, stored_type(self.shape), order="C")

    def _pixels(self, grid: np.ndarray) -> np.ndarray:
        if grid.dtype != np.uint8 or self._white != 255:
            levels = grid * (255 / self._white)
            clipped = np.clip(levels, 0, 255)
            # A little noise beyond the bounds is clipped. A picture on another scale would be erased.
            too_bright = levels.max() > 4 * 255 or np.abs(levels - clipped).mean() > 25
            self._has_been_bright |= bool(grid.max() > 1)
            too_dark = self._white >= 255 and grid.dtype.kind in "fb" and not self._has_been_bright and grid.any()
            if too_bright or too_dark:
                raise UserError(
                    f"Observation {self.key} has pixels from {float(grid.min()):.3g} to {float(grid.max()):.3g}, but "
                    f"its space declares 0 to {self._white:g}, so the picture would be lost. Make the two agree."
                )
            grid = np.rint(clipped)
        return np.array(grid, np.uint8, order="C")
