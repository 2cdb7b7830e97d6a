"""Nests of tensors [N, ...] as one float32 matrix [N, M], which is how a state leaves the agent."""

import math
from typing import Any

import tensorflow as tf


def joined(nest: Any, batch: int) -> tf.Tensor:
    parts = [tf.reshape(tf.cast(x, tf.float32), (batch, math.prod(x.shape[1:]))) for x in tf.nest.flatten(nest)]
    return tf.concat(parts, -1)


def split_like(example: Any, matrix: tf.Tensor) -> Any:
    """The inverse of `joined`, for a nest with the form and types of `example`."""
    parts = tf.nest.flatten(example)
    pieces = zip(tf.split(matrix, [math.prod(part.shape[1:]) for part in parts], -1), parts, strict=True)
    shaped = [tf.cast(tf.reshape(x, (matrix.shape[0], *part.shape[1:])), part.dtype) for x, part in pieces]
    return tf.nest.pack_sequence_as(example, shaped)


def repeated(nest: Any, count: int) -> Any:
    """[N, ...] -> [N * count, ...], with each row's copies side by side."""
    return tf.nest.map_structure(lambda x: tf.repeat(x, count, 0), nest)
