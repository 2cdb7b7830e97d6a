"""Pessimism for offline learning: a cost for actions that the logs hold no evidence about."""

import math
from typing import Any

import tensorflow as tf

from dreamer.backend.replicas import all_values
from dreamer.nets import Mlp, Optimizer
from dreamer.nets.distributions import per_group
from dreamer.nets.settings import OptimizerSettings
from dreamer.nets.transforms import Standardize
from dreamer.rewards.intrinsic import IntrinsicReward
from dreamer.trajectory import Tensors, Trajectory

MIN_STD = 0.05  # Of actions in [-1, 1].
RARE = 0.1  # A choice is unusual if the logs make it less often than this share of their favourite.


class Pessimism(IntrinsicReward):
    """A network learns which actions the logs take in each state. Those are free, and others cost more the rarer.

    So logs that have tried everything leave the policy alone, and those of one steady controller keep it near that.
    Costs are in units of the rewards' root mean square.
    """

    def __init__(self, setup: Any) -> None:
        super().__init__(setup)
        (self._choices, self._dims), inputs = setup.layout, setup.encoder().size
        self.logged = Mlp(setup.context, inputs, [64, 64], setup.actions + self._dims, act="silu", output_scale=0.01)
        self.reward_size = Standardize(setup.context, center=False)
        self.opt = Optimizer(setup.context, "logged_policy", self.logged, OptimizerSettings(lr=2e-3, wd=2e-4))

    def update(self, real: Trajectory) -> Tensors:
        self.reward_size.adapt(all_values(real.reward))
        with self.opt.tape() as tape:
            log_probs, deviation, scale = self._compare(real)
            surprise = tf.reduce_sum(0.5 * deviation**2 + tf.math.log(scale), -1)
            surprise -= tf.reduce_sum(real.action[1:, :, : sum(self._choices)] * log_probs, -1)
            loss = tf.reduce_mean(real.weight[1:] * surprise)
        return self.opt.step(tape, loss)

    def __call__(self, trajectory: Trajectory) -> tf.Tensor:
        log_probs, deviation, _ = self._compare(trajectory)
        # The length of a normal sample in d dimensions seldom passes sqrt(d) + 1.
        excess = tf.nn.relu(tf.sqrt(tf.reduce_sum(deviation**2, -1) + 1e-6) - math.sqrt(self._dims) - 1)
        if self._choices:
            rarity = per_group(lambda x: tf.reduce_max(x, -1, keepdims=True) - x, log_probs, self._choices)
            chosen = tf.cast(trajectory.action[1:, :, : sum(self._choices)], tf.float32)
            excess += tf.reduce_sum(chosen * tf.nn.relu(rarity + math.log(RARE)), -1)
        return -self.reward_size.invert(tf.math.log1p(excess))

    def _compare(self, trajectory: Trajectory) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """For T + 1 rows, each [T, N, ...]: the logs' log-probabilities of all choices, by how many of their standard
        deviations the continuous actions are off, and those deviations."""
        stats = self.logged(tf.stop_gradient(trajectory.observation[:-1]))
        logits, mean, scale = tf.split(stats, [sum(self._choices), self._dims, self._dims], -1)
        values = tf.cast(trajectory.action[1:, :, sum(self._choices) :], tf.float32)
        values /= tf.stop_gradient(tf.maximum(1.0, tf.abs(values)))  # The plant would clip them.
        scale = MIN_STD + tf.nn.softplus(scale)
        log_probs = per_group(tf.nn.log_softmax, logits, self._choices) if self._choices else logits
        return log_probs, (values - mean) / scale, scale
