"""Ape-X's learner (Horgan et al. 2018, arXiv 1803.00933): double, dueling DQN on n-step returns."""

from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.behaviors.base import Behavior, Mode, Setup
from dreamer.behaviors.returns import n_step_transitions
from dreamer.nets import Mlp, Module, Optimizer
from dreamer.nets.distributions import epsilon_greedy, most_likely
from dreamer.trajectory import Experience, Tensors


def epsilons(count: int, base: float, spread: float) -> np.ndarray:
    """Actor i of N explores with base^(1 + spread * i / (N - 1)). A lone one is a quarter of the way along."""
    return base ** (1 + spread * (np.linspace(0, 1, count) if count > 1 else np.array([0.25])))


class DuelingNetwork(Module):
    def __init__(self, setup: Setup) -> None:
        widths = [setup.config.apex.units] * setup.config.apex.layers
        self.encoder = setup.encoder()
        self.value, self.advantage = (
            Mlp(setup.context, self.encoder.size, widths, outputs, norm=True, output_scale=0.01)
            for outputs in (1, setup.actions)
        )

    def __call__(self, observation: Any) -> tf.Tensor:
        """Q = V + A - mean A, as [..., A]."""
        x = self.encoder(observation)
        advantage = self.advantage(x)
        return self.value(x) + advantage - tf.reduce_mean(advantage, -1, keepdims=True)


class ApeX(Behavior):
    action_kinds = ("discrete",)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.config = config = setup.config.apex
        self.network, self.target = DuelingNetwork(setup), DuelingNetwork(setup)
        self.target.follow(self.network)
        self.opt = Optimizer(setup.context, "apex", self.network, config.opt)
        self._epsilons = epsilons(setup.config.envs, config.epsilon, config.epsilon_spread)[list(setup.envs)]

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        """The Q-values are stored with the row, and give it its first priority."""
        q = self.network(observation)
        if mode == "eval":
            return most_likely(q), {}
        epsilon = tf.gather(self._epsilons.astype(np.float32), tf.range(tf.shape(q)[0]) % len(self._epsilons))
        return epsilon_greedy(q, epsilon[:, None], noise), {"q": q}

    def value(self, observation: Any) -> tf.Tensor:
        return tf.reduce_max(self.network(observation), -1)

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        """error = R + g * Q_target(s', argmax Q(s')) - Q(s, a), under a Huber loss."""
        trajectory = experience(lambda observation: self.act(observation, "train", self.setup.context.noise))
        steps = n_step_transitions(trajectory, steps=self.config.n_step)
        best = most_likely(self.network(steps.following))
        target = steps.reward + steps.discount * tf.reduce_sum(self.target(steps.following) * best, -1)
        with self.opt.tape() as tape:
            value = tf.reduce_sum(self.network(steps.observation) * steps.action, -1)
            error = target - value
            slope = tf.clip_by_value(error, -1.0, 1.0)
            loss = tf.reduce_mean(steps.weight * slope * (error - slope / 2))
        metrics = self.opt.step(tape, loss) | {"apex_value": tf.reduce_mean(value)}
        self.target.follow(self.network, tf.cast(self.opt.steps % self.config.target_every == 0, tf.float32))
        return metrics, error
