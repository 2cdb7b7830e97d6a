"""`envs/fields.py` and `envs/actions.py` as TensorFlow operations, without their checks of the values."""

import math
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from dreamer.envs.actions import ActionCodec
from dreamer.envs.fields import Field, resize, stored_type
from dreamer.envs.kinds import as_grid
from dreamer.envs.nesting import NUMERIC, Path, assembled, bounds, joined, leaves, lookup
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


def is_flat(field: Field) -> bool:
    return field.shape.kind in ("vector", "discrete")


def encode_field(field: Field, observation: Any) -> tf.Tensor:
    """`field.encode(observation)`."""
    value, shape, space = lookup(observation, field.path), field.shape, field.space
    if isinstance(field, TextField):
        return _word_bits(value, field.slots)
    if is_flat(field):
        flat = tf.reshape(value, (-1,))
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            return tf.cast(flat, stored_type(shape))
        low, high = (np.ravel(bound).astype(np.int64) for bound in bounds(space))
        return _one_hot(tf.cast(flat, tf.int64) - low, high - low + 1)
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


def decode_field(field: Field, stored: tf.Tensor) -> tf.Tensor:
    """A prediction in the shape and type of its space. A grid stays as it is stored."""
    if not is_flat(field):
        return stored
    space = field.space
    low, high = (np.broadcast_to(bound, space.shape).ravel() for bound in bounds(space))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        stored = tf.stack([tf.argmax(group) for group in tf.split(stored, (high - low + 1).tolist())]) + low
    elif space.dtype.kind != "f":
        stored = tf.clip_by_value(tf.round(stored), low.astype(float), high.astype(float))
    return tf.cast(tf.reshape(stored, space.shape), space.dtype)


def decode_action(codec: ActionCodec, action: tf.Tensor) -> Any:
    """`codec.decode(action)`."""
    low, high, continuous = codec._low, codec._high, codec._continuous
    offsets = []
    if codec.groups:
        chosen = tf.stack([tf.argmax(action[group]) for group in codec.groups])
        if codec.joint:
            chosen = tf.gather(np.argwhere(np.ones(codec.counts)), chosen[0])
        offsets.append(tf.cast(chosen, tf.float64))
    if codec.layout.dims:
        offsets.append((high - low)[continuous] * ((tf.cast(action[-codec.layout.dims :], tf.float64) + 1) / 2))
    in_order = _take(tf.concat(offsets, 0), np.argsort(np.argsort(continuous, kind="stable")))
    values = tf.clip_by_value(low + in_order, *np.clip(codec.range, *codec._limits))
    found, parts = dict(leaves(codec.space)), {}
    for path, part in zip(found, tf.split(values, [math.prod(leaf.shape) for leaf in found.values()]), strict=True):
        leaf = found[path]
        parts[path] = tf.cast(tf.reshape(part if leaf.dtype.kind == "f" else tf.round(part), leaf.shape), leaf.dtype)
    return assembled(codec.space, parts)


def encode_action(codec: ActionCodec, action: Any) -> tf.Tensor:
    """`codec.encode(action)`."""
    low, high, continuous = codec._low, codec._high, codec._continuous
    values = [tf.cast(tf.reshape(lookup(action, path), (-1,)), tf.float64) for path, _ in leaves(codec.space)]
    offsets, parts = tf.concat(values, 0) - low, []
    if codec.groups:
        chosen = _take(offsets, np.flatnonzero(~continuous))
        if codec.joint:
            strides = np.cumprod((1, *codec.counts[:0:-1]))[::-1]
            chosen = tf.reduce_sum(chosen * strides, keepdims=True)
        parts.append(_one_hot(tf.cast(chosen, tf.int64), codec.layout.choices))
    if codec.layout.dims:
        shares = _take(offsets, np.flatnonzero(continuous)) / np.where(high > low, high - low, 1)[continuous]
        scaled = tf.cast(2 * shares - 1, tf.float32)
        parts.append(scaled if codec._logged.bounds_inferred else tf.clip_by_value(scaled, -1, 1))
    return tf.concat(parts, 0)


def _take(x: tf.Tensor, indices: np.ndarray) -> tf.Tensor:
    """LiteRT warns of int64 constants, which its converter does not align."""
    return tf.gather(x, indices.astype(np.int32))


def _one_hot(indices: tf.Tensor, counts: Any) -> tf.Tensor:
    """A group for each index, side by side."""
    spread = _take(indices, np.repeat(np.arange(len(counts)), counts))
    return tf.cast(spread == np.concatenate([np.arange(count) for count in counts]), tf.float32)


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
