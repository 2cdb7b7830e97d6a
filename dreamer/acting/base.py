"""The interface of a way of acting, and the plainest one."""

from typing import Any

import tensorflow as tf

from dreamer.behaviors import Behavior, Mode, Setup
from dreamer.config import Settings
from dreamer.trajectory import Carry, Tensors


class Acting:
    """Acts by the learner's own policy. A subclass may also use its `value`, and step `setup.model`."""

    Settings: Any = Settings
    needs_model = False
    memory_size = 0  # How many numbers `act` carries from step to step.

    def __init__(self, setup: Setup, learner: Behavior) -> None:
        self.setup, self.learner = setup, learner
        self.settings = self.Settings.of(setup.config)

    def act(
        self, carry: Carry, memory: tf.Tensor, mode: Mode, noise: tf.random.Generator
    ) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
        """Actions [N, A], the next memory [N, memory_size], and extras. The memory is 0 when an episode starts.

        `carry.features` is what the learner observes.
        """
        action, extras = self.learner.act(carry.features, mode, noise)
        return action, memory, extras
