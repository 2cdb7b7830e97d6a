"""Bounding the memory that intermediate values take."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

MAX_WHOLE_BYTES, PART_BYTES = 100e6, 35e6


def in_sequence(layers: Sequence[Any], x: tf.Tensor, save_memory: bool) -> tf.Tensor:
    """Apply convolutional layers one after another.

    With `save_memory`, a large float32 value between two layers is computed a few images at a time and never held
    whole. At full size, that saves a gigabyte.
    """
    for start in range(0, len(layers), 2):
        first, *second = layers[start : start + 2]
        between = math.prod(first.output_shape(x)) * x.dtype.size
        if save_memory and second and not first.norm and x.dtype == tf.float32 and between > MAX_WHOLE_BYTES:
            x = _pair_in_parts(first, second[0], x, math.ceil(between / PART_BYTES))
        else:
            x = second[0](first(x)) if second else first(x)
    return x


def _pair_in_parts(first: Any, second: Any, x: tf.Tensor, parts: int) -> tf.Tensor:
    def pair(x: tf.Tensor, *weights: tf.Tensor) -> tf.Tensor:
        return second.linear(first.activate(first.linear(x, *weights[:2])), *weights[2:])

    weights = [tf.identity(weight) for layer in (first, second) for weight in (layer.kernel, layer.bias)]
    return second.activate(in_parts(pair, x, weights, parts))


def in_parts(function: Callable[..., tf.Tensor], x: tf.Tensor, weights: Sequence[tf.Tensor], parts: int) -> tf.Tensor:
    """function(x, *weights) on one part of the batch after another. The gradient recomputes what it needs."""
    sizes = [len(rows) for rows in np.array_split(np.arange(x.shape[0]), min(parts, x.shape[0]))]

    @tf.custom_gradient
    def apply(x: tf.Tensor, *weights: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        inputs, outputs = tf.split(x, sizes), list[tf.Tensor]()
        for part in inputs:
            outputs.append(function(_after(outputs[-1:], part), *weights))

        def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
            of_inputs, of_weights, done = [], [0.0] * len(weights), [upstream]
            for part, above in zip(inputs, tf.split(upstream, sizes), strict=True):
                sources = [_after(done, part), *weights]
                with tf.GradientTape() as tape:
                    tape.watch(sources)
                    y = function(*sources)
                of_part, *found = tape.gradient(y, sources, _after(done, above))
                of_inputs.append(of_part)
                done = of_weights = [total + share for total, share in zip(of_weights, found, strict=True)]
            return [_after(done, tf.concat(of_inputs, 0)), *of_weights]

        return tf.concat(outputs, 0), gradient

    return apply(x, *weights)


def _after(others: list[tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies(others):
        return tf.identity(x)
