"""`envs/fields.py` and `envs/actions.py` as TensorFlow operations, without their checks of the values."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from dreamer.envs.actions import ActionCodec
from dreamer.envs.fields import Field, resize, stored_type
from dreamer.envs.kinds import as_grid
from dreamer.envs.nesting import NUMERIC, Path, bounds, joined, leaves, lookup
from dreamer.envs.text import BITS, MULTIPLIER, PRIME, TextField, is_text


def tensor_name(path: Path) -> str:
    """TensorFlow takes only letters, digits and underscores. Any other character is spelled by its code."""
    return re.sub(r"\W", lambda match: f"_{ord(match[0]):x}", joined(path), flags=re.ASCII)


def observation_specs(space: spaces.Space, read: Collection[Path], path: Path = ()) -> Any:
    """The nest of tensors that an observation is. Entries without numbers are left out, except text that is `read`."""
    if isinstance(space, spaces.Dict):
        specs = {name: observation_specs(child, read, (*path, name)) for name, child in space.items()}
        return {name: spec for name, spec in specs.items() if spec is not None}
    if isinstance(space, spaces.Tuple):
        return tuple(observation_specs(child, read, (*path, index)) for index, child in enumerate(space))
    name = tensor_name(("observation", *path))
    if is_text(space) and path in read:
        return tf.TensorSpec((), tf.string, name)
    return tf.TensorSpec(space.shape, space.dtype, name) if isinstance(space, NUMERIC) else None


def encode_field(field: Field, observation: Any) -> tf.Tensor:
    """`field.encode(observation)`."""
    value, shape, space = lookup(observation, field.path), field.shape, field.space
    if isinstance(field, TextField):
        return _word_bits(value, field.slots)
    if shape.kind in ("vector", "discrete"):
        flat = tf.reshape(value, (-1,))
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return tf.cast(flat, stored_type(shape))
        low, high = (np.ravel(bound).astype(np.int64) for bound in bounds(space))
        counts = high - low + 1
        ones = tf.cast(flat, tf.int64) - low + np.cumsum(counts) - counts
        return tf.scatter_nd(ones[:, None], tf.ones(len(counts)), (int(counts.sum()),))
    grid = _as_grid(tf.cast(value, tf.float64), field._stacked)
    if shape.kind == "ids":
        grid -= field._first_id
    elif shape.kind == "pixels":
        grid = tf.round(tf.clip_by_value(grid * (255 / field._white), 0, 255))
        # OpenCV rounds a tie to the even number, unless it halves both sides.
        halved = tuple(grid.shape[:2]) == (2 * shape[0], 2 * shape[1])
        grid = tf.round(_resized(grid, shape[:2]) + (0.1 if halved else 0.0))
    elif shape.kind == "map":
        grid = _resized(grid, shape[:2])
    return tf.cast(grid, stored_type(shape))


def decode_action(codec: ActionCodec, action: tf.Tensor) -> Any:
    """`codec.decode(action)`."""
    low, high, continuous = codec._low, codec._high, codec._continuous
    chosen = tf.constant([], tf.int64)
    if codec.groups:
        chosen = tf.stack([tf.argmax(action[group]) for group in codec.groups])
    if codec.joint:
        chosen = tf.unravel_index(chosen[0], tf.constant(codec.counts, tf.int64))
    shares = (tf.cast(action[sum(codec.layout.choices) :], tf.float64) + 1) / 2
    offsets = tf.concat([tf.cast(chosen, tf.float64), (high - low)[continuous] * shares], 0)
    in_order = tf.gather(offsets, np.argsort(np.argsort(continuous, kind="stable")))
    sizes = [int(np.prod(leaf.shape)) for _, leaf in leaves(codec.space)]
    return _fill(codec.space, iter(tf.split(tf.clip_by_value(low + in_order, low, high), sizes)))


def _word_bits(text: tf.Tensor, slots: int) -> tf.Tensor:
    def code(word: tf.Tensor) -> tf.Tensor:
        # A leading zero changes no number, and gives an empty word something to fold.
        letters = tf.cast(tf.io.decode_raw(b"\0" + word, tf.uint8), tf.int64)
        return tf.foldl(lambda number, letter: (256 * number + letter) % PRIME, letters) * MULTIPLIER % PRIME

    words = tf.concat([[""] * slots, tf.strings.split(text)], 0)
    start = tf.size(words) - slots + 1
    words = tf.concat([words[start:][::-1], [tf.strings.reduce_join(words[slots:start], separator=" ")]], 0)
    codes = tf.map_fn(code, tf.ensure_shape(words, (slots,)), fn_output_signature=tf.int64)
    return tf.cast(tf.reshape(codes[:, None] // 2 ** np.arange(BITS) % 2, (-1,)), tf.uint8)


def _fill(space: Any, parts: Iterator[tf.Tensor]) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _fill(child, parts) for name, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_fill(child, parts) for child in space)
    values = tf.reshape(next(parts), space.shape)
    return tf.cast(values if space.dtype.kind == "f" else tf.round(values), space.dtype)


def _as_grid(value: tf.Tensor, stacked: bool) -> tf.Tensor:
    """`as_grid` only moves entries, so applying it to their indices shows where each one goes."""
    indices = np.arange(value.shape.num_elements(), dtype=np.int32)
    moved = as_grid(indices.reshape(value.shape), stacked)
    flat = tf.reshape(value, (-1,))
    return tf.reshape(flat, moved.shape) if np.array_equal(moved.ravel(), indices) else tf.gather(flat, moved)


def _resized(grid: tf.Tensor, size: tuple[int, ...]) -> tf.Tensor:
    """`resize` is linear along each axis, so resizing an identity matrix gives its weights."""
    if tuple(grid.shape[:2]) == size:
        return grid
    # OpenCV changes its method for both axes if either grows, so the matrix's other axis has to grow then too.
    width = 2 if size[0] > grid.shape[0] or size[1] > grid.shape[1] else 1
    rows, columns = (resize(np.eye(grid.shape[axis])[:, None], (size[axis], width))[:, 0] for axis in (0, 1))
    return tf.einsum("jw,iwc->ijc", columns, tf.einsum("ih,hwc->iwc", rows, grid))
