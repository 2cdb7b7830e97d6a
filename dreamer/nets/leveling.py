"""Leveling: no pattern in the images may vary much more than all others.

A flashing background or a new room can have 100,000 times the variance of the player. A squared error then sees nothing
else, and the latents do not hold the player. With the largest eigenvalues v_1 >= ... >= v_k of the covariance, and
their directions u_i:

level = HEADROOM * v_k
y = (x - sum_i max(0, 1 - sqrt(level / v_i)) * (u_i . x) * u_i) / sqrt(level)

No direction then has a variance above 1.
"""

import tensorflow as tf

from dreamer.nets.context import Context
from dreamer.nets.transforms import Adaptive

HEADROOM = 16.0  # Patterns that are only this much stronger are the positions of things, which should stay strong.
HASTE = 4.0  # The first batches find the directions only roughly, so they are forgotten this much faster.
MIN_RATE = 5e-4
LEAST_LEVEL, WIDEST_RATIO = 1e-5, 1e7  # For images with fewer than k patterns, and for what float32 can tell apart.


class Leveling(Adaptive):
    """For centred x [..., *shape] of `inputs` numbers. `count` is k."""

    def __init__(self, context: Context, inputs: int, count: int) -> None:
        super().__init__(context, MIN_RATE)
        directions = tf.linalg.qr(context.random.standard_normal((inputs, min(count, inputs)), "float32")).q
        self.directions = tf.Variable(directions, trainable=False)
        self.variances = tf.Variable(tf.ones(directions.shape[1]), trainable=False)

    def adapt(self, x: tf.Tensor) -> None:
        """One step of orthogonal iteration on a running average: U R = covariance U, whose R has the variances."""
        x, rate = tf.reshape(x, (-1, self.directions.shape[0])), tf.minimum(1.0, HASTE * self.next_rate())
        product = tf.matmul(x, x @ self.directions, transpose_a=True) / x.shape[0] + 0.1 * LEAST_LEVEL * self.directions
        directions, triangle = tf.linalg.qr((1 - rate) * self.directions * self.variances + rate * product)
        variances = tf.linalg.diag_part(triangle)
        self.directions.assign(tf.where(rate > 0, tf.where(variances < 0, -directions, directions), self.directions))
        self.variances.assign(tf.where(rate > 0, tf.abs(variances), self.variances))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self._stretched(x, -0.5)

    def invert(self, y: tf.Tensor) -> tf.Tensor:
        return self._stretched(y, 0.5)

    def _stretched(self, x: tf.Tensor, power: float) -> tf.Tensor:
        least = tf.reduce_max(self.variances) / WIDEST_RATIO + LEAST_LEVEL
        level = tf.maximum(HEADROOM * tf.reduce_min(self.variances), least)
        factors = tf.maximum(1.0, self.variances / level) ** power
        flat = tf.reshape(x, (-1, self.directions.shape[0]))
        flat += tf.matmul(flat @ self.directions * (factors - 1), self.directions, transpose_b=True)
        return tf.reshape(flat * level**power, tf.shape(x))
