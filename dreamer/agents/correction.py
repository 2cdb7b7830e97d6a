"""A correction of imagined rewards, by the value that a real step gains or loses against the imagined one.

A small model seldom starts a rare event such as a collision, and its dreams drift towards states that seem good. The
learner is then paid for mere time in the dream. With the real next state s, the one that the model expects m, and the
discount g on arriving at each, a head learns

c(m) = E[g(s) v(s) - g(m) v(m)]

and c is added to every imagined reward. A risk that the model leaves out is then paid where it is taken.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.nets import Optimizer
from dreamer.nets.heads import GaussianHead
from dreamer.nets.minibatches import flatten_time
from dreamer.nets.settings import OptimizerSettings
from dreamer.rewards.intrinsic import IntrinsicReward
from dreamer.trajectory import Carry, Tensors, Trajectory
from dreamer.world_model.latents import spread_rows


class ValueCorrection(IntrinsicReward):
    def __init__(self, setup: Any) -> None:
        super().__init__(setup)
        self.head = GaussianHead(setup.context, setup.encoder().size, 2, 128, zero_init=True, act="silu", norm="first")
        self.opt = Optimizer(setup.context, "correction", self.head, OptimizerSettings(lr=1e-3))

    def fit(self, real: Trajectory, carries: Carry, value: Callable[[tf.Tensor], tf.Tensor]) -> Tensors:
        """Learn from the `real` rows [T, B] and their `carries`, with the learner's `value` of features."""
        # Under `rssm.soft_share`, behaviours meet only the means of z, so the windows with samples do not count.
        windows = np.flatnonzero(spread_rows(real.weight.shape[1], self.setup.config.rssm.soft_share or 1.0))

        def rows(nest: Any, steps: slice) -> Any:
            return flatten_time(tf.nest.map_structure(lambda x: tf.gather(x[steps], windows, axis=1), nest))

        before, after = rows(carries, slice(-1)), rows(real, slice(1, None))
        expected, _, discount = self.setup.model.step(before, after.action, self.setup.context.noise)
        missed = after.discount * value(after.observation) - discount * value(expected.features)
        with self.opt.tape() as tape:
            loss = tf.reduce_mean(after.weight * self.head.loss(expected.features, missed))
        return self.opt.step(tape, loss)

    def __call__(self, trajectory: Trajectory) -> tf.Tensor:
        return self.head.predict(trajectory.observation[1:])
