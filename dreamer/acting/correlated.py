"""Collecting with noise that lasts. Independent draws cancel out within a few steps, so they never swing a body far.

e[t] = c * e[t-1] + sqrt(1 - c^2) * N(0, 1)

Each of d continuous values is also replaced by a uniform one, with the chance epsilon / d. A model that sees only what
the policy does in each state learns to tell the state from the action, and the actor then steers by that.
"""

from typing import Any

import tensorflow as tf

from dreamer.acting.base import Acting
from dreamer.behaviors import Behavior, Mode, Setup
from dreamer.trajectory import Carry, Tensors


class CorrelatedNoise(Acting):
    """The learner samples as usual, and is handed e for its continuous actions. The memory is e."""

    def __init__(self, setup: Setup, learner: Behavior) -> None:
        super().__init__(setup, learner)
        self.memory_size = setup.layout.dims
        self._correlation = setup.context.schedules.falling("noise_correlation", setup.config.actor.noise_correlation)
        self._epsilon = setup.context.schedules.falling("actor_epsilon", setup.config.actor.epsilon)

    def act(
        self, carry: Carry, memory: tf.Tensor, mode: Mode, noise: tf.random.Generator
    ) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
        if mode != "train":
            return super().act(carry, memory, mode, noise)
        correlation = tf.where(memory == 0, 0.0, self._correlation())  # A first draw has nothing to follow.
        memory = correlation * memory + tf.sqrt(1 - correlation**2) * noise.normal(memory.shape)
        action, memory, extras = super().act(carry, memory, mode, _WithDraw(noise, memory))
        chance, anywhere = tf.unstack(noise.uniform((2, *action.shape)))
        continuous = tf.range(action.shape[1]) >= sum(self.setup.layout.choices)
        replaced = continuous & (chance * self.setup.layout.dims < self._epsilon())
        return tf.where(replaced, 2 * anywhere - 1, action), memory, extras


class _WithDraw:
    """A generator that gives `draw` [N, dims] whenever random numbers of that shape are asked for."""

    def __init__(self, noise: tf.random.Generator, draw: tf.Tensor) -> None:
        self._noise, self._draw = noise, draw

    def normal(self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0) -> tf.Tensor:
        return mean + stddev * (self._draw if self._fits(shape) else self._noise.normal(shape))

    def uniform(self, shape: Any, minval: Any = 0.0, maxval: Any = 1.0) -> tf.Tensor:
        """A truncated normal is sampled from uniform numbers."""
        share = 0.5 * tf.math.erfc(-self._draw / 2**0.5) if self._fits(shape) else self._noise.uniform(shape)
        return minval + (maxval - minval) * share

    def __getattr__(self, name: str) -> Any:
        return getattr(self._noise, name)

    def _fits(self, shape: Any) -> bool:
        known = tf.get_static_value(tf.convert_to_tensor(shape, tf.int32))
        return known is not None and tuple(known) == tuple(self._draw.shape)
