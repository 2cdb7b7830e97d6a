"""A time loop whose kernels get their gradients from one product after it."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


class Recurrence:
    """Within the loop, each step would write and add up a gradient as large as the kernel, from a few rows.

    Instead, every product takes in some zeros, its tap. The tap's gradient carries the product's input and the
    gradient of its output out of the loop.
    """

    def __init__(self, length: int, batch: int) -> None:
        self._shape = length, batch
        self._taps: list[tf.Tensor] = []
        self._unused: dict[int, tf.Tensor] = {}

    def product(self, kernel: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        """x [B, inputs] -> x @ kernel, for one use in each step of `scan`."""
        index, fixed = len(self._taps), tf.stop_gradient(kernel)
        self._taps.append(_taps(kernel, self._shape))
        return lambda x: _tapped_product(x, fixed, self._unused.pop(index))

    def scan(self, step: Callable, rows: Any, start: Any) -> Any:
        """tf.scan(step, rows, start)"""

        def tapped_step(carry: Any, inputs: tuple) -> Any:
            row, taps = inputs
            self._unused = dict(enumerate(taps))
            return step(carry, row)

        return tf.scan(tapped_step, (rows, self._taps), start)


def _taps(kernel: tf.Tensor, shape: tuple[int, int]) -> tf.Tensor:
    sizes = kernel.shape.as_list()

    def gradient(carried: tf.Tensor) -> tf.Tensor:
        inputs, upstream = tf.split(tf.reshape(carried, (-1, sum(sizes))), sizes, 1)
        return tf.matmul(inputs, upstream, transpose_a=True)

    return tf.custom_gradient(lambda kernel: (tf.zeros((*shape, sum(sizes)), kernel.dtype), gradient))(kernel)


@tf.custom_gradient
def _tapped_product(x: tf.Tensor, kernel: tf.Tensor, _tap: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, None, tf.Tensor]:
        return tf.matmul(upstream, kernel, transpose_b=True), None, tf.concat([x, upstream], 1)

    return x @ kernel, gradient
