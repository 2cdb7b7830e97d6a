"""Ape-X's learner (Horgan et al. 2018, arXiv 1803.00933): double, dueling DQN on n-step returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.behaviors.base import Behavior, Mode, Setup
from dreamer.behaviors.policies import epsilon_greedy, greedy, only_legal
from dreamer.behaviors.returns import Transitions, n_step_transitions
from dreamer.behaviors.settings import ApexSettings, LearnerSettings
from dreamer.nets import Mlp, Module, Optimizer
from dreamer.trajectory import Experience, Tensors, Trajectory


def epsilons(count: int, base: float, spread: float) -> np.ndarray:
    """Actor i of N explores with base^(1 + spread * i / (N - 1)). A lone one takes i / (N - 1) = 0.25."""
    return base ** (1 + spread * (np.linspace(0, 1, count) if count > 1 else np.array([0.25])))


def cached_errors(rows: Mapping[str, np.ndarray], reward: np.ndarray, steps: int, discount: float) -> np.ndarray:
    """The n-step error of the transition into each row, from the Q-values that chose its action.

    error[i] = r[i] + g * r[i+1] + ... + g^n * max q[i+n] - q[i, action[i]]

    It is NaN where a Q-value is missing: in the random prefill, at a time limit and at the end.
    """
    q = np.where(rows["extras/q"].any(-1, keepdims=True), rows["extras/q"], np.nan)

    def later(values: np.ndarray, offset: int) -> np.ndarray:
        return np.append(values, np.full(offset, np.nan))[offset:]

    terms = [later(np.where(rows["is_first"], np.nan, reward), k) for k in range(steps)] + [later(q.max(-1), steps)]
    error, factor = -np.sum(q * rows["action"], -1), np.ones(len(q))
    for k, term in enumerate(terms):
        error = error + np.where(factor > 0, factor * term, 0)
        factor = factor * discount * (later(rows["is_terminal"], k) != 1)
    return error


class DuelingNetwork(Module):
    def __init__(self, setup: Setup, settings: LearnerSettings) -> None:
        self.encoder = setup.encoder()
        self.value, self.advantage = (
            Mlp.of(setup.context, settings, self.encoder.size, outputs, output_scale=0.01)
            for outputs in (1, setup.actions)
        )

    def __call__(self, observation: Any) -> tf.Tensor:
        """Q = V + A - mean A, as [..., A]."""
        x = self.encoder(observation)
        advantage = self.advantage(x)
        return self.value(x) + advantage - tf.reduce_mean(advantage, -1, keepdims=True)


class ApeX(Behavior):
    Settings = ApexSettings
    settings: ApexSettings
    action_kinds = ("discrete",)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        settings, shared = self.settings, LearnerSettings.of(setup.config)
        self.network, self.target = DuelingNetwork(setup, shared), DuelingNetwork(setup, shared)
        self.target.follow(self.network)
        self.opt = Optimizer(setup.context, "apex", self.network, shared.opt)
        self._epsilons = epsilons(setup.config.envs, settings.epsilon, settings.epsilon_spread)[list(setup.envs)]

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        """The Q-values are stored with the row, and give it its first priority."""
        q, legal = self.network(observation), self.setup.legal(observation)
        if mode == "eval":
            return greedy(q, legal), {}
        epsilon = tf.gather(self._epsilons.astype(np.float32), tf.range(tf.shape(q)[0]) % len(self._epsilons))
        return epsilon_greedy(q, legal, epsilon[:, None], noise), {"q": only_legal(q, legal)}

    def value(self, observation: Any) -> tf.Tensor:
        return tf.reduce_max(only_legal(self.network(observation), self.setup.legal(observation)), -1)

    def first_errors(self, rows: Mapping[str, np.ndarray], reward: np.ndarray) -> np.ndarray:
        config = self.setup.config
        return cached_errors(rows, reward, min(self.settings.n_step, config.dataset.length - 1), config.discount)

    def recurrent_encoders(self) -> Sequence[Sequence[Any]]:
        return [(self.network.encoder, self.target.encoder)]

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        """error = R + g * Q_target(s', argmax Q(s')) - Q(s, a), under a Huber loss."""
        trajectory = experience(lambda observation: self.act(observation, "train", self.setup.context.noise))
        with self.opt.tape() as tape:
            steps = self._q_transitions(trajectory)
            target = steps.reward + steps.discount * steps.following
            value = tf.reduce_sum(steps.observation * steps.action, -1)
            error = target - value
            slope = tf.clip_by_value(error, -1.0, 1.0)
            loss = tf.reduce_mean(steps.weight * slope * (error - slope / 2))
        metrics = self.opt.step(tape, loss) | {"apex_value": tf.reduce_mean(value)}
        self.target.follow(self.network, tf.cast(self.opt.steps % self.settings.target_every == 0, tf.float32))
        return metrics, error

    def _q_transitions(self, trajectory: Trajectory) -> Transitions:
        """n-step transitions that hold Q(s) in place of s, and the value to bootstrap from in place of s'."""

        def bootstrap(observation: Any, online: tf.Tensor) -> tf.Tensor:
            best = greedy(tf.stop_gradient(online), self.setup.legal(observation))
            return tf.stop_gradient(tf.reduce_sum(self.target(observation) * best, -1))

        if self.setup.recurrent:  # Its networks have to see every row.
            q = self.network(trajectory.observation)
            both = q, bootstrap(trajectory.observation, q)
            steps = n_step_transitions(trajectory._replace(observation=both), steps=self.settings.n_step)
            return steps._replace(observation=steps.observation[0], following=steps.following[1])
        steps = n_step_transitions(trajectory, steps=self.settings.n_step)
        following = bootstrap(steps.following, self.network(steps.following))
        return steps._replace(observation=self.network(steps.observation), following=following)
