"""An entropy bonus that grows as needed to keep a policy exploring."""

import math

import tensorflow as tf

from dreamer.nets import Context, Module

START, LARGEST = 1e-2, 1.0
INTEGRAL_GAIN, PROPORTIONAL_GAIN = 0.025, 1.5


class EntropyBonus(Module):
    """No fixed bonus suits every task, since advantages differ in size. This one holds the entropy at a target.

    A PI controller moves the logarithm of the bonus, which stays at `least` or above. The entropy is measured as a
    share of its possible range. Both `target` and `least` fall over the run as the learning rates do.
    """

    def __init__(self, context: Context, target: float, least: float) -> None:
        self.log_bonus = tf.Variable(math.log(START), trainable=False)
        self._target = context.schedules.falling("actor_ent_target", target)
        self._least = context.schedules.falling("actor_ent_least", least)

    def update(self, share: tf.Tensor) -> tf.Tensor:
        """The bonus for a policy whose entropy is now at this share."""
        # A ratio, since a policy that has lost nearly all its entropy needs a far larger bonus at once.
        ratio = self._target() / tf.maximum(tf.stop_gradient(share), 1e-6)
        shortfall = tf.clip_by_value(tf.math.log(ratio), -2.0, 3.0)
        shortfall = tf.where(tf.math.is_finite(shortfall), shortfall, 0.0)
        floor = tf.math.log(self._least() + 1e-8)

        def bounded(log_bonus: tf.Tensor) -> tf.Tensor:
            return tf.maximum(floor, tf.minimum(log_bonus, math.log(LARGEST)))

        self.log_bonus.assign(bounded(self.log_bonus + INTEGRAL_GAIN * shortfall))
        return tf.exp(bounded(self.log_bonus + PROPORTIONAL_GAIN * shortfall))
