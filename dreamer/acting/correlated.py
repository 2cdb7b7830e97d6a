"""Collecting with noise that lasts. Independent draws cancel out within a few steps, so they never swing a body far.

e[t] = c * e[t-1] + sqrt(1 - c^2) * N(0, 1)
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

    def act(
        self, carry: Carry, memory: tf.Tensor, mode: Mode, noise: tf.random.Generator
    ) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
        if mode == "train":
            correlation = tf.where(memory == 0, 0.0, self._correlation())  # A first draw has nothing to follow.
            memory = correlation * memory + tf.sqrt(1 - correlation**2) * noise.normal(memory.shape)
            noise = _WithDraw(noise, memory)
        return super().act(carry, memory, mode, noise)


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
