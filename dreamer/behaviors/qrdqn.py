"""QR-DQN (Dabney et al. 2018, arXiv 1710.10044)."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from dreamer.behaviors.base import Behavior, Mode, Setup
from dreamer.behaviors.policies import epsilon_greedy, greedy, only_legal
from dreamer.behaviors.returns import n_step_returns, without_advantage
from dreamer.behaviors.settings import LearnerSettings, QrDqnSettings
from dreamer.nets import Mlp, Module, Optimizer
from dreamer.nets.layers import leading
from dreamer.trajectory import Experience, Tensors, Trajectory


def quantile_loss(predicted: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """sum_i mean_j |tau_i - 1[u_ij < 0]| * Huber(u_ij), with u_ij = target_j - predicted_i (equation 10).

    `predicted` is [..., I], at the midpoints tau_i = (i + 1/2) / I. `targets` is [..., J], the result [...].
    """
    count = predicted.shape[-1]
    tau = (tf.range(count, dtype=predicted.dtype)[:, None] + 0.5) / count
    error = tf.stop_gradient(targets)[..., None, :] - predicted[..., :, None]
    # Huber(u) = slope * (u - slope / 2). Its derivative is the slope, so that needs no gradient itself.
    slope = tf.clip_by_value(tf.stop_gradient(error), -1.0, 1.0)
    weight = tf.where(slope < 0, 1 - tau, tau)
    return tf.reduce_sum(weight * slope * (error - slope / 2), (-2, -1)) / targets.shape[-1]


def of_action(values: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """Pick from `values` [..., A, K] by one-hot `action` [..., A]."""
    return tf.reduce_sum(values * action[..., None], -2)


class QuantileNetwork(Module):
    def __init__(self, setup: Setup, settings: QrDqnSettings) -> None:
        self._dueling, self._shape = (
            settings.dueling,
            (setup.actions + 1 if settings.dueling else setup.actions, settings.quantiles),
        )
        self.encoder = setup.encoder()
        self.mlp = Mlp.of(
            setup.context,
            LearnerSettings.of(setup.config),
            self.encoder.size,
            math.prod(self._shape),
            output_scale=0.01,
        )

    def __call__(self, observation: Any) -> tf.Tensor:
        """[..., A, quantiles]"""
        x = self.mlp(self.encoder(observation))
        x = tf.reshape(x, (*leading(x), *self._shape))
        if not self._dueling:
            return x
        value, advantage = tf.split(x, [1, self._shape[0] - 1], -2)
        return value + advantage - tf.reduce_mean(advantage, -2, keepdims=True)


class QrDqn(Behavior):
    Settings = QrDqnSettings
    settings: QrDqnSettings
    action_kinds = ("discrete",)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.shared = LearnerSettings.of(setup.config)
        self.network, self.target = QuantileNetwork(setup, self.settings), QuantileNetwork(setup, self.settings)
        self.target.follow(self.network)
        self.opt = Optimizer(setup.context, "qrdqn", self.network, self.shared.opt)

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        q, legal = self._q_values(observation), self.setup.legal(observation)
        return greedy(q, legal) if mode == "eval" else epsilon_greedy(q, legal, self.settings.epsilon, noise), {}

    def value(self, observation: Any) -> tf.Tensor:
        q = only_legal(self._q_values(observation), self.setup.legal(observation))
        return tf.reduce_max(q, -1) / self.shared.reward_scale

    def return_quantiles(self, observation: Any) -> tf.Tensor:
        return self.network(observation) / self.shared.reward_scale

    def recurrent_encoders(self) -> Sequence[Sequence[Any]]:
        return [(self.network.encoder, self.target.encoder)]

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        trajectory = experience(self._imagined_policy)
        with self.opt.tape() as tape:
            quantiles = self.network(trajectory.observation)
            predicted = of_action(quantiles[:-1], trajectory.action[1:])
            targets, gap = self.targets(trajectory, tf.stop_gradient(quantiles))
            loss = tf.reduce_mean(trajectory.weight[1:] * quantile_loss(predicted, targets))
        metrics = self.opt.step(tape, loss)
        self.target.follow(self.network, self.shared.target_rate)

        metrics["qrdqn_value"] = tf.reduce_mean(predicted) / self.shared.reward_scale
        metrics["qrdqn_gap"] = tf.reduce_mean(gap) / self.shared.reward_scale
        return metrics, tf.reduce_mean(targets - predicted, -1)

    def targets(self, trajectory: Trajectory, online: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Target quantiles [T, N, K], and each action's gap Q(s, a) - Q(s, greedy) as [T, N].

        T[t] = n-step return - the gaps of the later actions in it + advantage_learning * gap[t]
        """
        settings = self.settings
        slow = self.target(trajectory.observation)
        chooser = tf.reduce_mean(online if settings.double else slow, -1)
        best = of_action(slow, greedy(chooser, self.setup.legal(trajectory.observation)))
        gap = tf.reduce_mean(of_action(slow[:-1], trajectory.action[1:]) - best[:-1], -1)
        correction = gap if settings.gap_correction else tf.zeros_like(gap)
        trajectory = trajectory._replace(reward=self.shared.reward_scale * trajectory.reward)
        returns = n_step_returns(without_advantage(trajectory, correction), best, steps=settings.n_step)
        return returns + (correction + settings.advantage_learning * gap)[..., None], gap

    def _imagined_policy(self, observation: Any) -> tuple[tf.Tensor, Tensors]:
        q, legal = self._q_values(observation), self.setup.legal(observation)
        return epsilon_greedy(q, legal, self.settings.epsilon_imagined, self.setup.context.noise), {}

    def _q_values(self, observation: Any) -> tf.Tensor:
        return tf.reduce_mean(self.network(observation), -1)
