"""Bounding the memory that intermediate values take."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf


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
