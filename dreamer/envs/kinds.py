"""Telling from an observation's space what kind of thing it holds, and the shape in which that is stored."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from dreamer.common.shapes import Shape
from dreamer.envs.nesting import bounds

MAX_MLP_INPUTS = 16_384  # Of one key. Larger grids go to a CNN.
MAX_CNN_INPUTS = 256 * 256 * 32
MIN_SIDE = 8  # A CNN cannot read smaller grids.
MAX_GRID_SIDE = 256  # Of ids and planes, which cannot be shrunk.
MAX_SOURCE_SIDE = 4096  # Of pixels and maps, before they are shrunk.
MAX_GUESSED_CLASSES = 64  # Whole numbers with a wider range may well be measurements.
MAX_ONE_HOT = 1024  # A larger MultiDiscrete is stored as ids, which take less room.


class Guess(NamedTuple):
    kind: str
    others: tuple[str, ...] = ()  # The kinds that the space could hold just as well.


def channels_last(array: np.ndarray, stacked: bool = False) -> np.ndarray:
    """[..., H, W, C], with the frames of a stack still in front. With `stacked`, [A, B, C] is A frames of B x C."""
    if array.ndim == 2:
        return array[..., None]
    first, middle, last = array.shape[-3:]
    # Up to four entries are colours. Beyond that, grids tend to be square and to have fewer channels than rows.
    channels_first = last > 4 and (first <= 4 or (first != middle and (middle == last or first < last)))
    return np.moveaxis(array, -3, -1) if channels_first or (stacked and array.ndim == 3) else array


def as_grid(array: np.ndarray, stacked: bool = False) -> np.ndarray:
    """[H, W, C] with the frames of a stack folded into the channels, oldest first. Vectors give [C]."""
    if array.ndim < 2:
        return array.reshape(-1)
    array = channels_last(array, stacked)
    if array.ndim == 3:  # The common case, on every step of a fast emulator.
        return array
    array = np.moveaxis(array, (-3, -2), (0, 1))
    return array.reshape(*array.shape[:2], -1)


def channel_bounds(space: Any, stacked: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest value in each channel of `as_grid`."""
    low, high = (as_grid(np.broadcast_to(bound, space.shape), stacked) for bound in bounds(space))
    return (low, high) if low.ndim == 1 else (low.min((0, 1)), high.max((0, 1)))


def plain_kind(space: Any) -> str:
    """The rule without `infer_kinds`: pixels if the space looks like one picture, and else a vector."""
    if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
        return "vector"
    height, width, channels = as_grid(space.low).shape
    pixels = space.dtype == np.uint8 or (space.low.min() == 0 and space.high.max() in (1, 255))
    return "pixels" if pixels and min(height, width) >= MIN_SIDE and channels <= 4 else "vector"


def infer_kind(space: Any) -> Guess:
    if isinstance(space, spaces.Discrete):
        return Guess("discrete")
    if isinstance(space, spaces.MultiDiscrete):
        small = spaces.flatdim(space) <= MAX_ONE_HOT and len(space.shape) < 2
        return Guess("discrete" if small else "ids")
    low, high = float(np.min(bounds(space)[0])), float(np.max(bounds(space)[1]))
    whole = space.dtype.kind != "f"
    if whole and (low, high) == (0, 1) and not over_limit(stored_shape(space, "binary")):
        return Guess("binary")
    if len(space.shape) < 2:
        return Guess("vector")
    if whole and high - low < MAX_GUESSED_CLASSES and not over_limit(stored_shape(space, "ids")):
        return Guess("ids")
    frame = channels_last(np.broadcast_to(0, space.shape)).shape[-3:]
    if min(frame[:2]) < MIN_SIDE:
        return Guess("vector", ("ids",) if whole else ())
    return _whole_grid(space, low, high) if whole else _real_grid(space, frame, low, high)


def _whole_grid(space: Any, low: float, high: float) -> Guess:
    if (low, high) == (0, 255):
        return Guess("pixels")
    if space.dtype == np.uint8 or (low, high) == (0, 1):
        return Guess("pixels", ("map", "ids"))
    if space.dtype == np.uint16:  # What depth cameras give.
        return Guess("map")
    is_table = len(space.shape) == 2 and math.prod(space.shape) <= MAX_MLP_INPUTS
    return Guess("vector", ("map", "ids")) if is_table else Guess("map", ("ids",))


def _real_grid(space: Any, frame: tuple[int, ...], low: float, high: float) -> Guess:
    """Only what is surely a picture is rounded to 8 bits."""
    height, width, channels = frame
    pixel_range = low == 0 and high in (1, 255)
    bounded_kinds = ("pixels", "binary") if (low, high) == (0, 1) else ("pixels",) if pixel_range else ()
    oblong = max(height, width) > (1.5 if len(space.shape) == 2 else 3) * min(height, width)
    if (oblong or (len(space.shape) == 2 and height < 16)) and math.prod(space.shape) <= MAX_MLP_INPUTS:
        return Guess("vector", ("map", *bounded_kinds))
    if pixel_range and len(space.shape) > 2 and not oblong and (channels == 3 or high == 255):
        return Guess("pixels")
    return Guess("map", ("vector", *bounded_kinds) if len(space.shape) == 2 or oblong else bounded_kinds)


def stored_shape(space: Any, kind: Any, stacked: bool = False, classes: Sequence[int] = ()) -> Shape:
    """The shape before any shrinking. A ValueError says why the space cannot hold that kind."""
    categorical = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    if kind == "vector":
        shape = Shape((spaces.flatdim(space),))
        shape.wide = not categorical and not np.can_cast(space.dtype, np.float32)  # It may read 1e8 plus or minus 1.
        return shape
    if kind == "discrete" and categorical:
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        return Shape((sum(counts),), kind, counts)
    sizes = as_grid(np.broadcast_to(0, space.shape), stacked).shape
    if kind in ("pixels", "map"):
        if len(sizes) < 3 or min(sizes[:2]) < MIN_SIDE:
            raise ValueError(f"that needs a grid of at least {MIN_SIDE}x{MIN_SIDE}")
        if kind == "pixels" and (np.min(bounds(space)[0]) < 0 or np.max(bounds(space)[1]) > 65_535):
            raise ValueError("that needs bounds from 0 to the value of white. Read it as a map")
        return Shape(sizes, kind)
    if kind == "discrete":
        raise ValueError("that is for Discrete and MultiDiscrete spaces. Read it as ids")
    shape = Shape(sizes, kind, _classes(space, stacked, classes, sizes[-1]) if kind == "ids" else ())
    shape.cnn = shape.inputs > MAX_MLP_INPUTS and fits_cnn(shape)
    return shape


def _classes(space: Any, stacked: bool, given: Sequence[int], channels: int) -> list[int]:
    if given:
        if channels % len(given):
            raise ValueError(f"observation_classes gives {len(given)} numbers for its {channels} channels")
        return list(given) * (channels // len(given))
    low, high = channel_bounds(space, stacked)
    counts = high.astype(np.float64) - low + 1
    if not np.all(counts <= MAX_MLP_INPUTS):
        raise ValueError("its bounds allow too many classes. Give their number in observation_classes")
    return counts.astype(int).tolist()


def fits_cnn(shape: Shape) -> bool:
    return len(shape) == 3 and min(shape[:2]) >= MIN_SIDE


def over_limit(shape: Shape) -> str:
    """The limit that one key's shape exceeds, as the end of a sentence, or nothing."""
    side = MAX_SOURCE_SIDE if shape.kind in ("pixels", "map") else MAX_GRID_SIDE
    if shape.cnn and max(shape[:2]) > side:
        return f"is larger than the limit of {side} pixels a side"
    limit = MAX_CNN_INPUTS if shape.cnn else MAX_MLP_INPUTS
    return f"gives a network {shape.inputs:,} inputs; the limit is {limit:,}" if shape.inputs > limit else ""
