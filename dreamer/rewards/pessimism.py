"""Pessimism for offline learning: a cost for actions that the logs hold no evidence about, and a limit on them."""

import math
from typing import Any

import tensorflow as tf

from dreamer.backend.replicas import all_values, batch_mean
from dreamer.nets import Mlp, Module, Optimizer
from dreamer.nets.distributions import most_likely, per_group
from dreamer.nets.settings import OptimizerSettings
from dreamer.nets.transforms import Standardize
from dreamer.rewards.intrinsic import IntrinsicReward
from dreamer.trajectory import Tensors, Trajectory

MIN_STD = 0.03  # Of actions in [-1, 1].
TOLERATED = 2.0  # An action this many standard deviations from the logs' mean costs one usual reward.
RARE, UNSEEN = 0.1, 0.01  # How often the logs make a choice, as a share of their favourite.


class LoggedPolicy(Module):
    """Learns which actions the logs take, from `inputs` numbers for each row."""

    def __init__(self, setup: Any, name: str, inputs: int, units: int) -> None:
        self._choices, self._dims = setup.layout
        self._first, self._size = sum(self._choices), setup.actions  # Where the continuous values begin and end.
        outputs = self._size + self._dims
        self.network = Mlp(setup.context, inputs, [units] * 2, outputs, act="silu", norm="first", output_scale=0.01)
        self.opt = Optimizer(setup.context, name, self.network, OptimizerSettings(lr=5e-3, wd=1e-4))
        self.scatter = tf.Variable(tf.ones(self._dims), trainable=False)  # The standard deviation over all rows.

    def update(self, real: Trajectory) -> Tensors:
        chosen, values = self._split(real.action[1:])
        with self.opt.tape() as tape:
            log_probs, mean, scale = self._predict(real.observation[:-1])
            # A likelihood would neglect the mean wherever it is hard to fit, and call the misfit noise.
            spread = math.sqrt(math.pi / 2) * tf.abs(tf.stop_gradient(values - mean))
            misfit = (values - mean) ** 2 + (scale - spread) ** 2
            rows = tf.reduce_sum(misfit, -1) - tf.reduce_sum(chosen * log_probs, -1)
            loss = tf.reduce_mean(real.weight[1:] * rows)
        self.scatter.assign_add(0.02 * (batch_mean(real.weight[1:, :, None] * spread, (0, 1)) - self.scatter))
        return self.opt.step(tape, loss)

    def _predict(self, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The log-probabilities of all choices, and the mean and standard deviation of the continuous values."""
        stats = self.network(tf.stop_gradient(inputs))
        logits, mean, scale = stats[..., : self._first], stats[..., self._first : self._size], stats[..., self._size :]
        log_probs = per_group(tf.nn.log_softmax, logits, self._choices) if self._choices else logits
        return log_probs, mean, MIN_STD + tf.nn.softplus(scale)

    def _split(self, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The one-hot choices, and the continuous values as the plant would clip them."""
        chosen, values = (tf.cast(x, tf.float32) for x in (action[..., : self._first], action[..., self._first :]))
        return chosen, values / tf.stop_gradient(tf.maximum(1.0, tf.abs(values)))

    def _rarity(self, log_probs: tf.Tensor) -> tf.Tensor:
        return per_group(lambda x: tf.reduce_max(x, -1, keepdims=True) - x, log_probs, self._choices)

    def excess(self, inputs: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """How unusual each action is, [...]. It is 0 for the logs' mean and their common choices."""
        (log_probs, mean, scale), (chosen, values) = self._predict(inputs), self._split(action)
        # Small deviations must cost too: kept up for many steps, they lead to states that the logs never reach.
        # The slope must also keep growing, or a large enough error of the model would draw the policy all the way.
        excess = tf.reduce_sum(((values - mean) / (TOLERATED * scale)) ** 2, -1)
        if self._choices:
            excess += tf.reduce_sum(chosen * tf.nn.relu(self._rarity(log_probs) + math.log(RARE)), -1)
        return excess

    def limited(self, inputs: tf.Tensor, action: tf.Tensor, legal: tf.Tensor | None) -> tf.Tensor:
        """Actions [N, A], of which those that the logs next to never take are moved to ones that they do."""
        (log_probs, mean, _), (chosen, values), parts = self._predict(inputs), self._split(action), []
        if self._choices:
            rarity = self._rarity(log_probs if legal is None else tf.where(legal, log_probs, -1e9))
            kept = chosen * tf.cast(rarity < -math.log(UNSEEN), tf.float32)
            parts.append(per_group(most_likely, 1e3 * kept - rarity, self._choices))
        if self._dims:  # This row's scale would not do, since it is largest where the logs are hardest to follow.
            share = tf.minimum(1.0, (math.sqrt(self._dims) + 1) / _length((values - mean) / (self.scatter + 1e-3)))
            parts.append(tf.clip_by_value(values + (1 - share[:, None]) * (mean - values), -1.0, 1.0))
        return tf.concat(parts, -1)


class Pessimism(IntrinsicReward):
    """An action costs more the rarer it is in the logs in that state, in units of a usual reward.

    cost = sum(((a - mean) / (2 std))^2)

    So logs that have tried everything leave the policy nearly alone, and those of a steady controller keep it close.
    Such a controller's actions give its state away, though, so the model learns to ignore the readings, and is lost
    after the first surprise. Real actions are therefore `limited` by what the logs do on sight of the reading itself.
    """

    def __init__(self, setup: Any, embed: int) -> None:
        super().__init__(setup)
        self.in_state = LoggedPolicy(setup, "logged_policy", setup.encoder().size, 64)
        self.on_sight = LoggedPolicy(setup, "logged_reflex", embed, 128)
        self.reward_size = Standardize(setup.context, center=False)

    def update(self, real: Trajectory) -> Tensors:
        self.reward_size.adapt(all_values(real.reward))
        return self.in_state.update(real)

    def __call__(self, trajectory: Trajectory) -> tf.Tensor:
        cost, weight = self.in_state.excess(trajectory.observation[:-1], trajectory.action[1:]), trajectory.weight[1:]
        # The cost is centred on its mean, since a cost on every step would pay the policy for ending its episode.
        usual = tf.stop_gradient(batch_mean(weight * cost) / (batch_mean(weight) + 1e-6))
        return self.reward_size.invert(usual - cost)


def _length(x: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum(x**2, -1) + 1e-6)
